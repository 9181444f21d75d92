//! Describes the boxes of an argument to TMA.

use crate::analysis::AxisAnalysis;
use crate::ir::*;
use crate::layout::VECTOR_BYTES;
use crate::plan::Plan;

/// TMA moves up to 256 rows of up to 128 bytes at once.
pub(super) const MAX_ROW_BITS: usize = 8;
const MAX_ROW_BYTES: u32 = 128;
/// A swizzle repeats after 8 rows.
pub(super) const MIN_ROW_BITS: usize = 3;

pub(super) const MISSHAPEN: &str =
    "its tile is not at least 8 rows of 16 contiguous bytes; use a larger one";
pub(super) const CLIPPED_ACROSS: &str =
    "`slice_axis` clips its contiguous axis; slice that on the host";

const MISALIGNED: &str = "its origin on the contiguous axis is not known to be a multiple of 16 bytes; \
    `n / 8 * 8` makes that known";

/// A map whose copies have that many bits along the contiguous axis and one other.
pub(super) fn tensor_map(
    kernel: &Kernel,
    argument: usize,
    [across, down]: [(usize, usize); 2],
    clipped: Option<usize>,
    purpose: Purpose,
) -> TensorMap {
    let Argument { element, kind, .. } = kernel.arguments[argument];
    let others = (0..kind.rank()).rev().filter(|&axis| axis != across.0);
    let axes: Vec<usize> = [across.0].into_iter().chain(others).collect();
    let side = |&axis: &usize| {
        [across, down].iter().find(|side| side.0 == axis).map_or(1, |side| 1 << side.1)
    };
    let (sides, swizzle_bytes) = (axes.iter().map(side).collect(), element.bytes() << across.1);
    TensorMap { argument, axes, sides, swizzle_bytes, clipped, purpose }
}

/// The axes and bits of the largest copy by which the box of `op` can be read into `order`.
pub(super) fn copy_shape(
    op: &Op,
    (argument, axes): (usize, &BoxAxes),
    order: &[u32],
    kernel: &Kernel,
    plan: &Plan,
    axis_info: &AxisAnalysis,
) -> Result<[(usize, usize); 2], &'static str> {
    let bytes = kernel.arguments[argument].element.bytes();
    let unit = plan.unit_axis(argument).ok_or(MISSHAPEN)?;
    let common =
        |bits: &[u32], stored: &[u32]| bits.iter().zip(stored).take_while(|(a, b)| a == b).count();
    let across = common(&axes[unit], order).min((MAX_ROW_BYTES / bytes).ilog2() as usize);
    let starts_rows =
        |bits: &Vec<u32>| bits.first().is_some_and(|bit| order.get(across) == Some(bit));
    let down = axes.iter().position(starts_rows).ok_or(MISSHAPEN)?;
    let rows = common(&axes[down], &order[across..]).min(MAX_ROW_BITS);
    if bytes << across < VECTOR_BYTES || rows < MIN_ROW_BITS {
        return Err(MISSHAPEN);
    }
    if axis_info.zeros(op.origin(unit)) < (VECTOR_BYTES / bytes).ilog2() {
        return Err(MISALIGNED);
    }
    Ok([(unit, across), (down, rows)])
}
