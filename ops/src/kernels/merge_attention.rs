use tile_kernel::prelude::*;

/// Joins attentions to shares of the keys, `[part, query, feature]`, into the attention to them
/// all. `log_totals` has the logarithm of the divisor of each part's softmax. Where that is
/// −∞ the part is ignored, and a query with no other gets zeros.
#[tile_kernel(
    T = [bf16],
    PARTS = at_least(splits, [8, 64, 256]),
    fast_math,
    grid = (queries, features.div_ceil(1024 / PARTS)),
)]
pub fn merge_attention<T: Float, const PARTS: usize>(
    #[shape(splits, queries, features)] parts: &Tensor<f32, 3>,
    #[shape(splits, queries)] log_totals: &Tensor<f32, 2>,
    #[shape(queries, features)] out: &mut Tensor<T, 2>,
) {
    const COLS: usize = 1024 / PARTS;
    let (query, col) = (program_id(0), program_id(1) * COLS);
    let values = parts.index_axis(1, query).tile([0, col], [PARTS, COLS]).load();
    let logs = log_totals.tile([0, query], [PARTS, 1]).load_or(f32::NEG_INFINITY);
    let weights = (logs - logs.reduce_max().max(f32::MIN)).exp();
    let shares = weights / weights.reduce_sum();
    let merged = (logs == f32::NEG_INFINITY).select(0.0, values * shares).sum_axis(0);
    out.index_axis(0, query).tile([col], [COLS]).store(merged.cast::<T>());
}
