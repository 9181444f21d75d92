use tile_kernel::prelude::*;

/// `x · w` for an `x` of a few rows and a `w` of 4 bits an element, as the sum of `parts`.
/// [`merge_parts`](crate::kernels::merge_parts()) adds them up.
///
/// `packed[k / 2][n]` holds `q[k][n]`, in its low bits if `k` is even. With `g = k / 128`,
/// `w[k][n] = (q[k][n] - zero_points[g][n]) · scales[g][n]`.
#[tile_kernel(
    BM = at_least(m.min(64), [16, 64]),
    configs = [(BN = 128, warps = 4, stages = 4), (BN = 128, warps = 8, stages = 4)],
    requires = groups == k.div_ceil(128),
    requires = splits > 0,
    grid = (n.div_ceil(BN), splits, m.div_ceil(BM)),
)]
pub fn matmul_int4<const BM: usize, const BN: usize>(
    #[shape(m, k)] x: &Tensor<f16, 2>,
    #[shape(k.div_ceil(2), n)] packed: &Tensor<u8, 2>,
    #[shape(groups, n)] scales: &Tensor<f16, 2>,
    #[shape(groups, n)] zero_points: &Tensor<f16, 2>,
    #[shape(splits, m, n)] parts: &mut Tensor<f32, 3>,
) {
    const GROUP: usize = 128;
    let (col, part, row) = (program_id(0) * BN, program_id(1), program_id(2) * BM);
    let share = groups.div_ceil(splits);
    // The product is transposed, since only a left operand can stay in registers.
    let mut acc = zeros::<f32>([BN, BM]);
    for group in part * share..groups.min((part + 1) * share) {
        let bytes = packed.tile([group * (GROUP / 2), col], [GROUP / 2, BN]).load().t();
        let scale = scales.tile([group, col], [1, BN]).load().t();
        let zero = zero_points.tile([group, col], [1, BN]).load().t();
        // Each half of a word gets the bits of `1024 + q`, which spares a conversion.
        let pairs = (bytes.cast::<u32>() * 0x1001) & 0x000f_000f | 0x6400_6400;
        let halves = (pairs.insert_axis(2) >> (16 * arange(2).cast::<u32>())).cast::<u16>();
        let w = halves.bit_cast::<f16>().reshape([BN, GROUP]) - 1024.0 - zero;
        // Scaling the sums rather than the weights keeps any scale in range.
        let sums = dot(w, x.tile([row, group * GROUP], [BM, GROUP]).load().t());
        acc = sums.mul_add(scale.cast::<f32>(), acc);
    }
    parts.index_axis(0, part).tile([row, col], [BM, BN]).store(acc.t());
}
