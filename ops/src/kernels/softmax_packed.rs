use tile_kernel::prelude::*;

use super::running_softmax::{absorb, begin, finish};

/// [`softmax_long`](crate::kernels::softmax_long()) for rows of `cols` elements that lie end to
/// end.
///
/// Where `cols` is odd, most rows start off a 16-byte boundary. Setting aside the few elements at
/// each end lets the rest move in whole vectors.
#[tile_kernel(
    T = [f16, bf16],
    configs = [(BLOCK = 16384, warps = 32), (BLOCK = 32768, warps = 16), (BLOCK = 65536, warps = 32)],
    fast_math,
    requires = len.is_multiple_of(cols),
    grid = (len / cols.max(1),),
)]
pub fn softmax_packed<T: Float, const BLOCK: usize>(
    #[shape(len)] x: &[T],
    #[shape(len)] out: &mut [T],
    cols: usize,
) {
    let (start, end) = (program_id(0) * cols, (program_id(0) + 1) * cols);
    let high = end / 8 * 8;
    let low = start.next_multiple_of(8).min(high);
    let (inner, inner_out) = (x.slice_axis(0, low..high), out.slice_axis(0, low..high));
    let lane = arange(16);
    let ends = (lane < 8).select(start + lane, high.max(start) + lane - 8);
    let is_end = ends < (lane < 8).select(low, end);
    let rim = x.at(ends).mask(is_end).load_or(T::NEG_INFINITY);

    let tiles = inner.len().div_ceil(BLOCK);
    let (mut peaks, mut totals) = begin(BLOCK);
    for i in 0..tiles {
        let v = inner.tile([i * BLOCK], [BLOCK]).evict_last().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let (inner_peak, inner_total) = finish(peaks, totals);
    let rim = rim.cast::<f32>();
    let peak = inner_peak.max(rim.reduce_max());
    let rim = (rim - peak).exp();
    let scale = (inner_total * (inner_peak - peak).exp() + rim.reduce_sum()).recip();

    for i in (0..tiles).rev() {
        let v = inner.tile([i * BLOCK], [BLOCK]).evict_first().load().cast::<f32>();
        let share = (v - peak).exp() * scale;
        inner_out.tile([i * BLOCK], [BLOCK]).evict_first().store(share.cast::<T>());
    }
    out.at(ends).mask(is_end).store((rim * scale).cast::<T>());
}
