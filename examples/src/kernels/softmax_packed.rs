use tile_kernel::prelude::*;

use super::running_softmax::{absorb, begin, finish};

/// [`softmax_long`](crate::kernels::softmax_long()) for rows of `cols` elements that lie end to end.
///
/// Where `cols` is odd, most rows start off a 16-byte boundary. Setting aside the few elements at
/// each end lets the rest move in whole vectors.
#[tile_kernel(
    T = [f16, bf16],
    configs = [(BLOCK = 8192, warps = 32), (BLOCK = 16384, warps = 32), (BLOCK = 32768, warps = 16), (BLOCK = 32768, warps = 32), (BLOCK = 65536, warps = 32)],
    fast_math,
)]
pub fn softmax_packed<T: Float, const BLOCK: usize>(x: &[T], out: &mut [T], cols: usize) {
    let (start, end) = (program_id(0) * cols, (program_id(0) + 1) * cols);
    let low = start.div_ceil(8) * 8;
    let high = (end / 8 * 8).max(low);
    let lane = arange(16);
    let ends = (lane < 8).select(start + lane, high + lane - 8);
    let is_end = ends < (lane < 8).select(low.min(end), end);
    let rim = x.at(ends).mask(is_end).load_or(T::NEG_INFINITY).cast::<f32>();

    let tiles = (high - low).div_ceil(BLOCK);
    let (mut peaks, mut totals) = begin(BLOCK);
    for i in 0..tiles {
        let at = low + i * BLOCK + arange(BLOCK);
        let v = x.at(at).mask(at < high).evict_last().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let (inner_peak, inner_total) = finish(peaks, totals);
    let peak = inner_peak.max(rim.reduce_max());
    let rim = (rim - peak).exp();
    let scale = (inner_total * (inner_peak - peak).exp() + rim.reduce_sum()).recip();

    out.at(ends).mask(is_end).store((rim * scale).cast::<T>());
    for i in (0..tiles).rev() {
        let at = low + i * BLOCK + arange(BLOCK);
        let v = x.at(at).mask(at < high).evict_first().load().cast::<f32>();
        out.at(at).mask(at < high).evict_first().store(((v - peak).exp() * scale).cast::<T>());
    }
}

impl softmax_packed {
    /// One program for each row.
    pub fn grid(&self) -> (usize,) {
        (self.x.len().checked_div(self.cols).unwrap_or(0),)
    }
}
