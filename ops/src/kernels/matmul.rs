use tile_kernel::prelude::*;

use crate::bodies::multiply;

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
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub fn matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] a: &Tensor<T, 2>,
    #[shape(k, n)] b: &Tensor<T, 2>,
    #[shape(m, n)] out: &mut Tensor<T, 2>,
) {
    multiply(a, b, out, [BM, BN, BK], |sums, _, _| sums.cast::<T>());
}
