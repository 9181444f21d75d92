//! The part of a loop's body that can run for a later iteration.

use crate::ir::*;

/// The operations of one loop's body that depend on nothing that the loop carries or writes.
pub(super) struct Lookahead<'a> {
    op: &'a Op,
    body: &'a Block,
    /// For each value that the body defines at its top level, its operation if that can run ahead.
    makers: ValueMap<Option<usize>>,
}

impl<'a> Lookahead<'a> {
    /// `None` unless `op` is a counted loop that ends only by its count or its own `break`.
    pub(super) fn of_loop(op: &'a Op, kernel: &Kernel) -> Option<Self> {
        let (OpKind::For(_), [body]) = (&op.kind, &op.blocks[..]) else { return None };
        let can_overflow = kernel.values[op.range().step].interval.max >> 56 != 0;
        if can_overflow || op.can_be_left() {
            return None;
        }
        let (mut lookahead, arguments) =
            (Self { op, body, makers: ValueMap::default() }, &kernel.arguments);
        body.params[1..].iter().for_each(|&carried| _ = lookahead.makers.insert(carried, None));
        let is_repeatable = |op: &Op| {
            op.access().map_or(op.kind.is_pointwise(), |access| {
                let is_writable = arguments[access.argument].kind.is_writable();
                access.action == Action::Load && !(is_writable && can_change(body, access.argument))
            })
        };
        // A branch's copy keeps its checks, so the loop must be sure to reach them.
        let is_straight = body.is_straight();
        let suits_branch = |op: &Op| match op.kind {
            _ if !is_straight && op.effects().any_of(Effects::ASSERTS | Effects::FAULTS) => false,
            OpKind::If => op.blocks.iter().all(|arm| arm.exit == Exit::Yield),
            OpKind::Assert(_) => true,
            _ => is_repeatable(op),
        };
        for (position, op) in body.ops.iter().enumerate() {
            let mut can = match op.kind {
                OpKind::If => !op.any(&mut |inner| !suits_branch(inner)),
                _ => is_repeatable(op),
            };
            op.each_use(&mut |value| can &= lookahead.knows(&[value]));
            can = can && lookahead.can_guard(position);
            op.results
                .iter()
                .for_each(|&result| _ = lookahead.makers.insert(result, can.then_some(position)));
        }
        Some(lookahead)
    }

    /// Begins a copy, after `ops`, of the iteration that is `lead` after the one at `counter`.
    pub(super) fn iteration(
        &self,
        mut ops: Vec<Op>,
        counter: Value,
        lead: Value,
        values: &mut Values,
    ) -> Iteration {
        use ElementOp::*;
        let (LoopRange { end, step, .. }, at) = (self.op.range(), self.op.at);
        let mut map = |op, operands: [Value; 2], ty| {
            values.append(&mut ops, OpKind::Map(op), &operands, ty, at)
        };
        let distance = map(Mul, [lead, step], Type::INDEX);
        let left = map(SaturatingSub, [end, counter], Type::INDEX);
        let exists = map(Lt, [distance, left], Type::FLAG);
        let mut copies = ValueMap::default();
        copies.insert(self.op.counter(), map(Add, [counter, distance], Type::INDEX));
        Iteration { ops, exists, copies, checks: self.body.is_straight() }
    }

    fn knows(&self, values: &[Value]) -> bool {
        values.iter().all(|&value| self.makers.get(value) != Some(&None))
    }

    /// Whether the load at `position` can run ahead.
    pub(super) fn can_run(&self, position: usize) -> bool {
        self.body.ops[position].results.first().is_some_and(|&result| self.knows(&[result]))
    }

    /// The earlier operations on which the safety of the accesses at `position` may rest.
    fn guards(&self, position: usize) -> impl Iterator<Item = &'a Op> + use<'a> {
        let op = &self.body.ops[position];
        let is_guard = move |check: &Op| {
            matches!(check.kind, OpKind::Assert(Fault::OutOfBounds(argument))
                if op.any(&mut |inner| inner.argument() == Some(argument)))
        };
        let reads = op.may_have(Effects::READS_GLOBAL);
        let earlier = &self.body.ops[..if reads { position } else { 0 }];
        earlier.iter().filter(move |earlier| earlier.any(&mut |inner| is_guard(inner)))
    }

    /// What the guards of `position` test, in the iteration that `copy` is of.
    pub(super) fn conditions(
        &self,
        position: usize,
        copy: &mut Iteration,
        values: &mut Values,
    ) -> Vec<Value> {
        self.guards(position).map(|guard| self.value(guard.condition(), copy, values)).collect()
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
            let conditions = self.conditions(position, copy, values);
            let MemoryOperands { mut mask, mut inside, .. } = op.memory();
            let exists = (!copy.empty_if_absent(mask, values)).then_some(copy.exists);
            let (ops, and) = (&mut copy.ops, OpKind::Map(ElementOp::And));
            for condition in conditions.into_iter().chain(exists) {
                mask = values.append(ops, and.clone(), &[mask, condition], values.ty(mask), op.at);
            }
            if access.is_checked && !copy.checks {
                let ty = Type { element: Element::Bool, shape: access.shape };
                mask = values.append(ops, and, &[mask, inside], ty, op.at);
                inside = values.append(ops, OpKind::Constant(1), &[], Type::FLAG, op.at);
                op.kind = OpKind::Memory(Access { is_checked: false, ..access });
            }
            op.set_memory(MemoryOperands { mask, inside, ..op.memory() });
        }
        op
    }

    /// What stands for `value` in the iteration that `copy` is of.
    pub(super) fn value(&self, value: Value, copy: &mut Iteration, values: &mut Values) -> Value {
        if let (Some(&Some(position)), false) =
            (self.makers.get(value), copy.copies.contains(value))
        {
            let original = &self.body.ops[position];
            let mut op = match original.kind {
                OpKind::If => self.copy_branch(position, copy, values),
                _ => self.copy(position, copy, values),
            };
            op.results = original.results.iter().map(|&result| values.twin(result)).collect();
            for (&result, &twin) in original.results.iter().zip(&op.results) {
                copy.copies.insert(result, twin);
            }
            copy.ops.push(op);
        }
        copy.copies.resolve(value)
    }

    /// The same for an `if`. Where the loop would not get that far, one that loads or checks
    /// anything is skipped, and gives numbers within its results' intervals.
    fn copy_branch(&self, position: usize, copy: &mut Iteration, values: &mut Values) -> Op {
        let (original, mut twins) = (&self.body.ops[position], ValueMap::default());
        original.each_use(&mut |used| _ = twins.insert(used, self.value(used, copy, values)));
        let mut taken =
            Block { outputs: original.results.clone(), ..Block::of(vec![original.clone()]) };
        taken.refresh(values, &mut twins);
        if !original.may_have(Effects::READS_GLOBAL | Effects::ASSERTS) {
            return taken.ops.remove(0);
        }
        let (mut is_reached, mut skipped, at) = (copy.exists, Block::default(), original.at);
        for condition in self.conditions(position, copy, values) {
            let (and, both) = (OpKind::Map(ElementOp::And), [is_reached, condition]);
            is_reached = values.append(&mut copy.ops, and, &both, Type::FLAG, at);
        }
        for &result in &original.results {
            let (ty, ops) = (values.ty(result), &mut skipped.ops);
            let Interval { min, max } = values[result].interval;
            let number = OpKind::constant(ty.element, max.min(0).max(min));
            let mut filler = values.append(ops, number, &[], Type::scalar(ty.element), at);
            if values.is_tile(result) {
                filler = values.append(ops, OpKind::Broadcast, &[filler], ty, at);
            }
            skipped.outputs.push(filler);
        }
        Op { blocks: vec![taken, skipped], ..Op::new(OpKind::If, vec![is_reached], Vec::new(), at) }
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
    copies: ValueMap<Value>,
    /// Whether its accesses check their own bounds. If the loop may `break` first, it does that
    /// itself when it gets there.
    pub(super) checks: bool,
}

impl Iteration {
    /// Spares `body` the checks that its copies make.
    pub(super) fn drop_checks(&self, body: &mut Block) {
        for op in body.ops.iter_mut().filter(|_| self.checks) {
            if let OpKind::Memory(access) = &mut op.kind {
                access.is_checked &= !op.results.iter().any(|&tile| self.copies.contains(tile));
            }
        }
    }

    /// Tries to make `mask` false where the iteration does not exist, by leaving no room in one of
    /// its terms `offset < room`. That costs one instruction, and a further term one for each
    /// vector.
    fn empty_if_absent(&mut self, mask: Value, values: &mut Values) -> bool {
        let Some(position) = self.ops.iter().position(|op| op.results == [mask]) else {
            return false;
        };
        let Op { kind, operands, at, .. } = self.ops[position].clone();
        let room_type = Type::scalar(Element::I32);
        // What follows from the counter keeps to its interval only in iterations that exist.
        let is_natural = |offset: Value| {
            values[offset].interval.min >= 0
                && self.ops.iter().all(|op| !op.results.contains(&offset))
        };
        match (kind, &operands[..]) {
            (OpKind::Map(ElementOp::Lt), &[offset, room])
                if values.ty(room) == room_type && is_natural(offset) =>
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
