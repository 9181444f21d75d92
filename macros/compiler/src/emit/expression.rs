//! The C expression for one element of a value.

use super::Emitter;
use super::number::bare;
use super::registers::Form;
use crate::codegen_plan::{Cursor, MapForm, Var, WITHIN};
use crate::ir::*;

impl<'a> Emitter<'a> {
    pub(super) fn scalar(&self, value: Value) -> String {
        self.element(value, &Cursor::SCALAR)
    }

    pub(super) fn element(&self, value: Value, cursor: &Cursor) -> String {
        if let Some(registers) = self.registers.get(value) {
            return registers.at(cursor);
        }
        match self.select.definitions.op(value) {
            Some(op) => self.apply(op, cursor),
            None => self.name(value),
        }
    }

    /// The elements that `j` counts through, as a `tk::Packed`.
    pub(super) fn vector(&self, value: Value, cursor: &Cursor, j: Var) -> String {
        let (root, cursor) = self.select.resolve(value, cursor);
        let (bits, head, count) = (cursor.bits_of(j), cursor.fix(WITHIN, 0), j.count());
        if let (Some(bits), Some(shared)) = (&bits, self.select.definitions.op(root))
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
            OpKind::Stride { .. } if self.select.is_unit_stride(op.result()) => "1ull".to_owned(),
            OpKind::Stride { argument, axis } => {
                format!("{}.stride[{axis}]", self.argument(argument))
            }
            OpKind::Misalignment(argument) => {
                let (argument, base) = (self.argument(argument), self.scalar(op.source()));
                format!("tk::misalignment(tk::advance({argument}.data, {}))", bare(&base))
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
                let (root, cursor) = self.select.resolve(op.result(), cursor);
                self.element(root, &cursor)
            }
            _ => unreachable!("{:?} is no expression, and has no variable", op.kind),
        }
    }

    pub(super) fn cast(&self, value: Value, cursor: &Cursor, to: Element) -> String {
        convert(self.element(value, cursor), self.ty(value).element, to)
    }

    fn map(&self, map: ElementOp, op: &Op, cursor: &Cursor) -> String {
        let element = |&value: &Value| self.element(value, cursor);
        match self.select.map_form(map, op, cursor) {
            MapForm::Plain => self.operation(map, op, op.operands.iter().map(element).collect()),
            MapForm::Operand(operand) => element(&operand),
            MapForm::SplitComparison { counted, limit, offset, of_thread } => {
                let (limit, offset) = (element(&limit), self.element(offset, &of_thread));
                format!("({} < {limit} - {offset})", counted.sum())
            }
            MapForm::MergeBits(parts) => {
                format!("tk::merge_bits({})", parts.each_ref().map(element).join(", "))
            }
            MapForm::AndOr(parts) => {
                format!("tk::and_or({})", parts.each_ref().map(element).join(", "))
            }
        }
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
        let result = match (map, row.cuda) {
            (Add | Sub | Mul, _) if self.select.needs_wrapping(map, op) => call(
                ["tk::wrapping_add", "tk::wrapping_sub", "tk::wrapping_mul"]
                    [map as usize - Add as usize],
            ),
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
