use tile_kernel::prelude::*;

/// `x = max(x, 0)`. NaN stays NaN.
#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, warps = 8, grid = (len.div_ceil(BLOCK),))]
pub fn relu<T: Float, const BLOCK: usize>(#[shape(len)] x: &mut [T]) {
    let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
    place.store(place.load().maximum(0.0));
}
