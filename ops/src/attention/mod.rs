//! Attention, and the choice of its kernel.

#[cfg(feature = "backward")]
mod backward;
mod forward;
mod gathered;
mod options;
mod pages;
mod scoring;
mod span;

#[cfg(feature = "backward")]
pub use backward::{Attended, attention_backward};
use forward::{full_attention, packed_attention, paged_prefill};
use gathered::{FEW_ROWS, LEAST_SHARE, gathered_attention, join_attention};
use options::Plan;
pub use options::{AttentionOptions, Sequences};
use pages::PageLen;
use tile_kernel::{Device, Error, ModelFloat, Variant, View, ViewMut};

use crate::check::shapes;

pub(crate) const KERNELS: &[&[Variant]] = &[
    full_attention::VARIANTS,
    packed_attention::VARIANTS,
    paged_prefill::VARIANTS,
    gathered_attention::VARIANTS,
    join_attention::VARIANTS,
];
#[cfg(feature = "backward")]
pub(crate) use backward::KERNELS as BACKWARD_KERNELS;

const MAX_SPLITS: usize = 64;
/// With fewer queries than this, a tile is better filled with several heads.
const MANY_QUERIES: usize = 64;

/// `out = softmax(scale · q · kᵀ) · v`, for each head of each sequence.
///
/// All four are `[batch, position, head, feature]`, with any strides and up to 256 features. `k` and
/// `v` may have fewer heads than `q`, each shared by a group of neighbours. [`AttentionOptions`] has
/// the masks, and sequences that are padded, packed or paged. A query that sees no key gives zeros.
///
/// The same call serves prefill and decoding. Where there are too few queries to fill the GPU, it
/// splits the keys among programs and joins their results.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{AttentionOptions, attention};
///
/// let (device, shape) = (Device::auto()?, [1, 3, 1, 1]);
/// let (qk, v) = (device.zeros::<f32>(3)?, device.upload(&[2.0, 4.0, 9.0])?);
/// let (qk, mut out) = (qk.view(shape)?, device.zeros(3)?);
/// let options = AttentionOptions { causal: true, window: Some(2), ..Default::default() };
/// attention(&device, qk, qk, v.view(shape)?, out.view_mut(shape)?, options)?;
/// assert_eq!(out.to_vec()?, [2.0, 3.0, 6.5]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn attention<T: ModelFloat>(
    device: &Device,
    q: View<'_, T, 4>,
    k: View<'_, T, 4>,
    v: View<'_, T, 4>,
    out: ViewMut<'_, T, 4>,
    options: AttentionOptions<'_>,
) -> Result<(), Error> {
    attend(device, [q, k, v], out, None, &options)
}

/// [`attention`], which also writes `ln Σ exp(score)` of each query to `[batch, head, position]`.
///
/// That is −∞ for a query that sees no key. The backward pass takes it, and so does a merge of
/// attentions to several parts of a context.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::attention_with_log_sum_exp;
///
/// let (device, shape) = (Device::auto()?, [1, 1, 1, 1]);
/// let x = device.upload(&[3.0f32])?;
/// let (x, mut out, mut logs) = (x.view(shape)?, device.zeros(1)?, device.zeros(1)?);
/// let (out, log) = (out.view_mut(shape)?, logs.view_mut([1, 1, 1])?);
/// attention_with_log_sum_exp(&device, x, x, x, out, log, Default::default())?;
/// assert!((logs.to_vec()?[0] - 9.0).abs() < 1e-5);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn attention_with_log_sum_exp<T: ModelFloat>(
    device: &Device,
    q: View<'_, T, 4>,
    k: View<'_, T, 4>,
    v: View<'_, T, 4>,
    out: ViewMut<'_, T, 4>,
    log_sum_exp: ViewMut<'_, f32, 3>,
    options: AttentionOptions<'_>,
) -> Result<(), Error> {
    let [batch, positions, heads, _] = q.shape();
    shapes("attention", [batch, heads, positions], &[("log_sum_exp", log_sum_exp.shape())])?;
    attend(device, [q, k, v], out, Some(log_sum_exp), &options)
}

fn attend<T: ModelFloat>(
    device: &Device,
    [q, k, v]: [View<'_, T, 4>; 3],
    mut out: ViewMut<'_, T, 4>,
    logs: Option<ViewMut<'_, f32, 3>>,
    options: &AttentionOptions<'_>,
) -> Result<(), Error> {
    let plan = options.plan("attention", [q, k, v].map(|x| x.shape()))?;
    shapes("attention", q.shape(), &[("out", out.shape())])?;
    if q.is_empty() || plan.sequences == 0 {
        return Ok(());
    }
    let splits = splits(device, plan, k.dim(2));
    let Plan { longest_queries, longest_keys, scoring, .. } = plan;
    let is_in_order = splits == 1 && longest_queries >= MANY_QUERIES;
    let [batch, positions, heads, features] = q.shape();
    let tokens = [batch * positions, heads, features];
    match (options.queries, options.keys) {
        (Sequences::Full, Sequences::Full) if is_in_order => {
            full_attention(q, k, v, out, logs, scoring).run(device)
        }
        (Sequences::Packed { offsets: own, .. }, Sequences::Packed { offsets, .. })
            if is_in_order =>
        {
            let (q, k, v) = (q.index_axis(0, 0)?, k.index_axis(0, 0)?, v.index_axis(0, 0)?);
            let (out, logs) =
                (out.index_axis(0, 0)?, logs.map(|x| x.index_axis(0, 0)).transpose()?);
            packed_attention(
                q,
                k,
                v,
                out,
                logs,
                own,
                offsets,
                longest_queries,
                longest_keys,
                scoring,
            )
            .run(device)
        }
        (
            own @ (Sequences::Full | Sequences::Packed { .. }),
            Sequences::Paged { pages, lengths },
        ) if is_in_order
            && fills_tiles(plan, tokens[0])
            && let Ok(q) = q.reshape(tokens)
            && let Ok(out) = out.reborrow().reshape(tokens) =>
        {
            paged_prefill(
                q,
                k,
                v,
                out,
                logs,
                own.offsets(),
                lengths,
                pages,
                PageLen::of(k.dim(1)),
                longest_queries,
                longest_keys,
                scoring,
            )
            .run(device)
        }
        _ => gather(device, [q, k, v], out, logs, options, plan, splits),
    }
}

/// Whether a tile for each head would be nearly full, however the `tokens` fall to the sequences. It
/// is not where many decoding steps run beside a prompt, and those are better off sharing their tiles.
fn fills_tiles(plan: Plan, tokens: usize) -> bool {
    let short_sequences = plan.sequences.saturating_sub(tokens / plan.longest_queries);
    plan.group == 1 || short_sequences.saturating_mul(128) <= tokens / 4
}

/// Into how many parts to cut each sequence's keys, so as to fill the GPU.
fn splits(device: &Device, plan: Plan, key_heads: usize) -> usize {
    let rows = plan.longest_queries * plan.group;
    let programs = rows.div_ceil(128).saturating_mul(key_heads).saturating_mul(plan.sequences);
    let keys = plan.scoring.window.map_or(plan.longest_keys, |w| plan.longest_keys.min(w as usize));
    let fill =
        |each: usize, share| (each * device.multiprocessors() / programs.max(1)).min(keys / share);
    // Small programs share a multiprocessor. Further waves of them even out long sequences.
    let splits = match rows {
        ..=FEW_ROWS => usize::max(fill(3, LEAST_SHARE), fill(8, 32 * LEAST_SHARE)),
        _ => fill(1, 8 * LEAST_SHARE),
    };
    splits.clamp(1, MAX_SPLITS)
}

fn gather<T: ModelFloat>(
    device: &Device,
    [q, k, v]: [View<'_, T, 4>; 3],
    mut out: ViewMut<'_, T, 4>,
    mut logs: Option<ViewMut<'_, f32, 3>>,
    &AttentionOptions { queries, keys, .. }: &AttentionOptions<'_>,
    Plan { scoring, sequences, longest_queries, longest_keys, .. }: Plan,
    splits: usize,
) -> Result<(), Error> {
    let ([batch, positions, heads, features], kept) =
        (q.shape(), if splits > 1 { splits } else { 0 });
    let mut scratch = device.scratch(kept * (q.len() + 2 * batch * positions * heads))?;
    let (parts, weights) = scratch.as_view_mut().split_at(0, kept * q.len())?;
    let mut parts = parts.reshape([kept, batch, positions, heads, features])?;
    let mut weights = weights.reshape([kept, batch, positions, heads, 2])?;
    let no_pages;
    let (pages, page_len) = if let Sequences::Paged { pages, .. } = keys {
        (pages, PageLen::of(k.dim(1)))
    } else {
        no_pages = device.scratch(0)?;
        (no_pages.view([0, 0])?, PageLen::ENDLESS)
    };
    gathered_attention(
        q,
        k,
        v,
        &mut out,
        logs.as_mut().map(ViewMut::reborrow),
        (splits > 1).then(|| parts.reborrow()),
        &mut weights,
        queries.offsets(),
        queries.lengths(),
        keys.offsets(),
        keys.lengths(),
        pages,
        page_len,
        sequences,
        longest_queries,
        longest_keys,
        splits,
        scoring,
    )
    .run(device)?;
    if splits > 1 {
        join_attention(parts, weights, out, logs, queries.offsets(), sequences, longest_queries)
            .run(device)?;
    }
    Ok(())
}
