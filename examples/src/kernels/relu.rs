use tile_kernel::prelude::*;

/// `x = max(x, 0)`.
#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, warps = 8)]
pub fn relu<T: Float, const BLOCK: usize>(x: &mut [T]) {
    let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
    place.store(place.load().max(0.0));
}

impl relu {
    /// One program for each tile of `x`.
    pub fn grid(&self) -> (usize,) {
        (self.x.len().div_ceil(self.BLOCK),)
    }
}
