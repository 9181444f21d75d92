//! Loops of several loads and products, most of them reduced from random kernels.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

/// Block `i` of 32 rows, backwards, which TMA cannot load.
#[tile_fn]
fn backwards(x: &Tensor<f16, 2>, i: usize, width: usize) -> Tile<f16> {
    x.at(((i * 32 + 31 - arange(32)).insert_axis(1), arange(width))).clip().load()
}

/// The small `a` and `b` could share their mbarriers, and the large `c` is needed between them.
#[tile_kernel(stages = tune([1, 2, 3]), warps = 4)]
fn small_large_small(
    q: &Tensor<f16, 2>,
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    c: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let query = q.tile([0, 0], [64, 32]).load();
    let mut acc = zeros::<f32>([64, 64]);
    for i in 0..a.dim(0) / 32 {
        let (first, values) = (dot(query, backwards(a, i, 32).t()), backwards(c, i, 64));
        acc += dot(first.cast::<f16>(), values);
        acc += dot(dot(query, backwards(b, i, 32).t()).cast::<f16>(), values);
    }
    out.tile([0, 0], [64, 64]).store(acc);
}

on_every_device! {
    fn a_large_copy_between_small_ones(device: &Device) -> Result<(), Error> {
        let [q, a, b, c] = [([64, 32], 1), ([160, 32], 2), ([160, 32], 3), ([160, 64], 4)]
            .map(|(shape, seed)| Matrix::random(shape, seed));
        let expected = q.times(&a.map(|i, j, value| value + b.at(i, j)).t()).times(&c);
        let (q, a, b, c) = (q.on(device, Rows)?, a.on(device, Rows)?, b.on(device, Rows)?, c.on(device, Rows)?);
        for device in each_lowering(device) {
            for variant in small_large_small::VARIANTS {
                let mut out = Stored::blank(&device, [64, 64], Rows)?;
                let call = small_large_small(q.view(), a.view(), b.view(), c.view(), out.view_mut());
                call.pin(variant).launch_with(&device, |_| (1,))?;
                out.assert_is(&expected, variant.to_string());
            }
        }
        Ok(())
    }
}
