//! Products on every card: `mma.sync` fed by `ldmatrix`, or fused multiply-adds where exact `f32`
//! or `f64` is asked for.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, WITHIN, bare};
use super::expression::{literal, pack};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::ir::*;
use crate::layout::{DotShape, bits_of, mask_of};

/// Counts the words of a fragment.
pub(super) const WORD: &str = "w";

/// The bits of a result's element, by axis.
pub(super) struct Axes {
    pub(super) columns: Vec<Bit>,
    pub(super) rows: Vec<Bit>,
    pub(super) batch: Vec<Bit>,
}

impl Axes {
    pub(super) fn of(cursor: &Cursor, shape: DotShape) -> Self {
        let (columns, rest) = cursor.0.split_at(shape.n as usize);
        let (rows, batch) = rest.split_at(shape.m as usize);
        Self { columns: columns.to_vec(), rows: rows.to_vec(), batch: batch.to_vec() }
    }

    pub(super) fn left(&self, k: &[Bit]) -> Cursor {
        Cursor([k, &self.rows, &self.batch].concat())
    }

    pub(super) fn right(&self, k: &[Bit]) -> Cursor {
        Cursor([&self.columns, k, &self.batch].concat())
    }
}

/// Replaces the leading bits, as far as there are any.
fn overwrite(bits: &mut [Bit], with: &[Bit]) {
    bits.iter_mut().zip(with).for_each(|(bit, &new)| *bit = new);
}

impl<'a> Emitter<'a> {
    pub(super) fn exact_dot(&mut self, op: &Op, shape: DotShape) {
        let (result, sweep) = (op.results[0], self.sweep_of(op.results[0]));
        self.define(result, |emitter, cursor| emitter.element(op.operands[2], cursor));
        // Four steps at a time, so that reads along K can merge into vectors.
        let (inner, outer) = (
            Var { name: "k", bits: shape.k.min(2) },
            Var { name: "step", bits: shape.k.saturating_sub(2) },
        );
        let (axes, k) = (Axes::of(&sweep.cursor, shape), [inner.all(), outer.all()].concat());
        let (a, b) = (
            self.element(op.operands[0], &axes.left(&k)),
            self.element(op.operands[1], &axes.right(&k)),
        );
        let sum = self.element(result, &sweep.cursor);
        emit!(self, "TK_ROLLED for (i32 step = 0; step < {}; step++) {{", outer.count());
        self.out.each(&[inner, sweep.i], &format!("{sum} = ::fma({a}, {b}, {sum});"));
        self.out.close();
    }

    /// Sides smaller than the instruction's are padded: M and N with copies, K with zeros.
    /// `copies` are started between the steps along K.
    pub(super) fn tensor_dot(&mut self, op: &Op, shape: DotShape, copies: &'a [Op]) {
        let (result, ty) = (op.results[0], self.ty(op.results[0]));
        let registers = op.layout.register_mask(ty.shape.bits());
        let within = |bits: std::ops::Range<u32>| bits_of(registers & mask_of(bits));
        let (columns, rows) = (within(3..shape.n), within(shape.n + 4..shape.n + shape.m));
        let (paired, columns) = columns.split_at(columns.len().min(1));
        let batches = within(shape.n + shape.m..ty.shape.bits());
        let mut cursor = Cursor::first(op.layout, ty.shape.bits(), self.thread);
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
        let sums = Registers { name: self.name(result), order: order.collect(), form: Form::Array };
        self.out.line(&sums.declaration(ty.element));
        let (i, mut each) = (Var::new("i", sums.order.len()), cursor.clone());
        sums.order
            .iter()
            .zip(0..)
            .for_each(|(bit, from)| _ = bit.map(|bit| each.0[bit as usize] = i.bit(from)));
        self.out.each(
            &[i],
            &format!("{}[i] = {};", sums.name, bare(&self.element(op.operands[2], &each))),
        );

        let (j, step) = (
            Var { name: WITHIN, bits: shape.word_bits() },
            Var { name: "k", bits: shape.k.saturating_sub(shape.step_bits()) },
        );
        let (quad, thread) = ([2, 3, 4].map(|lane| self.thread.bit(lane)), self.thread);
        let along_k =
            |half: Bit| [j.all(), vec![thread.bit(0), thread.bit(1), half], step.all()].concat();
        let (mut axes, w) = (Axes::of(&cursor, shape), Var { name: WORD, bits: 2 });
        overwrite(&mut axes.rows, &[quad[0], quad[1], quad[2], w.bit(0)]);
        overwrite(&mut axes.columns, &quad);

        self.out.each(&[l, step], "{");
        emit!(self, "u32 a[{}][4];", m.count());
        let k = along_k(w.bit(1));
        let (k, padding) = k.split_at(shape.k as usize);
        let a = format!("a[{}]", Cursor(m.all()).number());
        self.fragment(&a, op.operands[0], &axes.left(k), padding, [m, w, j]);
        self.out.open_each(n);
        let w = Var { name: WORD, bits: 1 + p.bits };
        paired.iter().for_each(|&bit| axes.columns[bit as usize] = w.bit(1));
        emit!(self, "u32 b[{}];", w.count());
        let k = along_k(w.bit(0));
        let (k, padding) = k.split_at(shape.k as usize);
        self.fragment("b", op.operands[1], &axes.right(k), padding, [Var::new("", 0), w, j]);

        self.out.each(&[m, p], "{");
        emit!(self, "auto* const c = {} + {};", sums.name, sums.index(&cursor));
        let b = if p.bits > 0 { "b[2 * p], b[2 * p + 1]" } else { "b[0], b[1]" };
        let mma = |c: &str| {
            format!(
                "tk::mma<{}>({c}[0], {c}[1], {c}[2], {c}[3], {a}[0], {a}[1], {a}[2], {a}[3], {b});",
                shape.element.name()
            )
        };
        if shape.element.is_fp8() && !self.kernel.options.fast_math {
            // Tensor cores sum fp8 products with fewer bits than an `f32` has.
            emit!(self, "f32 part[4] = {{}}; {}", mma("part"));
            self.out.each(&[Var::new("i", 2)], "c[i] += part[i];");
        } else {
            self.out.line(&mma("c"));
        }
        (0..2).for_each(|_| self.out.close());
        let turn = Cursor([step.all(), l.all()].concat());
        for (copy, n) in copies.iter().zip(0..) {
            emit!(self, "if ({} == {}) {{", turn.number(), n.min((1 << turn.0.len()) - 1));
            self.op(copy);
            self.out.close();
        }
        self.out.close();
        self.registers.insert(result, sums);
    }

    /// Fills the words of `target` for each value of `outer`. Elements are zero where a bit of
    /// `padding` is set.
    pub(super) fn fragment(
        &mut self,
        target: &str,
        operand: Value,
        cursor: &Cursor,
        padding: &[Bit],
        [outer, w, j]: [Var; 3],
    ) {
        let element = self.ty(operand).element;
        if let Some((offset, transposes)) =
            self.matrix_rows(operand, cursor, j).filter(|_| padding.is_empty())
        {
            self.out.each(
                &[outer],
                &format!("tk::load_matrices<{}, {transposes}>({target}, {offset});", w.count()),
            );
        } else {
            let word = match padding {
                [] => self.vector(operand, cursor, j),
                _ => {
                    let (is_real, value) =
                        (Cursor(padding.to_vec()).number(), self.element(operand, cursor));
                    pack(&format!("{is_real} == 0 ? {value} : {}", literal(element, 0)), j)
                }
            };
            self.out.each(&[outer, w], &format!("{target}[w] = {word}.words[0];"));
        }
        if element == Element::F32 && !self.arrives_rounded(operand) {
            self.out.each(
                &[outer, w],
                &format!(
                    "{target}[w] = tk::float_bits(tk::round_tf32(tk::bits_float({target}[w])));"
                ),
            );
        }
    }

    /// Whether the copy engine has rounded an operand to tf32.
    fn arrives_rounded(&self, operand: Value) -> bool {
        let buffer = self.definitions.buffer(operand);
        self.kernel.body.any(&mut |op| matches!(op.kind, OpKind::Receive { ring, map, .. } if Some(ring) == buffer && self.kernel.hopper.maps[map].rounds_to_tf32))
    }

    /// If `ldmatrix` can read a fragment: this lane's row, and whether to transpose.
    fn matrix_rows(&self, operand: Value, cursor: &Cursor, j: Var) -> Option<(String, bool)> {
        let (root, cursor) = self.resolve(operand, cursor);
        let swizzle = &self.kernel.buffers[self.definitions.buffer(root)?].swizzle;
        let lanes = |range: std::ops::Range<u32>| -> Vec<Bit> {
            range.map(|lane| self.thread.bit(lane)).collect()
        };
        let (across, down) = ([j.all(), lanes(0..2)].concat(), lanes(2..5));
        let in_a_row = cursor.pick(&swizzle.vector()).0;
        let (transposes, rows) = match j.bits {
            _ if in_a_row == across => (false, down),
            1 if in_a_row == down => (true, across),
            _ => return None,
        };
        let row_start =
            cursor.map(|bit| match (rows.iter().position(|&row| row == bit), bit.source) {
                (Some(lane), _) => self.thread.bit(lane as u32),
                _ if in_a_row.contains(&bit) => Bit::ZERO,
                (_, Some((var, word))) if var.name == WORD => self.thread.bit(3 + word),
                _ => bit,
            });
        Some((self.shared_offset(self.definitions.op(root)?, &row_start), transposes))
    }
}
