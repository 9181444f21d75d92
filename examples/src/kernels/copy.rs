use tile_kernel::prelude::*;

/// `out = x`.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [(BLOCK = 1024, warps = 8), (BLOCK = 512, warps = 4), (BLOCK = 2048, warps = 8)],
)]
pub fn copy<T: Element, const BLOCK: usize>(x: &[T], out: &mut [T]) {
    let start = program_id(0) * BLOCK;
    out.tile([start], [BLOCK]).store(x.tile([start], [BLOCK]).load());
}

impl copy {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.len().div_ceil(self.BLOCK),)
    }
}
