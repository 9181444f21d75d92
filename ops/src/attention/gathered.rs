//! Attention that gathers its keys, from pages or from anywhere else, and may take them in parts.

use tile_kernel::prelude::*;

use super::forward::logs_of;
use super::pages::{PageLen, check_pages, load_keys};
use super::scoring::Scoring;
use super::span::locate;
use crate::bodies::attention::{attend_rows, first_query};

/// The fewest keys that are worth a part of their own.
#[tile_const]
pub(super) const LEAST_SHARE: usize = 64;

/// The tile of a decoding step has this many rows.
#[tile_const]
pub(super) const FEW_ROWS: usize = 16;

/// A tile's rows are the queries of one key head, position by position, so that they share its loads.
///
/// With `parts`, each of the `splits` takes a share of the keys, and leaves its sums there, and its
/// peaks and totals in `weights`. An empty `pages` means that the keys have none. Otherwise one more
/// program checks them, so that a decoding step need not wait for that.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 96, 128, 256]),
    ROWS = at_least((longest_queries * (heads / key_heads)).min(128), [FEW_ROWS, 128]),
    configs = [
        (T = [f16, bf16], ROWS = [16], D = [64, 96, 128], BM = 16, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], ROWS = [16], BM = 16, BN = 32, warps = 2, stages = 2),
        (T = [f16, bf16], ROWS = [128], D = [64, 96, 128], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], ROWS = [128], D = [64, 128], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], ROWS = [128], D = [256], BM = 128, BN = 64, warps = 8, stages = 2),
        (T = [f16, bf16], ROWS = [128], D = [256], BM = 64, BN = 32, warps = 4, stages = 2),
        (T = f32, BM = 16, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    key = (longest_queries.next_power_of_two(), longest_keys.next_power_of_two(), sequences.next_power_of_two(), heads, key_heads),
    grid = ((longest_queries.max(1) * (heads / key_heads)).div_ceil(BM), key_heads * splits + pages.len().min(1), sequences),
)]
pub(crate) fn gathered_attention<
    T: Float,
    const D: usize,
    const ROWS: usize,
    const BM: usize,
    const BN: usize,
>(
    #[shape(_, _, heads, features)] q: &Tensor<T, 4>,
    #[shape(_, key_room, key_heads, features)] k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    out: &mut Tensor<T, 4>,
    log_sum_exp: Option<&mut Tensor<f32, 3>>,
    parts: Option<&mut Tensor<f32, 5>>,
    weights: &mut Tensor<f32, 5>,
    query_offsets: Option<&[u32]>,
    query_lengths: Option<&[u32]>,
    key_offsets: Option<&[u32]>,
    key_lengths: Option<&[u32]>,
    pages: &Tensor<u32, 2>,
    page_len: PageLen,
    sequences: usize,
    longest_queries: usize,
    longest_keys: usize,
    splits: usize,
    scoring: Scoring,
) {
    let (start, group) = (first_query(BM), heads / key_heads);
    let (key_head, part) = (program_id(1) % key_heads, program_id(1) / key_heads);
    let own = locate(query_offsets, query_lengths, longest_queries);
    let keys = locate(key_offsets, key_lengths, longest_keys);
    assert!(
        (own.start + own.room <= q.dim(1))
            & (!pages.is_empty() | (keys.start + keys.len <= key_room)),
        "a sequence ends past the end of its tensor"
    );
    if start >= own.room * group {
        return;
    }
    let oldest = scoring.oldest_key(own.len, keys.len);
    if part == splits {
        if start == 0 && own.len > 0 {
            check_pages(k, pages, [oldest, keys.len]);
        }
        return;
    }
    let rows = (start + arange(BM)).insert_axis(1);
    let (position, head) = (own.start + rows / group, key_head * group + rows % group);
    let (is_real, is_stored) = (rows < own.len * group, rows < own.room * group);
    let query = q.at((own.batch, position, head, arange(D))).mask(is_real).clip().load();

    let first = oldest / BN * BN;
    let share = (keys.len - first).div_ceil(splits).max(LEAST_SHARE).next_multiple_of(BN);
    let low = keys.len.min(first + part * share);
    let high = if start < own.len * group { keys.len.min(low + share) } else { low };

    let load = |at: usize| {
        load_keys(
            (k, v),
            (pages, page_len),
            (keys.batch, keys.start),
            [key_head, at, high],
            [BN, D],
        )
    };
    let score = |products, _, _| scoring.scores::<T>(products);
    let keys_of = |rows: Tile<i32>| scoring.keys_of(rows / group as i32, own.len, keys.len);
    let mask = |rows| (keys_of(rows).0.max(low as i32), keys_of(rows).1);
    let attended = attend_rows(query, start, [high, BN], load, score, mask);

    let is_seen = is_real & attended.sees_keys;
    if let Some(parts) = parts {
        parts
            .at((part, own.batch, position, head, arange(D)))
            .mask(is_seen)
            .clip()
            .store(attended.sums);
        let (peak, total) = (attended.peak.insert_axis(1), attended.total.insert_axis(1));
        let peak = is_seen.select(peak, f32::NEG_INFINITY);
        weights.at((part, own.batch, position, head, 0)).mask(is_stored).store(peak);
        weights.at((part, own.batch, position, head, 1)).mask(is_stored).store(total);
    } else {
        let result = is_seen.select(attended.result(), 0.0).cast::<T>();
        out.at((own.batch, position, head, arange(D))).mask(is_stored).clip().store(result);
        if let Some(logs) = log_sum_exp {
            let log = is_seen.select(logs_of(attended).insert_axis(1), f32::NEG_INFINITY);
            logs.at((own.batch, head, position)).mask(is_stored).store(log);
        }
    }
}

/// Joins what [`gathered_attention`] left in parts.
#[tile_kernel(
    T = [f32, f16, bf16],
    PARTS = at_least(splits, [8, 64]),
    fast_math,
    grid = (longest_queries * heads, features.div_ceil(if PARTS == 8 { 128 } else { 32 }), sequences),
)]
pub(crate) fn join_attention<T: Float, const PARTS: usize>(
    #[shape(splits, _, _, heads, features)] parts: &Tensor<f32, 5>,
    weights: &Tensor<f32, 5>,
    out: &mut Tensor<T, 4>,
    log_sum_exp: Option<&mut Tensor<f32, 3>>,
    query_offsets: Option<&[u32]>,
    sequences: usize,
    longest_queries: usize,
) {
    const COLS: usize = if PARTS == 8 { 128 } else { 32 };
    let (row, head, col) = (program_id(0) / heads, program_id(0) % heads, program_id(1) * COLS);
    let own = locate(query_offsets, None, longest_queries);
    if row >= own.room {
        return;
    }
    let (batch, position) = (own.batch, own.start + row);
    let parts = parts.index_axis(1, batch).index_axis(1, position).index_axis(1, head);
    let weights = weights.index_axis(1, batch).index_axis(1, position).index_axis(1, head);
    let sums = parts.tile([0, col], [PARTS, COLS]).load();
    let peaks = weights.tile([0, 0], [PARTS, 1]).load_or(f32::NEG_INFINITY);
    let totals = weights.tile([0, 1], [PARTS, 1]).load();

    let (peak, is_empty) = (peaks.reduce_max(), peaks == f32::NEG_INFINITY);
    let shares = (peaks - peak).exp();
    let total = is_empty.select(0.0, totals * shares).reduce_sum();
    let scale = if peak == f32::NEG_INFINITY { 0.0 } else { total.recip() };
    let result = is_empty.select(0.0, sums * shares).sum_axis(0) * scale;
    let out = out.index_axis(0, batch).index_axis(0, position).index_axis(0, head);
    out.tile([col], [COLS]).store(result.cast::<T>());
    if let Some(logs) = log_sum_exp {
        logs.at((batch, head, position)).mask(col == 0).store(peak + total.ln());
    }
}
