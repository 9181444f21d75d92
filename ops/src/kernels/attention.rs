use tile_kernel::prelude::*;

/// Flash attention over `[batch, head, position, feature]`: `softmax(scale · q · kᵀ) · v`.
///
/// With `causal`, query `i` sees keys `0..=i`, as with PyTorch's `is_causal`. For queries that follow
/// cached keys, use [`decoder_attention`](crate::kernels::decoder_attention()). With no keys, the
/// result is zeros.
#[tile_kernel(
    T = [f16, bf16],
    D = exactly(features, [64, 128]),
    configs = [
        (BM = 64, BN = 64, warps = 4, stages = 2),
        (BM = 64, BN = 128, warps = 4, stages = 2),
        (BM = 128, BN = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, warps = 8, stages = 2),
    ],
    fast_math,
    grid = (queries.div_ceil(BM), heads, batches),
)]
pub fn attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(batches, heads, queries, features)] q: &Tensor<T, 4>,
    #[shape(batches, heads, keys, features)] k: &Tensor<T, 4>,
    #[shape(batches, heads, keys, features)] v: &Tensor<T, 4>,
    #[shape(batches, heads, queries, features)] out: &mut Tensor<T, 4>,
    scale: f32,
    causal: bool,
) {
    // The last queries see the most keys, so they start first.
    let start = (num_programs(0) - 1 - program_id(0)) * BM;
    let (head, batch) = (program_id(1), program_id(2));
    let query = q.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).load();
    let k = k.index_axis(0, batch).index_axis(0, head);
    let v = v.index_axis(0, batch).index_axis(0, head);

    let rows = (start + arange(BM)).insert_axis(1);
    let mut peak = full([BM], f32::MIN);
    let mut total = zeros::<f32>([BM]);
    let mut acc = zeros::<f32>([BM, D]);
    let end = if causal { keys.min(start + BM) } else { keys };
    for at in (0..end).step_by(BN) {
        let mut scores = dot(query, k.tile([at, 0], [BN, D]).load().t()) * scale;
        let cols = (at + arange(BN)).insert_axis(0);
        if at + BN > keys {
            scores = (cols < keys).select(scores, f32::NEG_INFINITY);
        }
        if causal && at + BN > start {
            scores = (cols <= rows).select(scores, f32::NEG_INFINITY);
        }
        let raised = peak.max(scores.max_axis(1));
        let weights = (scores - raised.insert_axis(1)).exp();
        let decay = (peak - raised).exp();
        total = total * decay + weights.sum_axis(1);
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<T>(), v.tile([at, 0], [BN, D]).load());
        peak = raised;
    }
    let share = (keys > 0).select(total.recip(), 0.0);
    let result = (acc * share.insert_axis(1)).cast::<T>();
    out.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).store(result);
}
