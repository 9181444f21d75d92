//! The passes. `pipeline` lists them in the order in which they run.

mod dead_code;
pub(crate) mod fast_math;
pub(crate) mod gpu;
mod hoist;
pub(crate) mod memory;
pub(crate) mod schedule;
pub(crate) mod sides;
mod slow_spots;
pub(crate) mod tile;

pub(crate) use slow_spots::slow_spots;

use crate::ir::{Kernel, Op};
use crate::source::line_number;

/// A pass met what it cannot do, and left a remark. The kernel is then in no stage, and its
/// lowering starts again with fewer of the target's features.
pub(crate) struct Refused;

/// Hoists invariants and drops dead code.
pub(crate) fn tidy(kernel: &mut Kernel) {
    hoist::hoist_invariants(kernel);
    dead_code::remove_dead_code(kernel);
}

/// Says why an access does not use TMA.
fn tma_remark(kernel: &Kernel, access: &Op, reason: &str) -> String {
    let name = access.argument().map_or("", |argument| &kernel.arguments[argument].name);
    format!("the access to `{name}` on line {} does not use TMA: {reason}", line_number(access.at))
}

/// The reason for a [`tma_remark`] where a kernel has all the tensor maps that it can.
const NO_MAP_LEFT: &str = "eight others do; make it in another kernel";
