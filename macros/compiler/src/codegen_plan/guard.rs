//! When a thread may move whole vectors: each is aligned, and masked on or off as a whole.
//! What the compiler cannot prove, the kernel tests.

use super::{Cursor, Selector, Sweep, WITHIN};
use crate::ir::*;
use crate::layout::bits_of;

/// The tests before an access by vectors.
#[derive(Default)]
pub(crate) struct Guard {
    pub(crate) once: Vec<Condition>,
    pub(crate) each_vector: Vec<Condition>,
    pub(crate) each_element: Vec<Condition>,
    /// If the access can stop part-way through a vector: the limits at which it may.
    pub(crate) edges: Option<Vec<Edge>>,
    /// Whether it must hold for every thread of the warp.
    pub(crate) by_warp: bool,
}

pub(crate) enum Condition {
    /// The access's base is aligned for a vector.
    BaseAligned,
    /// So is its address at this element.
    Aligned(Cursor),
    /// This element of a value is a multiple of the vector's length.
    Divisible(Value, Cursor),
    /// These two elements of a mask are equal.
    Alike(Value, [Cursor; 2]),
    /// The aligned vectors under a shifted load, whose offsets go no further than this if that is
    /// known, are within the argument.
    Surrounded { reach: Option<u32> },
}

/// No more elements of the vector at `head` are on than `limit - position` there.
pub(crate) struct Edge {
    pub(crate) limit: Value,
    pub(crate) position: Value,
    pub(crate) head: Cursor,
}

/// One of the scalar conditions under which every element of a mask is true.
pub(crate) enum Coverage {
    Holds(Value),
    Exceeds(Value, i128),
}

impl Guard {
    /// One that lets a vector stop part-way.
    pub(super) fn with_edges() -> Self {
        Self { edges: Some(Vec::new()), ..Self::default() }
    }

    pub(crate) fn always_holds(&self) -> bool {
        self.once.is_empty() && !self.has_loops()
    }

    pub(crate) fn has_loops(&self) -> bool {
        !(self.each_vector.is_empty() && self.each_element.is_empty())
    }
}

impl Selector<'_> {
    pub(super) fn guard_alignment(
        &self,
        op: &Op,
        access: &Access,
        sweep: &Sweep,
        guard: &mut Guard,
    ) {
        let MemoryOperands { base, offset, .. } = op.memory();
        if self.are_alike(op, sweep) {
            if !self.plan.is_aligned(access.argument) || self.axis_info.zeros(base) < sweep.j.bits {
                guard.once.push(Condition::BaseAligned);
            }
        } else if self.is_linear(offset) {
            // Every other vector is at a sum of these.
            let numbers = [0].into_iter().chain((0..sweep.i.bits).map(|bit| 1 << bit));
            let heads = numbers.map(|number| sweep.head().fix(sweep.i.name, number));
            guard.once.extend(heads.map(Condition::Aligned));
        } else {
            guard.each_vector.push(Condition::Aligned(sweep.head()));
        }
    }

    /// Whether all vectors of an access are equally far from being aligned.
    pub(super) fn are_alike(&self, op: &Op, sweep: &Sweep) -> bool {
        self.axis_info.of(op.memory().offset).zeros_at(sweep.cursor.mask_of(WITHIN)) >= sweep.j.bits
    }

    /// Requires of an access's mask and bounds what [`guard_mask`](Self::guard_mask) does.
    pub(super) fn guard_masks(&self, op: &Op, access: &Access, sweep: &Sweep, guard: &mut Guard) {
        self.guard_mask(op.memory().mask, &sweep.cursor, sweep, !access.is_checked, guard);
        self.guard_mask(op.memory().inside, &sweep.cursor, sweep, false, guard);
    }

    /// Requires that `mask` is the same throughout each vector. With `may_end`, it may instead
    /// turn off part-way, if the guard takes edges.
    fn guard_mask(
        &self,
        mask: Value,
        cursor: &Cursor,
        sweep: &Sweep,
        may_end: bool,
        guard: &mut Guard,
    ) {
        let (mask, cursor) = self.resolve(mask, cursor);
        if self.is_uniform(mask, &cursor) {
            return;
        }
        let formula =
            self.definitions.op(mask).filter(|_| self.definitions.is_rematerialised(mask));
        match formula.map(|op| (&op.kind, &op.operands[..])) {
            Some((OpKind::Map(op @ (ElementOp::And | ElementOp::Or | ElementOp::Not)), terms)) => {
                for &term in terms {
                    self.guard_mask(term, &cursor, sweep, may_end && *op == ElementOp::And, guard);
                }
            }
            Some((OpKind::Map(ElementOp::Lt), &[position, limit]))
                if self.counts_up(position, &cursor, sweep) && self.is_uniform(limit, &cursor) =>
            {
                self.guard_edge([mask, position, limit], &cursor, sweep, may_end, guard);
            }
            _ => {
                let head = cursor.fix(WITHIN, 0);
                self.require(&mut guard.each_element, Condition::Alike(mask, [cursor, head]));
            }
        }
    }

    /// For `mask = position < limit`, where `position` counts up through the vector.
    fn guard_edge(
        &self,
        [mask, position, limit]: [Value; 3],
        cursor: &Cursor,
        sweep: &Sweep,
        may_end: bool,
        guard: &mut Guard,
    ) {
        let (info, head) = (self.axis_info.of(position), cursor.fix(WITHIN, 0));
        let is_aligned = info.zeros_at(cursor.mask_of(WITHIN)) >= sweep.j.bits;
        if is_aligned && self.axis_info.zeros(limit) >= sweep.j.bits {
            return;
        }
        if let Some(edges) = &mut guard.edges
            && (may_end && info.is_exact && self.is_small(position) && self.is_small(limit))
        {
            let is_known = |edge: &Edge| {
                self.are_equal((edge.limit, &edge.head), (limit, &head))
                    && self.are_equal((edge.position, &edge.head), (position, &head))
            };
            if !edges.iter().any(is_known) {
                edges.push(Edge { limit, position, head });
            }
            return;
        }
        if is_aligned && !self.is_tile(limit) {
            return self.require(&mut guard.once, Condition::Divisible(limit, Cursor::SCALAR));
        }
        if !is_aligned && !info.is_exact {
            // Otherwise it could wrap round within the vector.
            self.require(&mut guard.each_vector, Condition::Divisible(position, head.clone()));
        }
        let last = cursor.fix(WITHIN, sweep.j.count() - 1);
        self.require(&mut guard.each_vector, Condition::Alike(mask, [head, last]));
    }

    /// Adds a condition on a mask unless it is there, as it is where mask and bounds agree.
    fn require(&self, conditions: &mut Vec<Condition>, condition: Condition) {
        let is_known = |known: &Condition| match (known, &condition) {
            (Condition::Divisible(a, i), Condition::Divisible(b, j)) => {
                self.are_equal((*a, i), (*b, j))
            }
            (Condition::Alike(a, i), Condition::Alike(b, j)) => {
                i.iter().zip(j).all(|(i, j)| self.are_equal((*a, i), (*b, j)))
            }
            _ => false,
        };
        if !conditions.iter().any(is_known) {
            conditions.push(condition);
        }
    }

    /// Whether two elements are the same expression, though their tiles may differ in shape.
    fn are_equal(&self, (a, i): (Value, &Cursor), (b, j): (Value, &Cursor)) -> bool {
        let ((a, i), (b, j)) = (self.resolve(a, i), self.resolve(b, j));
        if a == b && i == j {
            return true;
        }
        let inline = |value| self.definitions.op(value).filter(|op| self.is_inline(op));
        let (Some(first), Some(second)) = (inline(a), inline(b)) else { return false };
        let mut operands = first.operands.iter().zip(&second.operands);
        (first.kind.is_pointwise() && first.kind == second.kind)
            && self.ty(a).element == self.ty(b).element
            && (first.kind != OpKind::Arange || i == j)
            && operands.all(|(&a, &b)| self.are_equal((a, &i), (b, &j)))
    }

    /// Scalar conditions under which every element of `mask` is true, if there are simple ones.
    pub(super) fn coverage(&self, mask: Value) -> Option<Vec<Coverage>> {
        let mask = self.definitions.behind_views(mask);
        if !self.is_tile(mask) {
            return Some(vec![Coverage::Holds(mask)]);
        }
        let op = self.definitions.op(mask)?;
        match (&op.kind, &op.operands[..]) {
            (OpKind::Map(ElementOp::And), &[a, b]) => {
                let mut both = self.coverage(a)?;
                both.extend(self.coverage(b)?);
                Some(both)
            }
            (OpKind::Map(ElementOp::Lt), &[offset, limit])
                if self.ty(limit) == Type::scalar(Element::I32) =>
            {
                Some(vec![Coverage::Exceeds(limit, self.kernel.values[offset].interval.max)])
            }
            _ => None,
        }
    }

    fn is_uniform(&self, value: Value, cursor: &Cursor) -> bool {
        let info = self.axis_info.of(value);
        bits_of(cursor.mask_of(WITHIN)).into_iter().all(|bit| info.step(bit) == Some(0))
    }

    fn counts_up(&self, value: Value, cursor: &Cursor, sweep: &Sweep) -> bool {
        cursor
            .bits_of(sweep.j)
            .is_some_and(|bits| self.axis_info.of(value).run().starts_with(&bits))
    }
}
