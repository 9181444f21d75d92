use tile_kernel::prelude::*;

/// `out = max(x + y, 0)`, in one pass over memory.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [(BLOCK = 1024, warps = 8), (BLOCK = 512, warps = 4), (BLOCK = 2048, warps = 8)],
)]
pub fn add_relu<T: Float, const BLOCK: usize>(x: &[T], y: &[T], out: &mut [T]) {
    let start = program_id(0) * BLOCK;
    let sum = x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load();
    out.tile([start], [BLOCK]).store(sum.max(0.0));
}

impl add_relu {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.len().div_ceil(self.BLOCK),)
    }
}
