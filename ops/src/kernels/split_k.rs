use tile_kernel::prelude::*;

use crate::bodies::sum_of_products;

/// `x · wᵀ` as the sum of `parts[0]`, `parts[1]` and so on, each over a share of the inner axis.
///
/// This fills the GPU when the output alone has too few tiles.
/// [`merge_parts`](crate::kernels::merge_parts()) adds the parts up.
#[tile_kernel(
    T = [f16, bf16],
    BM = 16,
    BK = 128,
    configs = [(BN = 64, warps = 4, stages = 4), (BN = 128, warps = 4, stages = 3)],
    requires = splits > 0,
    grid = (m.div_ceil(BM), n.div_ceil(BN), splits),
)]
pub fn split_k<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    #[shape(splits, m, n)] parts: &mut Tensor<f32, 3>,
) {
    let (row, col, part) = (program_id(0) * BM, program_id(1) * BN, program_id(2));
    let share = k.div_ceil(BK).div_ceil(splits) * BK;
    let inner = [part * share, k.min((part + 1) * share)];
    let sums = sum_of_products(x, w.t(), [row, col], [BM, BN, BK], inner, |a, b| dot(a, b));
    parts.index_axis(0, part).tile([row, col], [BM, BN]).store(sums);
}
