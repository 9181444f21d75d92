//! Keys and values that lie in the pages of a cache, as a kernel finds them.

use tile_kernel::prelude::*;

/// The positions that a page holds.
#[tile_type]
#[derive(Clone, Copy)]
pub(crate) enum PageLen {
    /// Two to this power, which spares each key a division.
    Bits(u32),
    Any(u32),
}

impl PageLen {
    /// That of keys with no pages, which are all on their first.
    pub(super) const ENDLESS: Self = Self::Bits(31);

    pub(super) fn of(len: usize) -> Self {
        if len.is_power_of_two() { Self::Bits(len.ilog2()) } else { Self::Any(len as u32) }
    }
}

/// The keys and the values of a `head`, at the `width` positions from `at`, with zeros from `end` on.
///
/// Row `program_id(2)` of `pages` lists the pages. If it lists none, the sequence is at `unpaged`, an
/// item of the batch and a position. Loads only clip, so someone must [`check_pages`].
#[tile_fn]
pub(super) fn load_keys<T: Float>(
    (k, v): (&Tensor<T, 4>, &Tensor<T, 4>),
    (pages, page_len): (&Tensor<u32, 2>, PageLen),
    unpaged: (usize, usize),
    [head, at, end]: [usize; 3],
    [width, depth]: [usize; 2],
) -> (Tile<T>, Tile<T>) {
    let cols = (at as u32 + arange(width).cast::<u32>()).insert_axis(1);
    let (number, row) = match page_len {
        PageLen::Bits(bits) => (cols >> bits, cols & ((1 << bits) - 1)),
        PageLen::Any(len) => (cols / len.max(1), cols % len.max(1)),
    };
    let is_key = cols < end as u32;
    let page = pages.at((program_id(2), number)).mask(is_key).clip().load_or(unpaged.0 as u32);
    let place = (page, unpaged.1 as u32 + row, head, arange(depth));
    (k.at(place).mask(is_key).clip().load(), v.at(place).mask(is_key).clip().load())
}

/// Faults unless `k` has the pages of this program's sequence, from position `first` to `end`.
#[tile_fn]
pub(super) fn check_pages<T: Float>(
    k: &Tensor<T, 4>,
    pages: &Tensor<u32, 2>,
    [first, end]: [usize; 2],
) {
    let page_len = k.dim(1).max(1);
    let listed = pages.index_axis(0, program_id(2)).slice_axis(0, ..end.div_ceil(page_len));
    for at in (first / page_len..listed.len()).step_by(256) {
        let is_inside = listed.tile([at], [256]).load().cast::<usize>() < k.dim(0);
        assert!(is_inside, "a sequence lists a page that is past the end of the cache");
    }
}
