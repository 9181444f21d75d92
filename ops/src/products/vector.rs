//! `x · wᵀ` for an `x` of one row, which tensor cores would not speed up.

use tile_kernel::prelude::*;

use super::epilogue::store_sums;
use crate::activation::Activation;

#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BN = 4, BK = 1024, warps = 4),
        (T = [f16, bf16], BN = 2, BK = 2048, warps = 4),
        (T = [f16, bf16], BN = 4, BK = 2048, warps = 8),
        (T = [f16, bf16], BN = 2, BK = 4096, warps = 8),
        (T = [f16, bf16], BN = 8, BK = 1024, warps = 4),
    ],
    fast_math,
    grid = (n.div_ceil(BN),),
)]
pub(crate) fn vector_product<T: Float, const BN: usize, const BK: usize>(
    #[shape(1, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
) {
    let (col, mut sums) = (program_id(0) * BN, zeros::<f32>([BN]));
    for at in (0..k).step_by(BK) {
        sums += row_sums(x.tile([0, at], [1, BK]).load(), w, [col, at], BN);
    }
    store_sums(sums.insert_axis(0), out, [0, col], (bias, activation, accumulate));
}

/// `silu(x · gateᵀ) ∘ (x · upᵀ)`.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BN = 2, BK = 1024, warps = 4),
        (T = [f16, bf16], BN = 4, BK = 1024, warps = 4),
        (T = [f16, bf16], BN = 2, BK = 2048, warps = 8),
    ],
    fast_math,
    grid = (n.div_ceil(BN),),
)]
pub(crate) fn gated_vector_product<T: Float, const BN: usize, const BK: usize>(
    #[shape(1, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] gate: &Tensor<T, 2>,
    up: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let (col, mut gates, mut ups) = (program_id(0) * BN, zeros::<f32>([BN]), zeros::<f32>([BN]));
    for at in (0..k).step_by(BK) {
        let inputs = x.tile([0, at], [1, BK]).load();
        gates += row_sums(inputs, gate, [col, at], BN);
        ups += row_sums(inputs, up, [col, at], BN);
    }
    out.index_axis(0, 0).tile([col], [BN]).store((gates * gates.sigmoid() * ups).cast::<T>());
}

/// The products of `inputs` with that many `rows` of `w`.
#[tile_fn]
fn row_sums<T: Float>(
    inputs: Tile<T>,
    w: &Tensor<T, 2>,
    origin: [usize; 2],
    rows: usize,
) -> Tile<f32> {
    let weights = w.tile(origin, [rows, inputs.dim(1)]).evict_first().load();
    (weights.cast::<f32>() * inputs.cast::<f32>()).sum_axis(1)
}
