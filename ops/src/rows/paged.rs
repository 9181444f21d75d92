//! What an engine does to a paged cache between its products and its attention.

use tile_kernel::prelude::*;
use tile_kernel::{Error, IntoViewMut, ModelFloat, View, ViewMut};

use super::check_norm;
use super::rope::{MAX_PAIRS, Rotary, turn};
use crate::check::{require, shapes};

/// The heads that one program takes.
#[tile_const]
const HEADS: usize = 8;

/// One layer's keys and values, with the tables that attention takes as `Sequences::Paged`.
#[derive(Debug)]
pub struct PagedCache<'a, T: ModelFloat> {
    /// `[page, position, head, feature]`.
    pub keys: ViewMut<'a, T, 4>,
    /// Of the same shape.
    pub values: ViewMut<'a, T, 4>,
    /// Row `s` lists the pages of sequence `s` in order, and then any numbers.
    pub pages: View<'a, u32, 2>,
    /// The tokens of each sequence, the new ones included. A length of 0 marks an idle row.
    pub lengths: View<'a, u32>,
}

/// An RMS norm of each query head and each key head, as in Qwen3.
#[derive(Clone, Copy, Debug)]
pub struct HeadNorms<'a, T: ModelFloat> {
    /// The weight of each feature of a query.
    pub query: View<'a, T>,
    /// The weight of each feature of a key.
    pub key: View<'a, T>,
    /// Added to the mean square.
    pub epsilon: f32,
}

/// `q = rope(rms_norm(q))` and `k = rope(rms_norm(k))` in place, and then `k` and `v` go to their
/// pages, all in one launch. The norms are optional.
///
/// `qkv` is `[sequence, token, head, feature]`: the query heads, then the keys', then the values'.
/// The tables must turn whole heads, and not be interleaved.
///
/// As in attention, the `m` new tokens are their sequence's last: token `i` is at the position
/// `lengths[s] − m + i`. Where that is negative, nothing is written. A position past the tables or
/// the row of pages is a fault, as is a page past the cache.
///
/// ```
/// use tile_kernel::prelude::*;
/// use tile_kernel_ops::{PagedCache, Rotary, rope_and_cache};
///
/// let (device, one_page) = (Device::auto()?, [1, 2, 1, 2]);
/// let (cos, sin) = (device.upload(&[1.0, 0.0])?, device.upload(&[0.0, 1.0])?);
/// let rotary = Rotary { cos: cos.view([2, 1])?, sin: sin.view([2, 1])?, interleaved: false };
/// let (mut keys, mut values) = (device.zeros(4)?, device.zeros(4)?);
/// let (pages, lengths) = (device.upload(&[0])?, device.upload(&[2])?);
/// let cache = PagedCache {
///     keys: keys.view_mut(one_page)?,
///     values: values.view_mut(one_page)?,
///     pages: pages.view([1, 1])?,
///     lengths: lengths.as_view(),
/// };
/// let mut qkv = device.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// rope_and_cache(&device, qkv.view_mut([1, 1, 3, 2])?, None, rotary, cache)?;
/// assert_eq!(qkv.to_vec()?, [-2.0, 1.0, -4.0, 3.0, 5.0, 6.0]);
/// assert_eq!(keys.to_vec()?, [0.0, 0.0, -4.0, 3.0]);
/// assert_eq!(values.to_vec()?, [0.0, 0.0, 5.0, 6.0]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn rope_and_cache<T: ModelFloat>(
    device: &Device,
    qkv: ViewMut<'_, T, 4>,
    norms: Option<HeadNorms<'_, T>>,
    rotary: Rotary<'_>,
    PagedCache { keys, values, pages, lengths }: PagedCache<'_, T>,
) -> Result<(), Error> {
    const NAME: &str = "rope_and_cache";
    let ([sequences, _, heads, features], [count, page_len, key_heads, _]) =
        (qkv.shape(), keys.shape());
    let cached = [("keys", keys.shape()), ("values", values.shape())];
    shapes(NAME, [count, page_len, key_heads, features], &cached)?;
    shapes(NAME, [sequences, pages.dim(1)], &[("pages", pages.shape())])?;
    shapes(NAME, [sequences], &[("lengths", lengths.shape())])?;
    require!(NAME, page_len > 0, "needs pages of at least one position");
    require!(
        NAME,
        heads >= 2 * key_heads,
        "needs {key_heads} heads of keys and as many of values in `qkv`, which has {heads} in all; \
         the axes are [sequence, token, head, feature]"
    );
    let pairs = rotary.check(NAME, features)?;
    require!(
        NAME,
        2 * pairs == features && !rotary.interleaved,
        "turns the two halves of a whole head; for interleaved pairs or a part of a head, use `rope`"
    );
    if let Some(HeadNorms { query, key, epsilon }) = norms {
        let weights = [("norms.query", query.shape()), ("norms.key", key.shape())];
        check_norm(NAME, [heads, features], &[], &weights, epsilon)?;
    }

    // As arguments of their own, the back halves have an alignment that the kernel knows.
    let (front, back) = qkv.split_at(3, pairs)?;
    let (key_front, key_back) = keys.split_at(3, pairs)?;
    let (value_front, value_back) = values.split_at(3, pairs)?;
    rotate_and_store(
        front,
        back,
        key_front,
        key_back,
        value_front,
        value_back,
        pages,
        lengths,
        rotary.cos,
        rotary.sin,
        norms.map(|norms| norms.query),
        norms.map(|norms| norms.key),
        norms.map_or(0.0, |norms| norms.epsilon),
    )
    .run(device)
}

/// Adds 1 to each length but those of idle rows, which stay 0. With this in its graph, a decoding
/// step needs nothing from the host.
///
/// ```
/// use tile_kernel::prelude::*;
///
/// let device = Device::auto()?;
/// let mut lengths = device.upload(&[7, 0, 1])?;
/// tile_kernel_ops::advance_lengths(&device, &mut lengths)?;
/// assert_eq!(lengths.to_vec()?, [8, 0, 2]);
/// # Ok::<(), tile_kernel::Error>(())
/// ```
pub fn advance_lengths<'a>(
    device: &Device,
    lengths: impl IntoViewMut<'a, u32, 1>,
) -> Result<(), Error> {
    lengthen(lengths.into_view_mut()).run(device)
}

/// A program takes heads of one token that are all queries, all keys or all values.
#[tile_kernel(
    T = [f32, f16, bf16],
    PAIRS = at_least(pairs, [32, 64, MAX_PAIRS]),
    warps = 2,
    grid = ((heads - 2 * key_heads).div_ceil(HEADS) + 2 * key_heads.div_ceil(HEADS), tokens, sequences),
)]
pub(crate) fn rotate_and_store<T: Float, const PAIRS: usize>(
    #[shape(sequences, tokens, heads, pairs)] front: &mut Tensor<T, 4>,
    back: &mut Tensor<T, 4>,
    #[shape(page_count, page_len, key_heads, pairs)] key_front: &mut Tensor<T, 4>,
    key_back: &mut Tensor<T, 4>,
    value_front: &mut Tensor<T, 4>,
    value_back: &mut Tensor<T, 4>,
    pages: &Tensor<u32, 2>,
    lengths: &[u32],
    cos: &Tensor<f32, 2>,
    sin: &Tensor<f32, 2>,
    query_norm: Option<&[T]>,
    key_norm: Option<&[T]>,
    epsilon: f32,
) {
    let (start, token, sequence) = (program_id(0) * HEADS, program_id(1), program_id(2));
    let query_heads = heads - 2 * key_heads;
    let keys_start = query_heads.next_multiple_of(HEADS);
    let values_start = keys_start + key_heads.next_multiple_of(HEADS);
    let (is_query, is_value) = (start < keys_start, start >= values_start);
    let (first, count, head) = if is_query {
        (0, query_heads, start)
    } else if is_value {
        (query_heads + key_heads, key_heads, start - values_start)
    } else {
        (query_heads, key_heads, start - keys_start)
    };
    let fresh = |half: &mut Tensor<T, 4>| {
        let all = half.index_axis(0, sequence).index_axis(0, token);
        all.slice_axis(0, first..first + count).tile([head, 0], [HEADS, PAIRS])
    };
    let (mut a, mut b) = (fresh(front).load(), fresh(back).load());

    let length = lengths[sequence] as usize;
    if length + token < tokens {
        return;
    }
    let position = length + token - tokens;
    if !is_value {
        let mut pair = (a.cast::<f32>(), b.cast::<f32>());
        if let Some(query_norm) = query_norm {
            let weight = if is_query { query_norm } else { key_norm.unwrap() };
            pair = normalise_heads(pair, weight, epsilon);
        }
        pair = turn(pair, (cos, sin), position, 1.0);
        (a, b) = (pair.0.cast::<T>(), pair.1.cast::<T>());
        fresh(front).store(a);
        fresh(back).store(b);
    }
    if is_query {
        return;
    }

    let (column, row) = (position as u32 / page_len as u32, position as u32 % page_len as u32);
    assert!((column as usize) < pages.dim(1), "a sequence's length is more than its pages hold");
    let page = pages[[sequence, column as usize]] as usize;
    assert!(page < page_count, "a sequence lists a page that is past the end of the cache");
    let slot = |half: &mut Tensor<T, 4>| {
        half.index_axis(0, page).index_axis(0, row as usize).tile([head, 0], [HEADS, PAIRS])
    };
    if is_value {
        slot(value_front).store(a);
        slot(value_back).store(b);
    } else {
        slot(key_front).store(a);
        slot(key_back).store(b);
    }
}

/// The RMS norm of heads that are given as their `[head, pair]` halves.
#[tile_fn]
fn normalise_heads<T: Float>(
    (a, b): (Tile<f32>, Tile<f32>),
    weight: &[T],
    epsilon: f32,
) -> (Tile<f32>, Tile<f32>) {
    let pairs = weight.len() / 2;
    // Divided by the greatest magnitude, no head's squares overflow or vanish.
    let unit = a.abs().max(b.abs()).max_axis(1).max(epsilon.sqrt()).max(f32::MIN_POSITIVE);
    let (a, b) = (a / unit.insert_axis(1), b / unit.insert_axis(1));
    let mean_square = (a * a + b * b).sum_axis(1) / weight.len() as f32;
    let scale = (mean_square + epsilon / unit / unit).rsqrt().insert_axis(1);
    let half = |start: usize| weight.tile([start], [a.dim(1)]).load().cast::<f32>();
    (a * scale * half(0), b * scale * half(pairs))
}

#[tile_kernel(BLOCK = 128, grid = (rows.div_ceil(BLOCK),))]
pub(crate) fn lengthen<const BLOCK: usize>(#[shape(rows)] lengths: &mut [u32]) {
    let place = lengths.tile([program_id(0) * BLOCK], [BLOCK]);
    let length = place.load();
    place.store(length + length.min(1));
}
