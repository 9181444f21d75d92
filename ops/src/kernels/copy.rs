use tile_kernel::prelude::*;

/// `out = x`.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [(BLOCK = 1024, warps = 8), (BLOCK = 512, warps = 4), (BLOCK = 2048, warps = 8)],
    grid = (len.div_ceil(BLOCK),),
)]
pub fn copy<T: Element, const BLOCK: usize>(#[shape(len)] x: &[T], #[shape(len)] out: &mut [T]) {
    let start = program_id(0) * BLOCK;
    out.tile([start], [BLOCK]).store(x.tile([start], [BLOCK]).load());
}
