//! Dots by `wgmma`.

use super::Emitter;
use super::dot::Axes;
use super::number::bare;
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::codegen_plan::{
    Accumulator, Bit, Cursor, MatrixDescriptor, Operand, Start, Var, WITHIN, WORD, WgmmaTiling,
};
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::{DotShape, GROUP_BITS, LANE_BITS};

/// A dot's accumulator.
struct Sum {
    registers: Registers,
    start: Start,
    /// A pointer to what the instruction at `m` and `n` adds to.
    first: String,
    /// Its columns in that instruction.
    width: u32,
}

impl Emitter<'_> {
    /// `widening` are the dots whose columns follow those of `op` in each instruction.
    pub(super) fn wgmma(&mut self, op: &Op, widening: &[Op]) {
        let (ty, shape) = (self.ty(op.result()), op.dot_shape(&self.kernel.values));
        let WgmmaTiling { width: together, columns, rows, step_bits, piece_bits } =
            WgmmaTiling::of(op, self.kernel);
        let promotes = shape.is_promoted;
        let mut cursor = Cursor::first(op.layout(), ty.shape.bits(), self.select.thread);
        let (n, m) = (cursor.count("n", &columns), cursor.count("m", &rows));

        let sums: Vec<Sum> = [op].into_iter().chain(widening).map(|dot| self.sum(dot)).collect();

        self.out.line("{");
        let (k, piece) =
            (Var { name: "k", bits: step_bits }, Var { name: "piece", bits: piece_bits });
        let along_k = [vec![Bit::ZERO; shape.step_bits() as usize], k.all(), piece.all()].concat();
        let axes = Axes::of(&self.of_warpgroup(&cursor), shape);
        let (b, transposes_b) = self
            .descriptor("b", op, Operand::B, &axes.right(&along_k))
            .expect("`wgmma` is selected only where it can read B");
        let (ty_name, width) = (shape.element.name(), sums.iter().map(|sum| sum.width).sum());
        let (call, a) = match self.descriptor("a", op, Operand::A, &axes.left(&along_k)) {
            Some((a, transposes_a)) => {
                (format!("shared<{ty_name}, {transposes_a}, {transposes_b}>"), a)
            }
            None => (
                format!("registers<{ty_name}, {transposes_b}>"),
                self.left_fragments(op, shape, &cursor, [k, piece, m]),
            ),
        };
        self.widths.insert(width);
        let instruction = |accumulator: &str, adds: &str| {
            format!("tk::Wgmma<{width}>::{call}({accumulator}, {a}, {b}, {adds});")
        };
        let (first, later_step) =
            (self.side_by_side(&sums, ty.element), format!("{} > 0", Cursor(k.all()).number()));
        if promotes {
            let i = Var::new("i", 2 + together.len());
            // One variable serves every piece, for the reason of `ptxas::shared_accumulators`.
            emit!(self, "f32 part[{}];", i.count());
            self.out.each(&[piece, m, n], "{");
            self.out.line("tk::wgmma_fence();");
            self.out.each(&[k], &instruction("part", &later_step));
            self.out.line("tk::wgmma_commit();");
            self.out.line("tk::wgmma_wait<0>();");
            self.out.each(&[i], &format!("{{ tk::pin(part[i]); ({first})[i] += part[i]; }}"));
            self.out.close();
        } else {
            for sum in sums.iter().filter(|sum| sum.start == Start::Copied { is_pinned: true }) {
                self.pin(&sum.registers, ty.element);
            }
            self.out.line("tk::wgmma_fence();");
            self.out.each(
                &[k, m, n],
                &instruction(
                    &first,
                    if sums[0].start == Start::Empty { &later_step } else { "true" },
                ),
            );
            self.out.line("tk::wgmma_commit();");
        }
        self.out.close();
    }

    /// Gives a dot's accumulator its first value.
    fn sum(&mut self, dot: &Op) -> Sum {
        let plan = self.select.accumulator(dot);
        let (registers, Accumulator { sweep, start }) = (self.accumulator(dot, &plan), plan);
        if let Start::Copied { .. } = start {
            let start = self.element(dot.dot().accumulator, &sweep.cursor);
            self.out.each(
                &[sweep.i, sweep.j],
                &format!("{} = {};", registers.at(&sweep.cursor), bare(&start)),
            );
        }
        let WgmmaTiling { width, columns, rows, .. } = WgmmaTiling::of(dot, self.kernel);
        let bits = self.ty(dot.result()).shape.bits();
        let mut cursor = Cursor::first(dot.layout(), bits, self.select.thread);
        cursor.count("n", &columns);
        cursor.count("m", &rows);
        let first = format!("{} + {}", registers.name, registers.index(&cursor));
        Sum { registers, start, first, width: 8 << width.len() }
    }

    /// A pointer to all the accumulators of one instruction.
    fn side_by_side(&mut self, sums: &[Sum], element: Element) -> String {
        if let [only] = sums {
            return only.first.clone();
        }
        self.require(Feature::OddWidths);
        let (counts, firsts): (Vec<String>, Vec<&str>) =
            sums.iter().map(|sum| ((sum.width / 2).to_string(), &sum.first[..])).unzip();
        let (counts, firsts) = (counts.join(", "), firsts.join(", "));
        format!("tk::SideBySide<{}, {counts}>({firsts}).all()", element.name())
    }

    /// The variable for a dot's result, which is declared if it is new.
    pub(super) fn accumulator(&mut self, op: &Op, plan: &Accumulator) -> Registers {
        let holder =
            if plan.start == Start::Continued { op.dot().accumulator } else { op.result() };
        match self.registers.get(holder).cloned() {
            Some(known) => {
                self.registers.insert(op.result(), known.clone());
                known
            }
            None => self.declare_as(op.result(), &plan.sweep.order, Form::Array),
        }
    }

    /// The first element that this thread's warpgroup has, by way of its warp's number.
    fn of_warpgroup(&self, cursor: &Cursor) -> Cursor {
        cursor.map(|bit| match bit.source {
            Some((var, from)) if var == self.select.thread && from < GROUP_BITS => Bit::ZERO,
            Some((var, from)) if var == self.select.thread => {
                self.select.warp().bit(from - LANE_BITS)
            }
            _ => bit,
        })
    }

    /// Declares an operand's descriptor. Returns it as moved to `cursor`, and whether it is
    /// transposed.
    fn descriptor(
        &mut self,
        name: &str,
        dot: &Op,
        operand: Operand,
        cursor: &Cursor,
    ) -> Option<(String, bool)> {
        let MatrixDescriptor { is_k_major, row_bytes, panel_bytes } =
            MatrixDescriptor::of(dot, operand, &self.select.definitions, &self.kernel.buffers)?;
        let (root, cursor) = self.select.resolve(operand.of(dot), cursor);
        let (start, step) = cursor.split(self.select.warp().name);
        let step = self.within_slot(self.kernel.values.buffer(root)?, &step);

        emit!(
            self,
            "const u64 {name} = tk::describe<{row_bytes}, {panel_bytes}>({});",
            self.shared_offset(self.select.definitions.op(root)?, &start)
        );
        Some((format!("tk::displace({name}, {})", bare(&step)), !is_k_major))
    }

    /// Puts all of the left operand in registers, and returns the fragment for one instruction.
    fn left_fragments(
        &mut self,
        op: &Op,
        shape: DotShape,
        cursor: &Cursor,
        [k, piece, m]: [Var; 3],
    ) -> String {
        let (j, w) = (Var { name: WITHIN, bits: shape.word_bits() }, Var { name: WORD, bits: 2 });
        let mut axes = Axes::of(cursor, shape);
        axes.rows[3] = w.bit(0);
        let along_k = [
            j.all(),
            vec![self.select.thread.bit(0), self.select.thread.bit(1), w.bit(1)],
            k.all(),
            piece.all(),
        ]
        .concat();
        let number = Cursor([k.all(), piece.all(), m.all()].concat());
        let fragment = format!("a[{}]", bare(&number.number()));
        emit!(self, "u32 a[{}][4];", 1 << number.0.len());
        self.out.each(&[piece, k], "{");
        self.fragment(&fragment, op.dot().a, &axes.left(&along_k), &[], [m, w, j]);
        self.out.each(&[m, w], &format!("tk::pin({fragment}[w]);"));
        self.out.close();
        fragment
    }

    fn pin(&mut self, registers: &Registers, element: Element) {
        let (name, i) = (&registers.name, Var::new("i", registers.order.len()));
        match (registers.form, element) {
            (Form::Packed, _) => {
                emit!(self, "TK_UNROLL for (u32& word : {name}.words) tk::pin(word);")
            }
            (Form::Array, Element::F32 | Element::I32) => {
                self.out.each(&[i], &format!("tk::pin({name}[{}]);", Cursor(i.all()).number()))
            }
            _ => {}
        }
    }

    pub(super) fn ping_pong_wait(&mut self, op: &Op) {
        if op.operands.is_empty() {
            return self.out.line("tk::ping_pong_wait(launch, warp);");
        }
        self.out.line("{");
        self.out.line("u32 awaited = ~0u;");
        for &factor in &op.operands {
            let sweep = self.select.sweep_of(factor);
            let element = self.element(factor, &sweep.cursor);
            self.out.each(&[sweep.i], &format!("awaited &= tk::to_bits({element});"));
        }
        self.out.line("tk::ping_pong_wait(launch, warp, awaited);");
        self.out.close();
    }

    /// The pins keep the compiler from moving what reads an accumulator to before the wait.
    pub(super) fn wgmma_wait(&mut self, op: &Op, pending: u32) {
        emit!(self, "tk::wgmma_wait<{pending}>();");
        for (&accumulator, &ready) in op.operands.iter().zip(&op.results) {
            let registers =
                self.registers.get(accumulator).expect("an accumulator has a variable").clone();
            self.pin(&registers, self.ty(ready).element);
            self.registers.insert(ready, registers);
        }
    }
}
