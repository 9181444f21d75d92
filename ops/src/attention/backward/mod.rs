//! Attention's backward pass, and the choice of its kernels.

mod batched;
mod bodies;
mod packed;
mod rows;

use batched::{GENERAL, WHOLE, backward_keys, backward_queries};
use packed::backward_packed;
use rows::{finish_backward, prepare_backward};
use tile_kernel::{Device, Error, ModelFloat, Variant, View, ViewMut};

use super::options::Plan;
use super::{AttentionOptions, Sequences};
use crate::check::{require, shapes};

pub(crate) const KERNELS: &[&[Variant]] = &[
    prepare_backward::VARIANTS,
    finish_backward::VARIANTS,
    backward_keys::VARIANTS,
    backward_queries::VARIANTS,
    backward_packed::VARIANTS,
];

/// The tensors of a call of [`attention_with_log_sum_exp`](crate::attention_with_log_sum_exp).
#[derive(Clone, Copy, Debug)]
pub struct Attended<'a, T: ModelFloat> {
    /// The queries.
    pub q: View<'a, T, 4>,
    /// The keys.
    pub k: View<'a, T, 4>,
    /// The values.
    pub v: View<'a, T, 4>,
    /// The result.
    pub out: View<'a, T, 4>,
    /// The log-sum-exp.
    pub log_sum_exp: View<'a, f32, 3>,
}

/// The gradients of [`attention`](crate::attention)'s `q`, `k` and `v`, from that of its result.
///
/// With weights `p` and `ds = p ∘ (d_out · vᵀ − Σ d_out ∘ out)`, they are `scale · ds · k`,
/// `scale · dsᵀ · q` and `pᵀ · d_out`. `options` are those of the forward pass, whose keys must not be
/// paged. A score past ±65,536 is a fault, since the log-sum-exp then has too few bits.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{Attended, attention_backward, attention_with_log_sum_exp};
///
/// let (device, shape) = (Device::auto()?, [1, 2, 1, 1]);
/// let (zeros, values) = (device.zeros::<f32>(2)?, device.upload(&[1.0, 3.0])?);
/// let (q, k, v) = (zeros.view(shape)?, zeros.view(shape)?, values.view(shape)?);
/// let (mut out, mut logs, options) = (device.zeros(2)?, device.zeros(2)?, Default::default());
/// let log = logs.view_mut([1, 1, 2])?;
/// attention_with_log_sum_exp(&device, q, k, v, out.view_mut(shape)?, log, options)?;
///
/// let attended = Attended { q, k, v, out: out.view(shape)?, log_sum_exp: logs.view([1, 1, 2])? };
/// let (mut dq, mut dk, mut dv) = (device.zeros(2)?, device.zeros(2)?, device.zeros(2)?);
/// let gradients = [dq.view_mut(shape)?, dk.view_mut(shape)?, dv.view_mut(shape)?];
/// attention_backward(&device, attended, v, gradients, options)?;
/// assert!(dv.to_vec()?.iter().all(|x| (x - 2.0).abs() < 1e-5));
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn attention_backward<T: ModelFloat>(
    device: &Device,
    Attended { q, k, v, out, log_sum_exp }: Attended<'_, T>,
    d_out: View<'_, T, 4>,
    [dq, dk, dv]: [ViewMut<'_, T, 4>; 3],
    options: AttentionOptions<'_>,
) -> Result<(), Error> {
    const NAME: &str = "attention_backward";
    let Plan { scoring, sequences, longest_queries, longest_keys, .. } =
        options.plan(NAME, [q, k, v].map(|x| x.shape()))?;
    let ([batch, positions, heads, features], queries, keys) =
        (q.shape(), options.queries, options.keys);
    shapes(NAME, q.shape(), &[("out", out.shape()), ("d_out", d_out.shape()), ("dq", dq.shape())])?;
    shapes(NAME, k.shape(), &[("dk", dk.shape()), ("dv", dv.shape())])?;
    shapes(NAME, [batch, heads, positions], &[("log_sum_exp", log_sum_exp.shape())])?;
    require!(
        NAME,
        !matches!(keys, Sequences::Paged { .. }),
        "takes no paged keys; pack or pad them"
    );

    let is_capped = scoring.soft_cap.is_some();
    // Whole sequences are fastest with a kernel for the keys and one for the queries. For packed ones
    // the first also adds up the queries' gradient, unless a wide head leaves it no registers.
    let may_fuse = !options.deterministic && !is_capped && features <= 128;
    let fused = queries.offsets().zip(keys.offsets()).filter(|_| may_fuse);

    // Rows of whole vectors, whatever the number of positions.
    let (pitch, summed) = (positions.next_multiple_of(4), if fused.is_some() { batch } else { 0 });
    let mut statistics = device.scratch(2 * batch * heads * pitch)?;
    let statistics = statistics.view_mut([2, batch, heads, pitch])?.slice_axis(3, ..positions)?;
    let (logs, deltas) = statistics.split_at(0, 1)?;
    let (mut logs, mut deltas) = (logs.index_axis(0, 0)?, deltas.index_axis(0, 0)?);
    let mut sums = device.scratch(summed * heads * positions * features)?;
    let mut sums = sums.view_mut([summed, heads, positions, features])?.permute([0, 2, 1, 3])?;

    let (offsets, lengths) = (queries.offsets(), queries.lengths());
    let cleared = fused.map(|_| sums.reborrow());
    prepare_backward(
        out,
        d_out,
        log_sum_exp,
        &mut logs,
        &mut deltas,
        cleared,
        offsets,
        lengths,
        sequences,
        longest_queries,
    )
    .run(device)?;
    let (logs, deltas) = (logs.as_view(), deltas.as_view());

    if let Some((query_offsets, key_offsets)) = fused {
        let [q, k, v, d_out] = [q, k, v, d_out].map(|x| x.index_axis(0, 0));
        let [logs, deltas] = [logs, deltas].map(|x| x.index_axis(0, 0));
        let [dq, dk, dv] = [dq, dk, dv].map(|x| x.index_axis(0, 0));
        let mut sums = sums.index_axis(0, 0)?;
        backward_packed(
            q?,
            k?,
            v?,
            d_out?,
            logs?,
            deltas?,
            &mut sums,
            dk?,
            dv?,
            query_offsets,
            key_offsets,
            longest_queries,
            longest_keys,
            scoring,
        )
        .run(device)?;
        return finish_backward(sums, dq?, query_offsets, longest_queries, scoring.scale)
            .run(device);
    }
    let is_whole = matches!((queries, keys), (Sequences::Full, Sequences::Full));
    let form = if is_whole && !is_capped { WHOLE } else { GENERAL };
    backward_keys(
        q,
        k,
        v,
        d_out,
        logs,
        deltas,
        dk,
        dv,
        offsets,
        lengths,
        keys.offsets(),
        keys.lengths(),
        sequences,
        longest_queries,
        longest_keys,
        scoring,
        form,
    )
    .run(device)?;
    backward_queries(
        q,
        k,
        v,
        d_out,
        logs,
        deltas,
        dq,
        offsets,
        lengths,
        keys.offsets(),
        keys.lengths(),
        sequences,
        longest_queries,
        longest_keys,
        scoring,
        form,
    )
    .run(device)
}
