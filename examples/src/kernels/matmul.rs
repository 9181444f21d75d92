use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = a · b`.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
        (BM = 256, BN = 128, BK = 64, warps = 8, stages = 4),
        (BM = 128, BN = 64, BK = 64, warps = 4, stages = 8),
        (BM = 64, BN = 128, BK = 128, warps = 4, stages = 4),
    ],
)]
pub fn matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = grouped(out.dim(0), out.dim(1), BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..a.dim(1)).step_by(BK) {
        acc += dot(a.tile([row, k], [BM, BK]).load(), b.tile([k, col], [BK, BN]).load());
    }
    out.tile([row, col], [BM, BN]).store(acc.cast::<T>());
}

impl matmul {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize,) {
        (self.out.dim(0).div_ceil(self.BM) * self.out.dim(1).div_ceil(self.BN),)
    }
}
