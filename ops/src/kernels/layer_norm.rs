use tile_kernel::prelude::*;

use crate::bodies::mean_square::{mean_square, scaled_epsilon, unit_for};

/// Gives each row a mean of 0 and a variance of 1, then applies `weight` and `bias`.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols, pow2(1024..=16384)),
    warps = tune([4, 8]),
    fast_math,
    requires = (0.0..=f32::MAX).contains(&epsilon),
    grid = (rows,),
)]
pub fn layer_norm<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(cols)] weight: &[T],
    #[shape(cols)] bias: &[T],
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
    epsilon: f32,
) {
    let row = program_id(0);
    let x = x.index_axis(0, row);
    let (mut centred, mean) = centre(x.tile([0], [BLOCK]).load().cast::<f32>(), cols);
    let variance = mean_square(centred, cols);
    let (mut square, unit) = (variance + epsilon, unit_for(variance + epsilon));
    // The rounding of a mean that dwarfs the deviations would show in them. Differences from the
    // first element have a small mean, which is 0 if the row is constant.
    if unit != 1.0 || mean * (mean * (1.0 / 1024.0)) > variance {
        let (all, first) = (x.tile([0], [BLOCK]), x.tile([0], [1]));
        let (shrink, grow) = (unit.min(1.0), unit.max(1.0));
        let apart = all.load().cast::<f32>() * shrink - first.load().cast::<f32>() * shrink;
        centred = centre((arange(BLOCK) < cols).select(apart * grow, 0.0), cols).0;
        square = mean_square(centred, cols) + scaled_epsilon(epsilon, unit);
    }
    let scale = square.rsqrt();
    let weight = weight.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    let bias = bias.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    let result = (centred * scale).mul_add(weight, bias);
    out.index_axis(0, row).tile([0], [BLOCK]).store(result.cast::<T>());
}

/// The first `len` values less their mean, and that mean. The rest are zero, and stay so.
#[tile_fn]
fn centre(values: Tile<f32>, len: usize) -> (Tile<f32>, f32) {
    let mean = values.reduce_sum() * (len as f32).recip();
    ((arange(values.len()) < len).select(values - mean, 0.0), mean)
}
