use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = gelu(x · wᵀ + bias)`, with the tanh form of GELU.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
    ],
    fast_math,
)]
pub fn linear_gelu<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<T, 2>,
    w: &Tensor<T, 2>,
    bias: &[T],
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = grouped(out.dim(0), out.dim(1), BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        acc += dot(x.tile([row, k], [BM, BK]).load(), w.tile([col, k], [BN, BK]).load().t());
    }
    let v = acc + bias.tile([col], [BN]).load().cast::<f32>().insert_axis(0);
    let half = v * 0.5;
    let gelu = half * (v * (0.797_884_6 + 0.035_677_41 * v * v)).tanh() + half;
    out.tile([row, col], [BM, BN]).store(gelu.cast::<T>());
}

impl linear_gelu {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.dim(0).div_ceil(self.BM) * self.out.dim(1).div_ceil(self.BN),)
    }
}
