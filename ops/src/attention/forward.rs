//! Attention over many queries, with a tile for each head, so that TMA moves all that lies in order.

use tile_kernel::prelude::*;

use super::pages::{PageLen, check_pages, load_keys};
use super::scoring::Scoring;
use super::span::{locate, packed};
use crate::bodies::attention::{Attended, attend_rows, first_query};

#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 80, 96, 128, 256]),
    configs = [
        (T = [f16, bf16], D = [64, 80, 96, 128], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [64], BM = 64, BN = 128, warps = 4, stages = 2),
        (T = [f16, bf16], D = [128], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [256], BM = 128, BN = 64, warps = 8, stages = 2),
        (T = [f16, bf16], D = [256], BM = 64, BN = 32, warps = 4, stages = 2),
        (T = f32, BM = 32, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (queries.div_ceil(BM), heads, batches),
)]
pub(crate) fn full_attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(batches, queries, heads, features)] q: &Tensor<T, 4>,
    #[shape(batches, _, key_heads, features)] k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut Tensor<T, 4>,
    log_sum_exp: Option<&mut Tensor<f32, 3>>,
    scoring: Scoring,
) {
    let (start, head, batch) = (first_query(BM), program_id(1), program_id(2));
    let key_head = head / (heads / key_heads);
    let q = q.index_axis(0, batch).index_axis(1, head);
    let k = k.index_axis(0, batch).index_axis(1, key_head);
    let v = v.index_axis(0, batch).index_axis(1, key_head);
    let attended = attend_in_order((q, k, v), start, [BM, BN, D], scoring);
    let result = attended.result().cast::<T>();
    out.index_axis(0, batch).index_axis(1, head).tile([start, 0], [BM, D]).store(result);
    if let Some(logs) = log_sum_exp {
        logs.index_axis(0, batch).index_axis(0, head).tile([start], [BM]).store(logs_of(attended));
    }
}

/// TMA clips at the end of a slice only in a tensor of three axes, so this has no batch.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 96, 128, 256]),
    configs = [
        (T = [f16, bf16], D = [64, 96, 128], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [64, 128], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [256], BM = 128, BN = 64, warps = 8, stages = 2),
        (T = [f16, bf16], D = [256], BM = 64, BN = 32, warps = 4, stages = 2),
        (T = f32, BM = 32, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (longest_queries.max(1).div_ceil(BM), heads, ends - 1),
)]
pub(crate) fn packed_attention<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(_, heads, features)] q: &Tensor<T, 3>,
    #[shape(_, key_heads, features)] k: &Tensor<T, 3>,
    v: &Tensor<T, 3>,
    out: &mut Tensor<T, 3>,
    log_sum_exp: Option<&mut Tensor<f32, 2>>,
    #[shape(ends)] query_offsets: &[u32],
    key_offsets: &[u32],
    longest_queries: usize,
    longest_keys: usize,
    scoring: Scoring,
) {
    let (start, head) = (first_query(BM), program_id(1));
    let (own, keys) = (packed(query_offsets, longest_queries), packed(key_offsets, longest_keys));
    if start >= own.len {
        return;
    }
    let (first, end, key_head) = (own.start, own.start + own.len, head / (heads / key_heads));
    let q = q[first..end].index_axis(1, head);
    let k = k[keys.start..keys.start + keys.len].index_axis(1, key_head);
    let v = v[keys.start..keys.start + keys.len].index_axis(1, key_head);
    let attended = attend_in_order((q, k, v), start, [BM, BN, D], scoring);
    let result = attended.result().cast::<T>();
    out[first..end].index_axis(1, head).tile([start, 0], [BM, D]).store(result);
    if let Some(logs) = log_sum_exp {
        logs.index_axis(0, head)[first..end].tile([start], [BM]).store(logs_of(attended));
    }
}

/// The same with keys in pages. With no `query_offsets`, each sequence has `longest_queries`.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 96, 128, 256]),
    configs = [
        (T = [f16, bf16], D = [64, 96, 128], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [64, 128], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [256], BM = 128, BN = 64, warps = 8, stages = 2),
        (T = [f16, bf16], D = [256], BM = 64, BN = 32, warps = 4, stages = 2),
        (T = f32, BM = 32, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    key = (longest_queries.next_power_of_two(), longest_keys.next_power_of_two(), sequences.next_power_of_two(), heads, key_heads),
    grid = (longest_queries.div_ceil(BM), heads, sequences),
)]
pub(crate) fn paged_prefill<T: Float, const D: usize, const BM: usize, const BN: usize>(
    #[shape(_, heads, features)] q: &Tensor<T, 3>,
    #[shape(_, _, key_heads, features)] k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut Tensor<T, 3>,
    log_sum_exp: Option<&mut Tensor<f32, 3>>,
    query_offsets: Option<&[u32]>,
    #[shape(sequences)] key_lengths: &[u32],
    pages: &Tensor<u32, 2>,
    page_len: PageLen,
    longest_queries: usize,
    longest_keys: usize,
    scoring: Scoring,
) {
    let (start, head) = (first_query(BM), program_id(1));
    let own = locate(query_offsets, None, longest_queries);
    let keys = locate(None, Some(key_lengths), longest_keys).len;
    if start >= own.len {
        return;
    }
    let (first, key_head) = (own.batch * longest_queries + own.start, head / (heads / key_heads));
    let attended = attend_rows(
        q[first..first + own.len].index_axis(1, head).tile([start, 0], [BM, D]).load(),
        start,
        [keys, BN],
        |at| load_keys((k, v), (pages, page_len), (0, 0), [key_head, at, keys], [BN, D]),
        |products, _, _| scoring.scores::<T>(products),
        |rows| scoring.keys_of(rows, own.len, keys),
    );
    let result = attended.result().cast::<T>();
    out[first..first + own.len].index_axis(1, head).tile([start, 0], [BM, D]).store(result);
    if let Some(logs) = log_sum_exp {
        let logs = logs.index_axis(0, own.batch).index_axis(0, head);
        logs[own.start..own.start + own.len].tile([start], [BM]).store(logs_of(attended));
    }
    if start == 0 && head == 0 {
        check_pages(k, pages, [scoring.oldest_key(own.len, keys), keys]);
    }
}

/// One head of one sequence, as `[position, feature]`.
#[tile_fn]
fn attend_in_order<T: Float>(
    (q, k, v): (&Tensor<T, 2>, &Tensor<T, 2>, &Tensor<T, 2>),
    start: usize,
    [height, width, depth]: [usize; 3],
    scoring: Scoring,
) -> Attended {
    attend_rows(
        q.tile([start, 0], [height, depth]).load(),
        start,
        [k.dim(0), width],
        |at| (k.tile([at, 0], [width, depth]).load(), v.tile([at, 0], [width, depth]).load()),
        |products, _, _| scoring.scores::<T>(products),
        |rows| scoring.keys_of(rows, q.dim(0), k.dim(0)),
    )
}

/// The log-sum-exp of each query's scores, which is −∞ if it has none.
#[tile_fn]
pub(crate) fn logs_of(attended: Attended) -> Tile<f32> {
    attended.peak + attended.total.ln()
}
