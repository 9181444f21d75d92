use tile_kernel::prelude::*;

/// `out = silu(gate) * up`, the activation of a SwiGLU layer.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [(BLOCK = 1024, warps = 8), (BLOCK = 512, warps = 4), (BLOCK = 2048, warps = 8)],
    fast_math,
    grid = (len.div_ceil(BLOCK),),
)]
pub fn silu_mul<T: Float, const BLOCK: usize>(
    #[shape(len)] gate: &[T],
    #[shape(len)] up: &[T],
    #[shape(len)] out: &mut [T],
) {
    let start = program_id(0) * BLOCK;
    let g = gate.tile([start], [BLOCK]).load().cast::<f32>();
    let u = up.tile([start], [BLOCK]).load().cast::<f32>();
    out.tile([start], [BLOCK]).store((g * g.sigmoid() * u).cast::<T>());
}
