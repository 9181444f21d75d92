//! Variables that hold a thread's elements, and the operations that fill them one by one.

use super::Emitter;
use super::number::bare;
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, Fill, Pair, Sweep, Var, WITHIN};
use crate::ir::*;
use crate::source::string_literal;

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

    /// The variable that counts through all the registers in order, as most often one does.
    fn counter(&self, cursor: &Cursor) -> Option<Var> {
        let (bits, order) = (cursor.0.as_slice(), self.order.as_slice());
        let (var, _) = bits[(*order.first()?)? as usize].source?;
        let mut from = 0;
        while from < order.len() && bits[order[from]? as usize] == var.bit(from as u32) {
            from += 1;
        }
        (from == order.len() && from == var.bits as usize).then_some(var)
    }

    pub(super) fn index(&self, cursor: &Cursor) -> String {
        if let Some(counter) = self.counter(cursor) {
            return counter.name.to_owned();
        }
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

impl<'a> Emitter<'a> {
    /// Declares the variable for `value`, with its registers in `order`.
    pub(super) fn declare_as(&mut self, value: Value, order: &[u32], form: Form) -> Registers {
        let registers = Registers::new(self.name(value), order, form);
        self.out.line(&registers.declaration(self.ty(value).element));
        self.registers.insert(value, registers.clone());
        registers
    }

    pub(super) fn declare(&mut self, value: Value) -> Registers {
        let form = if self.kernel.values.is_tile(value) { Form::Array } else { Form::Scalar };
        self.declare_as(value, &self.select.sweep_of(value).order, form)
    }

    /// Declares `value`, and sets each of its elements.
    pub(super) fn define(&mut self, value: Value, element: impl FnOnce(&Self, &Cursor) -> String) {
        if self.kernel.values.is_tile(value) {
            let sweep = self.select.sweep_of(value);
            let expression = element(self, &sweep.cursor);
            let target = self.declare_as(value, &sweep.order, Form::Array).at(&sweep.cursor);
            self.out.each(&[sweep.i], &format!("{target} = {};", bare(&expression)));
        } else {
            let (name, expression) = (self.name(value), element(self, &Cursor::SCALAR));
            emit!(self, "const {} {name} = {};", self.ty(value).element.name(), bare(&expression));
            self.registers.insert(value, Registers::new(name, &[], Form::Scalar));
        }
    }

    pub(super) fn element_wise(&mut self, op: &'a Op) {
        let result = op.result();
        match self.select.fill(op) {
            Fill::Inline => {}
            Fill::Elements => self.define(result, |emitter, cursor| emitter.apply(op, cursor)),
            Fill::WideDivision => self.wide_division(op),
            Fill::Pairs(pairs, pair) => {
                let pair = self.pair(&pair, self.ty(result).element, &pairs);
                let name = self.declare_as(result, &pairs.order, Form::Packed).name;
                let word = if pairs.i.bits == 0 { "0" } else { pairs.i.name };
                self.out.each(&[pairs.i], &format!("{name}.words[{word}] = {pair};"));
            }
        }
    }

    fn pair(&self, pair: &Pair, element: Element, pairs: &Sweep) -> String {
        match pair {
            &Pair::Of(value) => match self.select.word_of(value, &pairs.cursor) {
                Some((word, cursor)) => self.element(word, &cursor),
                None => format!("{}.words[0]", self.vector(value, &pairs.cursor, pairs.j)),
            },
            &Pair::Narrowed(source) => {
                let [low, high] =
                    [0, 1].map(|j| self.cast(source, &pairs.cursor.fix(WITHIN, j), Element::F32));
                format!("tk::narrow_pair<{}>({}, {})", element.name(), bare(&low), bare(&high))
            }
            Pair::Map(map, operands) => {
                let name = ["add", "sub", "mul"][*map as usize - ElementOp::Add as usize];
                let [a, b] = operands.each_ref().map(|operand| self.pair(operand, element, pairs));
                format!("tk::{name}_pairs<{}>({a}, {b})", element.name())
            }
        }
    }

    fn wide_division(&mut self, op: &'a Op) {
        let (target, sweep) = (self.declare(op.result()), self.select.sweep_of(op.result()));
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

    /// One branch for neighbouring `RareSelect`s, which a warp takes only if it has an element
    /// to replace. What is inlined in a replacement is computed there.
    pub(super) fn rare_selects(&mut self, first: &Op, others: &[Op]) {
        let mut replacements = Vec::new();
        for op in [first].into_iter().chain(others) {
            let (result, sweep) = (op.result(), self.select.sweep_of(op.result()));
            self.define(result, |emitter, cursor| emitter.element(op.operands[2], cursor));
            let [is_rare, rare, target] = [op.operands[0], op.operands[1], result]
                .map(|part| self.element(part, &sweep.cursor));
            let statement = format!("{target} = tk::select({is_rare}, {rare}, {target});");
            replacements.push((sweep.i, is_rare, statement));
        }
        let any = format!("{}_is_rare", self.name(first.result()));
        emit!(self, "bool {any} = false;");
        let mut tested = Vec::new();
        for (op, (i, is_rare, _)) in [first].into_iter().chain(others).zip(&replacements) {
            if !tested.contains(&(op.operands[0], op.layout)) {
                tested.push((op.operands[0], op.layout));
                self.out.each(&[*i], &format!("{any} |= {is_rare};"));
            }
        }
        if self.select.votes(first) {
            emit!(self, "{any} = tk::warp_any({any});");
        }
        emit!(self, "if (TK_RARELY({any})) {{");
        replacements.iter().for_each(|(i, _, statement)| self.out.each(&[*i], statement));
        self.out.close();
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
        let (result, sweep) = (op.result(), self.select.sweep_of(op.result()));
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
