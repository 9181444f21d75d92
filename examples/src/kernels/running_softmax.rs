//! The sum of `exp(x)` over a row in one pass, as `total · 2^peak`, so that it cannot overflow.
//!
//! Each run of eight elements in a tile keeps its own pair. One thread holds such a run, so the
//! loop over the row needs no barrier. Scaling and shifting are one multiply-add, whose rounding
//! stays harmless while the row's greatest element is within ±10⁹.

use tile_kernel::prelude::*;

/// Turns a power of e into one of 2.
#[tile_const]
pub const LOG2_E: f32 = std::f32::consts::LOG2_E;

/// The peaks and totals of no elements, for tiles of `block` elements.
#[tile_fn]
pub fn begin(block: usize) -> (Tile<f32>, Tile<f32>) {
    // A finite peak spares a wholly masked run from -inf - -inf. Runs that are masked with huge
    // finite numbers stay below it, and so come to 0.
    (full([block / 8], -2e9f32), zeros::<f32>([block / 8]))
}

/// The peaks and totals once `values` are included.
#[tile_fn]
pub fn absorb(peaks: Tile<f32>, totals: Tile<f32>, values: Tile<f32>) -> (Tile<f32>, Tile<f32>) {
    let runs = values.reshape([peaks.len(), 8]);
    let raised = peaks.max(runs.max_axis(1) * LOG2_E);
    let added = runs.mul_add(LOG2_E, -raised.insert_axis(1)).exp2().sum_axis(1);
    (raised, totals * (peaks - raised).exp2() + added)
}

/// The peak and total of the whole row.
#[tile_fn]
pub fn finish(peaks: Tile<f32>, totals: Tile<f32>) -> (f32, f32) {
    let peak = peaks.reduce_max();
    (peak, (totals * (peaks - peak).exp2()).reduce_sum())
}
