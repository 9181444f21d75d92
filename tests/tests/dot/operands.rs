//! Where operands come from, and where results go.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{OddRows, Rows};
use crate::matrix::{Matrix, Stored};

const SIDE: usize = 64;
/// Long enough to lap three stages twice, and ragged.
const DEPTH: usize = 200;

/// A kernel of two `f16` matrices and a 64 by 64 output, and its test against the function of
/// those matrices that follows it.
macro_rules! cases {
    ($(
        fn $name:ident($a:ident: $a_shape:expr, $b:ident: $b_shape:expr, $out:ident) $body:block
        => $expected:expr;
    )+) => {$(
        mod $name {
            use super::*;

            #[tile_kernel(warps = 4, stages = 3)]
            fn kernel($a: &Tensor<f16, 2>, $b: &Tensor<f16, 2>, $out: &mut Tensor<f32, 2>) $body

            on_every_device! {
                fn is_exact(device: &Device) -> Result<(), Error> {
                    let ($a, $b) = (Matrix::random($a_shape, 1), Matrix::random($b_shape, 2));
                    let expected = $expected;
                    for device in each_lowering(device) {
                        for storage in [Rows, OddRows] {
                            let (a, b) = ($a.on(&device, storage)?, $b.on(&device, storage)?);
                            let mut out = Stored::blank(&device, [SIDE, SIDE], storage)?;
                            kernel(a.view(), b.view(), out.view_mut()).launch(&device, (1,))?;
                            out.assert_is(&expected, storage);
                        }
                    }
                    Ok(())
                }
            }
        }
    )+};
}

cases! {
    fn transposed(a: [DEPTH, SIDE], b: [SIDE, DEPTH], out) {
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(0)).step_by(32) {
            acc += dot(a.tile([k, 0], [32, 64]).load().t(), b.tile([0, k], [64, 32]).load().t());
        }
        out.tile([0, 0], [64, 64]).store(acc.t());
    } => a.t().times(&b.t()).t();

    fn one_tile_as_both(a: [SIDE, DEPTH], b: [SIDE, SIDE], out) {
        let mut acc = b.tile([0, 0], [64, 64]).load().cast::<f32>();
        for k in (0..a.dim(1)).step_by(32) {
            let tile = a.tile([0, k], [64, 32]).load();
            acc += dot(tile, tile.t());
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => a.times(&a.t()).map(|i, j, sum| sum + b.at(i, j));

    fn gathered(a: [101, DEPTH], b: [DEPTH, SIDE], out) {
        let rows = (arange(64) * 37 % 101).insert_axis(1);
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1)).step_by(32) {
            let left = a.at((rows, (k + arange(32)).insert_axis(0))).clip().load();
            acc += dot(left, b.tile([k, 0], [32, 64]).load());
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => Matrix::from_fn([SIDE, DEPTH], |i, k| a.at(i * 37 % 101, k)).times(&b);

    fn expanded_from_a_column_and_a_row(a: [SIDE, DEPTH], b: [DEPTH, SIDE], out) {
        let column = a.tile([0, 0], [64, 1]).load();
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1)).step_by(32) {
            let left = column - a.tile([1, k], [1, 32]).load();
            acc += dot(left, b.tile([k, 0], [32, 64]).load());
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => a.map(|i, k, _| a.at(i, 0) - a.at(1, k)).times(&b);

    fn one_expansion_as_both(a: [SIDE, 1], b: [1, 8], out) {
        let outer = a.tile([0, 0], [64, 1]).load() + b.tile([0, 0], [1, 8]).load();
        out.tile([0, 0], [64, 64]).store(dot(outer, outer.t()));
    } => {
        let outer = Matrix::from_fn([SIDE, 8], |i, k| a.at(i, 0) + b.at(0, k));
        outer.times(&outer.t())
    };

    fn gathered_by_loaded_indices(a: [SIDE, DEPTH], b: [7, SIDE], out) {
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1)).step_by(32) {
            let pages = a.index_axis(0, 0).tile([k], [32]).load().cast::<i32>() + 3;
            let right = b.at((pages.insert_axis(1), arange(64).insert_axis(0))).load();
            acc += dot(a.tile([0, k], [64, 32]).load(), right);
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => a.times(&Matrix::from_fn([DEPTH, SIDE], |k, j| b.at((a.at(0, k) + 3.0) as usize, j)));

    fn masked(a: [SIDE, DEPTH], b: [DEPTH, SIDE], out) {
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1)).step_by(32) {
            let lower = (k + arange(32)).insert_axis(0) <= 3 * arange(64).insert_axis(1);
            let left = a.tile([0, k], [64, 32]).mask(lower).load();
            let even = (arange(64) % 2 == 0).insert_axis(0);
            acc += dot(left, b.tile([k, 0], [32, 64]).mask(even).load_or(2.0));
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => a.map(|i, k, v| if k <= 3 * i { v } else { 0.0 })
        .times(&b.map(|_, j, v| if j % 2 == 0 { v } else { 2.0 }));

    fn computed(a: [SIDE, 32], b: [1, SIDE], out) {
        let steps = (arange(32) % 5).cast::<f16>().insert_axis(1);
        let right = steps - b.tile([0, 0], [1, 64]).load();
        out.tile([0, 0], [64, 64]).store(dot(a.tile([0, 0], [64, 32]).load().abs(), right));
    } => a.map(|_, _, v| v.abs()).times(&Matrix::from_fn([32, SIDE], |k, j| (k % 5) as f64 - b.at(0, j)));

    fn result_as_left_operand(a: [SIDE, SIDE], b: [DEPTH, SIDE], out) {
        let query = a.tile([0, 0], [64, 64]).load();
        let mut acc = zeros::<f32>([64, 64]);
        for at in (0..b.dim(0)).step_by(32) {
            let keys = b.tile([at, 0], [32, 64]).load();
            acc += dot(dot(query, keys.t()).max(0.0).cast::<f16>(), keys);
        }
        out.tile([0, 0], [64, 64]).store(acc);
    } => a.times(&b.t()).map(|_, _, sum| sum.max(0.0)).times(&b);

    fn result_as_right_operand(a: [SIDE, SIDE], b: [SIDE, SIDE], out) {
        let (a, b) = (a.tile([0, 0], [64, 64]).load(), b.tile([0, 0], [64, 64]).load());
        let product = dot(a, b).cast::<f16>();
        out.tile([0, 0], [64, 64]).store(dot(b, product) - dot(product.t(), a));
    } => {
        let second = a.times(&b).t().times(&a);
        b.times(&a.times(&b)).map(|i, j, first| first - second.at(i, j))
    };

    fn result_as_tf32_operand(a: [SIDE, 32], b: [32, SIDE], out) {
        let (a, b) = (a.tile([0, 0], [64, 32]).load(), b.tile([0, 0], [32, 64]).load());
        let product = dot(a, b);
        out.tile([0, 0], [64, 64]).store(dot_tf32(product, product));
    } => a.times(&b).times(&a.times(&b));

    fn result_reduced_and_scanned(a: [SIDE, 32], b: [32, SIDE], out) {
        let product = dot(a.tile([0, 0], [64, 32]).load(), b.tile([0, 0], [32, 64]).load());
        let shift = product.max_axis(1).insert_axis(1) - product.sum_axis(0).insert_axis(0);
        out.tile([0, 0], [64, 64]).store(product.cumsum(1) + shift + product.reduce_min());
    } => {
        let p = a.times(&b);
        let least = (0..SIDE * SIDE).map(|at| p.at(at / SIDE, at % SIDE)).fold(f64::MAX, f64::min);
        p.map(|i, j, _| {
            let peak = (0..SIDE).map(|col| p.at(i, col)).fold(f64::MIN, f64::max);
            let column: f64 = (0..SIDE).map(|row| p.at(row, j)).sum();
            (0..=j).map(|col| p.at(i, col)).sum::<f64>() + peak - column + least
        })
    };

    fn a_constant_left_operand(a: [SIDE, SIDE], b: [DEPTH, SIDE], out) {
        let mut sums = a.tile([0, 0], [16, 64]).load().cast::<f32>();
        for k in (0..b.dim(0)).step_by(32) {
            sums += dot(full([16, 32], f16::ONE), b.tile([k, 0], [32, 64]).load());
        }
        out.tile([0, 0], [64, 64]).store(sums.broadcast([4, 16, 64]).reshape([64, 64]));
    } => Matrix::full([SIDE, DEPTH], 1.0).times(&b).map(|i, j, sum| sum + a.at(i % 16, j));

    fn gathered_and_scattered_by_one_index(a: [SIDE, DEPTH], b: [DEPTH, SIDE], out) {
        let rows = (arange(64) * 37 % a.dim(0)).insert_axis(1);
        let mut acc = zeros::<f32>([64, 64]);
        for k in (0..a.dim(1)).step_by(32) {
            let first = if a.dim(0) > b.dim(1) { a.dim(0) - b.dim(1) } else { 0 };
            let left = a.at((rows, k + arange(32))).clip().load();
            acc += dot(left, b.tile([k, first], [32, 64]).load());
        }
        out.at((rows, arange(64))).store(acc);
    } => a.times(&b);

    fn result_added_atomically(a: [SIDE, DEPTH], b: [DEPTH, SIDE], out) {
        let place = out.tile([0, 0], [64, 64]);
        place.store(zeros::<f32>([64, 64]));
        for k in (0..a.dim(1)).step_by(128) {
            place.atomic_add(dot(a.tile([0, k], [64, 128]).load(), b.tile([k, 0], [128, 64]).load()));
        }
    } => a.times(&b);
}

/// Each byte of `packed` holds two 4-bit weights of one row, and each 32 weights have a scale.
#[tile_kernel(warps = 4, stages = 3)]
fn dequantising(
    x: &Tensor<f16, 2>,
    packed: &Tensor<u8, 2>,
    scales: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([16, 64]);
    for group in 0..scales.dim(1) {
        let pairs = packed.tile([0, group * 16], [64, 16]).load();
        let levels = (pairs & 15).join(pairs >> 4).reshape([64, 32]).cast::<f16>();
        let weights = (levels - 8.0) * scales.tile([0, group], [64, 1]).load();
        acc += dot(x.tile([0, group * 32], [16, 32]).load(), weights.t());
    }
    out.tile([0, 0], [16, 64]).store(acc);
}

on_every_device! {
    fn dequantised(device: &Device) -> Result<(), Error> {
        let (x, scales) = (Matrix::random([5, 224], 1), Matrix::random([61, 7], 2));
        let levels = Matrix::random([61, 224], 3).map(|i, k, v| 2.0 * (v + 3.0) + ((i + k) % 4) as f64);
        let packed = Matrix::from_fn([61, 112], |i, k| levels.at(i, 2 * k) + 16.0 * levels.at(i, 2 * k + 1));
        let weights = levels.map(|i, k, level| (level - 8.0) * scales.at(i, k / 32));
        let expected = x.times(&weights.t());
        let (x, packed, scales) = (x.on(device, Rows)?, packed.on(device, Rows)?, scales.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [5, 61], Rows)?;
            dequantising(x.view(), packed.view(), scales.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&expected, ());
        }
        Ok(())
    }
}
