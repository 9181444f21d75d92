//! Computes from a loop's counter what the loop would carry by `x += step`.
//!
//! Carried indices hide their contiguity, and cannot be run ahead of the loop.

use crate::ir::*;

/// Returns whether anything changed.
pub(super) fn expose_inductions(kernel: &mut Kernel) -> bool {
    let (values, mut changed) = (&mut kernel.values, false);
    kernel.body.walk_blocks_mut(&mut |block| {
        for op in &mut block.ops {
            changed |= expose(op, values).is_some();
        }
    });
    changed
}

fn expose(op: &mut Op, values: &mut Values) -> Option<()> {
    let OpKind::For(label) = op.kind else { return None };
    let (range, counter, starts) = (op.range(), op.counter(), op.carried().0.to_vec());
    let body = &mut op.blocks[0];
    if body.exit != Exit::Yield || body.any_exit(|exit| exit == Exit::Continue(label)) {
        return None;
    }
    let mut makers = ValueMap::default();
    body.ops
        .iter()
        .for_each(|op| op.results.iter().for_each(|&result| _ = makers.insert(result, op)));
    let is_invariant = |value| !makers.contains(value) && !body.params.contains(&value);

    let mut prologue = Vec::new();
    let (index, mut replacements) = (Type::INDEX, ValueMap::default());
    for ((&param, &next), &first) in body.params[1..].iter().zip(&body.outputs).zip(&starts) {
        let Some(update) = makers.get(next) else { continue };
        let (direction, step) = match (&update.kind, &update.operands[..]) {
            (&OpKind::Map(op @ (ElementOp::Add | ElementOp::Sub)), &[a, step]) if a == param => {
                (op, step)
            }
            (OpKind::Map(ElementOp::Add), &[step, b]) if b == param => (ElementOp::Add, step),
            _ => continue,
        };
        let (ty, step_ty) = (values.ty(param), values.ty(step));
        if ty.element.is_int() && is_invariant(step) {
            let mut make = |kind, operands: &[Value], ty| {
                values.append(&mut prologue, kind, operands, ty, op.at)
            };
            let passed = make(OpKind::Map(ElementOp::Sub), &[counter, range.start], index);
            let count = make(OpKind::Map(ElementOp::Div), &[passed, range.step], index);
            let count = make(OpKind::Cast, &[count], Type::scalar(ty.element));
            let moved = make(OpKind::Map(ElementOp::Mul), &[step, count], step_ty);
            replacements.insert(param, make(OpKind::Map(direction), &[first, moved], ty));
        }
    }
    prologue.first()?;
    body.substitute(&replacements);
    body.ops.splice(0..0, prologue);
    Some(())
}
