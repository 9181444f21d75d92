//! Sorts a tile along its last axis, inside a kernel.
//!
//! NaN comes last in both directions, so padding with NaN, or with the type's extreme, keeps masked
//! elements out of the way. `-0.0` and `0.0` tie.
//!
//! ```
//! use tile_kernel::prelude::*;
//! use tile_kernel::sort;
//!
//! #[tile_kernel]
//! fn best_two(scores: &[f32], best: &mut [usize]) {
//!     let (_, positions) = sort::top_k(scores.tile([0], [8]).load_or(f32::NAN), 2);
//!     best.tile([0], [2]).store(positions);
//! }
//!
//! let device = Device::auto()?;
//! let mut best = device.zeros::<usize>(2)?;
//! best_two(&device.upload(&[0.1, 0.7, -1.0, 0.9, 0.7])?, &mut best).launch(&device, (1,))?;
//! assert_eq!(best.to_vec()?, [3, 1]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```

use crate::prelude::*;

/// Each row from least to greatest.
#[tile_fn]
pub fn ascending<T: Num>(x: Tile<T>) -> Tile<T> {
    bitonic_network(x, x.dim(x.rank() - 1), false, false).0
}

/// Each row from greatest to least.
#[tile_fn]
pub fn descending<T: Num>(x: Tile<T>) -> Tile<T> {
    bitonic_network(x, x.dim(x.rank() - 1), true, false).0
}

/// Each row from least to greatest, and the position that each value had. Ties keep their order.
///
/// `other.gather(axis, positions)` puts another tile in the same order.
#[tile_fn]
pub fn ascending_with_indices<T: Num>(x: Tile<T>) -> (Tile<T>, Tile<usize>) {
    let (values, positions) = bitonic_network(x, x.dim(x.rank() - 1), false, true);
    (values, positions.cast::<usize>())
}

/// Each row from greatest to least, and the position that each value had. Ties keep their order.
#[tile_fn]
pub fn descending_with_indices<T: Num>(x: Tile<T>) -> (Tile<T>, Tile<usize>) {
    let (values, positions) = bitonic_network(x, x.dim(x.rank() - 1), true, true);
    (values, positions.cast::<usize>())
}

/// The first `k` of each row of [`descending_with_indices`], in fewer steps. `k` is a constant, a
/// power of two, and at most the length of a row.
#[tile_fn]
pub fn top_k<T: Num>(x: Tile<T>, k: usize) -> (Tile<T>, Tile<usize>) {
    let axis = x.rank() - 1;
    let positions = if T::PRECISION + x.dim(axis).trailing_zeros() <= f32::PRECISION {
        top_positions::<i32>(x.cast::<f32>(), k)
    } else if T::PRECISION <= f32::PRECISION {
        top_positions::<i64>(x.cast::<f32>(), k)
    } else {
        bitonic_network(x, k, true, true).1.gather(axis, arange(k))
    };
    (x.gather(axis, positions), positions.cast::<usize>())
}

#[tile_fn]
fn top_positions<Key: Int>(x: Tile<f32>, k: usize) -> Tile<u32> {
    let (axis, len) = (x.rank() - 1, x.dim(x.rank() - 1));
    let best = greatest(pack::<Key>(x, arange(len), len).reshape([x.len() / len, len]), k);
    unpack(best, len).1.cast::<u32>().reshape(x.gather(axis, arange(k)).shape())
}

/// Keys: integers that order elements as [`top_k`] does, for a search that spans several tiles.
///
/// `len` is a power of two above every position, and at most 2³². `Key` is `i64`. It may be `i32`
/// if `x` was cast from a `T` with `T::PRECISION + len.trailing_zeros() <= 24`. Only the order
/// of keys is promised, not their bits.
#[tile_fn]
pub fn pack<Key: Int>(x: Tile<f32>, positions: Tile<usize>, len: usize) -> Tile<Key> {
    const { assert!(Key::PRECISION == 31 || Key::PRECISION == 63, "keys are `i32` or `i64`") };
    // Every NaN gets the one magnitude just past infinity, and counts as negative.
    let past_infinity = 0x7f80_0000 + if Key::BITS == 32 { len as i32 } else { 1 };
    let magnitudes = (x.bit_cast::<i32>() & i32::MAX).min(past_infinity);
    let ordinals = (x >= 0.0).select(magnitudes, -magnitudes).cast::<Key>();
    let earliness = (len - 1) as u32 - positions.cast::<u32>();
    (ordinals << (Key::BITS - 32).cast::<Key>()) + earliness.cast::<Key>()
}

/// The values and positions that went into [`pack`], but for the sign of zero and the bits of NaN.
#[tile_fn]
pub fn unpack<Key: Int>(keys: Tile<Key>, len: usize) -> (Tile<f32>, Tile<usize>) {
    const { assert!(Key::PRECISION == 31 || Key::PRECISION == 63, "keys are `i32` or `i64`") };
    let earliness = keys & (len - 1).cast::<Key>();
    let ordinals = ((keys - earliness) >> (Key::BITS - 32).cast::<Key>()).cast::<i32>();
    let values = (ordinals.abs() | ordinals & i32::MIN).bit_cast::<f32>();
    (values, len - 1 - earliness.cast::<usize>())
}

/// The greatest `k` of each row of a matrix, in descending order. `k` is as for [`top_k`].
#[tile_fn]
pub fn greatest<Key: Int>(keys: Tile<Key>, k: usize) -> Tile<Key> {
    let (rows, count) = (keys.dim(0), keys.dim(1) / k);
    let mut runs = sort_keys(keys.reshape([rows, count, k]), true);
    // The farthest runs meet first, since a thread is likeliest to hold both.
    #[unroll]
    for _ in 0..count.trailing_zeros() {
        let halves = runs.reshape([rows, 2, runs.dim(1) / 2, k]);
        let is_second = arange(2).reshape([2, 1, 1]) == 1;
        runs = sort_bitonic(is_second.select(halves.flip(3), halves).max_axis(1), k, true);
    }
    runs.reshape([rows, k])
}

/// The greater half of each row of `best` and `fresh` together, in descending order. `best` must
/// be in that order already.
#[tile_fn]
pub fn merge<Key: Int>(best: Tile<Key>, fresh: Tile<Key>) -> Tile<Key> {
    sort_bitonic(best.max(sort_keys(fresh, false)), best.dim(best.rank() - 1), true)
}

#[tile_fn]
fn sort_keys<Key: Int>(keys: Tile<Key>, is_descending: bool) -> Tile<Key> {
    let mut keys = keys;
    #[unroll]
    for stage in 0..keys.dim(keys.rank() - 1).trailing_zeros() {
        let distance = 1usize << stage;
        let halves = order_pairs(keys, distance, distance - 1, is_descending);
        keys = sort_bitonic(halves, distance, is_descending);
    }
    keys
}

/// Sorts each `len` neighbours in a row, which must be bitonic.
#[tile_fn]
fn sort_bitonic<Key: Int>(keys: Tile<Key>, len: usize, is_descending: bool) -> Tile<Key> {
    let mut keys = keys;
    #[unroll]
    for step in (0..len.trailing_zeros()).rev() {
        keys = order_pairs(keys, 1usize << step, 0, is_descending);
    }
    keys
}

/// As [`exchange`], for integers alone.
#[tile_fn]
fn order_pairs<Key: Int>(
    keys: Tile<Key>,
    distance: usize,
    mirror: usize,
    is_descending: bool,
) -> Tile<Key> {
    let axis = keys.rank() - 1;
    let slots = arange(keys.dim(axis));
    let rivals = keys.gather(axis, slots ^ (distance | mirror));
    let wants_greater = ((slots & distance) == 0) == is_descending;
    ((rivals > keys) == wants_greater).select(rivals, keys)
}

/// Puts the first `wanted` elements of each row in order.
///
/// Each stage merges pairs of sorted runs. Once runs are `wanted` long, a stage merges only the
/// front of each and drops the worse half.
#[tile_fn]
fn bitonic_network<T: Num>(
    x: Tile<T>,
    wanted: usize,
    is_descending: bool,
    is_stable: bool,
) -> (Tile<T>, Tile<u32>) {
    let len = x.dim(x.rank() - 1);
    let mut row = (x, arange(len).cast::<u32>().broadcast(x.shape()));
    #[unroll]
    for stage in 0..len.trailing_zeros() {
        let distance = 1usize << stage;
        let run = distance.min(wanted);
        // Meeting the other run back to front leaves both halves bitonic.
        row = exchange(row, distance, run - 1, is_descending, is_stable);
        #[unroll]
        for step in (0..run.trailing_zeros()).rev() {
            row = exchange(row, 1usize << step, 0, is_descending, is_stable);
        }
    }
    row
}

/// Orders each element and the one whose position differs in the bits of `distance | mirror`.
/// Such a `gather` compiles to register moves and shuffles.
#[tile_fn]
fn exchange<T: Num>(
    row: (Tile<T>, Tile<u32>),
    distance: usize,
    mirror: usize,
    is_descending: bool,
    is_stable: bool,
) -> (Tile<T>, Tile<u32>) {
    let (values, positions) = row;
    let axis = values.rank() - 1;
    let slots = arange(values.dim(axis));
    let partners = slots ^ (distance | mirror);
    let (rivals, rival_positions) =
        (values.gather(axis, partners), positions.gather(axis, partners));

    let mut is_behind = precedes(rivals, values, is_descending);
    let mut is_ahead = precedes(values, rivals, is_descending);
    if is_stable {
        is_behind |= !is_ahead & (rival_positions < positions);
        is_ahead = !is_behind;
    }
    let swaps = ((slots & distance) == 0).select(is_behind, is_ahead);
    (swaps.select(rivals, values), swaps.select(rival_positions, positions))
}

#[tile_fn]
fn precedes<T: Num>(a: Tile<T>, b: Tile<T>, is_descending: bool) -> Tile<bool> {
    // Every comparison with NaN is false, so NaN follows each number and precedes nothing.
    let follows_or_ties = if is_descending { a <= b } else { a >= b };
    !follows_or_ties & (a == a)
}
