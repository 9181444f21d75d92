use tile_kernel::prelude::*;

/// Divides each row by its root mean square, and multiplies it by `weight`.
#[tile_kernel(
    T = [f32, f16, bf16],
    BLOCK = at_least(x.dim(1), pow2(1024..=16384)),
    warps = tune([4, 8]),
    fast_math,
)]
pub fn rms_norm<T: Float, const BLOCK: usize>(
    x: &Tensor<T, 2>,
    weight: &[T],
    out: &mut Tensor<T, 2>,
    epsilon: f32,
) {
    let row = program_id(0);
    let v = x.index_axis(0, row).tile([0], [BLOCK]).load().cast::<f32>();
    let scale = ((v * v).reduce_sum() / x.dim(1) as f32 + epsilon).rsqrt();
    let weight = weight.tile([0], [BLOCK]).evict_last().load().cast::<f32>();
    out.index_axis(0, row).tile([0], [BLOCK]).store((v * scale * weight).cast::<T>());
}

impl rms_norm {
    /// One program for each row.
    pub fn grid(&self) -> (usize,) {
        (self.x.dim(0),)
    }
}
