//! `x · wᵀ` for an `x` of one row, which tensor cores would not speed up.

use tile_kernel::prelude::*;

use super::epilogue::store_sums;
use crate::activation::Activation;
use crate::bodies::mean_square::{scaled_epsilon, unit_for};

#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BN = 4, BK = 1024, warps = 4),
        (T = [f16, bf16], BN = 2, BK = 2048, warps = 4),
        (T = [f16, bf16], BN = 8, BK = 1024, warps = 4),
    ],
    fast_math,
    grid = (n.div_ceil(BN),),
)]
pub(crate) fn vector_product<T: Float, const BN: usize, const BK: usize>(
    #[shape(1, k)] x: &Tensor<T, 2>,
    norm: Option<&[T]>,
    epsilon: f32,
    #[shape(n, k)] w: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
    bias: Option<&[T]>,
    activation: Activation,
    accumulate: bool,
) {
    let col = program_id(0) * BN;
    let (sums, _) = row_sums((x, norm, epsilon), (w, None), col, [BN, BK]);
    store_sums(sums.insert_axis(0), out, [0, col], (bias, activation, accumulate));
}

/// `silu(x · gateᵀ) ∘ (x · upᵀ)`.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BN = 2, BK = 1024, warps = 4),
        (T = [f16, bf16], BN = 2, BK = 2048, warps = 4),
    ],
    fast_math,
    grid = (n.div_ceil(BN),),
)]
pub(crate) fn gated_vector_product<T: Float, const BN: usize, const BK: usize>(
    #[shape(1, k)] x: &Tensor<T, 2>,
    norm: Option<&[T]>,
    epsilon: f32,
    #[shape(n, k)] gate: &Tensor<T, 2>,
    up: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let col = program_id(0) * BN;
    let (gates, ups) = row_sums((x, norm, epsilon), (gate, Some(up)), col, [BN, BK]);
    out.index_axis(0, 0).tile([col], [BN]).store((gates * gates.sigmoid() * ups).cast::<T>());
}

/// The products of an [`Input`](super::Input) with `rows` of one matrix or two, from row `first`.
#[tile_fn]
fn row_sums<T: Float>(
    (x, norm, epsilon): (&Tensor<T, 2>, Option<&[T]>, f32),
    (w, other): (&Tensor<T, 2>, Option<&Tensor<T, 2>>),
    first: usize,
    [rows, step]: [usize; 2],
) -> (Tile<f32>, Tile<f32>) {
    // The norm's factor can wait for the end, so that the weights need not wait for it.
    let pass = |unit: f32, scale: f32| {
        let (mut sums, mut others) = (zeros::<f32>([rows]), zeros::<f32>([rows]));
        let mut squares = zeros::<f32>([1]);
        for at in (0..x.dim(1)).step_by(step) {
            let mut inputs = x.tile([0, at], [1, step]).load().cast::<f32>() * unit * scale;
            squares += (inputs * inputs).sum_axis(1);
            if let Some(norm) = norm {
                inputs *= norm.tile([at], [step]).load().cast::<f32>();
            }
            let products = |w: &Tensor<T, 2>| {
                let weights = w.tile([first, at], [rows, step]).evict_first().load();
                (weights.cast::<f32>() * inputs).sum_axis(1)
            };
            sums += products(w);
            if let Some(other) = other {
                others += products(other);
            }
        }
        (sums, others, squares.reduce_sum() * (x.dim(1) as f32).recip())
    };
    let (mut sums, mut others, mean_square) = pass(1.0, 1.0);
    if norm.is_some() {
        let mut square = mean_square + epsilon;
        let unit = unit_for(square);
        // A row far from 1 is normalised first, lest its sums overflow or vanish.
        if !(square > 1e-12 && square < 1e12) {
            let scale = (pass(unit, 1.0).2 + scaled_epsilon(epsilon, unit)).rsqrt();
            let again = pass(unit, scale);
            (sums, others, square) = (again.0, again.1, 1.0);
        }
        (sums, others) = (sums * square.rsqrt(), others * square.rsqrt());
    }
    (sums, others)
}
