use tile_kernel::prelude::*;

use crate::bodies::sum_of_products;

/// `out = x · wᵀ` for an `x` of a few rows, where the time goes on reading `w`.
#[tile_kernel(
    T = [f16, bf16],
    BM = 16,
    configs = [
        (BN = 64, BK = 128, warps = 4, stages = 4),
        (BN = 32, BK = 256, warps = 2, stages = 4),
        (BN = 128, BK = 128, warps = 4, stages = 6),
    ],
    grid = (m.div_ceil(BM), n.div_ceil(BN)),
)]
pub fn skinny_linear<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    #[shape(m, n)] out: &mut Tensor<T, 2>,
) {
    let (row, col) = (program_id(0) * BM, program_id(1) * BN);
    let sums = sum_of_products(x, w.t(), [row, col], [BM, BN, BK], [0, k], |a, b| dot(a, b));
    out.tile([row, col], [BM, BN]).store(sums.cast::<T>());
}
