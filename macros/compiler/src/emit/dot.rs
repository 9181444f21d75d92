//! What every dot shares: its axes, and its operands' fragments. Where exact `f32` or `f64` is
//! asked for, it is fused multiply-adds.

use super::Emitter;
use super::expression::{literal, pack};
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, FMA_UNROLL_BITS, MatrixLoad, Var};
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::DotShape;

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
        let (result, sweep) = (op.result(), self.select.sweep_of(op.result()));
        self.define(result, |emitter, cursor| emitter.element(op.dot().accumulator, cursor));
        let (inner, outer) = (
            Var { name: "k", bits: shape.k.min(FMA_UNROLL_BITS) },
            Var { name: "step", bits: shape.k.saturating_sub(FMA_UNROLL_BITS) },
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
        if let Some(MatrixLoad { tile, row, transposes }) =
            self.select.matrix_load(operand, cursor, j).filter(|_| padding.is_empty())
        {
            let offset = self.shared_offset(tile, &row);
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
        if self.select.needs_rounding(operand) {
            self.require(Feature::Mma);
            self.out.each(
                &[outer, w],
                &format!(
                    "{target}[w] = tk::float_bits(tk::round_tf32(tk::bits_float({target}[w])));"
                ),
            );
        }
    }
}
