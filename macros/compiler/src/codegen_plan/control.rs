//! The forms of loops and of assertions on tiles.

use super::guard::Coverage;
use super::{Selector, Sweep};
use crate::ir::*;
use crate::ptxas;

/// How often a loop of unknown length looks for a fault of its launch, which may be why it goes on.
pub(crate) const POLL_PERIOD: u32 = 1024;

pub(crate) struct CountedLoop<'a> {
    /// Unrolling a loop over tiles gains little, and costs registers and compile time.
    pub(crate) is_rolled: bool,
    /// Whether a whole step past the end could overflow the counter.
    pub(crate) can_overflow: bool,
    /// The dot that holds fragments from one iteration into the next.
    pub(crate) prefetching: Option<&'a Op>,
}

/// Each element meets one of the `excuses`, or else all the `terms`. Apart, the bounds of each axis
/// are tested once a row or column, or once in all.
pub(crate) struct Assertion {
    pub(crate) sweep: Sweep,
    pub(crate) excuses: Vec<Value>,
    /// Each with the conditions under which it needs no test.
    pub(crate) terms: Vec<(Value, Option<Vec<Coverage>>)>,
}

impl<'a> Selector<'a> {
    pub(crate) fn counted_loop(&self, op: &'a Op) -> CountedLoop<'a> {
        let most = |bound: Value| self.kernel.values[bound].interval.max;
        let prefetches = |op: &&Op| matches!(op.kind, OpKind::MmaSync { prefetches: true, .. });
        CountedLoop {
            is_rolled: op.body().any(&mut |op| op.operands.iter().any(|&used| self.is_tile(used))),
            can_overflow: most(op.range().end) - 1 + most(op.range().step) > u64::MAX.into(),
            prefetching: op.body().ops.iter().find(prefetches),
        }
    }

    /// Whether a loop's `param` is pinned once it holds its first value.
    pub(crate) fn pins_start(&self, start: Value, param: Value) -> bool {
        ptxas::pins_first_accumulator(start, param, &self.definitions)
    }

    pub(crate) fn assertion(&self, op: &Op) -> Assertion {
        let condition = op.condition();
        let mut excuses = self.terms(condition, ElementOp::Or);
        let terms = self.terms(excuses.pop().unwrap_or(condition), ElementOp::And);
        Assertion {
            sweep: self.sweep(op.layout(), self.ty(condition).shape, &[]),
            excuses,
            terms: terms.into_iter().map(|term| (term, self.coverage(term))).collect(),
        }
    }

    /// The masks that `connective` joins into `mask`, as far as that takes no registers.
    fn terms(&self, mask: Value, connective: ElementOp) -> Vec<Value> {
        match self.definitions.op(mask).filter(|op| op.kind == OpKind::Map(connective)) {
            Some(op) if self.is_tile(mask) && self.definitions.is_rematerialised(mask) => {
                op.operands.iter().flat_map(|&part| self.terms(part, connective)).collect()
            }
            _ => vec![mask],
        }
    }
}
