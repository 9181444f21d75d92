//! Products by `mma.sync`, which every card has. Sides smaller than the instruction's are padded:
//! M and N with copies, K with zeros.
//!
//! A product that only accumulates through a pipelined loop *lags*: each step along K loads its own
//! fragments, but multiplies those of the step before. So the tensor cores have work at once after
//! the loop's barrier, while every warp waits for its first fragments.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, WITHIN, bare};
use super::dot::{Axes, WORD};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::ir::*;
use crate::layout::{DotShape, bits_of, mask_of};

/// The instructions that one warp runs for each step along K.
struct Instructions {
    shape: DotShape,
    /// The element of the result at which each starts.
    cursor: Cursor,
    /// These count the two that share a load of B, and then along N, M and the batch.
    p: Var,
    n: Var,
    m: Var,
    l: Var,
    /// The element bit that `p` counts, if it counts one.
    paired: Option<u32>,
    sums: Registers,
}

impl Instructions {
    /// The words of B that are loaded at once.
    fn right_words(&self) -> Var {
        Var { name: WORD, bits: 1 + self.p.bits }
    }

    /// The arrays in which a lagging product holds the last step's fragments.
    fn held(&self) -> [String; 2] {
        ["a", "b"].map(|operand| format!("{}_{operand}", self.sums.name))
    }
}

/// The index of `var`'s current value.
fn index(var: Var) -> String {
    Cursor(var.all()).number()
}

/// Replaces the leading bits, as far as there are any.
fn overwrite(bits: &mut [Bit], with: &[Bit]) {
    bits.iter_mut().zip(with).for_each(|(bit, &new)| *bit = new);
}

impl<'a> Emitter<'a> {
    /// `copies` are started between the steps along K.
    pub(super) fn tensor_dot(&mut self, op: &Op, copies: &'a [Op]) {
        let (all, lags) = (self.instructions(op), self.lagging == Some(op.results[0]));
        let Instructions { shape, n, m, l, .. } = all;
        self.start_sums(op, &all);

        let (j, step) = (
            Var { name: WITHIN, bits: shape.word_bits() },
            Var { name: "k", bits: shape.k.saturating_sub(shape.step_bits()) },
        );
        let (quad, thread) = ([2, 3, 4].map(|lane| self.thread.bit(lane)), self.thread);
        let along_k =
            |half: Bit| [j.all(), vec![thread.bit(0), thread.bit(1), half], step.all()].concat();
        let (mut axes, w) = (Axes::of(&all.cursor, shape), Var { name: WORD, bits: 2 });
        overwrite(&mut axes.rows, &[quad[0], quad[1], quad[2], w.bit(0)]);
        overwrite(&mut axes.columns, &quad);

        self.out.each(&[l, step], "{");
        emit!(self, "u32 a[{}][4];", m.count());
        let k = along_k(w.bit(1));
        let (k, padding) = k.split_at(shape.k as usize);
        let a = format!("a[{}]", index(m));
        self.fragment(&a, op.operands[0], &axes.left(k), padding, [m, w, j]);
        self.out.open_each(n);
        let (left_words, w) = (w, all.right_words());
        all.paired.inspect(|&bit| axes.columns[bit as usize] = w.bit(1));
        emit!(self, "u32 b[{}];", w.count());
        let k = along_k(w.bit(0));
        let (k, padding) = k.split_at(shape.k as usize);
        self.fragment("b", op.operands[1], &axes.right(k), padding, [Var::new("", 0), w, j]);
        if lags {
            let [held_a, held_b] = all.held();
            self.multiply(&all, &held_a, &format!("{held_b}[{}]", index(n)));
            self.out.each(&[w], &format!("{held_b}[{}][w] = b[w];", index(n)));
            self.out.close();
            self.out.each(&[m, left_words], &format!("{held_a}[{}][w] = {a}[w];", index(m)));
        } else {
            self.multiply(&all, "a", "b");
            self.out.close();
        }
        let turn = Cursor([step.all(), l.all()].concat());
        for (copy, n) in copies.iter().zip(0..) {
            emit!(self, "if ({} == {}) {{", turn.number(), n.min((1 << turn.0.len()) - 1));
            self.op(copy);
            self.out.close();
        }
        self.out.close();
        self.registers.insert(op.results[0], all.sums);
    }

    /// If a product of this loop can lag: that product, whose first fragments are now zeros.
    pub(super) fn start_lag(&mut self, op: &'a Op) -> Option<&'a Op> {
        let body = &op.blocks[0];
        let dot = body.ops.iter().find(|inner| inner.is_dot())?;
        let (shape, sums) = (DotShape::of(dot, &self.kernel.values), dot.operands[2]);
        let carried = op.carried().1.iter().position(|&param| param == sums)?;
        let lags = shape.uses_tensor_cores
            && !shape.is_async
            && matches!(body.ops[0].kind, OpKind::AwaitCopies(_))
            && body.exit == Exit::Yield
            && !body.ops.iter().any(Op::can_be_left)
            && body.outputs[carried] == dot.results[0]
            && [sums, dot.results[0]].iter().all(|value| self.uses[value.index()] == 1)
            && dot.operands[..2].iter().all(|&operand| self.definitions.buffer(operand).is_some());
        let all = lags.then(|| self.instructions(dot)).filter(|all| all.l.bits == 0)?;
        let ([a, b], words) = (all.held(), all.right_words().count());
        emit!(
            self,
            "u32 {a}[{}][4] = {{}}, {b}[{}][{words}] = {{}};",
            all.m.count(),
            all.n.count()
        );
        self.lagging = Some(dot.results[0]);
        Some(dot)
    }

    /// After the loop, the step that is still owed.
    pub(super) fn finish_lag(&mut self, dot: &Op) {
        let all = self.instructions(dot);
        let [a, b] = all.held();
        self.start_sums(dot, &all);
        self.out.open_each(all.n);
        self.multiply(&all, &a, &format!("{b}[{}]", index(all.n)));
        self.out.close();
        self.assign(&dot.operands[2..3], &dot.results);
    }

    fn instructions(&self, op: &Op) -> Instructions {
        let (shape, bits) =
            (DotShape::of(op, &self.kernel.values), self.ty(op.results[0]).shape.bits());
        let registers = op.layout.register_mask(bits);
        let within = |bits: std::ops::Range<u32>| bits_of(registers & mask_of(bits));
        let (columns, rows) = (within(3..shape.n), within(shape.n + 4..shape.n + shape.m));
        let (paired, columns) = columns.split_at(columns.len().min(1));
        let batches = within(shape.n + shape.m..bits);
        let mut cursor = Cursor::first(op.layout, bits, self.thread);
        let (p, n, m, l) = (
            cursor.count("p", paired),
            cursor.count("n", columns),
            cursor.count("m", &rows),
            cursor.count("l", &batches),
        );
        let fragment = [(shape.n > 0).then_some(0), (shape.m > 3).then_some(shape.n + 3)];
        let order = fragment
            .into_iter()
            .chain([paired, columns, &rows, &batches].concat().into_iter().map(Some));
        let name = self.name(op.results[0]);
        let sums = Registers { name, order: order.collect(), form: Form::Array };
        Instructions { shape, cursor, p, n, m, l, paired: paired.first().copied(), sums }
    }

    fn start_sums(&mut self, op: &Op, Instructions { cursor, sums, .. }: &Instructions) {
        self.out.line(&sums.declaration(self.ty(op.results[0]).element));
        let (i, mut each) = (Var::new("i", sums.order.len()), cursor.clone());
        for (bit, from) in sums.order.iter().zip(0..) {
            bit.inspect(|&bit| each.0[bit as usize] = i.bit(from));
        }
        let start = self.element(op.operands[2], &each);
        self.out.each(&[i], &format!("{}[i] = {};", sums.name, bare(&start)));
    }

    /// All the instructions that use one load of B.
    fn multiply(&mut self, all: &Instructions, a: &str, b: &str) {
        let Instructions { shape, cursor, p, m, sums, .. } = all;
        self.out.each(&[*m, *p], "{");
        emit!(self, "auto* const c = {} + {};", sums.name, sums.index(cursor));
        let (a, first) = (format!("{a}[{}]", index(*m)), if p.bits > 0 { "2 * p" } else { "0" });
        let mma = |c: &str| {
            format!(
                "tk::mma<{}>({c}[0], {c}[1], {c}[2], {c}[3], {a}[0], {a}[1], {a}[2], {a}[3], {b}[{first}], {b}[{first} + 1]);",
                shape.element.name()
            )
        };
        if shape.is_promoted {
            emit!(self, "f32 part[4] = {{}}; {}", mma("part"));
            self.out.each(&[Var::new("i", 2)], "c[i] += part[i];");
        } else {
            self.out.line(&mma("c"));
        }
        self.out.close();
    }
}
