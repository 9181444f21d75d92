//! The fused backward kernel for sequences that lie end to end.

use tile_kernel::prelude::*;

use super::bodies::{Sequence, key_gradients, sliced};
use crate::attention::scoring::Scoring;
use crate::attention::span::packed;

/// TMA clips at the end of a slice only in a tensor of three axes, so this has no batch.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 128]),
    configs = [
        (T = [f16, bf16], BM = 64, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [128], BM = 32, BN = 64, warps = 4, stages = 2),
        (T = f32, BM = 16, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (longest_keys.max(1).div_ceil(BN), key_heads, ends - 1),
)]
pub(crate) fn backward_packed<T: Float, const D: usize, const BM: usize, const BN: usize>(
    q: &Tensor<T, 3>,
    #[shape(_, key_heads, features)] k: &Tensor<T, 3>,
    v: &Tensor<T, 3>,
    d_out: &Tensor<T, 3>,
    logs: &Tensor<f32, 2>,
    deltas: &Tensor<f32, 2>,
    sums: &mut Tensor<f32, 3>,
    dk: &mut Tensor<T, 3>,
    dv: &mut Tensor<T, 3>,
    #[shape(ends)] query_offsets: &[u32],
    key_offsets: &[u32],
    longest_queries: usize,
    longest_keys: usize,
    scoring: Scoring,
) {
    let (start, head) = (program_id(0) * BN, program_id(1));
    let (own, keys) = (packed(query_offsets, longest_queries), packed(key_offsets, longest_keys));
    if start >= keys.len {
        return;
    }
    let sequence = sliced(Sequence { q, k, v, d_out, logs, deltas }, own, keys);
    let sums = sums.slice_axis(0, own.start..own.start + own.len);
    let add_share = |head: usize, at: usize, ds: Tile<T>, keys: Tile<T>| {
        sums.index_axis(1, head).tile([at, 0], [BM, D]).relaxed().atomic_add(dot(ds.t(), keys));
    };
    let (d_keys, d_values) =
        key_gradients(sequence, [start, head], [BM, BN, D], (scoring, false), add_share);
    let (first, end) = (keys.start, keys.start + keys.len);
    dk[first..end].index_axis(1, head).tile([start, 0], [BN, D]).store(d_keys);
    dv[first..end].index_axis(1, head).tile([start, 0], [BN, D]).store(d_values);
}
