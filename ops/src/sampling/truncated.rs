//! Draws from the likeliest tokens, in order of their logits and then of their positions.
//!
//! Most draws need only the first [`LEADERS`], which are sorted. The others search the whole row.

use tile_kernel::prelude::*;
use tile_kernel::{random, sort};

use super::untruncated::below;
use super::{CHUNK, MAX_VOCABULARY, next_seed};

#[tile_const]
pub(super) const LEADERS: usize = 64;
/// The elements that a program takes at a time, of keys or of logits.
#[tile_const]
const STEP: usize = 4096;

/// The leaders of each chunk as `sort`'s keys, and the sum of its weights beside the first of them.
#[tile_kernel(T = [f32, f16, bf16], warps = 8, grid = (chunks, rows))]
pub(crate) fn chunk_leaders<T: Float>(
    logits: &Tensor<T, 2>,
    leaders: &mut Tensor<i64, 2>,
    #[shape(rows, chunks, 2)] masses: &mut Tensor<f32, 3>,
    coldness: f32,
) {
    let (chunk, row) = (program_id(0), program_id(1));
    let values = logits.tile([row, chunk * CHUNK], [1, CHUNK]).load_or(T::NAN).cast::<f32>();
    let keys = sort::pack::<i64>(values, chunk * CHUNK + arange(CHUNK), MAX_VOCABULARY);
    leaders.tile([row, chunk * LEADERS], [1, LEADERS]).store(sort::greatest(keys, LEADERS));
    let peak = values.reduce_max();
    masses[[row, chunk, 0]] = peak;
    masses[[row, chunk, 1]] = weigh(values, peak, coldness).reduce_sum();
}

#[tile_kernel(T = [f32, f16, bf16], warps = 16, grid = (rows,))]
pub(crate) fn draw_leader<T: Float>(
    #[shape(rows, vocabulary)] logits: &Tensor<T, 2>,
    leaders: &Tensor<i64, 2>,
    masses: &Tensor<f32, 3>,
    tokens: &mut [u32],
    seeds: &mut [u64],
    coldness: f32,
    top_k: usize,
    top_p: f32,
) {
    let (row, ranks) = (program_id(0), arange(LEADERS));
    let mut best = full([STEP / LEADERS, LEADERS], i64::MIN);
    for at in (0..leaders.dim(1)).step_by(STEP) {
        let fresh = leaders.index_axis(0, row).tile([at], [STEP]).load_or(i64::MIN);
        // Both are in order, so this is the greater half of each pair of rows.
        best = sort::descending(best.max(fresh.reshape(best.shape()).flip(1)));
    }
    let (values, positions) = sort::unpack(
        sort::greatest(best.reshape([1, STEP]), LEADERS).remove_axis(0),
        MAX_VOCABULARY,
    );
    let peak = values.reduce_max();
    let weights = (ranks < top_k).select(weigh(values, peak, coldness), 0.0);
    let (running, leading) = (weights.cumsum(0), weights.reduce_sum());

    let column = |at: usize| {
        masses
            .index_axis(0, row)
            .index_axis(1, at)
            .tile([0], [MAX_VOCABULARY / CHUNK])
            .load_or(f32::NAN)
    };
    let logits = logits.index_axis(0, row);
    let weight = |values: Tile<f32>| weigh(values, peak, coldness);
    let mut kept = if top_k <= LEADERS {
        leading
    } else if top_k < vocabulary {
        find(logits, top_k as f32, |values| (values == values).cast::<f32>(), weight).mass
    } else {
        (weight(column(0)) * column(1)).max(0.0).reduce_sum()
    };
    if top_p < 1.0 && top_p * kept <= leading {
        let is_kept = (running - weights < top_p * kept) | (ranks == 0);
        kept = is_kept.select(weights, 0.0).reduce_sum();
    } else if top_p < 1.0 {
        kept = find(logits, top_p * kept, weight, weight).mass;
    }

    let target = (1.0 - random::uniform(seeds[row], arange(1))[0]) * kept;
    tokens[row] = if target <= leading {
        // Rounding must not reach a token of no weight.
        let is_open = ((running - weights < target) & (weights > 0.0)) | (ranks == 0);
        let rank = is_open.select(ranks, 0).reduce_max();
        (ranks == rank).select(positions, 0).reduce_max() as u32
    } else {
        position_of(logits, find(logits, target, weight, weight)) as u32
    };
    seeds[row] = next_seed(seeds[row]);
}

/// The weights of logits, beside a `peak` of weight 1. That of NaN is 0.
#[tile_fn]
fn weigh(values: Tile<f32>, peak: f32, coldness: f32) -> Tile<f32> {
    below(values, peak, coldness).exp().max(0.0)
}

/// A token, by its place in the order.
#[tile_type]
struct Place {
    /// Of its logit.
    ordinal: u32,
    /// It is this one of the tokens with that logit, counted from 1.
    tie: u32,
    /// The weight of the tokens up to it, and of itself.
    mass: f32,
}

/// The first token at which the running sum of `measure` reaches `target`, or else the last that
/// adds to it. It finds two bits of that token's logit in each pass over the row.
#[tile_fn]
fn find<T: Float>(
    logits: &[T],
    target: f32,
    measure: impl Fn(Tile<f32>) -> Tile<f32>,
    weight: impl Fn(Tile<f32>) -> Tile<f32>,
) -> Place {
    let load = |at: usize| logits.tile([at], [STEP]).load_or(T::NAN).cast::<f32>();
    let (mut found, mut target) = (0u32, target);
    // A half has only its leading bits.
    for pass in 0..(T::PRECISION + 9) / 2 {
        let unit = 1u32 << (30 - 2 * pass);
        let bounds = (found + arange(4).cast::<u32>() * unit).max(1).insert_axis(1);
        let mut sums = zeros::<f32>([4, STEP]);
        for at in (0..logits.len()).step_by(STEP) {
            sums += (ordinals(load(at)) >= bounds).select(measure(load(at)), 0.0);
        }
        let sums = sums.sum_axis(1);
        target = target.min(sums[0]);
        found += ((sums >= target).cast::<u32>().reduce_sum() - 1) * unit;
    }

    let (mut measured, mut weighed, mut ties) = (0.0, 0.0, 0);
    for at in (0..logits.len()).step_by(STEP) {
        let values = load(at);
        measured += (ordinals(values) > found).select(measure(values), 0.0).reduce_sum();
        weighed += (ordinals(values) > found).select(weight(values), 0.0).reduce_sum();
        ties += (ordinals(values) == found).cast::<u32>().reduce_sum();
    }
    let signed = (found ^ 1 << 31) as i32;
    let logit = full([1], (signed.abs() | signed & i32::MIN).bit_cast::<f32>());
    let tie = (((target - measured) / measure(logit)[0]).ceil() as u32).min(ties).max(1);
    Place { ordinal: found, tie, mass: weighed + tie as f32 * weight(logit)[0] }
}

/// Integers in the order of the values. That of NaN is 0.
#[tile_fn]
fn ordinals(values: Tile<f32>) -> Tile<u32> {
    let sizes = values.bit_cast::<u32>() & i32::MAX as u32;
    (values >= 0.0).select((1 << 31) + sizes, (values < 0.0).select((1 << 31) - sizes, 0))
}

#[tile_fn]
fn position_of<T: Float>(logits: &[T], place: Place) -> usize {
    let (mut before, mut position) = (0, 0);
    for at in (0..logits.len()).step_by(STEP) {
        let values = logits.tile([at], [STEP]).load_or(T::NAN).cast::<f32>();
        let is_tie = ordinals(values) == place.ordinal;
        let counts = is_tie.cast::<u32>();
        let is_wanted = is_tie & (before + counts.cumsum(0) == place.tie);
        position += is_wanted.select(at + arange(STEP), 0).reduce_sum();
        before += counts.reduce_sum();
    }
    position
}
