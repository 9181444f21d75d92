use tile_kernel::prelude::*;

use crate::bodies::sum_of_products;
use crate::bodies::tile_order::grouped;

/// `out = scale · x · wᵀ`, where `scale` undoes the quantisation of both operands.
///
/// The sums are promoted to `f32` after each 128 terms, as cuBLAS's are by default.
#[tile_kernel(
    configs = [
        (BM = 128, BN = 128, BK = 128, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 128, warps = 8, stages = 4),
        (BM = 256, BN = 128, BK = 128, warps = 8, stages = 4),
    ],
    min_arch = 89,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub fn linear_fp8<const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<f8e4m3, 2>,
    #[shape(n, k)] w: &Tensor<f8e4m3, 2>,
    #[shape(m, n)] out: &mut Tensor<bf16, 2>,
    scale: f32,
) {
    let (row, col) = grouped(out.dim(0), out.dim(1), BM, BN);
    let sums = sum_of_products(x, w.t(), [row, col], [BM, BN, BK], [0, k], |a, b| dot(a, b));
    out.tile([row, col], [BM, BN]).store((sums * scale).cast::<bf16>());
}
