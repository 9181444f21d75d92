use tile_kernel::prelude::*;

use crate::bodies::multiply;

/// `out = x · wᵀ + residual`.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
    ],
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub fn linear_residual<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    #[shape(m, n)] residual: &Tensor<T, 2>,
    #[shape(m, n)] out: &mut Tensor<T, 2>,
) {
    multiply(x, w.t(), out, [BM, BN, BK], |sums, row, col| {
        (sums + residual.tile([row, col], [BM, BN]).load().cast::<f32>()).cast::<T>()
    });
}
