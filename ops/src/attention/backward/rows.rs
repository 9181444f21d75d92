//! What the backward pass does to each query before its loops, and after.

use tile_kernel::prelude::*;

use crate::attention::span::{locate, packed};

/// Fills `logs` and `deltas` for the loops, and clears the `sums` that they add to.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 128, 256]),
    grid = (longest.max(1).div_ceil(4096 / D), heads, sequences),
)]
pub(crate) fn prepare_backward<T: Float, const D: usize>(
    #[shape(_, _, heads, features)] out: &Tensor<T, 4>,
    d_out: &Tensor<T, 4>,
    log_sum_exp: &Tensor<f32, 3>,
    logs: &mut Tensor<f32, 3>,
    deltas: &mut Tensor<f32, 3>,
    sums: Option<&mut Tensor<f32, 4>>,
    offsets: Option<&[u32]>,
    lengths: Option<&[u32]>,
    sequences: usize,
    longest: usize,
) {
    const ROWS: usize = 4096 / D;
    let (own, row, head) = (locate(offsets, lengths, longest), program_id(0) * ROWS, program_id(1));
    let (batch, first, end) = (own.batch, own.start, own.start + own.len);
    let rows = |x: &Tensor<T, 4>| {
        x.index_axis(0, batch)[first..end].index_axis(1, head).tile([row, 0], [ROWS, D]).load()
    };
    let delta = (rows(out).cast::<f32>() * rows(d_out).cast::<f32>()).sum_axis(1);
    let log =
        log_sum_exp.index_axis(0, batch).index_axis(0, head)[first..end].tile([row], [ROWS]).load();
    assert!(
        !(log.is_finite() & (log.abs() > 65536.0)),
        "a score is past ±65,536, where a log-sum-exp is too coarse for a gradient; scale or cap them"
    );
    // A query that sees no key gets weights of 0.
    let log = (log == f32::NEG_INFINITY).select(f32::INFINITY, log * std::f32::consts::LOG2_E);
    logs.index_axis(0, batch).index_axis(0, head)[first..end].tile([row], [ROWS]).store(log);
    deltas.index_axis(0, batch).index_axis(0, head)[first..end].tile([row], [ROWS]).store(delta);
    if let Some(sums) = sums {
        sums.index_axis(0, batch)[first..end]
            .index_axis(1, head)
            .tile([row, 0], [ROWS, D])
            .store(0.0);
    }
}

/// Scales and rounds the sums of packed queries' gradient.
#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 128]),
    grid = (longest.div_ceil(4096 / D), heads, ends - 1),
)]
pub(crate) fn finish_backward<T: Float, const D: usize>(
    #[shape(_, heads, features)] sums: &Tensor<f32, 3>,
    dq: &mut Tensor<T, 3>,
    #[shape(ends)] offsets: &[u32],
    longest: usize,
    scale: f32,
) {
    const ROWS: usize = 4096 / D;
    let (own, row, head) = (packed(offsets, longest), program_id(0) * ROWS, program_id(1));
    let (first, end) = (own.start, own.start + own.len);
    let sums = sums[first..end].index_axis(1, head).tile([row, 0], [ROWS, D]).load();
    dq[first..end].index_axis(1, head).tile([row, 0], [ROWS, D]).store((sums * scale).cast::<T>());
}
