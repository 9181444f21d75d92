use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = x · wᵀ`, with the operands rounded to ten bits of fraction for the tensor cores.
#[tile_kernel(
    configs = [
        (BM = 128, BN = 128, BK = 32, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 32, warps = 8, stages = 4),
        (BM = 256, BN = 128, BK = 32, warps = 8, stages = 4),
    ],
)]
pub fn linear_tf32<const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<f32, 2>,
    w: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let (row, col) = grouped(out.dim(0), out.dim(1), BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        acc += dot_tf32(x.tile([row, k], [BM, BK]).load(), w.tile([col, k], [BN, BK]).load().t());
    }
    out.tile([row, col], [BM, BN]).store(acc);
}

impl linear_tf32 {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.dim(0).div_ceil(self.BM) * self.out.dim(1).div_ceil(self.BN),)
    }
}
