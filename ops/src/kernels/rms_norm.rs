use tile_kernel::prelude::*;

use crate::bodies::mean_square::{mean_square, scaled_epsilon, unit_for};

/// Divides each row by its root mean square, and multiplies it by `weight`.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(cols, pow2(1024..=16384)),
    warps = tune([4, 8]),
    fast_math,
    requires = (0.0..=f32::MAX).contains(&epsilon),
    grid = (rows,),
)]
pub fn rms_norm<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(cols)] weight: &[T],
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
    epsilon: f32,
) {
    let row = program_id(0);
    let mut v = x.index_axis(0, row).tile([0], [BLOCK]).load().cast::<f32>();
    let mut square = mean_square(v, cols) + epsilon;
    let unit = unit_for(square);
    if unit != 1.0 {
        v *= unit;
        square = mean_square(v, cols) + scaled_epsilon(epsilon, unit);
    }
    let scale = square.rsqrt();
    let weight = weight.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    out.index_axis(0, row).tile([0], [BLOCK]).store((v * scale * weight).cast::<T>());
}
