//! Printing, by a program's first thread. Scalars between tiles share one `printf`, so that a line
//! of scalars is never torn by another program's.

use super::Emitter;
use super::number::bare;
use super::writer::emit;
use crate::codegen_plan::{Cursor, THREAD, Var};
use crate::ir::*;
use crate::source::string_literal;

/// `printf` takes no more.
const MAX_ARGUMENTS: usize = 32;

#[derive(Default)]
struct Call {
    format: String,
    arguments: Vec<String>,
}

impl Call {
    fn text(&mut self, text: &str) {
        self.format += &text.replace('%', "%%").replace('\0', "");
    }

    fn take(&mut self) -> String {
        let Self { format, arguments } = std::mem::take(self);
        format!(
            "printf({});",
            [string_literal(&format)].into_iter().chain(arguments).collect::<Vec<_>>().join(", ")
        )
    }
}

impl Emitter<'_> {
    pub(super) fn print(&mut self, op: &Op, pieces: &[Piece]) {
        emit!(self, "if ({THREAD} == 0) {{");
        let (mut call, mut values) = (Call::default(), op.operands.iter().copied());
        for piece in pieces {
            match piece {
                Piece::Text(text) => call.text(text),
                &Piece::Value { precision, hex, corner } => {
                    match values.next().expect("each piece has its operand") {
                        tile if self.kernel.values.is_tile(tile) => {
                            self.print_tile(tile, corner, precision, hex, &mut call)
                        }
                        scalar => self.format(scalar, &Cursor::SCALAR, precision, hex, &mut call),
                    }
                }
            }
            if call.arguments.len() == MAX_ARGUMENTS {
                self.out.line(&call.take());
            }
        }
        if !call.format.is_empty() {
            self.out.line(&call.take());
        }
        self.out.close();
    }

    fn print_tile(
        &mut self,
        tile: Value,
        corner: Option<Shape>,
        precision: Option<u32>,
        hex: bool,
        call: &mut Call,
    ) {
        let shape = self.ty(tile).shape;
        call.text(&"[".repeat(shape.rank()));
        self.out.line(&call.take());
        emit!(self, "TK_ROLLED for (i32 i = 0; i < {}; i++) {{", shape.elements());
        for (axis, side) in corner.iter().flat_map(|corner| corner.sides()).enumerate() {
            let (low, padded) = (shape.axis_bits(axis).start, shape.side(axis));
            emit!(self, "if ((i >> {low}) % {padded} >= {side}) continue;");
        }
        self.out.line("if (i == 0) {}");
        for axis in 0..shape.rank() {
            let closed = shape.rank() - 1 - axis;
            call.text(&format!("{}, {}", "]".repeat(closed), "[".repeat(closed)));
            emit!(self, "else if (i % {} == 0) {}", 1 << shape.axis_bits(axis).start, call.take());
        }
        self.format(
            tile,
            &Cursor(Var { name: "i", bits: shape.bits() }.all()),
            precision,
            hex,
            call,
        );
        self.out.line(&call.take());
        self.out.close();
        call.text(&"]".repeat(shape.rank()));
    }

    fn format(
        &self,
        value: Value,
        cursor: &Cursor,
        precision: Option<u32>,
        hex: bool,
        call: &mut Call,
    ) {
        let (element, cast) =
            (self.ty(value).element, |to| bare(&self.cast(value, cursor, to)).to_owned());
        let (format, argument) = match (element, precision) {
            (Element::Bool, _) => {
                ("%s".to_owned(), format!("{} ? \"true\" : \"false\"", self.element(value, cursor)))
            }
            _ if element.is_int() && hex => {
                ("%llx".to_owned(), format!("u64(tk::to_bits({}))", cast(element)))
            }
            _ if element.is_signed() => ("%lld".to_owned(), cast(Element::I64)),
            _ if element.is_int() => ("%llu".to_owned(), cast(Element::U64)),
            (_, Some(digits)) => (format!("%.{digits}f"), cast(Element::F64)),
            (Element::F64, None) => ("%.16g".to_owned(), cast(Element::F64)),
            (_, None) => ("%.7g".to_owned(), cast(Element::F64)),
        };
        call.format += &format;
        call.arguments.push(argument);
    }
}
