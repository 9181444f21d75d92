//! The part of a loop's body that can run for a later iteration.

use crate::ir::*;

/// The operations of one loop's body that depend on nothing that the loop carries or writes.
pub(super) struct Lookahead<'a> {
    body: &'a Block,
    /// For each value that the body defines at its top level, its operation if that can run ahead.
    makers: ValueMap<Option<usize>>,
}

impl<'a> Lookahead<'a> {
    pub(super) fn new(body: &'a Block, arguments: &[Argument]) -> Self {
        let mut lookahead = Self { body, makers: ValueMap::default() };
        body.params[1..].iter().for_each(|&carried| _ = lookahead.makers.insert(carried, None));
        for (position, op) in body.ops.iter().enumerate() {
            let is_load = op.access().is_some_and(|access| {
                let is_writable = arguments[access.argument].kind.is_writable();
                access.action == Action::Load && !(is_writable && can_change(body, access.argument))
            });
            let can = (op.kind.is_pointwise() || is_load)
                && lookahead.knows(&op.operands)
                && lookahead.can_guard(position);
            op.results
                .iter()
                .for_each(|&result| _ = lookahead.makers.insert(result, can.then_some(position)));
        }
        lookahead
    }

    fn knows(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.makers.get(value) != Some(&None))
    }

    /// Whether the load at `position` can run ahead.
    pub(super) fn can_run(&self, position: usize) -> bool {
        self.body.ops[position].results.first().is_some_and(|&result| self.knows(&[result]))
    }

    /// The earlier operations on which the safety of an access at `position` may rest.
    fn guards(&self, position: usize) -> impl Iterator<Item = &'a Op> + use<'a> {
        let fault = self.body.ops[position]
            .access()
            .map(|access| OpKind::Assert(Fault::OutOfBounds(access.argument)));
        let earlier = &self.body.ops[..if fault.is_some() { position } else { 0 }];
        earlier.iter().filter(move |op| op.any(&mut |inner| Some(&inner.kind) == fault.as_ref()))
    }

    fn can_guard(&self, position: usize) -> bool {
        self.guards(position).all(|guard| guard.blocks.is_empty() && self.knows(&guard.operands))
    }

    /// Copies the operation at `position`, after what it needs, for the iteration that `copy` is
    /// of. Where the loop would not get that far, an access is masked off.
    pub(super) fn copy(&self, position: usize, copy: &mut Iteration, values: &mut Values) -> Op {
        let mut op = self.body.ops[position].clone();
        op.operands.iter_mut().for_each(|operand| *operand = self.value(*operand, copy, values));
        if let Some(&access) = op.access() {
            let conditions: Vec<Value> = self
                .guards(position)
                .map(|guard| self.value(guard.condition(), copy, values))
                .collect();
            let MemoryOperands { mut mask, mut inside, .. } = op.memory();
            let exists = (!copy.empty_if_absent(mask, values)).then_some(copy.exists);
            let (ops, and) = (&mut copy.ops, OpKind::Map(ElementOp::And));
            for condition in conditions.into_iter().chain(exists) {
                mask = values.append(ops, and.clone(), &[mask, condition], values.ty(mask), op.at);
            }
            // The loop itself reports what is wrong, when it gets there.
            if access.is_checked {
                let ty = Type { element: Element::Bool, shape: access.shape };
                mask = values.append(ops, and, &[mask, inside], ty, op.at);
                inside = values.append(ops, OpKind::Constant(1), &[], Type::FLAG, op.at);
                op.kind = OpKind::Memory(Access { is_checked: false, ..access });
            }
            op.set_memory(MemoryOperands { mask, inside, ..op.memory() });
        }
        op
    }

    fn value(&self, value: Value, copy: &mut Iteration, values: &mut Values) -> Value {
        if let (Some(&Some(position)), false) =
            (self.makers.get(value), copy.copies.contains(value))
        {
            let mut op = self.copy(position, copy, values);
            op.results[0] = values.twin(value);
            copy.copies.insert(value, op.result());
            copy.ops.push(op);
        }
        copy.copies.resolve(value)
    }
}

/// Whether `body` writes to an argument, or has an atomic by which it may see another program do
/// so.
fn can_change(body: &Block, argument: usize) -> bool {
    body.any(&mut |op| {
        op.effects().any_of(Effects::ATOMIC)
            || op.effects().any_of(Effects::WRITES_GLOBAL) && op.argument() == Some(argument)
    })
}

/// A copy of part of one iteration.
pub(super) struct Iteration {
    pub(super) ops: Vec<Op>,
    /// Whether the loop has such an iteration.
    pub(super) exists: Value,
    /// What stands for the counter, and for each value copied so far.
    pub(super) copies: ValueMap<Value>,
}

impl Iteration {
    /// Tries to make `mask` false where the iteration does not exist, by leaving no room in one of
    /// its terms `offset < room`. That costs one instruction, and a further term one for each
    /// vector.
    fn empty_if_absent(&mut self, mask: Value, values: &mut Values) -> bool {
        let Some(position) = self.ops.iter().position(|op| op.results == [mask]) else {
            return false;
        };
        let Op { kind, operands, at, .. } = self.ops[position].clone();
        let room_type = Type::scalar(Element::I32);
        match (kind, &operands[..]) {
            (OpKind::Map(ElementOp::Lt), &[offset, room])
                if values.ty(room) == room_type && values[offset].interval.min >= 0 =>
            {
                let mut ops = Vec::new();
                let none = values.append(&mut ops, OpKind::Constant(0), &[], room_type, at);
                let choice = [self.exists, room, none];
                let left =
                    values.append(&mut ops, OpKind::Map(ElementOp::Select), &choice, room_type, at);
                values[left].interval = values[room].interval.union(Interval::exactly(0));
                self.ops[position].operands[1] = left;
                self.ops.splice(position..position, ops);
                true
            }
            (kind, terms) if kind == OpKind::Map(ElementOp::And) || kind.is_view() => {
                terms.iter().any(|&term| self.empty_if_absent(term, values))
            }
            _ => false,
        }
    }
}
