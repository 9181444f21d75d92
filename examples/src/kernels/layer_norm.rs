use tile_kernel::prelude::*;

/// Gives each row a mean of 0 and a variance of 1, then applies `weight` and `bias`.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(x.dim(1), pow2(1024..=16384)),
    warps = tune([4, 8]),
    fast_math,
)]
pub fn layer_norm<T: Float, const BLOCK: usize>(
    x: &Tensor<T, 2>,
    weight: &[T],
    bias: &[T],
    out: &mut Tensor<T, 2>,
    epsilon: f32,
) {
    let (row, cols) = (program_id(0), x.dim(1));
    let v = x.index_axis(0, row).tile([0], [BLOCK]).load().cast::<f32>();
    // The padding must stay zero, or it would count towards the variance.
    let centred = (arange(BLOCK) < cols).select(v - v.reduce_sum() / cols as f32, 0.0);
    let scale = ((centred * centred).reduce_sum() / cols as f32 + epsilon).rsqrt();
    let weight = weight.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    let bias = bias.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    out.index_axis(0, row).tile([0], [BLOCK]).store((centred * scale * weight + bias).cast::<T>());
}

impl layer_norm {
    /// One program for each row.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0),)
    }
}
