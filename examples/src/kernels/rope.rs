use tile_kernel::prelude::*;

/// Rotary position embedding, in place on `[token, head, feature]`: features `i` and `i + D / 2`
/// turn together, by the angle at `[positions[token], i]` of the tables.
///
/// Of a fused QKV buffer, pass the view `slice_axis(1, ..query_heads + key_heads)`.
#[tile_kernel(
    T = [f16, bf16],
    D = exactly(x.dim(2), [64, 96, 128]),
    configs = [(HEADS = 8, warps = 1), (HEADS = 32, warps = 4), (HEADS = 64, warps = 4)],
    fast_math,
)]
pub fn rope<T: Float, const D: usize, const HEADS: usize>(
    x: &mut Tensor<T, 3>,
    positions: &[u32],
    cos: &Tensor<f32, 2>,
    sin: &Tensor<f32, 2>,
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

impl rope {
    /// One program for each `HEADS` heads of each token.
    pub fn grid(&self) -> (usize, usize) {
        (self.x.dim(1).div_ceil(self.HEADS), self.x.dim(0))
    }
}
