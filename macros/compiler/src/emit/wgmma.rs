//! Products by `wgmma`.

use super::Emitter;
use super::cursor::{Bit, Cursor, Var, WITHIN, bare};
use super::dot::{Axes, WORD};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::analysis::Definitions;
use crate::ir::*;
use crate::layout::{DotShape, GROUP_ROW_BITS, LANE_BITS, bits_of, mask_of};

/// The bits of N that one instruction can take.
const MAX_COLUMN_BITS: u32 = 8;
/// A promoted product joins its `f32` sum after 2 to this power of terms.
const PROMOTION_BITS: u32 = 7;

/// How an operand lies in its buffer.
struct Description {
    is_k_major: bool,
    row_bytes: u32,
    panel_bytes: u32,
}

impl Description {
    /// For `dot`'s left operand if `side` is 0, and else its right.
    fn of(dot: &Op, side: usize, definitions: &Definitions, buffers: &[Buffer]) -> Option<Self> {
        let (shape, (root, map)) =
            (DotShape::of(dot, definitions.values), definitions.root(dot.operands[side]));
        let swizzle = &buffers[definitions.buffer(root)?].swizzle;
        let stride =
            |bit: u32| map.source_of(bit).map(|bit| 1 << swizzle.columns[bit as usize].ilog2());
        let (k, other) = if side == 0 {
            (0..shape.k, shape.k..shape.k + shape.m)
        } else {
            (shape.n..shape.n + shape.k, 0..shape.n)
        };
        let is_k_major = stride(k.start)? == shape.element.bytes();
        let (contiguous, rows) = if is_k_major { (k, other) } else { (other, k) };
        let row_bytes = stride(rows.start)?;
        let panel_bytes =
            contiguous.filter_map(stride).find(|&stride| stride > row_bytes).unwrap_or(16);
        (side == 1 || shape.can_describe(is_k_major, shape.m, GROUP_ROW_BITS)).then_some(Self {
            is_k_major,
            row_bytes,
            panel_bytes,
        })
    }
}

/// Whether `wgmma` reads a product's left operand from shared memory, and not from registers.
pub(crate) fn describes_left(dot: &Op, definitions: &Definitions, buffers: &[Buffer]) -> bool {
    Description::of(dot, 0, definitions, buffers).is_some()
}

impl Emitter<'_> {
    pub(super) fn async_dot(&mut self, op: &Op, shape: DotShape) {
        let (result, ty) = (op.results[0], self.ty(op.results[0]));
        let registers = op.layout.register_mask(ty.shape.bits());
        let promotes = shape.is_promoted;
        let own_columns = bits_of(registers & mask_of(3..shape.n));
        // A promoted piece needs registers of its own.
        let most = if promotes {
            13u32.saturating_sub(registers.count_ones()).clamp(6, 7)
        } else {
            MAX_COLUMN_BITS
        };
        let most = most.min(self.kernel.hopper.most_sums.ilog2() + 1);
        let (together, columns) = own_columns.split_at(own_columns.len().min(most as usize - 3));
        let rows = bits_of(registers & mask_of(shape.n + GROUP_ROW_BITS..ty.shape.bits()));
        let mut cursor = Cursor::first(op.layout, ty.shape.bits(), self.thread);
        let (n, m) = (cursor.count("n", columns), cursor.count("m", &rows));

        let sweep =
            self.sweep(op.layout, ty.shape, &[&[0, shape.n + 3], together, columns].concat());
        let sums = self.declare_as(result, &sweep.order, Form::Array);
        let starts_empty = self.definitions.is_zero(op.operands[2]) && !promotes;
        let start = self.element(op.operands[2], &sweep.cursor);
        if !starts_empty {
            self.out.each(
                &[sweep.i, sweep.j],
                &format!("{} = {};", sums.at(&sweep.cursor), bare(&start)),
            );
        }

        self.out.line("{");
        let steps = shape.k - shape.step_bits();
        let inner = if promotes { steps.min(PROMOTION_BITS - shape.step_bits()) } else { steps };
        let (k, piece) =
            (Var { name: "k", bits: inner }, Var { name: "piece", bits: steps - inner });
        let along_k = [vec![Bit::ZERO; shape.step_bits() as usize], k.all(), piece.all()].concat();
        let axes = Axes::of(&self.of_warpgroup(&cursor), shape);
        let (b, turns_b) = self.descriptor("b", op, 1, &axes.right(&along_k)).unwrap_or_default();
        let (ty_name, width) = (shape.element.name(), 8 << together.len());
        let (call, a) = match self.descriptor("a", op, 0, &axes.left(&along_k)) {
            Some((a, turns_a)) => (format!("shared<{ty_name}, {turns_a}, {turns_b}>"), a),
            None => (
                format!("registers<{ty_name}, {turns_b}>"),
                self.left_fragments(op, shape, &cursor, [k, piece, m]),
            ),
        };
        self.widths.push(width);
        let product = |sums: &str, adds: &str| {
            format!("tk::Wgmma<{width}>::{call}({sums}, {a}, {b}, {adds});")
        };
        let (first, later_step) = (
            format!("{} + {}", sums.name, sums.index(&cursor)),
            format!("{} > 0", Cursor(k.all()).number()),
        );
        if promotes {
            let i = Var::new("i", 2 + together.len());
            self.out.each(&[piece, m, n], "{");
            emit!(self, "f32 part[{}];", i.count());
            self.out.line("tk::wgmma_fence();");
            self.out.each(&[k], &product("part", &later_step));
            self.out.line("tk::wgmma_commit();");
            self.out.line("tk::wgmma_wait<0>();");
            self.out.each(&[i], &format!("{{ tk::pin(part[i]); ({first})[i] += part[i]; }}"));
            self.out.close();
        } else {
            // Sums that a loop carries were written before it, and may still be in flight.
            if !starts_empty
                && self.definitions.op(self.definitions.root(op.operands[2]).0).is_some()
            {
                self.pin(&sums, ty.element);
            }
            self.out.line("tk::wgmma_fence();");
            self.out.each(
                &[k, m, n],
                &product(&first, if starts_empty { &later_step } else { "true" }),
            );
            self.out.line("tk::wgmma_commit();");
        }
        self.out.close();
    }

    /// The first element that this thread's warpgroup has, by way of its warp's number.
    fn of_warpgroup(&self, cursor: &Cursor) -> Cursor {
        cursor.map(|bit| match bit.source {
            Some((var, from)) if var == self.thread && from < crate::layout::GROUP_BITS => {
                Bit::ZERO
            }
            Some((var, from)) if var == self.thread => self.warp().bit(from - LANE_BITS),
            _ => bit,
        })
    }

    /// Declares an operand's descriptor. Returns it as moved to `cursor`, and whether it is turned.
    fn descriptor(
        &mut self,
        name: &str,
        dot: &Op,
        side: usize,
        cursor: &Cursor,
    ) -> Option<(String, bool)> {
        let Description { is_k_major, row_bytes, panel_bytes } =
            Description::of(dot, side, &self.definitions, &self.kernel.buffers)?;
        let (root, cursor) = self.resolve(dot.operands[side], cursor);
        let of_warp = |bit: Bit| bit.is_of(self.warp().name);
        let (start, step) = (
            cursor.map(|bit| if of_warp(bit) { bit } else { Bit::ZERO }),
            cursor.map(|bit| if of_warp(bit) { Bit::ZERO } else { bit }),
        );
        let step =
            step.combine(&self.kernel.buffers[self.definitions.buffer(root)?].swizzle.columns);
        let panel_bytes = if is_k_major { 16 } else { panel_bytes };
        emit!(
            self,
            "const u64 {name} = tk::describe<{row_bytes}, {panel_bytes}>({});",
            self.shared_offset(self.definitions.op(root)?, &start)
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
        let along_k =
            [j.all(), vec![self.thread.bit(0), self.thread.bit(1), w.bit(1)], k.all(), piece.all()]
                .concat();
        let number = Cursor([k.all(), piece.all(), m.all()].concat());
        let fragment = format!("a[{}]", bare(&number.number()));
        emit!(self, "u32 a[{}][4];", 1 << number.0.len());
        self.out.each(&[piece, k], "{");
        self.fragment(&fragment, op.operands[0], &axes.left(&along_k), &[], [m, w, j]);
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

    /// Keeps the compiler from moving what computes or reads `tiles` past this point.
    pub(super) fn pin_all(&mut self, tiles: &[Value]) {
        for &tile in tiles {
            if let Some(registers) = self.registers.get(self.definitions.root(tile).0).cloned() {
                self.pin(&registers, self.ty(tile).element);
            }
        }
    }
}
