//! The C expression for one element of a value.

use super::Emitter;
use super::cursor::{Bit, Cursor, THREAD, Var, WITHIN, bare};
use super::registers::Form;
use crate::ir::*;
use crate::layout::VECTOR_BYTES;

impl<'a> Emitter<'a> {
    /// The value behind any views of `value`, and the same element of that.
    pub(super) fn resolve(&self, value: Value, cursor: &Cursor) -> (Value, Cursor) {
        match self.definitions.op(value) {
            _ if !self.kernel.values.is_tile(value) => (value, Cursor(Vec::new())),
            Some(view) if view.kind.is_view() => {
                let map = view.kind.view_map(self.ty(view.source()).shape, self.ty(value).shape);
                self.resolve(view.source(), &cursor.pick(&map.0))
            }
            _ => (value, cursor.clone()),
        }
    }

    pub(super) fn scalar(&self, value: Value) -> String {
        self.element(value, &Cursor(Vec::new()))
    }

    pub(super) fn element(&self, value: Value, cursor: &Cursor) -> String {
        if let Some(registers) = self.registers.get(value) {
            return registers.at(cursor);
        }
        match self.definitions.op(value) {
            Some(op) => self.apply(op, cursor),
            None => self.name(value),
        }
    }

    /// The elements that `j` counts through, as a `tk::Packed`.
    pub(super) fn vector(&self, value: Value, cursor: &Cursor, j: Var) -> String {
        let (root, cursor) = self.resolve(value, cursor);
        let (bits, head, count) = (cursor.bits_of(j), cursor.fix(WITHIN, 0), j.count());
        if let (Some(bits), Some(shared)) = (&bits, self.definitions.op(root))
            && let OpKind::SharedTile(buffer) = shared.kind
            && self.kernel.buffers[buffer].swizzle.vector().starts_with(bits)
        {
            return format!(
                "tk::read_shared<{}, {count}>({})",
                self.ty(root).element.name(),
                self.shared_offset(shared, &head)
            );
        }
        match (self.registers.get(root), bits) {
            _ if cursor.mask_of(WITHIN) == 0 => {
                format!("tk::repeat<{count}>({})", bare(&self.element(root, &cursor)))
            }
            (Some(source), Some(bits))
                if source.form == Form::Packed && source.starts_with(&bits) =>
            {
                format!("{}.get<{count}>({})", source.name, source.index(&head))
            }
            _ => pack(&self.element(root, &cursor), j),
        }
    }

    /// The expression for an element of the result of an operation that has no variable.
    pub(super) fn apply(&self, op: &'a Op, cursor: &Cursor) -> String {
        let element = self.ty(op.result()).element;
        match op.kind {
            OpKind::Constant(bits) => literal(element, bits),
            OpKind::Argument(position) if element == Element::Bool => {
                format!("bool(TK_FLAG_{position})")
            }
            OpKind::Argument(position) => self.argument(position),
            OpKind::IsPresent(position) => format!("bool(TK_PRESENT_{position})"),
            OpKind::Dim { argument, axis } => format!("{}.dim[{axis}]", self.argument(argument)),
            OpKind::Stride { .. } if self.is_unit_stride(op.result()) => "1ull".to_owned(),
            OpKind::Stride { argument, axis } => {
                format!("{}.stride[{axis}]", self.argument(argument))
            }
            OpKind::ProgramId(axis) if self.kernel.has_producer() => {
                format!("u64(programs.id[{axis}])")
            }
            OpKind::ProgramId(0) => "u64(tk::block_id<0>())".to_owned(),
            OpKind::ProgramId(axis) => {
                format!("u64(tk::block_id<{axis}>() + launch.first[{}])", axis - 1)
            }
            OpKind::NumPrograms(axis) => format!("u64(launch.programs[{axis}])"),
            OpKind::Arange if element == Element::I32 => cursor.number(),
            OpKind::Arange => format!("u64({})", bare(&cursor.number())),
            OpKind::SharedTile(_) => format!(
                "tk::read_shared<{}>({})[0]",
                element.name(),
                self.shared_offset(op, cursor)
            ),
            OpKind::Between => self.scalar(op.source()),
            OpKind::Cast => self.cast(op.source(), cursor, element),
            OpKind::BitCast => format!(
                "tk::from_bits<{}>(tk::to_bits({}))",
                element.name(),
                bare(&self.element(op.source(), cursor))
            ),
            OpKind::Map(map) => self.map(map, op, cursor),
            OpKind::Broadcast | OpKind::Reshape | OpKind::Permute(_) => {
                let (root, cursor) = self.resolve(op.result(), cursor);
                self.element(root, &cursor)
            }
            _ => unreachable!("{:?} is no expression, and has no variable", op.kind),
        }
    }

    fn is_unit_stride(&self, value: Value) -> bool {
        let Some(&OpKind::Stride { argument, axis }) =
            self.definitions.op(value).map(|op| &op.kind)
        else {
            return false;
        };
        self.plan.unit_axis(argument) == Some(axis)
    }

    pub(super) fn cast(&self, value: Value, cursor: &Cursor, to: Element) -> String {
        convert(self.element(value, cursor), self.ty(value).element, to)
    }

    fn map(&self, map: ElementOp, op: &Op, cursor: &Cursor) -> String {
        if map == ElementOp::Mul && self.is_unit_stride(op.operands[1]) {
            return self.element(op.operands[0], cursor);
        }
        if let (ElementOp::Lt, Some((counted, of_thread))) = (map, self.thread_part(op, cursor)) {
            return format!("({counted} < {} - {of_thread})", self.scalar(op.operands[1]));
        }
        if let Some(parts) = self.masked_with_constants(op) {
            return format!(
                "tk::and_or({})",
                parts.map(|part| self.element(part, cursor)).join(", ")
            );
        }
        let operands = op.operands.iter().map(|&operand| self.element(operand, cursor)).collect();
        self.operation(map, op, operands)
    }

    /// The parts of `x & constant | constant` on `u32`, which is how floats are made of packed
    /// bits.
    fn masked_with_constants(&self, op: &Op) -> Option<[Value; 3]> {
        let (OpKind::Map(ElementOp::Or), &[masked, bits]) = (&op.kind, &op.operands[..]) else {
            return None;
        };
        let and =
            self.definitions.op(masked).filter(|and| and.kind == OpKind::Map(ElementOp::And))?;
        let is_constant = |value: Value| self.kernel.values[value].interval.only().is_some();
        let fits = self.ty(masked).element == Element::U32 && !self.registers.contains(masked);
        (fits && is_constant(bits) && is_constant(and.operands[1]))
            .then(|| [and.operands[0], and.operands[1], bits])
    }

    /// Splits the left side of `offset < limit` into what the loop counters add and what the
    /// thread adds. Each element then takes one comparison with a constant, and no register.
    fn thread_part(&self, comparison: &Op, cursor: &Cursor) -> Option<(String, String)> {
        let [offset, limit] = comparison.operands[..] else { return None };
        let is_narrow = self.ty(offset).element == Element::I32
            && self.is_small(offset)
            && self.is_small(limit);
        if !is_narrow || self.kernel.values.is_tile(limit) || !self.definitions.is_formula(offset) {
            return None;
        }
        let info = self.axis_info.of(offset);
        if !info.is_exact
            || info.steps.contains(&None)
            || cursor.0.iter().any(|bit| bit.is_inverted && bit.source.is_some())
        {
            return None;
        }
        let of_thread = cursor.map(|bit| if bit.is_of(THREAD) { bit } else { Bit::ZERO });
        let mut counted = cursor.map(|bit| if bit.is_of(THREAD) { Bit::ZERO } else { bit });
        // Elements whose steps stay below the limit's lowest bit all compare alike.
        let power = self.axis_info.zeros(limit).min(VECTOR_BYTES.ilog2());
        if info.splits_at(power) {
            let is_low =
                |step: &Option<i64>| step.is_some_and(|step| step.trailing_zeros() < power);
            let bits = counted.0.iter_mut().zip(&info.steps);
            bits.filter(|(_, step)| is_low(step)).for_each(|(bit, _)| *bit = Bit::ZERO);
        }
        let (counted, rest) = self.peel_steps(offset, &counted);
        counted
            .filter(|_| rest.is_zero())
            .map(|counted| (counted, self.element(offset, &of_thread)))
    }

    /// Takes from `cursor` the loop counters' bits whose steps in `value` are known, and returns
    /// what they add, if anything, which is a constant once loops are unrolled.
    pub(super) fn peel_steps(&self, value: Value, cursor: &Cursor) -> (Option<String>, Cursor) {
        let (info, mut rest) = (self.axis_info.of(value), cursor.clone());
        let (mut columns, mut taken) = ([vec![0; cursor.0.len()], vec![0; cursor.0.len()]], [0, 0]);
        for (at, bit) in rest.0.iter_mut().enumerate().filter(|(_, bit)| !bit.is_of(THREAD)) {
            let Some(step) = info.step(at as u32).filter(|step| step.unsigned_abs() < 1 << 24)
            else {
                continue;
            };
            let (side, size) = (usize::from(step < 0), step.unsigned_abs() as u32);
            if taken[side] & size == 0 {
                (columns[side][at], taken[side], *bit) = (size, taken[side] | size, Bit::ZERO);
            }
        }
        let sum = match cursor.combine_any(&columns[1]) {
            Some(subtracted) => Some(format!("({} - {subtracted})", cursor.combine(&columns[0]))),
            None => cursor.combine_any(&columns[0]),
        };
        (sum, rest)
    }

    /// Whether the element of an integer at `cursor` is plainly zero.
    pub(super) fn is_zero_at(&self, value: Value, cursor: &Cursor) -> bool {
        let (root, cursor) = self.resolve(value, cursor);
        let op = self.definitions.op(root).filter(|_| !self.registers.contains(root));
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

    /// A row of the table, applied to expressions.
    pub(super) fn operation(&self, map: ElementOp, op: &Op, mut operands: Vec<String>) -> String {
        use ElementOp::*;
        let (row, subject) = (map.signature(), self.ty(op.operands[map.subject_operand()]).element);
        let widens = subject.is_half() && map != Select;
        let working = if widens { Element::F32 } else { subject };
        for (operand, slot) in operands.iter_mut().zip(row.operands) {
            if widens && *slot == Slot::Subject {
                *operand = convert(std::mem::take(operand), subject, working);
            }
        }
        let call = |function: &str| {
            let scope = if function.starts_with("tk::") { "" } else { "::" };
            format!(
                "{scope}{function}({})",
                operands.iter().map(|operand| bare(operand)).collect::<Vec<_>>().join(", ")
            )
        };
        let is_small = subject.is_int() && subject.bytes() < 4;
        let result = match (map, row.cuda) {
            (Add | Sub | Mul, _) if is_small || subject.is_signed() && self.can_wrap(map, op) => {
                call(
                    ["tk::wrapping_add", "tk::wrapping_sub", "tk::wrapping_mul"]
                        [map as usize - Add as usize],
                )
            }
            (Not, _) if subject == Element::Bool => format!("!{}", operands[0]),
            (And | Or, operator) if subject == Element::Bool => {
                format!("({} {operator}{operator} {})", operands[0], operands[1])
            }
            (And | Or | Xor, operator) if subject.bytes() < 4 => {
                format!("{}({} {operator} {})", subject.name(), operands[0], operands[1])
            }
            (_, function) if function.starts_with(char::is_alphabetic) => call(function),
            (_, operator) => format!("({} {operator} {})", operands[0], operands[1]),
        };
        if row.result == Slot::Subject { convert(result, working, subject) } else { result }
    }

    fn can_wrap(&self, map: ElementOp, op: &Op) -> bool {
        let element = self.ty(op.result()).element;
        let operands = [0, 1].map(|side| self.kernel.values[op.operands[side]].interval);
        !Interval::apply(map, &operands, element)
            .is_some_and(|result| result.is_within(Interval::of(element)))
    }
}

/// The values of `element` as `j` counts, as a `tk::Packed`.
pub(super) fn pack(element: &str, j: Var) -> String {
    format!("tk::pack<{}>([&](i32 {}) {{ return {}; }})", j.count(), j.name, bare(element))
}

fn convert(expression: String, from: Element, to: Element) -> String {
    match (from.is_int(), to.is_int()) {
        _ if from == to => expression,
        (true, true) => format!("{}({})", to.name(), bare(&expression)),
        _ => format!("tk::cast<{}>({})", to.name(), bare(&expression)),
    }
}

pub(super) fn literal(element: Element, bits: u64) -> String {
    let number = element.wrap(bits.into());
    let signed = |text: String| if text.starts_with('-') { format!("({text})") } else { text };
    match element {
        Element::Bool => (bits != 0).to_string(),
        Element::U32 => format!("{bits}u"),
        Element::U64 => format!("{bits}ull"),
        Element::I32 if number != i32::MIN.into() => signed(number.to_string()),
        Element::I64 if number != i64::MIN.into() => signed(format!("{number}ll")),
        Element::I8 | Element::I16 | Element::U8 | Element::U16 => {
            format!("{}({number})", element.name())
        }
        Element::F32 if f32::from_bits(bits as u32).is_finite() => {
            signed(format!("{:?}f", f32::from_bits(bits as u32)))
        }
        Element::F64 if f64::from_bits(bits).is_finite() => {
            signed(format!("{:?}", f64::from_bits(bits)))
        }
        _ => format!("tk::from_bits<{}>({bits:#x})", element.name()),
    }
}
