//! Describes the boxes of an argument to TMA.

use crate::ir::{Element, TensorMap};

/// A map whose copies have that many bits along the contiguous axis and one other.
pub(super) fn tensor_map(
    argument: usize,
    element: Element,
    rank: usize,
    [across, down]: [(usize, usize); 2],
    is_for_stores: bool,
) -> TensorMap {
    let axes: Vec<usize> =
        [across.0].into_iter().chain((0..rank).rev().filter(|&axis| axis != across.0)).collect();
    let side = |&axis: &usize| {
        [across, down].iter().find(|side| side.0 == axis).map_or(1, |side| 1 << side.1)
    };
    let (sides, swizzle_bytes) = (axes.iter().map(side).collect(), element.bytes() << across.1);
    TensorMap { argument, axes, sides, swizzle_bytes, rounds_to_tf32: false, is_for_stores }
}
