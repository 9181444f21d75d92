use tile_kernel::prelude::*;

use tile_kernel::random::uniform;

/// Zeroes each element with the given probability, and scales the rest to keep the mean.
///
/// The choice depends only on `seed` and the position, so a backward pass needs no stored mask.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = 1024,
    requires = (0.0..=1.0).contains(&probability),
    grid = (len.div_ceil(BLOCK),),
)]
pub fn dropout<T: Float, const BLOCK: usize>(
    #[shape(len)] x: &[T],
    #[shape(len)] out: &mut [T],
    probability: f32,
    seed: u64,
) {
    let start = program_id(0) * BLOCK;
    let kept = uniform(seed, start + arange(BLOCK)) >= probability;
    let v = x.tile([start], [BLOCK]).load().cast::<f32>();
    out.tile([start], [BLOCK]).store(kept.select(v * (1.0 - probability).recip(), 0.0).cast::<T>());
}
