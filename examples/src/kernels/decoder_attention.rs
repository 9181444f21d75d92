use tile_kernel::prelude::*;

/// Causal self-[`attention`](crate::kernels::attention()) as recent language models change it.
///
/// `k` and `v` may have fewer heads than `q`, each shared by a group of neighbours. `soft_cap`
/// turns a score `s` into `cap · tanh(s / cap)`. With `window`, a query sees only that many keys,
/// its own the last.
#[tile_kernel(
    T = [bf16],
    D = exactly(q.dim(3), [64, 128]),
    configs = [
        (BM = 64, BN = 64, warps = 4, stages = 2),
        (BM = 128, BN = 128, warps = 8, stages = 2),
    ],
    fast_math,
)]
pub fn decoder_attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut Tensor<T, 4>,
    scale: f32,
    soft_cap: Option<f32>,
    window: Option<usize>,
) {
    let start = (num_programs(0) - 1 - program_id(0)) * BM;
    let (head, batch) = (program_id(1), program_id(2));
    let query = q.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).load();
    let shared_head = head / (q.dim(1) / k.dim(1));
    let k = k.index_axis(0, batch).index_axis(0, shared_head);
    let v = v.index_axis(0, batch).index_axis(0, shared_head);

    let rows = (start + arange(BM)).insert_axis(1);
    // Finite, since a window can hide the whole of the first tile from a query.
    let mut peak = full([BM], -1e30f32);
    let mut total = zeros::<f32>([BM]);
    let mut acc = zeros::<f32>([BM, D]);
    let first = if let Some(window) = window { (start + 1).saturating_sub(window) } else { 0 };
    for at in (first / BN * BN..k.dim(0).min(start + BM)).step_by(BN) {
        let mut scores = dot(query, k.tile([at, 0], [BN, D]).load().t()) * scale;
        if let Some(cap) = soft_cap {
            scores = (scores * cap.recip()).tanh() * cap;
        }
        let cols = (at + arange(BN)).insert_axis(0);
        if at + BN > start {
            scores = (cols <= rows).select(scores, f32::NEG_INFINITY);
        }
        if let Some(window) = window {
            if window < start + BM - at {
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
    let result = (acc * total.recip().insert_axis(1)).cast::<T>();
    out.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BM, D]).store(result);
}

impl decoder_attention {
    /// One program for each `BM` queries of each head.
    pub fn grid(&self) -> (usize, usize, usize) {
        (self.q.dim(2).div_ceil(self.BM), self.q.dim(1), self.q.dim(0))
    }
}
