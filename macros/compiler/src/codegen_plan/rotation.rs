//! Accesses to a row whose tile is rotated, so that its vectors are aligned.

use super::{Elements, Selector, Shifts, Sweep};
use crate::analysis::{Contiguity, Row};
use crate::ir::*;
use crate::layout::VECTOR_BYTES;

pub(crate) struct Rotation {
    pub(crate) row: Row,
    /// For when its turn is 0, because another access wants a different one.
    pub(crate) otherwise: Option<Unrotated>,
}

pub(crate) enum Unrotated {
    Shifts(Shifts),
    /// Only for a store: a load would wait for each element in turn.
    Elements(Elements),
}

impl Selector<'_> {
    /// How an access would go if it were rotated. That takes a row that may start anywhere, and
    /// vectors of 16 bytes.
    pub(crate) fn rotation(&self, op: &Op, access: &Access) -> Option<(Sweep, Rotation)> {
        let is_plain = match access.action {
            Action::Load => self.is_repetition(op.value()),
            Action::Store => true,
            Action::Atomic { .. } | Action::CpAsync(_) => false,
        };
        let (base, row) = (op.memory().base, Row::of(op, &self.definitions, &self.axis_info)?);
        let contiguity = Contiguity::of(op, access, self.kernel, &self.axis_info);
        let vectors = self.sweep(op.layout(), access.shape, contiguity.vector(op.layout()));
        let is_wide = contiguity.element_bytes << vectors.j.bits == VECTOR_BYTES;
        if !is_plain || !is_wide || self.axis_info.zeros(base) >= vectors.j.bits {
            return None;
        }
        let is_own =
            |turn: &Op| turn.kind == OpKind::Misalignment(access.argument) && turn.source() == base;
        let is_aligned = op.turn().and_then(|turn| self.definitions.op(turn)).is_some_and(is_own);
        let otherwise = match contiguity.shifting_lanes(access, self.kernel, op.layout()) {
            _ if is_aligned => None,
            Some(lanes) => Some(Unrotated::Shifts(self.shifts(op, access, &vectors, lanes))),
            None if access.action == Action::Load => None,
            None => Some(Unrotated::Elements(self.elements(op, access, &vectors))),
        };
        Some((vectors, Rotation { row, otherwise }))
    }

    /// Whether all the elements of `value` are the same.
    pub(crate) fn is_repetition(&self, value: Value) -> bool {
        !self.is_tile(value) || self.axis_info.of(value).steps.iter().all(|&step| step == Some(0))
    }
}
