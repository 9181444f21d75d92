//! The forms of element-wise operations and of addresses.

use super::{Bit, Cursor, Selector, THREAD};
use crate::ir::*;
use crate::layout::VECTOR_BYTES;

/// An instruction's immediate offset has this many bits.
const IMMEDIATE_BITS: u32 = 24;

/// How one element of a `Map` is computed.
pub(crate) enum MapForm {
    /// By its row of the table.
    Plain,
    /// It equals this operand.
    Operand(Value),
    /// `counted < limit - offset`, with the offset at this thread's first element. Each element then
    /// takes one comparison with a constant, and no register.
    SplitComparison { counted: Steps, limit: Value, offset: Value, of_thread: Cursor },
    /// `x & constant | constant` on `u32`, which is how floats are made of packed bits.
    AndOr([Value; 3]),
    /// `x & constant | y & !constant` on `u32`, which is how packed fields are joined.
    MergeBits([Value; 3]),
}

/// What loop counters add to a value, which is a constant once the loops are unrolled.
pub(crate) struct Steps {
    pub(crate) cursor: Cursor,
    /// For each bit of the cursor, the size of its step if that is forwards, and else 0.
    pub(crate) added: Vec<u32>,
    /// The same for the steps backwards.
    pub(crate) subtracted: Vec<u32>,
}

/// An access's base, plus its offset at each of `parts`, plus `steps`. The thread's share comes
/// first, so that the rest can be an instruction's immediate, or at least the same in every thread.
pub(crate) struct Address {
    pub(crate) parts: Vec<Cursor>,
    pub(crate) steps: Option<Steps>,
}

impl Selector<'_> {
    pub(crate) fn map_form(&self, map: ElementOp, op: &Op, cursor: &Cursor) -> MapForm {
        let form = match (map, &op.operands[..]) {
            (ElementOp::Mul, &[index, stride]) => {
                self.is_unit_stride(stride).then_some(MapForm::Operand(index))
            }
            (ElementOp::Lt, &[offset, limit]) => self.split_comparison(offset, limit, cursor),
            (ElementOp::Or, &[masked, bits]) => self.and_or(masked, bits),
            _ => None,
        };
        form.unwrap_or(MapForm::Plain)
    }

    /// Whether C's own operator could overflow, or would promote its operands.
    pub(crate) fn needs_wrapping(&self, map: ElementOp, op: &Op) -> bool {
        let element = self.ty(op.result()).element;
        let can_wrap = || {
            let operands = [0, 1].map(|side| self.kernel.values[op.operands[side]].interval);
            !Interval::apply(map, &operands, element)
                .is_some_and(|result| result.is_within(Interval::of(element)))
        };
        element.is_int() && element.bytes() < 4 || element.is_signed() && can_wrap()
    }

    pub(crate) fn is_unit_stride(&self, value: Value) -> bool {
        self.axis_info.is_unit_stride(value)
    }

    fn and_or(&self, masked: Value, bits: Value) -> Option<MapForm> {
        let constant = |value: Value| self.kernel.values[value].interval.only();
        let parts = |value: Value| {
            let and = self.definitions.op(value).filter(|and| self.is_inline(and))?;
            match (&and.kind, &and.operands[..]) {
                (OpKind::Map(ElementOp::And), &[source, mask]) => {
                    Some((source, mask, constant(mask)?))
                }
                _ => None,
            }
        };
        let (source, mask, kept) =
            parts(masked).filter(|_| self.ty(masked).element == Element::U32)?;
        if constant(bits).is_some() {
            return Some(MapForm::AndOr([source, mask, bits]));
        }
        let (other, _, rest) = parts(bits)?;
        (kept ^ rest == u32::MAX.into()).then_some(MapForm::MergeBits([source, other, mask]))
    }

    fn split_comparison(&self, offset: Value, limit: Value, cursor: &Cursor) -> Option<MapForm> {
        let is_narrow = self.ty(offset).element == Element::I32
            && self.is_small(offset)
            && self.is_small(limit);
        let is_shared = !self.is_tile(limit) || self.definitions.is_repeated(limit);
        if !is_narrow || !is_shared || !self.definitions.is_formula(offset) {
            return None;
        }
        let info = self.axis_info.of(offset);
        if !info.is_exact
            || info.steps.contains(&None)
            || cursor.0.iter().any(|bit| bit.is_inverted && bit.source.is_some())
        {
            return None;
        }
        let (of_thread, mut counted) = cursor.split(THREAD);
        // Elements whose steps stay below the limit's lowest bit all compare alike.
        let zeros = if self.is_tile(limit) { 0 } else { self.axis_info.zeros(limit) };
        let power = zeros.min(VECTOR_BYTES.ilog2());
        if info.splits_at(power) {
            let is_low =
                |step: &Option<i64>| step.is_some_and(|step| step.trailing_zeros() < power);
            let bits = counted.0.iter_mut().zip(&info.steps);
            bits.filter(|(_, step)| is_low(step)).for_each(|(bit, _)| *bit = Bit::ZERO);
        }
        let (counted, rest) = self.peel_steps(offset, &counted);
        let counted = counted.filter(|_| rest.is_zero())?;
        Some(MapForm::SplitComparison { counted, limit, offset, of_thread })
    }

    /// Takes from `cursor` the loop counters' bits whose steps in `value` are known. Returns those
    /// steps, if they add anything, and what is left.
    fn peel_steps(&self, value: Value, cursor: &Cursor) -> (Option<Steps>, Cursor) {
        let (info, mut rest, mut adds) = (self.axis_info.of(value), cursor.clone(), false);
        let (mut columns, mut taken) = ([vec![0; cursor.0.len()], vec![0; cursor.0.len()]], [0, 0]);
        for (at, bit) in rest.0.iter_mut().enumerate().filter(|(_, bit)| !bit.is_of(THREAD)) {
            let step = info.step(at as u32);
            let Some(step) = step.filter(|step| step.unsigned_abs() < 1 << IMMEDIATE_BITS) else {
                continue;
            };
            let (side, size) = (usize::from(step < 0), step.unsigned_abs() as u32);
            if taken[side] & size == 0 {
                adds |= size != 0 && *bit != Bit::ZERO;
                (columns[side][at], taken[side], *bit) = (size, taken[side] | size, Bit::ZERO);
            }
        }
        let [added, subtracted] = columns;
        (adds.then(|| Steps { cursor: cursor.clone(), added, subtracted }), rest)
    }

    pub(crate) fn address(&self, offset: Value, cursor: &Cursor) -> Address {
        let (steps, rest) = self.peel_steps(offset, cursor);
        let (of_thread, counted) = rest.split(THREAD);
        let is_split = of_thread != rest && self.is_linear(offset);
        let mut parts = if is_split { vec![of_thread, counted] } else { vec![rest] };
        parts.retain(|part| !self.is_zero_at(offset, part));
        Address { parts, steps }
    }

    /// Whether the element of an integer at `cursor` is plainly zero.
    fn is_zero_at(&self, value: Value, cursor: &Cursor) -> bool {
        let (root, cursor) = self.resolve(value, cursor);
        let op = self.definitions.op(root).filter(|op| self.is_inline(op));
        op.is_some_and(|op| match (&op.kind, &op.operands[..]) {
            (OpKind::Constant(0), _) => true,
            (OpKind::Arange, _) => cursor.is_zero(),
            (OpKind::Cast, &[source]) => self.is_zero_at(source, &cursor),
            (OpKind::Map(ElementOp::Mul), &[index, stride]) => {
                self.is_unit_stride(stride) && self.is_zero_at(index, &cursor)
            }
            _ => false,
        })
    }

    /// Whether each bit of an element's number adds its own amount to `value`, starting from zero.
    pub(super) fn is_linear(&self, value: Value) -> bool {
        let Some(op) = self.definitions.op(value).filter(|_| self.definitions.is_formula(value))
        else {
            return false;
        };
        let is_linear = |operand: usize| self.is_linear(op.operands[operand]);
        match op.kind {
            OpKind::Arange => true,
            OpKind::Map(ElementOp::Add) => is_linear(0) && is_linear(1),
            OpKind::Map(ElementOp::Mul) => is_linear(0) && !self.is_tile(op.operands[1]),
            OpKind::Cast => {
                is_linear(0)
                    && self.ty(value).element == Element::U64
                    && self.axis_info.of(op.source()).is_exact
            }
            _ => op.kind.is_view() && is_linear(0),
        }
    }
}
