use tile_kernel::prelude::*;

/// Attention of one new token a sequence to a paged cache, in parts that each take a share of the
/// context. [`merge_attention`](crate::kernels::merge_attention()) joins them.
///
/// | | axes |
/// | --- | --- |
/// | `q` | sequence, key head, query head of that group (at most 16), feature |
/// | `k`, `v` | page, token of that page, key head, feature |
/// | `pages` | sequence, its pages in order; those past its length may be any number |
/// | `parts` | part, then as `q` |
/// | `log_totals` | as `parts`, without features: the logarithm of each softmax's divisor |
///
/// A part with no tokens gets a logarithm of −∞, and nothing else.
#[tile_kernel(
    T = [bf16],
    D = exactly(q.dim(3), [64, 128]),
    PAGE = exactly(k.dim(1), [16]),
    configs = [
        (BN = 64, warps = 4, stages = 2),
        (BN = 32, warps = 2, stages = 2),
    ],
    fast_math,
)]
pub fn paged_attention<T: Float, const D: usize, const PAGE: usize, const BN: usize>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    pages: &Tensor<u32, 2>,
    lengths: &[u32],
    parts: &mut Tensor<f32, 5>,
    log_totals: &mut Tensor<f32, 4>,
    scale: f32,
) {
    const GROUP: usize = 16;
    assert!(q.dim(2) <= GROUP, "at most 16 query heads can share a key head");
    let (head, sequence, part) = (program_id(0), program_id(1), program_id(2));
    let len = lengths[sequence] as usize;
    assert!(len <= pages.dim(1) * PAGE, "a sequence is longer than its pages");
    let share = (pages.dim(1) * PAGE).div_ceil(parts.dim(0)).next_multiple_of(BN);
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
    log_total.store(peak + total.ln());
}

impl paged_attention {
    /// One program for each part of each key head of each sequence.
    pub fn grid(&self) -> (usize, usize, usize) {
        (self.q.dim(1), self.q.dim(0), self.parts.dim(0))
    }
}
