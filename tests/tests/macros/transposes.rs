//! `t` and `permute` on views, against the host's.

use tile_kernel::prelude::*;
use tile_kernel::{Error, Variant};
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

#[tile_fn]
fn copy(from: &Tensor<i32, 2>, to: &mut Tensor<i32, 2>) {
    to.tile([0, 0], [8, 4]).store(from.tile([0, 0], [8, 4]).load());
}

#[tile_kernel(grid = (c,))]
fn rotate(
    #[shape(a, b, c)] x: &Tensor<i32, 3>,
    #[shape(c, b - 1, a)] out: &mut Tensor<i32, 3>,
    #[shape(3)] picks: &mut [i32],
) {
    let mut plane = x.permute([2, 0, 1]).index_axis(0, program_id(0)).t().slice_axis(0, 1..);
    if program_id(0) == 1 {
        // The same axes by another way, so the two sides merge.
        plane = x.index_axis(2, 1).t().slice_axis(0, 1..);
    }
    copy(plane.t(), out.t().index_axis(0, program_id(0)));
    if program_id(0) == 0 {
        picks[0] = x.t()[[4, 1, 3]];
        picks[1] = x.permute([1, 2, 0]).at((3, arange(2), 4)).load().reduce_sum();
        picks[2] = x.t().dim(1) as i32;
    }
}

#[tile_kernel(grid = (1,))]
fn of_view(x: &Tensor<f16, 2>, w: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    for at in (0..x.dim(1)).step_by(64) {
        acc += dot(x.tile([0, at], [64, 64]).load(), w.t().tile([at, 0], [64, 32]).load());
    }
    out.t().tile([0, 0], [64, 32]).store(acc);
}

#[tile_kernel]
fn of_tile(x: &Tensor<f16, 2>, w: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    for at in (0..x.dim(1)).step_by(64) {
        acc += dot(x.tile([0, at], [64, 64]).load(), w.tile([0, at], [32, 64]).load().t());
    }
    out.tile([0, 0], [32, 64]).store(acc.t());
}

on_every_device! {
    fn views_are_permuted_as_on_the_host(device: &Device) -> Result<(), Error> {
        let x = device.upload(&Vec::from_iter(0..40))?;
        let (x, mut out, mut picks) = (x.view([5, 4, 2])?, device.zeros(30)?, device.zeros(3)?);
        rotate(x, out.view_mut([2, 3, 5])?, &mut picks).run(device)?;
        assert_eq!(out.to_vec()?, device.download(x.permute([2, 1, 0])?.slice_axis(1, 1..)?)?);
        assert_eq!(picks.to_vec()?, [39, 38 + 39, 2]);
        Ok(())
    }

    fn a_product_reads_and_writes_transposed_views(device: &Device) -> Result<(), Error> {
        let (m, n, k) = (40, 24, 72);
        let number = |i: usize| (i * i % 7) as f32 - 3.0;
        let data = device.upload(&Vec::from_iter((0..(m + n) * k).map(|i| f16::from_f32(number(i)))))?;
        let (x, w) = data.view([m + n, k])?.split_at(0, m)?;
        let sum = |at: usize| (0..k).map(|i| number(at % m * k + i) * number((m + at / m) * k + i)).sum();
        for device in &each_lowering(device) {
            let mut out = device.zeros(m * n)?;
            of_view(x, w, out.view_mut([n, m])?).run(device)?;
            assert_eq!(out.to_vec()?, (0..m * n).map(sum).collect::<Vec<f32>>());
        }
        Ok(())
    }
}

#[test]
fn a_transposed_view_gets_the_lowerings_of_a_transposed_tile() {
    let names =
        |variants: &[Variant]| Vec::from_iter(variants[0].lowerings().iter().map(|l| l.name()));
    assert_eq!(names(of_view::VARIANTS), names(of_tile::VARIANTS));
}
