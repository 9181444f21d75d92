use tile_kernel::prelude::*;

/// `out = max(x + y, 0)`, in one pass over memory. NaN stays NaN.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [(BLOCK = 1024, warps = 8), (BLOCK = 512, warps = 4), (BLOCK = 2048, warps = 8)],
    grid = (len.div_ceil(BLOCK),),
)]
pub fn add_relu<T: Float, const BLOCK: usize>(
    #[shape(len)] x: &[T],
    #[shape(len)] y: &[T],
    #[shape(len)] out: &mut [T],
) {
    let start = program_id(0) * BLOCK;
    let sum = x.tile([start], [BLOCK]).load() + y.tile([start], [BLOCK]).load();
    out.tile([start], [BLOCK]).store(sum.maximum(0.0));
}
