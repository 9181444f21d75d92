//! What follows a pipelined loop, before its last loads have landed.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

/// Threads add up their shares of the sums in shared memory, while the last loads are in flight.
#[tile_kernel(stages = 3, warps = 8)]
fn margins(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let (mut rows, mut columns) = (zeros::<f32>([128]), zeros::<f32>([128]));
    for k in (0..a.dim(1)).step_by(16) {
        let part = dot(a.tile([0, k], [128, 16]).load(), b.tile([k, 0], [16, 128]).load());
        rows += part.sum_axis(1);
        columns += part.sum_axis(0);
    }
    out.tile([0, 0], [128, 2]).store(rows.join(columns));
}

on_every_device! {
    fn sums_that_end_after_the_loop(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([128, 48], 1), Matrix::random([48, 128], 2));
        let product = a.times(&b);
        let term = |i, axis, j| if axis == 0 { product.at(i, j) } else { product.at(j, i) };
        let expected = Matrix::from_fn([128, 2], |i, axis| (0..128).map(|j| term(i, axis, j)).sum());
        let (a, b) = (a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [128, 2], Rows)?;
            margins(a.view(), b.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&expected, "sums of rows and columns");
        }
        Ok(())
    }
}
