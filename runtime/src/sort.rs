//! Sorts a tile along its last axis, inside a kernel.
//!
//! NaN comes last in both directions, so padding with NaN, or with an integer type's extreme, keeps
//! masked elements out of the way. `-0.0` and `0.0` tie.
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
    sorted(x, false, false).0
}

/// Each row from greatest to least.
#[tile_fn]
pub fn descending<T: Num>(x: Tile<T>) -> Tile<T> {
    sorted(x, true, false).0
}

/// Each row from least to greatest, and the position that each value had. Ties keep their order.
///
/// `other.gather(axis, positions)` puts another tile in the same order.
#[tile_fn]
pub fn ascending_with_indices<T: Num>(x: Tile<T>) -> (Tile<T>, Tile<usize>) {
    let (values, positions) = sorted(x, false, true);
    (values, positions.cast::<usize>())
}

/// Each row from greatest to least, and the position that each value had. Ties keep their order.
#[tile_fn]
pub fn descending_with_indices<T: Num>(x: Tile<T>) -> (Tile<T>, Tile<usize>) {
    let (values, positions) = sorted(x, true, true);
    (values, positions.cast::<usize>())
}

/// The first `k` of each row of [`descending_with_indices`], in fewer steps. `k` is a constant,
/// and at most the length of a row.
#[tile_fn]
pub fn top_k<T: Num>(x: Tile<T>, k: usize) -> (Tile<T>, Tile<usize>) {
    let axis = x.rank() - 1;
    require_k(k, x.dim(axis));
    let (x, most) = (padded(x, true), k.next_power_of_two());
    let positions = if fits_32_bits::<T>(x.dim(axis)) {
        top_positions::<i32>(x.cast::<f32>(), most)
    } else if T::PRECISION <= f32::PRECISION {
        top_positions::<i64>(x.cast::<f32>(), most)
    } else {
        bitonic_network(x, most, true, true).1.gather(axis, arange(most))
    };
    let positions = positions.slice_axis(axis, ..k);
    (x.gather(axis, positions), positions.cast::<usize>())
}

#[tile_fn]
fn require_k(k: usize, len: usize) {
    const { assert!(0 < k && k <= len, "`k` must be from 1 to the length of a row") };
}

#[tile_fn]
fn sorted<T: Num>(x: Tile<T>, is_descending: bool, is_stable: bool) -> (Tile<T>, Tile<u32>) {
    let (axis, len) = (x.rank() - 1, x.dim(x.rank() - 1));
    let x = padded(x, is_descending);
    let (values, positions) = bitonic_network(x, x.dim(axis), is_descending, is_stable);
    (values.slice_axis(axis, ..len), positions.slice_axis(axis, ..len))
}

/// Lengthens each row to a power of two, as the networks need, with what comes last in that order.
#[tile_fn]
fn padded<T: Num>(x: Tile<T>, is_descending: bool) -> Tile<T> {
    let (axis, len) = (x.rank() - 1, x.dim(x.rank() - 1));
    if len.is_power_of_two() {
        x
    } else {
        // A cast to an integer makes 0 of NaN.
        let (nan, extreme) = (f32::NAN.cast::<T>(), if is_descending { T::MIN } else { T::MAX });
        let padding = x.slice_axis(axis, ..len.next_power_of_two() - len).shape();
        x.concat(axis, full(padding, (nan == T::ZERO).select(extreme, nan)))
    }
}

/// Whether a `T`, as an `f32`, leaves enough low bits clear for a position below `len`.
#[tile_fn]
fn fits_32_bits<T: Num>(len: usize) -> bool {
    T::PRECISION + len.trailing_zeros() <= f32::PRECISION
}

#[tile_fn]
fn top_positions<Key: Int>(x: Tile<f32>, k: usize) -> Tile<u32> {
    let (axis, len) = (x.rank() - 1, x.dim(x.rank() - 1));
    let best = greatest(keys_of::<Key>(x, arange(len), len).reshape([x.len() / len, len]), k);
    unpack(best, len).1.cast::<u32>().reshape(x.gather(axis, arange(k)).shape())
}

/// [`top_k`] of rows in memory, of any length. `shape` is `[rows, k]`, and the first row is `row`.
///
/// `len` is a constant power of two, at most 2³², and a longer row is a fault; a small `len` is
/// faster. Rows count as padded with NaN. Values come back as from [`unpack`].
#[tile_fn]
pub fn top_k_of_rows<T: Float>(
    x: &Tensor<T, 2>,
    row: usize,
    shape: [usize; 2],
    len: usize,
) -> (Tile<f32>, Tile<usize>) {
    const { assert!(T::PRECISION <= f32::PRECISION, "keys cannot hold an `f64`; use `sort::top_k`") };
    const {
        assert!(
            len.is_power_of_two() && len <= 1 << 32,
            "`len` must be a power of two, at most 2^32"
        )
    };
    assert!(x.dim(1) <= len, "a row is longer than `len`; give `top_k_of_rows` a greater one");
    let [rows, k] = shape;
    let most = k.next_power_of_two();
    let width = most.max(256 / rows.next_power_of_two());
    require_k(k, width);
    // Padding has positions too.
    let len = len.max(width).max(64);
    let (values, positions) = match fits_32_bits::<T>(len) {
        true => search::<T, i32>(x, row, [rows, width], most, len),
        false => search::<T, i64>(x, row, [rows, width], most, len),
    };
    (values.slice_axis(1, ..k), positions.slice_axis(1, ..k))
}

/// Each run of `k` in a tile keeps its own best, so that threads seldom meet before the end.
#[tile_fn]
fn search<T: Float, Key: Int>(
    x: &Tensor<T, 2>,
    row: usize,
    shape: [usize; 2],
    k: usize,
    len: usize,
) -> (Tile<f32>, Tile<usize>) {
    let ([rows, width], step) = (shape, shape[1].max(64));
    let mut best = full([rows * width / k, k], Key::MIN);
    for chunk in 0..if len == step { 1 } else { x.dim(1).max(1).div_ceil(step) } {
        // Narrow tiles go several at a time, so that their loads wait together.
        #[unroll]
        for offset in (0..step).step_by(width) {
            let start = chunk * step + offset;
            let v = x.tile([row, start], shape).load_or(T::NAN).cast::<f32>();
            let keys = keys_of::<Key>(v, start + arange(width), len);
            best = merge_sorted(best, keys.reshape(best.shape()));
        }
    }
    if width > k {
        best = greatest(best.reshape(shape), k);
    }
    unpack(best, len)
}

/// Keys: integers that order elements as [`top_k`] does, for a search of your own. Only the order of
/// keys is promised, not their bits.
///
/// `len` is a power of two above every position, and at most 2³². `Key` is `i64`, or else `i32` if
/// each value leaves room for a position, as those cast from a `T` do when
/// `T::PRECISION + len.trailing_zeros() <= 24`. Anything else is a fault.
#[tile_fn]
pub fn pack<Key: Int>(x: Tile<f32>, positions: Tile<usize>, len: usize) -> Tile<Key> {
    require_keys::<Key>(len);
    assert!((positions < len).all(), "`pack` has a position that is not below `len`; raise `len`");
    if Key::BITS == 32 {
        let has_room = (magnitudes::<Key>(x, len) & (len - 1) as i32) == 0;
        assert!(
            has_room.all(),
            "a value and its position do not fit an `i32` key; use `pack::<i64>`"
        );
    }
    keys_of::<Key>(x, positions, len)
}

#[tile_fn]
fn require_keys<Key: Int>(len: usize) {
    const { assert!(Key::PRECISION == 31 || Key::PRECISION == 63, "keys are `i32` or `i64`") };
    let most = if Key::BITS == 32 { 1usize << 22 } else { 1 << 32 };
    assert!(
        len.is_power_of_two() && len <= most,
        "`len` must be a power of two, at most 2^22 for `i32` keys and 2^32 for `i64`"
    );
}

/// [`pack`], for callers whose types and shapes meet its conditions.
#[tile_fn]
fn keys_of<Key: Int>(x: Tile<f32>, positions: Tile<usize>, len: usize) -> Tile<Key> {
    let sizes = magnitudes::<Key>(x, len);
    let ordinals = (x >= 0.0).select(sizes, -sizes).cast::<Key>();
    let earliness = (len - 1) as u32 - positions.cast::<u32>();
    (ordinals << (Key::BITS - 32).cast::<Key>()) + earliness.cast::<Key>()
}

/// Every NaN gets the one magnitude just past infinity, and its key counts it as negative.
#[tile_fn]
fn magnitudes<Key: Int>(x: Tile<f32>, len: usize) -> Tile<i32> {
    let past_infinity = 0x7f80_0000 + if Key::BITS == 32 { len as i32 } else { 1 };
    (x.bit_cast::<i32>() & i32::MAX).min(past_infinity)
}

/// The values and positions that went into [`pack`] with this `len`. Values that tie come back as one:
/// both zeros as `0.0`, and every NaN as the same NaN.
#[tile_fn]
pub fn unpack<Key: Int>(keys: Tile<Key>, len: usize) -> (Tile<f32>, Tile<usize>) {
    require_keys::<Key>(len);
    let earliness = keys & (len - 1).cast::<Key>();
    let ordinals = ((keys - earliness) >> (Key::BITS - 32).cast::<Key>()).cast::<i32>();
    let values = (ordinals.abs() | ordinals & i32::MIN).bit_cast::<f32>();
    (values, len - 1 - earliness.cast::<usize>())
}

/// The greatest `k` of each row of a matrix, in descending order. `k` is as for [`top_k`].
#[tile_fn]
pub fn greatest<Key: Int>(keys: Tile<Key>, k: usize) -> Tile<Key> {
    require_k(k, keys.dim(1));
    let (keys, most) = (padded(keys, true), k.next_power_of_two());
    let (rows, count) = (keys.dim(0), keys.dim(1) / most);
    let mut runs = sort_keys(keys.reshape([rows, count, most]), true);
    // The farthest runs meet first, since a thread is likeliest to hold both.
    #[unroll]
    for _ in 0..count.trailing_zeros() {
        let halves = runs.reshape([rows, 2, runs.dim(1) / 2, most]);
        let is_second = arange(2).reshape([2, 1, 1]) == 1;
        runs = sort_bitonic(is_second.select(halves.flip(3), halves).max_axis(1), most, true);
    }
    runs.reshape([rows, most]).slice_axis(1, ..k)
}

/// The greater half of each row of `best` and `fresh` together, in descending order. It is a fault
/// if `best` is not in that order already.
#[tile_fn]
pub fn merge<Key: Int>(best: Tile<Key>, fresh: Tile<Key>) -> Tile<Key> {
    let (axis, len) = (best.rank() - 1, best.dim(best.rank() - 1));
    const { assert!(fresh.dim(fresh.rank() - 1) == len, "`merge` takes rows of one length") };
    let followers = best.gather(axis, (arange(len) + 1).min(len - 1));
    assert!(
        (best >= followers).all(),
        "`merge` has a `best` out of order; use `sort::descending` on it"
    );
    merge_sorted(padded(best, true), padded(fresh, true)).slice_axis(axis, ..len)
}

#[tile_fn]
fn merge_sorted<Key: Int>(best: Tile<Key>, fresh: Tile<Key>) -> Tile<Key> {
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
