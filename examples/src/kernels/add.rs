use tile_kernel::prelude::*;

/// `out = x + y`.
#[tile_kernel(T = [f32, f16, bf16], BLOCK = 1024, warps = 8)]
pub fn add<T: Float, const BLOCK: usize>(x: &[T], y: &[T], out: &mut [T]) {
    let start = program_id(0) * BLOCK;
    let sum = x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load();
    out.tile([start], [BLOCK]).store(sum);
}

impl add {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.len().div_ceil(self.BLOCK),)
    }
}
