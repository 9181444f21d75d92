//! The backward kernels for tensors with a batch axis.

use tile_kernel::prelude::*;

use super::bodies::{Sequence, key_gradients, query_gradients, sliced};
use crate::attention::scoring::Scoring;
use crate::attention::span::{Span, locate};
use crate::bodies::attention::first_query;

/// Whole sequences.
#[tile_const]
pub(super) const WHOLE: usize = 0;
/// Any sequences, and a soft cap. It has no TMA, and needs more registers.
#[tile_const]
pub(super) const GENERAL: usize = 1;

#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 128, 256]),
    FORM = exactly(form, [WHOLE, GENERAL]),
    configs = [
        (T = [f16, bf16], D = [64], FORM = [0], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [128], FORM = [0], BM = 64, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [64], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [128], BM = 32, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [256], BM = 16, BN = 32, warps = 4, stages = 2),
        (T = f32, BM = 16, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (longest_keys.max(1).div_ceil(BN), key_heads, sequences),
)]
pub(crate) fn backward_keys<
    T: Float,
    const D: usize,
    const FORM: usize,
    const BM: usize,
    const BN: usize,
>(
    q: &Tensor<T, 4>,
    #[shape(_, _, key_heads, features)] k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    d_out: &Tensor<T, 4>,
    logs: &Tensor<f32, 3>,
    deltas: &Tensor<f32, 3>,
    dk: &mut Tensor<T, 4>,
    dv: &mut Tensor<T, 4>,
    query_offsets: Option<&[u32]>,
    query_lengths: Option<&[u32]>,
    key_offsets: Option<&[u32]>,
    key_lengths: Option<&[u32]>,
    sequences: usize,
    longest_queries: usize,
    longest_keys: usize,
    scoring: Scoring,
    form: usize,
) {
    const IS_GENERAL: bool = FORM == GENERAL;
    let (start, head) = (program_id(0) * BN, program_id(1));
    let own = span(query_offsets, query_lengths, longest_queries, IS_GENERAL);
    let keys = span(key_offsets, key_lengths, longest_keys, IS_GENERAL);
    let sequence = sequence_of((q, k, v, d_out), (logs, deltas), own, keys, IS_GENERAL);
    let (d_keys, d_values) =
        key_gradients(sequence, [start, head], [BM, BN, D], (scoring, IS_GENERAL), |_, _, _, _| {});
    room_of(dk, keys, head, IS_GENERAL).tile([start, 0], [BN, D]).store(d_keys);
    room_of(dv, keys, head, IS_GENERAL).tile([start, 0], [BN, D]).store(d_values);
}

#[tile_kernel(
    T = [f32, f16, bf16],
    D = at_least(features, [64, 128, 256]),
    FORM = exactly(form, [WHOLE, GENERAL]),
    configs = [
        (T = [f16, bf16], D = [64, 128], FORM = [0], BM = 128, BN = 128, warps = 8, stages = 2),
        (T = [f16, bf16], D = [64, 128], BM = 64, BN = 64, warps = 4, stages = 2),
        (T = [f16, bf16], D = [256], BM = 32, BN = 16, warps = 4, stages = 2),
        (T = f32, BM = 16, BN = 16, warps = 4, stages = 1),
    ],
    fast_math,
    grid = (longest_queries.div_ceil(BM), heads, sequences),
)]
pub(crate) fn backward_queries<
    T: Float,
    const D: usize,
    const FORM: usize,
    const BM: usize,
    const BN: usize,
>(
    #[shape(_, _, heads, features)] q: &Tensor<T, 4>,
    k: &Tensor<T, 4>,
    v: &Tensor<T, 4>,
    d_out: &Tensor<T, 4>,
    logs: &Tensor<f32, 3>,
    deltas: &Tensor<f32, 3>,
    dq: &mut Tensor<T, 4>,
    query_offsets: Option<&[u32]>,
    query_lengths: Option<&[u32]>,
    key_offsets: Option<&[u32]>,
    key_lengths: Option<&[u32]>,
    sequences: usize,
    longest_queries: usize,
    longest_keys: usize,
    scoring: Scoring,
    form: usize,
) {
    const IS_GENERAL: bool = FORM == GENERAL;
    let (start, head) = (first_query(BM), program_id(1));
    let own = span(query_offsets, query_lengths, longest_queries, IS_GENERAL);
    let keys = span(key_offsets, key_lengths, longest_keys, IS_GENERAL);
    let sequence = sequence_of((q, k, v, d_out), (logs, deltas), own, keys, IS_GENERAL);
    let gradient = query_gradients(sequence, [start, head], [BM, BN, D], (scoring, IS_GENERAL));
    room_of(dq, own, head, IS_GENERAL).tile([start, 0], [BM, D]).store(gradient);
}

#[tile_fn]
fn span(
    offsets: Option<&[u32]>,
    lengths: Option<&[u32]>,
    longest: usize,
    is_general: bool,
) -> Span {
    if is_general { locate(offsets, lengths, longest) } else { locate(None, None, longest) }
}

#[tile_fn]
fn sequence_of<'a, T: Float>(
    (q, k, v, d_out): (&'a Tensor<T, 4>, &'a Tensor<T, 4>, &'a Tensor<T, 4>, &'a Tensor<T, 4>),
    (logs, deltas): (&'a Tensor<f32, 3>, &'a Tensor<f32, 3>),
    own: Span,
    keys: Span,
    is_general: bool,
) -> Sequence<'a, T> {
    let whole = Sequence {
        q: q.index_axis(0, own.batch),
        k: k.index_axis(0, keys.batch),
        v: v.index_axis(0, keys.batch),
        d_out: d_out.index_axis(0, own.batch),
        logs: logs.index_axis(0, own.batch),
        deltas: deltas.index_axis(0, own.batch),
    };
    if is_general { sliced(whole, own, keys) } else { whole }
}

/// One head of a sequence, with its padding.
#[tile_fn]
fn room_of<T: Float>(
    x: &mut Tensor<T, 4>,
    span: Span,
    head: usize,
    is_general: bool,
) -> &mut Tensor<T, 2> {
    let whole = x.index_axis(0, span.batch).index_axis(1, head);
    if is_general { whole.slice_axis(0, span.start..span.start + span.room) } else { whole }
}
