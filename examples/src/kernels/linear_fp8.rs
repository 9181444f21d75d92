use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = scale · x · wᵀ`, where `scale` undoes the quantisation of both operands.
#[tile_kernel(
    configs = [
        (BM = 128, BN = 128, BK = 128, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 128, warps = 8, stages = 4),
    ],
    fast_math,
    min_arch = 89,
)]
pub fn linear_fp8<const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<f8e4m3, 2>,
    w: &Tensor<f8e4m3, 2>,
    out: &mut Tensor<bf16, 2>,
    scale: f32,
) {
    let (row, col) = grouped(out.dim(0), out.dim(1), BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        acc += dot(x.tile([row, k], [BM, BK]).load(), w.tile([col, k], [BN, BK]).load().t());
    }
    out.tile([row, col], [BM, BN]).store((acc * scale).cast::<bf16>());
}

impl linear_fp8 {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.dim(0).div_ceil(self.BM) * self.out.dim(1).div_ceil(self.BN),)
    }
}
