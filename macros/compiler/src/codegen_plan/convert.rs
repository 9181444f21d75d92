//! Conversions between layouts, and butterflies.

use crate::analysis::Definitions;
use crate::ir::{Op, OpKind};
use crate::layout::{Exchange, Layout};

/// How a `Convert` or a `Butterfly` moves its operand. `None` if each thread can compute it
/// instead.
pub(crate) fn exchange(op: &Op, definitions: &Definitions, thread_bits: u32) -> Option<Exchange> {
    let (flip, from_owners) = match op.kind {
        OpKind::Convert { from_owners } => (0, from_owners),
        OpKind::Butterfly { flip } => (flip, false),
        _ => unreachable!("{:?} moves no tile", op.kind),
    };
    (from_owners || !definitions.is_formula(op.source())).then(|| {
        let layouts = [source_layout(op, definitions), op.layout()];
        Exchange::plan(definitions.values.ty(op.source()), layouts, flip, from_owners, thread_bits)
    })
}

/// A butterfly's operand is read in the butterfly's layout, and may have none of its own.
pub(crate) fn source_layout(op: &Op, definitions: &Definitions) -> Layout {
    let has_none = definitions.op(op.source()).is_some_and(|source| source.kind.is_view())
        || definitions.broadcast_formula(op.source()).is_some();
    if has_none { op.layout() } else { definitions.values.layout(op.source()) }
}
