use tile_kernel::prelude::*;

/// `out = x · wᵀ` for an `x` of a few rows, where the time goes on reading `w`.
#[tile_kernel(
    T = [f16, bf16],
    BM = 16,
    configs = [
        (BN = 64, BK = 128, warps = 4, stages = 4),
        (BN = 32, BK = 256, warps = 2, stages = 4),
        (BN = 128, BK = 128, warps = 4, stages = 6),
    ],
)]
pub fn skinny_linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    x: &Tensor<T, 2>,
    w: &Tensor<T, 2>,
    out: &mut Tensor<T, 2>,
) {
    let (row, col) = (program_id(0) * BM, program_id(1) * BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for k in (0..x.dim(1)).step_by(BK) {
        acc += dot(x.tile([row, k], [BM, BK]).load(), w.tile([col, k], [BN, BK]).load().t());
    }
    out.tile([row, col], [BM, BN]).store(acc.cast::<T>());
}

impl skinny_linear {
    /// One program for each tile of `out`.
    pub fn grid(&self) -> (usize, usize) {
        (self.out.dim(0).div_ceil(self.BM), self.out.dim(1).div_ceil(self.BN))
    }
}
