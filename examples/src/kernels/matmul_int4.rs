use tile_kernel::prelude::*;

/// `x · w` for an `x` of a few rows and a `w` of 4 bits an element, as the sum of `parts`.
/// [`merge_parts`](crate::kernels::merge_parts()) adds them up.
///
/// `packed[k / 8][n]` holds `q[k][n]` from bit `k % 8 * 4` up, and with `g = k / 128`,
/// `w[k][n] = (q[k][n] - zero_points[g][n]) · scales[g][n]`.
#[tile_kernel(
    T = [f16],
    BM = at_least(x.dim(0).min(64), [16, 64]),
    configs = [
        (BN = 64, warps = 4, stages = 4),
        (BN = 128, warps = 4, stages = 4),
        (BN = 128, warps = 8, stages = 3),
    ],
    fast_math,
)]
pub fn matmul_int4<T: Float, const BM: usize, const BN: usize>(
    x: &Tensor<T, 2>,
    packed: &Tensor<u32, 2>,
    scales: &Tensor<T, 2>,
    zero_points: &Tensor<T, 2>,
    parts: &mut Tensor<f32, 3>,
) {
    const GROUP: usize = 128;
    let (col, part, row) = (program_id(0) * BN, program_id(1), program_id(2) * BM);
    let share = scales.dim(0).div_ceil(parts.dim(0));
    // These put `q` at the top of a mantissa, to make `16 + q` with no conversion.
    let turns = 51 - 4 * arange(8).cast::<u32>();
    // The product is transposed, since only a left operand can stay in registers.
    let mut acc = zeros::<f32>([BN, BM]);
    for group in part * share..scales.dim(0).min((part + 1) * share) {
        let words = packed.tile([group * GROUP / 8, col], [GROUP / 8, BN]).load().t();
        let scale = scales.tile([group, col], [1, BN]).load().t().cast::<f32>();
        let zero = zero_points.tile([group, col], [1, BN]).load().t().cast::<f32>();
        let q =
            (words.insert_axis(2).rotate_left(turns) & 15 << 19 | 0x4180_0000).bit_cast::<f32>();
        let w = q.reshape([BN, GROUP]).mul_add(scale, (-16.0 - zero) * scale).cast::<T>();
        acc += dot(w, x.tile([row, group * GROUP], [BM, GROUP]).load().t());
    }
    parts.index_axis(0, part).tile([row, col], [BM, BN]).store(acc.t());
}

impl matmul_int4 {
    /// One program for each tile of each part.
    pub fn grid(&self) -> (usize, usize, usize) {
        let parts = self.parts;
        (parts.dim(2).div_ceil(self.BN), parts.dim(0), parts.dim(1).div_ceil(self.BM))
    }
}
