use tile_kernel::prelude::*;

use super::running_softmax::{absorb, begin, finish};

/// [`softmax_long`](crate::kernels::softmax_long()) for rows of `cols` elements that lie end to
/// end.
#[tile_kernel(
    T = [f16, bf16],
    configs = [
        (BLOCK = 16384, warps = 32),
        (BLOCK = 8192, warps = 16),
        (BLOCK = 32768, warps = 16),
        (BLOCK = 32768, warps = 32),
        (BLOCK = 65536, warps = 32),
    ],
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
    let (x, out) = (x.slice_axis(0, start..end), out.slice_axis(0, start..end));
    let tiles = cols.div_ceil(BLOCK);
    let (mut peaks, mut totals) = begin(BLOCK);
    for i in 0..tiles {
        let v = x.tile([i * BLOCK], [BLOCK]).evict_last().load_or(T::NEG_INFINITY);
        (peaks, totals) = absorb(peaks, totals, v.cast::<f32>());
    }
    let (peak, total) = finish(peaks, totals);
    let scale = total.recip();
    for i in (0..tiles).rev() {
        let v = x.tile([i * BLOCK], [BLOCK]).evict_first().load().cast::<f32>();
        out.tile([i * BLOCK], [BLOCK]).evict_first().store(((v - peak).exp() * scale).cast::<T>());
    }
}
