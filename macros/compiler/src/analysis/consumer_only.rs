//! Which values a producer could not compute. It has only the arguments, element-wise maths, and
//! memory that cannot change.

use super::flows::flows;
use crate::ir::{Action, Kernel, Op, OpKind, Value, ValueMap};

pub(crate) fn consumer_only(kernel: &Kernel) -> ValueMap<()> {
    let (mut heirs, mut pending) = (ValueMap::<Vec<Value>>::default(), Vec::new());
    flows(kernel).into_iter().for_each(|(source, heir)| heirs.push(source, heir));
    kernel.body.walk(&mut |op| {
        let defined = op.results.iter().chain(op.blocks.iter().flat_map(|block| &block.params));
        if !suits_producer(op, kernel) {
            return pending.extend(defined);
        }
        // What a loop carries is among the flows.
        for &source in &op.operands[..op.operands.len() - op.carried().0.len()] {
            defined.clone().for_each(|&heir| heirs.push(source, heir));
        }
    });
    let mut found = ValueMap::default();
    while let Some(value) = pending.pop() {
        if found.insert(value, ()).is_none() {
            pending.extend(heirs.remove(value).unwrap_or_default());
        }
    }
    found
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
