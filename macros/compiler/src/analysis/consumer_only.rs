//! Which values a producer could not compute. It has only the arguments, element-wise maths, and
//! memory that cannot change.

use super::flows::downstream;
use crate::ir::{Action, Kernel, Op, OpKind, ValueMap};

pub(crate) fn consumer_only(kernel: &Kernel) -> ValueMap<()> {
    downstream(kernel, |op| !suits_producer(op, kernel))
}

/// Whether a producer could run `op`, given its operands.
pub(crate) fn suits_producer(op: &Op, kernel: &Kernel) -> bool {
    match &op.kind {
        OpKind::Memory(access) => {
            access.action == Action::Load && !kernel.arguments[access.argument].kind.is_writable()
        }
        OpKind::If | OpKind::For(_) | OpKind::Scope(_) | OpKind::InlinePtx(_) => true,
        kind => kind.is_pointwise(),
    }
}
