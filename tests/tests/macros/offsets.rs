//! Negative numbers of no written type, which make the `usize`s that they meet signed.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

#[tile_kernel(grid = (n.div_ceil(4),))]
fn stencils(#[shape(n)] x: &[i32], #[shape(3, n)] out: &mut Tensor<i32, 2>) {
    let start = program_id(0) * 4;
    let (mut padded, mut repeated) = (zeros::<i32>([4]), zeros::<i32>([4]));
    for d in -1..=1 {
        padded += x.tile([start + d], [4]).load() * (d as i32 + 2);
    }
    #[unroll]
    for d in -1..2 {
        repeated += x.at((start + arange(4) + d).clamp(0, n - 1)).load();
    }
    let mut masked = zeros::<i32>([4]);
    for d in [-2, 1] {
        let at = d * (n / 3) + start + arange(4);
        masked += x.at(at).mask((at >= 0) & (at < n)).load();
    }
    out.index_axis(0, 0).tile([start], [4]).store(padded);
    out.index_axis(0, 1).tile([start], [4]).store(repeated);
    out.index_axis(0, 2).tile([start], [4]).store(masked);
}

on_every_device! {
    fn a_stencil_reaches_both_ways(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[1, 2, 3, 4, 5, 6])?, device.zeros(18)?);
        stencils(&x, out.view_mut([3, 6])?).run(device)?;
        let expected = [[8, 14, 20, 26, 32, 17], [4, 6, 9, 12, 15, 17], [3, 4, 5, 6, 1, 2]];
        assert_eq!(out.to_vec()?, expected.concat());
        Ok(())
    }
}
