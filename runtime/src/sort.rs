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
    let (values, positions) = bitonic_network(x, k, true, true);
    (values.gather(axis, arange(k)), positions.gather(axis, arange(k)).cast::<usize>())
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
