//! The sum of `exp(x)` over a row in one pass, as `total · exp(peak)`, so that it cannot overflow.
//!
//! Each run of eight elements in a tile keeps its own pair. One thread holds such a run, so the
//! loop over the row needs no barrier.

use tile_kernel::prelude::*;

/// The peaks and totals of no elements, for tiles of `block` elements.
#[tile_fn]
pub fn begin(block: usize) -> (Tile<f32>, Tile<f32>) {
    // A finite peak spares a wholly masked run from -inf - -inf.
    (full([block / 8], f32::MIN), zeros::<f32>([block / 8]))
}

/// The peaks and totals once `values` are included.
#[tile_fn]
pub fn absorb(peaks: Tile<f32>, totals: Tile<f32>, values: Tile<f32>) -> (Tile<f32>, Tile<f32>) {
    let runs = values.reshape([peaks.len(), 8]);
    let raised = peaks.max(runs.max_axis(1));
    let added = (runs - raised.insert_axis(1)).exp().sum_axis(1);
    (raised, totals * (peaks - raised).exp() + added)
}

/// The peak and total of the whole row.
#[tile_fn]
pub fn finish(peaks: Tile<f32>, totals: Tile<f32>) -> (f32, f32) {
    let peak = peaks.reduce_max();
    (peak, (totals * (peaks - peak).exp()).reduce_sum())
}
