//! `x · wᵀ` in tiles. `ROWS` is the class of `x`: a few rows leave the time to reading `w`.

use tile_kernel::prelude::*;

use super::epilogue::store_sums;
use crate::activation::Activation;
use crate::bodies::sum_of_products;
use crate::bodies::tile_order::grouped;

#[tile_kernel(
    T = [f32, f16, bf16],
    ROWS = at_least(m.min(128), [16, 32, 64, 128]),
    configs = [
        (T = [f16, bf16], ROWS = [16], BM = 16, BN = 64, BK = 256, warps = 4, stages = 5),
        (T = [f16, bf16], ROWS = [16], BM = 16, BN = 64, BK = 128, warps = 4, stages = 4),
        (T = [f16, bf16], ROWS = [16], BM = 16, BN = 32, BK = 256, warps = 2, stages = 4),
        (T = [f16, bf16], ROWS = [32], BM = 32, BN = 64, BK = 256, warps = 4, stages = 4),
        (T = [f16, bf16], ROWS = [32], BM = 32, BN = 64, BK = 128, warps = 4, stages = 4),
        (T = [f16, bf16], ROWS = [32], BM = 32, BN = 32, BK = 256, warps = 4, stages = 5),
        (T = [f16, bf16], ROWS = [64, 128], BM = 64, BN = 64, BK = 128, warps = 4, stages = 6),
        (T = [f16, bf16], ROWS = [64, 128], BM = 64, BN = 128, BK = 64, warps = 4, stages = 4),
        (T = [f16, bf16], ROWS = [128], BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (T = [f16, bf16], ROWS = [128], BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
        (T = f32, ROWS = [16, 32], BM = 16, BN = 64, BK = 64, warps = 4, stages = 3),
        (T = f32, ROWS = [64, 128], BM = 64, BN = 128, BK = 32, warps = 4, stages = 3),
    ],
    fast_math,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub(crate) fn product<
    T: Float,
    const ROWS: usize,
    const BM: usize,
    const BN: usize,
    const BK: usize,
>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
) {
    let (row, col) = grouped(m, n, BM, BN);
    let sums = sum_of_products(x, w.t(), [row, col], [BM, BN, BK], [0, k], |a, b| dot(a, b));
    store_sums(sums, out, [row, col], (bias, activation, accumulate));
}

/// [`product`] into `f32`. Each of the `parts` takes a share of the inner axis.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (T = [f16, bf16], BM = 64, BN = 64, BK = 64, warps = 4, stages = 4),
        (T = [f16, bf16], BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (T = [f16, bf16], BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
        (T = f32, BM = 64, BN = 64, BK = 32, warps = 4, stages = 3),
    ],
    fast_math,
    grid = (m.div_ceil(BM) * n.div_ceil(BN), splits),
)]
pub(crate) fn product_f32<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    #[shape(splits, m, n)] parts: &mut Tensor<f32, 3>,
    bias: Option<&[f32]>,
    activation: Activation,
    accumulate: bool,
) {
    let ((row, col), part) = (grouped(m, n, BM, BN), program_id(1));
    let share = k.div_ceil(BK).div_ceil(splits) * BK;
    let inner = [part * share, k.min((part + 1) * share)];
    let sums = sum_of_products(x, w.t(), [row, col], [BM, BN, BK], inner, |a, b| dot(a, b));
    store_sums(sums, parts.index_axis(0, part), [row, col], (bias, activation, accumulate));
}

/// Adds up the `parts` of [`product_f32`].
#[tile_kernel(T = [f32, f16, bf16], fast_math, grid = (n.div_ceil(128), m))]
pub(crate) fn join_products<T: Float>(
    #[shape(splits, m, n)] parts: &Tensor<f32, 3>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
) {
    let (col, row) = (program_id(0) * 128, program_id(1));
    let mut sums = zeros::<f32>([8, 128]);
    for part in (0..splits).step_by(8) {
        sums += parts.index_axis(1, row).tile([part, col], [8, 128]).load();
    }
    store_sums(sums.sum_axis(0).insert_axis(0), out, [row, col], (bias, activation, accumulate));
}

/// `silu(x · gateᵀ) ∘ (x · upᵀ)`.
#[tile_kernel(
    T = [f32, f16, bf16],
    ROWS = at_least(m.min(128), [16, 32, 128]),
    configs = [
        (T = [f16, bf16], ROWS = [16], BM = 16, BN = 64, BK = 128, warps = 4, stages = 3),
        (T = [f16, bf16], ROWS = [32], BM = 32, BN = 64, BK = 128, warps = 4, stages = 3),
        (T = [f16, bf16], ROWS = [128], BM = 64, BN = 64, BK = 64, warps = 4, stages = 4),
        (T = [f16, bf16], ROWS = [128], BM = 128, BN = 128, BK = 64, warps = 8, stages = 4),
        (T = f32, ROWS = [16, 32], BM = 16, BN = 64, BK = 64, warps = 4, stages = 2),
        (T = f32, ROWS = [128], BM = 64, BN = 64, BK = 32, warps = 4, stages = 3),
    ],
    fast_math,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub(crate) fn gated_product<
    T: Float,
    const ROWS: usize,
    const BM: usize,
    const BN: usize,
    const BK: usize,
>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] gate: &Tensor<T, 2>,
    up: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = grouped(m, n, BM, BN);
    let (mut gates, mut ups) = (zeros::<f32>([BM, BN]), zeros::<f32>([BM, BN]));
    for at in (0..k).step_by(BK) {
        let inputs = x.tile([row, at], [BM, BK]).load();
        gates += dot(inputs, gate.tile([col, at], [BN, BK]).load().t());
        ups += dot(inputs, up.tile([col, at], [BN, BK]).load().t());
    }
    out.tile([row, col], [BM, BN]).store((gates * gates.sigmoid() * ups).cast::<T>());
}
