//! Draws from a whole row: the greatest logit, once Gumbel noise has been added to each.

use tile_kernel::prelude::*;
use tile_kernel::random::bits4;

use super::{CHUNK, MAX_VOCABULARY, next_seed};

/// The winner of each chunk. With no `coldness`, the reciprocal of the temperature, there is no noise.
///
/// A chunk's `peaks` are its greatest logit, and its winner's score over that.
#[tile_kernel(T = [f32, f16, bf16], warps = 8, grid = (chunks, rows))]
pub(crate) fn chunk_winners<T: Float>(
    logits: &Tensor<T, 2>,
    seeds: &[u64],
    #[shape(rows, chunks, 2)] peaks: &mut Tensor<f32, 3>,
    winners: &mut Tensor<u32, 2>,
    coldness: Option<f32>,
) {
    let (chunk, row) = (program_id(0), program_id(1));
    let values =
        logits.index_axis(0, row).tile([chunk * CHUNK], [CHUNK]).load_or(T::NAN).cast::<f32>();
    let peak = values.reduce_max();
    let mut scores = values;
    if let Some(coldness) = coldness {
        let (a, b, c, d) = bits4(seeds[row], chunk * (CHUNK / 4) + arange(CHUNK / 4));
        let bits = a.join(b).join(c.join(d)).reshape([CHUNK]).cast::<f32>();
        // The winners come from the small end, where a float has all 32 bits.
        let uniform = ((bits + 0.5) * (1.0 / 4_294_967_296.0)).min(1.0 - f32::EPSILON);
        scores = below(values, peak, coldness) - (-(-uniform).ln_1p()).ln();
        peaks[[row, chunk, 1]] = scores.reduce_max();
    }
    peaks[[row, chunk, 0]] = peak;
    winners[[row, chunk]] = (chunk * CHUNK + scores.reduce_argmax()) as u32;
}

/// The winner of the winners.
#[tile_kernel(grid = (rows,))]
pub(crate) fn row_winner(
    #[shape(rows, chunks, 2)] peaks: &Tensor<f32, 3>,
    winners: &Tensor<u32, 2>,
    tokens: &mut [u32],
    seeds: &mut [u64],
    coldness: Option<f32>,
) {
    const MOST: usize = MAX_VOCABULARY / CHUNK;
    let row = program_id(0);
    let column =
        |at: usize| peaks.index_axis(0, row).index_axis(1, at).tile([0], [MOST]).load_or(f32::NAN);
    let (mut scores, entrants) = (column(0), winners.index_axis(0, row).tile([0], [MOST]).load());
    if let Some(coldness) = coldness {
        scores = below(scores, scores.reduce_max(), coldness) + column(1);
        seeds[row] = next_seed(seeds[row]);
    }
    tokens[row] = (arange(MOST) == scores.reduce_argmax()).select(entrants, 0).reduce_max();
}

/// The logarithms of the weights of logits, beside a `peak` of weight 1. That may be infinite.
#[tile_fn]
pub(super) fn below(values: Tile<f32>, peak: f32, coldness: f32) -> Tile<f32> {
    // Halves, so that the difference of two finite logits is finite.
    (values == peak).select(0.0, (values * 0.5 - peak * 0.5) * coldness * 2.0)
}
