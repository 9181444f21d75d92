//! Which floats may be negative. A sum of the others cannot cancel.

use super::flows::flows;
use crate::ir::ElementOp::*;
use crate::ir::{Kernel, Op, OpKind, Value, ValueMap, Values};

pub(crate) fn may_be_negative(kernel: &Kernel) -> ValueMap<()> {
    let (mut heirs, mut pending) = (ValueMap::<Vec<Value>>::default(), Vec::new());
    flows(kernel).into_iter().for_each(|(source, heir)| heirs.push(source, heir));
    kernel.body.walk(&mut |op| match sign_sources(op, &kernel.values) {
        Some(sources) => {
            for &source in sources {
                op.results.iter().for_each(|&result| heirs.push(source, result));
            }
        }
        None => pending.extend(&op.results),
    });
    let mut found = ValueMap::default();
    while let Some(value) = pending.pop() {
        if found.insert(value, ()).is_none() {
            pending.extend(heirs.remove(value).unwrap_or_default());
        }
    }
    found
}

/// The operands of which one must be negative for a result to be, if that is known.
fn sign_sources<'a>(op: &'a Op, values: &Values) -> Option<&'a [Value]> {
    let operands = &op.operands[..];
    match (&op.kind, op.element_op()) {
        _ if op.has_flows() => Some(&[]),
        (&OpKind::Constant(bits), _) => {
            (bits >> (8 * values.ty(op.results[0]).element.bytes() - 1) == 0).then_some(&[])
        }
        (OpKind::Cast, _) if values.ty(operands[0]).element.is_int_or_bool() => {
            (values[operands[0]].interval.min >= 0).then_some(&[])
        }
        (OpKind::Map(Mul | FusibleMul), _) if operands[0] == operands[1] => Some(&[]),
        (_, Some(Abs | Hypot | Sqrt | Rsqrt | Exp | Exp2 | Sigmoid)) => Some(&[]),
        (_, Some(FastSqrt | FastExp | FastExp2 | FlushedExp2 | FastSigmoid)) => Some(&[]),
        (_, Some(Select | RareSelect)) => Some(&operands[1..]),
        // The usual form has a constant last.
        (_, Some(Max | Maximum)) => Some(&operands[operands.len() - 1..]),
        (_, Some(Add | Mul | FusibleMul | MulAdd | Div | FastDiv | Recip | Min | Minimum)) => {
            Some(operands)
        }
        (OpKind::Cast | OpKind::Butterfly { .. } | OpKind::Convert { .. }, _) => Some(operands),
        (kind, _) => kind.is_view().then_some(operands),
    }
}
