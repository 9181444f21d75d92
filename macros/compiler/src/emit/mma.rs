//! Dots by `mma.sync`, which every card has. Sides smaller than the instruction's are padded: M and
//! N with copies, K with zeros.

use super::Emitter;
use super::dot::Axes;
use super::number::bare;
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, MmaTiling, Var, WITHIN, WORD};
use crate::headers::Feature;
use crate::ir::*;

/// A dot's instructions, and the variable in which they sum.
struct Instructions {
    tiling: MmaTiling,
    accumulator: Registers,
}

impl Instructions {
    /// The words of B that are loaded at once.
    fn right_words(&self) -> Var {
        Var { name: WORD, bits: 1 + self.tiling.p.bits }
    }

    /// The arrays in which a prefetching dot holds the last step's fragments.
    fn held(&self) -> [String; 2] {
        ["a", "b"].map(|operand| format!("{}_{operand}", self.accumulator.name))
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
    pub(super) fn mma_sync(&mut self, op: &Op, prefetches: bool, copies: &'a [Op]) {
        self.require(Feature::Mma);
        let all = self.instructions(op);
        let MmaTiling { shape, n, m, l, .. } = all.tiling;
        self.start_accumulator(op, &all);

        let (j, step) = (
            Var { name: WITHIN, bits: shape.word_bits() },
            Var { name: "k", bits: shape.k.saturating_sub(shape.step_bits()) },
        );
        let (quad, thread) =
            ([2, 3, 4].map(|lane| self.select.thread.bit(lane)), self.select.thread);
        let along_k =
            |half: Bit| [j.all(), vec![thread.bit(0), thread.bit(1), half], step.all()].concat();
        let (mut axes, w) = (Axes::of(&all.tiling.cursor, shape), Var { name: WORD, bits: 2 });
        overwrite(&mut axes.rows, &[quad[0], quad[1], quad[2], w.bit(0)]);
        overwrite(&mut axes.columns, &quad);

        self.out.each(&[l, step], "{");
        emit!(self, "u32 a[{}][4];", m.count());
        let k = along_k(w.bit(1));
        let (k, padding) = k.split_at(shape.k as usize);
        let a = format!("a[{}]", index(m));
        self.fragment(&a, op.dot().a, &axes.left(k), padding, [m, w, j]);
        self.out.open_each(n);
        let (left_words, w) = (w, all.right_words());
        all.tiling.paired.inspect(|&bit| axes.columns[bit as usize] = w.bit(1));
        emit!(self, "u32 b[{}];", w.count());
        let k = along_k(w.bit(0));
        let (k, padding) = k.split_at(shape.k as usize);
        self.fragment("b", op.dot().b, &axes.right(k), padding, [Var::new("", 0), w, j]);
        if prefetches {
            let [held_a, held_b] = all.held();
            self.multiply(&all, &held_a, &format!("{held_b}[{}]", index(n)));
            self.out.each(&[w], &format!("{held_b}[{}][w] = b[w];", index(n)));
            self.out.close();
            self.out.each(&[m, left_words], &format!("{held_a}[{}][w] = {a}[w];", index(m)));
        } else {
            self.multiply(&all, "a", "b");
            self.out.close();
        }
        let position = Cursor([step.all(), l.all()].concat());
        for (copy, n) in copies.iter().zip(0..) {
            emit!(self, "if ({} == {}) {{", position.number(), n.min((1 << position.0.len()) - 1));
            self.op(copy, &[]);
            self.out.close();
        }
        self.out.close();
        self.registers.insert(op.result(), all.accumulator);
    }

    /// Before a loop whose `dot` prefetches: its first fragments, which are zeros.
    pub(super) fn start_prefetch(&mut self, dot: &Op) {
        let all = self.instructions(dot);
        let ([a, b], words) = (all.held(), all.right_words().count());
        emit!(
            self,
            "u32 {a}[{}][4] = {{}}, {b}[{}][{words}] = {{}};",
            all.tiling.m.count(),
            all.tiling.n.count()
        );
    }

    /// After the loop, the step that is still owed.
    pub(super) fn finish_prefetch(&mut self, dot: &Op) {
        let all = self.instructions(dot);
        let [a, b] = all.held();
        self.start_accumulator(dot, &all);
        self.out.open_each(all.tiling.n);
        self.multiply(&all, &a, &format!("{b}[{}]", index(all.tiling.n)));
        self.out.close();
        self.assign(&[dot.dot().accumulator], &dot.results);
    }

    fn instructions(&self, op: &Op) -> Instructions {
        let (tiling, name) = (self.select.mma_tiling(op), self.name(op.result()));
        let accumulator = Registers { name, order: tiling.order.clone(), form: Form::Array };
        Instructions { tiling, accumulator }
    }

    fn start_accumulator(&mut self, op: &Op, Instructions { tiling, accumulator }: &Instructions) {
        self.out.line(&accumulator.declaration(self.ty(op.result()).element));
        let (i, mut each) = (Var::new("i", accumulator.order.len()), tiling.cursor.clone());
        for (bit, from) in accumulator.order.iter().zip(0..) {
            bit.inspect(|&bit| each.0[bit as usize] = i.bit(from));
        }
        let start = self.element(op.dot().accumulator, &each);
        self.out.each(&[i], &format!("{}[i] = {};", accumulator.name, bare(&start)));
    }

    /// All the instructions that use one load of B.
    fn multiply(&mut self, all: &Instructions, a: &str, b: &str) {
        let Instructions { tiling: MmaTiling { shape, cursor, p, m, .. }, accumulator } = all;
        self.out.each(&[*m, *p], "{");
        emit!(self, "auto* const c = {} + {};", accumulator.name, accumulator.index(cursor));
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
