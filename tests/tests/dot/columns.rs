//! Loops that load the next column of a matrix in each iteration.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{Columns, OddRows, Rows};
use crate::matrix::{Matrix, Stored};

/// Scales the product of each 16 columns of `a`, from the `skipped`th on.
#[tile_kernel(warps = 4)]
fn by_blocks(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    scales: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
    skipped: usize,
) {
    let mut acc = zeros::<f32>([128, 16]);
    for block in skipped..a.dim(1) / 16 {
        let (left, right) = (a.tile([0, block * 16], [128, 16]), b.tile([block * 16, 0], [16, 16]));
        acc += dot(left.load(), right.load()) * scales.tile([0, block], [128, 1]).load();
    }
    out.tile([0, 0], [128, 16]).store(acc);
}

/// The same, spelled by positions and a slice.
#[tile_kernel(warps = 4)]
fn by_positions(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    scales: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
    skipped: usize,
) {
    let (first, b) = (skipped * 16, b.slice_axis(0, skipped * 16..));
    let mut acc = zeros::<f32>([128, 16]);
    for k in (0..b.dim(0)).step_by(16) {
        let column = scales.at((arange(128), skipped + k / 16)).clip().load().insert_axis(1);
        acc +=
            dot(a.tile([0, first + k], [128, 16]).load(), b.tile([k, 0], [16, 16]).load()) * column;
    }
    out.tile([0, 0], [128, 16]).store(acc);
}

#[test]
fn four_columns_are_copied_at_once() {
    for variants in [by_blocks::VARIANTS, by_positions::VARIANTS] {
        let cuda = variants[0].cuda();
        let copies = |line: &str| line.contains("copy_async<16>") && line.contains("scales_a2");
        assert!(cuda.lines().any(copies), "{cuda}");
    }
}

on_every_device! {
    fn each_iteration_gets_its_column(device: &Device) -> Result<(), Error> {
        // The last of the 11 blocks has no scales, which are then zeros.
        let [a, b, scales] = [([120, 176], 1), ([176, 16], 2), ([120, 10], 3)].map(|(shape, seed)| Matrix::random(shape, seed));
        for (skipped, storage) in [(0, Rows), (1, Rows), (11, Rows), (0, OddRows), (0, Columns)] {
            let scale = |i, block| if (skipped..10).contains(&block) { scales.at(i, block) } else { 0.0 };
            let expected = a.map(|i, k, value| value * scale(i, k / 16)).times(&b);
            let (a, b, scales) = (a.on(device, Rows)?, b.on(device, Rows)?, scales.on(device, storage)?);
            let [mut first, mut second] = [(); 2].map(|()| Stored::blank(device, [120, 16], Rows).unwrap());
            by_blocks(a.view(), b.view(), scales.view(), first.view_mut(), skipped).launch(device, (1,))?;
            first.assert_is(&expected, (skipped, storage));
            by_positions(a.view(), b.view(), scales.view(), second.view_mut(), skipped).launch(device, (1,))?;
            second.assert_is(&expected, (skipped, storage));
        }
        Ok(())
    }
}
