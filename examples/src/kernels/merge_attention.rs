use tile_kernel::prelude::*;

/// Joins attentions to shares of the keys, `[part, query, feature]`, into the attention to them
/// all. `log_totals` has the logarithm of the divisor of each part's softmax. Where that is
/// −∞ the part is ignored, and a query with no other gets zeros.
#[tile_kernel(T = [bf16], PARTS = at_least(parts.dim(0), [8, 64, 256]), fast_math)]
pub fn merge_attention<T: Float, const PARTS: usize>(
    parts: &Tensor<f32, 3>,
    log_totals: &Tensor<f32, 2>,
    out: &mut Tensor<T, 2>,
) {
    const COLS: usize = 1024 / PARTS;
    let (query, col) = (program_id(0), program_id(1) * COLS);
    let values = parts.index_axis(1, query).tile([0, col], [PARTS, COLS]).load();
    let logs = log_totals.tile([0, query], [PARTS, 1]).load_or(f32::NEG_INFINITY);
    let weights = (logs - logs.reduce_max().max(-1e30)).exp();
    let shares = (weights == 0.0).select(0.0, values * weights);
    let merged = shares.sum_axis(0) / weights.reduce_sum().max(1e-30);
    out.index_axis(0, query).tile([col], [COLS]).store(merged.cast::<T>());
}

impl merge_attention {
    /// One program for each few features of each query.
    pub fn grid(&self) -> (usize, usize) {
        (self.out.dim(0), self.out.dim(1).div_ceil(1024 / self.PARTS))
    }
}
