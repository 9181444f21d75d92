//! Variables that hold a thread's elements, and the operations that fill them one by one.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, WITHIN, bare};
use super::writer::emit;
use crate::ir::*;
use crate::layout::Layout;
use crate::ptxas;
use crate::source::string_literal;

/// Deeper expressions are cut by a variable, for the reader and for the stack.
const MAX_INLINE_DEPTH: u32 = 6;

#[derive(Clone)]
pub(super) struct Registers {
    pub(super) name: String,
    /// For each bit of an index, the element bit that it is. `None` is padding.
    pub(super) order: Vec<Option<u32>>,
    pub(super) form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Scalar,
    Array,
    /// A `tk::Packed`.
    Packed,
}

impl Registers {
    pub(super) fn new(name: String, order: &[u32], form: Form) -> Self {
        Self { name, order: order.iter().copied().map(Some).collect(), form }
    }

    /// Whether these element bits count through neighbouring registers.
    pub(super) fn starts_with(&self, bits: &[u32]) -> bool {
        bits.len() <= self.order.len()
            && bits.iter().zip(&self.order).all(|(&bit, &own)| own == Some(bit))
    }

    pub(super) fn index(&self, cursor: &Cursor) -> String {
        let bits = self.order.iter().map(|bit| bit.map_or(Bit::ZERO, |bit| cursor.0[bit as usize]));
        bare(&Cursor(bits.collect()).number()).to_owned()
    }

    pub(super) fn at(&self, cursor: &Cursor) -> String {
        if self.form == Form::Scalar {
            self.name.clone()
        } else {
            format!("{}[{}]", self.name, self.index(cursor))
        }
    }

    pub(super) fn declaration(&self, element: Element) -> String {
        let (ty, name, count) = (element.name(), &self.name, 1 << self.order.len());
        match self.form {
            Form::Scalar => format!("{ty} {name};"),
            Form::Array => format!("{ty} {name}[{count}];"),
            Form::Packed => format!("tk::Packed<{ty}, {count}> {name};"),
        }
    }
}

/// A loop over a thread's elements, a vector at a time.
#[derive(Clone)]
pub(super) struct Sweep {
    pub(super) cursor: Cursor,
    /// Counts the vectors.
    pub(super) i: Var,
    /// Counts within one.
    pub(super) j: Var,
    /// The element bits that `j` and then `i` set.
    pub(super) order: Vec<u32>,
}

impl Sweep {
    /// The vector's first element.
    pub(super) fn head(&self) -> Cursor {
        self.cursor.fix(WITHIN, 0)
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn sweep(&self, layout: Layout, shape: Shape, vector: &[u32]) -> Sweep {
        let (mut cursor, order) = (
            Cursor::first(layout, shape.bits(), self.thread),
            layout.registers(shape.bits(), vector),
        );
        let (j, i) = (cursor.count(WITHIN, vector), cursor.count("i", &order[vector.len()..]));
        Sweep { cursor, i, j, order }
    }

    /// A loop over the elements of a value that has a layout.
    pub(super) fn sweep_of(&self, value: Value) -> Sweep {
        self.sweep(self.kernel.values[value].layout, self.ty(value).shape, &[])
    }

    /// Declares the variable for `value`, with its registers in `order`.
    pub(super) fn declare_as(&mut self, value: Value, order: &[u32], form: Form) -> Registers {
        let registers = Registers::new(self.name(value), order, form);
        self.out.line(&registers.declaration(self.ty(value).element));
        self.registers.insert(value, registers.clone());
        registers
    }

    pub(super) fn declare(&mut self, value: Value) -> Registers {
        let form = if self.kernel.values.is_tile(value) { Form::Array } else { Form::Scalar };
        self.declare_as(value, &self.sweep_of(value).order, form)
    }

    /// Declares `value`, and sets each of its elements.
    pub(super) fn define(&mut self, value: Value, element: impl FnOnce(&Self, &Cursor) -> String) {
        let sweep = self.sweep_of(value);
        let expression = element(self, &sweep.cursor);
        if self.kernel.values.is_tile(value) {
            let target = self.declare(value).at(&sweep.cursor);
            self.out.each(&[sweep.i], &format!("{target} = {};", bare(&expression)));
        } else {
            let name = self.name(value);
            emit!(self, "const {} {name} = {};", self.ty(value).element.name(), bare(&expression));
            self.registers.insert(value, Registers::new(name, &[], Form::Scalar));
        }
    }

    /// Finds the nameless values whose one use is in the same block, and reads each element once.
    pub(super) fn choose_inlined(&mut self, block: &Block) {
        let mut depths: Vec<(Value, u32)> = Vec::new();
        for op in block
            .ops
            .iter()
            .filter(|op| matches!(op.kind, OpKind::Map(_) | OpKind::Cast | OpKind::BitCast))
        {
            let (result, mut depth) = (op.result(), 0);
            for &operand in &op.operands {
                let candidate = depths.iter().rposition(|&(value, _)| value == operand);
                if let Some(found) =
                    candidate.filter(|_| self.ty(operand).shape == self.ty(result).shape)
                {
                    depth = depth.max(depths.remove(found).1);
                    self.inlined.insert(operand, ());
                }
            }
            let is_nameless =
                self.kernel.values[result].name.is_none() && self.uses[result.index()] == 1;
            let is_statement =
                op.kind == OpKind::Map(ElementOp::RareSelect) || self.is_wide_division(op);
            if is_nameless && !is_statement && depth < MAX_INLINE_DEPTH {
                depths.push((result, depth + 1));
                depths.drain(..depths.len().saturating_sub(16));
            }
        }
    }

    pub(super) fn element_wise(&mut self, op: &'a Op) {
        let (result, is_tile) = (op.result(), self.kernel.values.is_tile(op.result()));
        let is_expression = if is_tile {
            op.kind.is_view() || self.definitions.is_rematerialised(result)
        } else {
            op.kind.is_input()
        };
        if is_expression || self.inlined.contains(result) {
            return;
        }
        if self.is_wide_division(op) {
            return self.wide_division(op);
        }
        let order = self.sweep_of(result).order;
        let element = self.ty(result).element;
        let narrows = op.kind == OpKind::Cast && element.is_half();
        if !(narrows || self.function_on_pairs(op).is_some()) || order.is_empty() {
            return self.define(result, |emitter, cursor| emitter.apply(op, cursor));
        }
        // One instruction gives two.
        let pairs = self.sweep(op.layout, self.ty(result).shape, &order[..1]);
        let pair = self.on_pairs(op, &pairs).unwrap_or_else(|| {
            let [low, high] =
                [0, 1].map(|j| self.cast(op.source(), &pairs.cursor.fix(WITHIN, j), Element::F32));
            format!("tk::narrow_pair<{}>({}, {})", element.name(), bare(&low), bare(&high))
        });
        let name = self.declare_as(result, &order, Form::Packed).name;
        let word = if pairs.i.bits == 0 { "0" } else { pairs.i.name };
        self.out.each(&[pairs.i], &format!("{name}.words[{word}] = {pair};"));
    }

    /// Whether it divides a tile of indices by a scalar that is no constant.
    fn is_wide_division(&self, op: &Op) -> bool {
        let (OpKind::Map(ElementOp::Div | ElementOp::Rem), &[tile, divisor]) =
            (&op.kind, &op.operands[..])
        else {
            return false;
        };
        let values = &self.kernel.values;
        values.is_tile(tile)
            && values.ty(divisor) == Type::INDEX
            && values[divisor].interval.only().is_none()
    }

    /// Indices nearly always fit 32 bits, in which a thread's divisions share one reciprocal.
    fn wide_division(&mut self, op: &'a Op) {
        let (target, sweep) = (self.declare(op.result()), self.sweep_of(op.result()));
        let target = target.at(&sweep.cursor);
        let [dividend, divisor] = [0, 1].map(|side| self.element(op.operands[side], &sweep.cursor));
        let function = op.element_op().expect("it is a division").signature().cuda;
        self.out.line("{");
        emit!(self, "u64 bits = {divisor};");
        self.out.each(&[sweep.i], &format!("bits |= {target} = {dividend};"));
        self.out.line("if (TK_MOSTLY(bits >> 32 == 0)) {");
        self.out
            .each(&[sweep.i], &format!("{target} = {function}(u32({target}), u32({divisor}));"));
        self.out.line("} else {");
        self.out.each(&[sweep.i], &format!("{target} = {function}({target}, {divisor});"));
        self.out.close();
        self.out.close();
    }

    /// One branch for `RareSelect`s of one condition, which a warp takes only if it has an
    /// element to replace. What is inlined in a replacement is computed there.
    pub(super) fn rare_selects(&mut self, first: &Op, others: &[Op]) {
        let mut replacements = Vec::new();
        for op in [first].into_iter().chain(others) {
            let (result, sweep) = (op.result(), self.sweep_of(op.result()));
            self.define(result, |emitter, cursor| emitter.element(op.operands[2], cursor));
            let [is_rare, rare, target] = [op.operands[0], op.operands[1], result]
                .map(|part| self.element(part, &sweep.cursor));
            let statement = format!("{target} = tk::select({is_rare}, {rare}, {target});");
            replacements.push((sweep.i, is_rare, statement));
        }
        let any = format!("{}_is_rare", self.name(first.result()));
        emit!(self, "bool {any} = false;");
        self.out.each(&[replacements[0].0], &format!("{any} |= {};", replacements[0].1));
        if ptxas::votes_on_rare_path(first, self.kernel) {
            emit!(self, "{any} = tk::warp_any({any});");
        }
        emit!(self, "if (TK_RARELY({any})) {{");
        replacements.iter().for_each(|(i, _, statement)| self.out.each(&[*i], statement));
        self.out.close();
    }

    fn function_on_pairs(&self, op: &Op) -> Option<&'static str> {
        match op.kind {
            _ if self.ty(op.result()).element != Element::F16 => None,
            OpKind::Map(ElementOp::Add) => Some("tk::add_pairs"),
            OpKind::Map(ElementOp::Sub) => Some("tk::sub_pairs"),
            OpKind::Map(ElementOp::Mul) => Some("tk::mul_pairs"),
            _ => None,
        }
    }

    /// The word that holds two of an operation's results, if one instruction makes both.
    fn on_pairs(&self, op: &Op, pairs: &Sweep) -> Option<String> {
        let function = self.function_on_pairs(op)?;
        let [a, b] = [0, 1].map(|side| {
            let operand = op.operands[side];
            let inner = self.definitions.op(operand).filter(|_| self.inlined.contains(operand));
            let is_tile = self.kernel.values.is_tile(operand);
            inner.filter(|_| is_tile).and_then(|inner| self.on_pairs(inner, pairs)).unwrap_or_else(
                || format!("{}.words[0]", self.vector(operand, &pairs.cursor, pairs.j)),
            )
        });
        Some(format!("{function}({a}, {b})"))
    }

    pub(super) fn split(&mut self, op: &Op) {
        for (&half, which) in op.results.iter().zip([Bit::ZERO, Bit::ONE]) {
            self.define(half, |emitter, cursor| {
                emitter.element(op.source(), &Cursor([&[which], &cursor.0[..]].concat()))
            });
        }
    }

    pub(super) fn join(&mut self, op: &Op) {
        self.define(op.result(), |emitter, cursor| {
            let [first, second] = [0, 1]
                .map(|half| emitter.element(op.operands[half], &Cursor(cursor.0[1..].to_vec())));
            format!("({} ? {second} : {first})", cursor.pick(&[0]).number())
        });
    }

    pub(super) fn inline_ptx(&mut self, op: &Op, text: &str) {
        let (result, sweep) = (op.result(), self.sweep_of(op.result()));
        let operand = |element: Element, expression: String, is_result: bool| {
            let constraint = match (element, element.bytes()) {
                (Element::F32, _) => 'f',
                (Element::F64, _) => 'd',
                (_, 8) => 'l',
                (_, 4) => 'r',
                _ => 'h',
            };
            let field = if element.is_half() { ".bits" } else { "" };
            format!("\"{}{constraint}\"({expression}{field})", if is_result { "=" } else { "" })
        };
        let mut operands =
            vec![operand(self.ty(result).element, self.declare(result).at(&sweep.cursor), true)];
        operands.extend(op.operands.iter().map(|&input| {
            operand(self.ty(input).element, self.element(input, &sweep.cursor), false)
        }));
        self.out.each(
            &[sweep.i],
            &format!("TK_INLINE_PTX({}, {});", string_literal(text), operands.join(", ")),
        );
    }
}
