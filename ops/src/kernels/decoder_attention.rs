use tile_kernel::prelude::*;

/// Causal [`attention`](crate::kernels::attention()) as recent language models change it.
///
/// The queries are the last tokens, so the last sees every key. One that sees none gives zeros.
///
/// `k` and `v` may have fewer heads than `q`, each shared by a group of neighbours. `soft_cap`
/// turns a score `s` into `cap · tanh(s / cap)`. With `window`, a query sees only that many keys,
/// its own the last.
#[tile_kernel(
    T = [bf16],
    D = exactly(features, [64, 128]),
    configs = [
        (BM = 64, BN = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, warps = 8, stages = 2),
    ],
    fast_math,
    requires = heads.is_multiple_of(key_heads),
    requires = soft_cap.is_none_or(f32::is_normal),
    grid = (queries.div_ceil(BM), heads, batches),
)]
pub fn decoder_attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(batches, heads, queries, features)] q: &Tensor<T, 4>,
    #[shape(batches, key_heads, keys, features)] k: &Tensor<T, 4>,
    #[shape(batches, key_heads, keys, features)] v: &Tensor<T, 4>,
    #[shape(batches, heads, queries, features)] out: &mut Tensor<T, 4>,
    scale: f32,
    soft_cap: Option<f32>,
    window: Option<usize>,
) {
    let start = (num_programs(0) - 1 - program_id(0)) * BM;
    let (head, batch) = (program_id(1), program_id(2));
    let query = q.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).load();
    let shared_head = head / (heads / key_heads);
    let k = k.index_axis(0, batch).index_axis(0, shared_head);
    let v = v.index_axis(0, batch).index_axis(0, shared_head);

    // Positions are counted so that the last query and the last key have the same, and none is
    // negative.
    let top = start + keys;
    let rows = (top + arange(BM)).insert_axis(1);
    // Finite, since a window can hide the whole of the first tile from a query.
    let mut peak = full([BM], f32::MIN);
    let mut total = zeros::<f32>([BM]);
    let mut acc = zeros::<f32>([BM, D]);
    let first = if let Some(window) = window { (top + 1).saturating_sub(window) } else { 0 };
    let (first, end) = (first.saturating_sub(queries), (top + BM).saturating_sub(queries));
    for at in (first / BN * BN..end.min(keys)).step_by(BN) {
        let mut scores = dot(query, k.tile([at, 0], [BN, D]).load().t()) * scale;
        if let Some(cap) = soft_cap {
            scores = (scores * cap.recip()).tanh() * cap;
        }
        let left = at + queries;
        let cols = (left + arange(BN)).insert_axis(0);
        if left + BN > top {
            scores = (cols <= rows).select(scores, f32::NEG_INFINITY);
        }
        if let Some(window) = window {
            if window < top + BM - left {
                scores = (cols + window > rows).select(scores, f32::NEG_INFINITY);
            }
        }
        let raised = peak.max(scores.max_axis(1));
        let weights = (scores - raised.insert_axis(1)).exp();
        let decay = (peak - raised).exp();
        total = total * decay + weights.sum_axis(1);
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<T>(), v.tile([at, 0], [BN, D]).load());
        peak = raised;
    }
    let sees_keys = (rows >= queries) & !matches!(window, Some(0));
    let result = (acc * sees_keys.select(total.recip().insert_axis(1), 0.0)).cast::<T>();
    out.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).store(result);
}
