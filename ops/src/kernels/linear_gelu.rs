use tile_kernel::prelude::*;

use crate::bodies::multiply;

/// `out = gelu(x · wᵀ + bias)`, with the tanh form of GELU.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BM = 128, BN = 128, BK = 64, warps = 4, stages = 3),
        (BM = 128, BN = 256, BK = 64, warps = 8, stages = 4),
    ],
    fast_math,
    grid = (m.div_ceil(BM) * n.div_ceil(BN),),
)]
pub fn linear_gelu<T: Float, const BM: usize, const BN: usize, const BK: usize>(
    #[shape(m, k)] x: &Tensor<T, 2>,
    #[shape(n, k)] w: &Tensor<T, 2>,
    #[shape(n)] bias: &[T],
    #[shape(m, n)] out: &mut Tensor<T, 2>,
) {
    multiply(x, w.t(), out, [BM, BN, BK], |sums, _, col| {
        let v = sums + bias.tile([col], [BN]).load().cast::<f32>().insert_axis(0);
        let half = v * 0.5;
        (half * (v * (0.797_884_6 + 0.035_677_41 * v * v)).tanh() + half).cast::<T>()
    });
}
