use tile_kernel::prelude::*;

use crate::bodies::sum_of_products;

/// `out[i] = a[i] · b[i]`.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
    ],
    grid = (m.div_ceil(BM), n.div_ceil(BN), batches),
)]
pub fn batched_matmul<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(batches, m, k)] a: &Tensor<T, 3>,
    #[shape(batches, k, n)] b: &Tensor<T, 3>,
    #[shape(batches, m, n)] out: &mut Tensor<T, 3>,
) {
    let (row, col, batch) = (program_id(0) * BM, program_id(1) * BN, program_id(2));
    let (a, b) = (a.index_axis(0, batch), b.index_axis(0, batch));
    let sums = sum_of_products(a, b, [row, col], [BM, BN, BK], [0, k], |a, b| dot(a, b));
    out.index_axis(0, batch).tile([row, col], [BM, BN]).store(sums.cast::<T>());
}
