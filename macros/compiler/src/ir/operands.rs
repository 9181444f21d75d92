//! The names of operands. They are stored as one list, so that a pass can walk an operation that it
//! does not know; only this file and the builder know their order.

use super::{Block, Index, Op, OpKind, Value};

#[derive(Clone, Copy)]
pub(crate) struct DotOperands {
    pub(crate) a: Value,
    pub(crate) b: Value,
    pub(crate) accumulator: Value,
}

/// What a counted loop counts through.
#[derive(Clone, Copy)]
pub(crate) struct LoopRange {
    pub(crate) start: Value,
    pub(crate) end: Value,
    pub(crate) step: Value,
}

/// What every [`OpKind::Memory`] starts with.
#[derive(Clone, Copy)]
pub(crate) struct MemoryOperands {
    /// A scalar number of elements from the argument's start.
    pub(crate) base: Value,
    /// Each element's distance from `base`.
    pub(crate) offset: Value,
    /// Which elements take part.
    pub(crate) mask: Value,
    /// Which elements are within bounds.
    pub(crate) inside: Value,
}

impl MemoryOperands {
    const COUNT: usize = 4;

    /// The operand list of an access that takes `values`.
    pub(crate) fn with_values(self, values: &[Value]) -> Vec<Value> {
        [&[self.base, self.offset, self.mask, self.inside], values].concat()
    }
}

impl Op {
    /// The result of an operation that has one.
    pub(crate) fn result(&self) -> Value {
        self.results[0]
    }

    /// The operand of a view, a cast or a conversion, or the first tile of a reduction or a scan.
    pub(crate) fn source(&self) -> Value {
        self.operands[0]
    }

    pub(crate) fn condition(&self) -> Value {
        debug_assert!(matches!(self.kind, OpKind::If | OpKind::Assert(_)));
        self.operands[0]
    }

    pub(crate) fn dot(&self) -> DotOperands {
        debug_assert!(self.is_dot());
        DotOperands { a: self.operands[0], b: self.operands[1], accumulator: self.operands[2] }
    }

    /// A gather's table, and the indices into it.
    pub(crate) fn table_and_indices(&self) -> (Value, Value) {
        debug_assert!(matches!(self.kind, OpKind::Gather { .. }));
        (self.operands[0], self.operands[1])
    }

    pub(crate) fn range(&self) -> LoopRange {
        debug_assert!(matches!(self.kind, OpKind::For(_)));
        LoopRange { start: self.operands[0], end: self.operands[1], step: self.operands[2] }
    }

    pub(crate) fn set_range(&mut self, range: LoopRange) {
        self.operands[..3].copy_from_slice(&[range.start, range.end, range.step]);
    }

    /// A counted loop's counter.
    pub(crate) fn counter(&self) -> Value {
        debug_assert!(matches!(self.kind, OpKind::For(_)));
        self.body().params[0]
    }

    /// The one block of a loop, a scope, a reduction or a scan.
    pub(crate) fn body(&self) -> &Block {
        &self.blocks[0]
    }

    /// A loop's carried values: where they start, and the parameters that hold them.
    pub(crate) fn carried(&self) -> (&[Value], &[Value]) {
        match self.kind {
            OpKind::For(_) => (&self.operands[3..], &self.blocks[0].params[1..]),
            OpKind::Loop(_) => (&self.operands, &self.blocks[0].params),
            _ => (&[], &[]),
        }
    }

    pub(crate) fn set_start(&mut self, carried: usize, start: Value) {
        let position = self.own_operands().len() + carried;
        self.operands[position] = start;
    }

    /// The operands but for the starts of what it carries.
    pub(crate) fn own_operands(&self) -> &[Value] {
        &self.operands[..self.operands.len() - self.carried().0.len()]
    }

    /// A place's index on each axis, and its mask.
    pub(crate) fn place(&self) -> (Vec<Index>, Value) {
        let OpKind::Place(_, bounds) = &self.kind else {
            unreachable!("{:?} is no place", self.kind)
        };
        let index = |(parts, &bounds): (&[Value], _)| Index {
            position: parts[0],
            start: parts[1],
            len: parts[2],
            bounds,
        };
        (self.operands.chunks(3).zip(bounds).map(index).collect(), self.operands[3 * bounds.len()])
    }

    pub(crate) fn set_place_mask(&mut self, mask: Value) {
        let position = self.operands.len() - self.values().len() - 1;
        self.operands[position] = mask;
    }

    pub(crate) fn set_index(&mut self, axis: usize, index: Index) {
        let OpKind::Place(_, bounds) = &mut self.kind else {
            unreachable!("{:?} is no place", self.kind)
        };
        bounds[axis] = index.bounds;
        self.operands[3 * axis..][..3].copy_from_slice(&[index.position, index.start, index.len]);
    }

    /// Sets a place's position on its last axis.
    pub(crate) fn set_last_position(&mut self, position: Value) {
        let at = self.operands.len() - self.values().len() - 4;
        self.operands[at] = position;
    }

    pub(crate) fn memory(&self) -> MemoryOperands {
        debug_assert!(matches!(self.kind, OpKind::Memory(_)));
        let operands = &self.operands[..];
        MemoryOperands {
            base: operands[0],
            offset: operands[1],
            mask: operands[2],
            inside: operands[3],
        }
    }

    pub(crate) fn set_memory(&mut self, operands: MemoryOperands) {
        self.operands = operands.with_values(self.values());
    }

    /// What an access's [`Action`](super::Action) takes.
    pub(crate) fn values(&self) -> &[Value] {
        match &self.kind {
            OpKind::Place(_, bounds) => &self.operands[3 * bounds.len() + 1..],
            OpKind::Memory(_) => &self.operands[MemoryOperands::COUNT..],
            OpKind::StoreShared(_) | OpKind::TmaStore { .. } | OpKind::TmaStoreStaged { .. } => {
                &self.operands[self.operands.len() - 1..]
            }
            kind => unreachable!("{kind:?} is no access"),
        }
    }

    /// What an access stores, or what it gives for masked elements.
    pub(crate) fn value(&self) -> Value {
        self.values()[0]
    }

    /// By how many elements an access is rotated, if it is.
    pub(crate) fn turn(&self) -> Option<Value> {
        self.operands.last().copied().filter(|_| self.access().is_some_and(|a| a.is_rotated))
    }

    pub(crate) fn rotate(&mut self, turn: Value) {
        let OpKind::Memory(access) = &mut self.kind else {
            unreachable!("{:?} is no access", self.kind)
        };
        access.is_rotated = true;
        self.operands.push(turn);
    }

    /// Where a TMA box starts on one axis of its argument.
    pub(crate) fn origin(&self, axis: usize) -> Value {
        self.operands[axis]
    }

    /// How many positions of a clipped box, which has that many axes, take part.
    pub(crate) fn room(&self, rank: usize) -> Value {
        self.operands[rank]
    }

    /// The slot of a buffer that it reads, writes or releases.
    pub(crate) fn slot(&self) -> Value {
        self.operands[self.slot_position()]
    }

    pub(crate) fn set_slot(&mut self, slot: Value) {
        let position = self.slot_position();
        self.operands[position] = slot;
    }

    fn slot_position(&self) -> usize {
        match &self.kind {
            OpKind::SharedTile(_) | OpKind::StoreShared(_) | OpKind::ConsumerRelease(_) => 0,
            OpKind::ProducerCommit(_) => 0,
            OpKind::Memory(_) => MemoryOperands::COUNT + 1,
            kind => unreachable!("{kind:?} takes no slot"),
        }
    }
}
