//! When a thread may move whole vectors: each is aligned, and masked on or off as a whole.
//! What the compiler cannot prove, the kernel tests.

use super::Emitter;
use super::cursor::{Cursor, WITHIN, bare};
use super::registers::Sweep;
use crate::ir::*;
use crate::layout::bits_of;

/// Conditions, as C expressions.
#[derive(Default)]
pub(super) struct Guard {
    pub(super) once: Vec<String>,
    pub(super) each_vector: Vec<String>,
    pub(super) each_element: Vec<String>,
    /// If the access can stop part-way through a vector: bounds on how many elements are on.
    pub(super) lengths: Option<Vec<String>>,
}

impl Guard {
    pub(super) fn always_holds(&self) -> bool {
        self.once.is_empty() && self.each_vector.is_empty() && self.each_element.is_empty()
    }
}

/// How many elements of a vector are on, if its first is.
pub(super) fn least_length(lengths: &[String], sweep: &Sweep) -> String {
    let all = sweep.j.count().to_string();
    lengths.iter().fold(all, |least, length| format!("tk::min({length}, {least})"))
}

fn require(conditions: &mut Vec<String>, condition: String) {
    if !conditions.contains(&condition) {
        conditions.push(condition);
    }
}

impl Emitter<'_> {
    /// Whether a few such values can be added in 32 bits.
    pub(super) fn is_small(&self, value: Value) -> bool {
        self.kernel.values[value].interval.is_within(Interval::new(-1 << 29, 1 << 29))
    }

    pub(super) fn guard_alignment(
        &self,
        op: &Op,
        argument: usize,
        sweep: &Sweep,
        guard: &mut Guard,
    ) {
        let (vector, offset) =
            (sweep.cursor.mask_of(WITHIN), self.axis_info.of(op.memory().offset));
        if self.plan.is_aligned(argument)
            && self.axis_info.zeros(op.memory().base).min(offset.zeros_at(vector)) >= sweep.j.bits
        {
            return;
        }
        let is_aligned =
            |address: String| format!("tk::is_aligned<{}>({address})", sweep.j.count());
        if offset.zeros_at(vector) >= sweep.j.bits {
            guard.once.push(is_aligned("base".to_owned()));
        } else if self.is_linear(op.memory().offset) {
            // Every other vector is at a sum of these.
            let numbers = [0].into_iter().chain((0..sweep.i.bits).map(|bit| 1 << bit));
            let heads = numbers.map(|number| sweep.head().fix(sweep.i.name, number));
            guard.once.extend(heads.map(|head| is_aligned(self.address(op, &head))));
        } else {
            guard.each_vector.push(is_aligned(self.address(op, &sweep.head())));
        }
    }

    /// Requires of an access's mask and bounds what [`guard_mask`](Self::guard_mask) does.
    pub(super) fn guard_masks(&self, op: &Op, access: &Access, sweep: &Sweep, guard: &mut Guard) {
        self.guard_mask(op.memory().mask, &sweep.cursor, sweep, !access.is_checked, guard);
        self.guard_mask(op.memory().inside, &sweep.cursor, sweep, false, guard);
    }

    /// Requires that `mask` is the same throughout each vector. With `may_end`, it may instead
    /// turn off part-way, if the guard takes lengths.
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
                let head = self.element(mask, &cursor.fix(WITHIN, 0));
                require(
                    &mut guard.each_element,
                    format!("{} == {head}", self.element(mask, &cursor)),
                );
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
        let (info, count, head) =
            (self.axis_info.of(position), sweep.j.count(), cursor.fix(WITHIN, 0));
        let is_aligned = info.zeros_at(cursor.mask_of(WITHIN)) >= sweep.j.bits;
        if is_aligned && self.axis_info.zeros(limit) >= sweep.j.bits {
            return;
        }
        if let Some(lengths) = guard
            .lengths
            .as_mut()
            .filter(|_| may_end && info.is_exact && self.is_small(position) && self.is_small(limit))
        {
            return require(
                lengths,
                format!("i32({} - {})", self.element(limit, &head), self.element(position, &head)),
            );
        }
        if is_aligned && !self.kernel.values.is_tile(limit) {
            return require(&mut guard.once, format!("{} % {count} == 0", self.scalar(limit)));
        }
        if !is_aligned && !info.is_exact {
            // Otherwise it could wrap round within the vector.
            require(
                &mut guard.each_vector,
                format!("{} % {count} == 0", self.element(position, &head)),
            );
        }
        let ends = [0, count - 1].map(|j| self.element(mask, &cursor.fix(WITHIN, j)));
        require(&mut guard.each_vector, format!("{} == {}", ends[0], ends[1]));
    }

    /// A scalar condition under which every element of `mask` is true, if there is a simple one.
    pub(super) fn all_true(&self, mask: Value) -> Option<String> {
        let mask = self.definitions.root(mask).0;
        if !self.kernel.values.is_tile(mask) {
            return Some(self.scalar(mask));
        }
        let op = self.definitions.op(mask)?;
        match (&op.kind, &op.operands[..]) {
            (OpKind::Map(ElementOp::And), &[a, b]) => {
                Some(format!("{} && {}", self.all_true(a)?, self.all_true(b)?))
            }
            (OpKind::Map(ElementOp::Lt), &[offset, limit])
                if self.ty(limit) == Type::scalar(Element::I32) =>
            {
                Some(format!(
                    "{} > {}",
                    self.scalar(limit),
                    self.kernel.values[offset].interval.max
                ))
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

    /// Opens the branch on which `guard` holds: for this thread, or `by_warp` for all its warp.
    pub(super) fn open_guard(&mut self, guard: &Guard, sweep: &Sweep, by_warp: bool) {
        let mut holds =
            if guard.once.is_empty() { "true".to_owned() } else { guard.once.join(" && ") };
        if !(guard.each_vector.is_empty() && guard.each_element.is_empty()) {
            self.out.line(&format!("bool whole = {holds};"));
            for (conditions, vars) in
                [(&guard.each_vector, &[sweep.i][..]), (&guard.each_element, &[sweep.i, sweep.j])]
            {
                conditions.iter().for_each(|condition| {
                    self.out.each(vars, &format!("whole &= {};", bare(condition)))
                });
            }
            holds = "whole".to_owned();
        }
        if by_warp && !guard.always_holds() {
            holds = format!("!tk::warp_any(!({holds}))");
        }
        self.out.line(&format!("if (TK_MOSTLY({holds})) {{"));
    }
}
