//! What every dot shares: its axes, and its operands' fragments. Where exact `f32` or `f64` is
//! asked for, it is fused multiply-adds.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var};
use super::expression::{literal, pack};
use super::writer::emit;
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::DotShape;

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

impl Emitter<'_> {
    pub(super) fn fma_dot(&mut self, op: &Op) {
        let shape = op.dot_shape(&self.kernel.values);
        let (result, sweep) = (op.result(), self.sweep_of(op.result()));
        self.define(result, |emitter, cursor| emitter.element(op.dot().accumulator, cursor));
        // Four steps at a time, so that reads along K can merge into vectors.
        let (inner, outer) = (
            Var { name: "k", bits: shape.k.min(2) },
            Var { name: "step", bits: shape.k.saturating_sub(2) },
        );
        let (axes, k) = (Axes::of(&sweep.cursor, shape), [inner.all(), outer.all()].concat());
        let (a, b) =
            (self.element(op.dot().a, &axes.left(&k)), self.element(op.dot().b, &axes.right(&k)));
        let sum = self.element(result, &sweep.cursor);
        emit!(self, "TK_ROLLED for (i32 step = 0; step < {}; step++) {{", outer.count());
        self.out.each(&[inner, sweep.i], &format!("{sum} = ::fma({a}, {b}, {sum});"));
        self.out.close();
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
            self.require(Feature::Mma);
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
            self.require(Feature::Mma);
            self.out.each(
                &[outer, w],
                &format!(
                    "{target}[w] = tk::float_bits(tk::round_tf32(tk::bits_float({target}[w])));"
                ),
            );
        }
    }

    /// Whether TMA has rounded an operand to tf32.
    fn arrives_rounded(&self, operand: Value) -> bool {
        let buffer = self.kernel.values.buffer(operand);
        let rounds = |op: &Op| match op.kind {
            OpKind::TmaIssue { ring, map, .. } => {
                Some(ring) == buffer && self.kernel.tensor_maps[map].purpose == Purpose::LoadAsTf32
            }
            _ => false,
        };
        self.kernel.producers.iter().any(|producer| producer.program.any(&mut |op| rounds(op)))
    }

    /// If `ldmatrix` can read a fragment: this lane's row, and whether to transpose.
    fn matrix_rows(&self, operand: Value, cursor: &Cursor, j: Var) -> Option<(String, bool)> {
        let (root, cursor) = self.resolve(operand, cursor);
        let swizzle = &self.kernel.buffers[self.kernel.values.buffer(root)?].swizzle;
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
