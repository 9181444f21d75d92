use tile_kernel::prelude::*;

use super::tile_order::grouped;

/// `out = a · b`, with the operands rounded to ten bits of fraction for the tensor cores.
#[tile_kernel(
    configs = [
        (BM = 128, BN = 128, BK = 32, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 32, warps = 8, stages = 4),
        (BM = 256, BN = 128, BK = 32, warps = 8, stages = 4),
    ],
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub fn matmul_tf32<const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] a: &Tensor<f32, 2>,
    #[shape(k, n)] b: &Tensor<f32, 2>,
    #[shape(m, n)] out: &mut Tensor<f32, 2>,
) {
    let (row, col) = grouped(m, n, BM, BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for at in (0..k).step_by(BK) {
        acc += dot_tf32(a.tile([row, at], [BM, BK]).load(), b.tile([at, col], [BK, BN]).load());
    }
    out.tile([row, col], [BM, BN]).store(acc);
}
