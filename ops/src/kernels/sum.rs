use tile_kernel::prelude::*;

/// Shares `x` among the elements of `sums`, and stores the sum of each share.
///
/// To sum a long vector, launch it with a few thousand `sums`, then on those with one. No atomics
/// are involved, so every run of a config gives the same bits.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BLOCK = 4096, warps = 16, stages = 1),
        (BLOCK = 4096, warps = 16, stages = 3),
        (BLOCK = 8192, warps = 16, stages = 3),
    ],
    requires = shares > 0,
    grid = (shares,),
)]
pub fn sum<T: Float, const BLOCK: usize>(#[shape(len)] x: &[T], #[shape(shares)] sums: &mut [f32]) {
    let tiles = len.div_ceil(BLOCK);
    let share = tiles.div_ceil(shares);
    let first = program_id(0) * share;
    let mut total = zeros::<f32>([BLOCK]);
    for i in first..tiles.min(first + share) {
        total += x.tile([i * BLOCK], [BLOCK]).load().cast::<f32>();
    }
    sums[program_id(0)] = total.reduce_sum();
}
