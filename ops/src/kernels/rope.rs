use tile_kernel::prelude::*;

/// Rotary position embedding, in place on `[token, head, feature]`: features `i` and `i + D / 2`
/// turn together, by the angle at `[positions[token], i]` of the tables.
///
/// Of a fused QKV buffer, pass the view `slice_axis(1, ..query_heads + key_heads)`.
#[tile_kernel(
    T = [f16, bf16],
    D = exactly(features, [64, 96, 128]),
    configs = [(HEADS = 8, warps = 1), (HEADS = 32, warps = 4), (HEADS = 64, warps = 4)],
    fast_math,
    requires = width >= D / 2,
    grid = (head_count.div_ceil(HEADS), tokens),
)]
pub fn rope<T: Float, const D: usize, const HEADS: usize>(
    #[shape(tokens, head_count, features)] x: &mut Tensor<T, 3>,
    #[shape(tokens)] positions: &[u32],
    #[shape(angles, width)] cos: &Tensor<f32, 2>,
    #[shape(angles, width)] sin: &Tensor<f32, 2>,
) {
    const WIDTH: usize = (D / 2).next_power_of_two();
    let (token, origin) = (program_id(1), [program_id(0) * HEADS, 0]);
    let heads = x.index_axis(0, token);
    let front = heads.slice_axis(1, ..D / 2).tile(origin, [HEADS, WIDTH]);
    let back = heads.slice_axis(1, D / 2..D).tile(origin, [HEADS, WIDTH]);
    let (a, b) = (front.load().cast::<f32>(), back.load().cast::<f32>());
    let position = positions[token] as usize;
    let cos = cos.index_axis(0, position)[..D / 2].tile([0], [WIDTH]).load();
    let sin = sin.index_axis(0, position)[..D / 2].tile([0], [WIDTH]).load();
    front.store((a * cos - b * sin).cast::<T>());
    back.store((b * cos + a * sin).cast::<T>());
}
