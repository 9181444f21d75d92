use tile_kernel::prelude::*;

/// Attention of one new token a sequence to a paged cache, in parts that each take a share of the
/// context. [`merge_attention`](crate::kernels::merge_attention()) joins them.
///
/// The query heads come in groups of at most 16, one for each key head. `pages` lists each
/// sequence's pages in order, and any numbers after them. `log_totals` gets the logarithm of each
/// softmax's divisor; a part with no tokens gets −∞ there, and nothing else. A part whose highest score is
/// past ±65,536 is an error, unless it holds its whole sequence.
#[tile_kernel(
    T = [bf16],
    D = exactly(features, [64, 128]),
    PAGE = exactly(page_len, [16]),
    configs = [
        (BN = 64, warps = 4, stages = 2),
        (BN = 32, warps = 2, stages = 2),
    ],
    fast_math,
    requires = group <= 16,
    requires = splits > 0,
    grid = (key_heads, sequences, splits),
)]
pub fn paged_attention<T: Float, const D: usize, const PAGE: usize, const BN: usize>(
    #[shape(sequences, key_heads, group, features)] q: &Tensor<T, 4>,
    #[shape(cache, page_len, key_heads, features)] k: &Tensor<T, 4>,
    #[shape(cache, page_len, key_heads, features)] v: &Tensor<T, 4>,
    #[shape(sequences, most_pages)] pages: &Tensor<u32, 2>,
    #[shape(sequences)] lengths: &[u32],
    #[shape(splits, sequences, key_heads, group, features)] parts: &mut Tensor<f32, 5>,
    #[shape(splits, sequences, key_heads, group)] log_totals: &mut Tensor<f32, 4>,
    scale: f32,
) {
    const GROUP: usize = 16;
    let (head, sequence, part) = (program_id(0), program_id(1), program_id(2));
    let len = lengths[sequence] as usize;
    assert!(len <= most_pages * PAGE, "a sequence is longer than its pages");
    let share = (most_pages * PAGE).div_ceil(splits).next_multiple_of(BN);
    let end = len.min((part + 1) * share);
    let log_total = log_totals.at((part, sequence, head, arange(GROUP))).clip();
    if part * share >= end {
        return log_total.store(f32::NEG_INFINITY);
    }
    let query = q.index_axis(0, sequence).index_axis(0, head).tile([0, 0], [GROUP, D]).load();
    let (k, v) = (k.index_axis(2, head), v.index_axis(2, head));
    let (mut peak, mut total) = (full([GROUP], f32::NEG_INFINITY), zeros::<f32>([GROUP]));
    let mut acc = zeros::<f32>([GROUP, D]);
    for at in (part * share..end).step_by(BN) {
        let page = pages.tile([sequence, at / PAGE], [1, BN / PAGE]).load().t();
        let page = page.broadcast([BN / PAGE, PAGE]).reshape([BN, 1]);
        let cached = (page, (arange(BN) % PAGE).insert_axis(1), arange(D));
        let is_real = (at + arange(BN) < end).insert_axis(1);
        let scores = dot(query, k.at(cached).mask(is_real).load().t()) * scale;
        let scores = is_real.t().select(scores, f32::NEG_INFINITY);
        let raised = peak.max(scores.max_axis(1));
        let (weights, decay) = ((scores - raised.insert_axis(1)).exp(), (peak - raised).exp());
        (peak, total) = (raised, total * decay + weights.sum_axis(1));
        acc *= decay.insert_axis(1);
        acc += dot(weights.cast::<T>(), v.at(cached).mask(is_real).load());
    }
    let rows = arange(GROUP).insert_axis(1);
    parts.at((part, sequence, head, rows, arange(D))).clip().store(acc / total.insert_axis(1));
    // Beside a huge peak the logarithm has no bits left for the total, which weighs this part.
    let is_blurred = (peak.abs() > 65536.0) & peak.is_finite();
    assert!(!is_blurred | (len <= share), "the scores are too large to merge; use one part");
    log_total.store(peak + total.ln());
}
