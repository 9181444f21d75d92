use tile_kernel::prelude::*;

use super::tile_order::grouped;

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
    let (row, col) = grouped(m, n, BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for at in (0..k).step_by(BK) {
        acc += dot(x.tile([row, at], [BM, BK]).load(), w.tile([col, at], [BN, BK]).load().t());
    }
    acc += residual.tile([row, col], [BM, BN]).load().cast::<f32>();
    out.tile([row, col], [BM, BN]).store(acc.cast::<T>());
}
