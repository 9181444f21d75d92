//! Checks that a kernel is well formed, so that the passes need not. A failure is a fault of ours.

mod asynchrony;
mod placement;
mod structure;
mod types;

use crate::ir::{Kernel, Location, Stage};
use crate::plan::Plan;

/// A rule that a kernel breaks.
#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) at: Location,
    pub(crate) problem: String,
}

type Verdict = Result<(), Violation>;

fn violation(at: Location, problem: String) -> Verdict {
    Err(Violation { at, problem })
}

/// What passes and `emit` rely on in order not to panic: in each role, values are in scope and of
/// the right types, and operations are legal in the kernel's stage and on the plan's target.
pub(crate) fn verify_structure(kernel: &Kernel, plan: Option<&Plan>) -> Verdict {
    let target = plan.map(|plan| plan.target);
    structure::declarations(kernel, target)?;
    kernel.roles().try_for_each(|(role, program)| structure::program(kernel, target, role, program))
}

/// That, and the invariants of the kernel's stage, without which its results would be wrong.
pub(crate) fn verify(kernel: &Kernel, plan: Option<&Plan>) -> Verdict {
    verify_structure(kernel, plan)?;
    if kernel.stage > Stage::Tile {
        kernel.roles().try_for_each(|(_, program)| structure::sides(kernel, program))?;
    }
    asynchrony::check(kernel)?;
    match plan {
        Some(plan) if kernel.stage >= Stage::Distributed => placement::check(kernel, plan),
        _ => Ok(()),
    }
}
