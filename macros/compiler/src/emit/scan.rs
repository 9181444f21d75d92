//! Scans, for any layout and with no need of an identity.
//!
//! The axis is cut into levels: runs of bits that are all in registers, in lanes or in warps.
//! From the fastest, each level finds its groups' totals for the next, and what comes before each
//! member within its group. Every element then takes in those prefixes.

use super::Emitter;
use super::reduce::{assignments, combination};
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, Home, Var, levels};
use crate::ir::*;
use crate::layout::{bits_of, mask_of};

/// One array for each operand.
struct Arrays(Vec<Registers>);

impl Arrays {
    fn at(&self, cursor: &Cursor) -> Vec<String> {
        self.0.iter().map(|array| array.at(cursor)).collect()
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn scan(&mut self, op: &'a Op, axis: usize, reverse: bool) {
        let shape = self.ty(op.source()).shape;
        let results = Arrays(op.results.iter().map(|&result| self.declare(result)).collect());
        self.out.line("{");
        self.define_combiner(op);
        // Cursors here count positions in the scan's order; `backwards` turns one into an element.
        let backwards = if reverse { mask_of(shape.axis_bits(axis)) } else { 0 };
        let registers = op.layout().register_mask(shape.bits());
        let first = Cursor::first(op.layout(), shape.bits(), self.select.thread)
            .flip(backwards & !registers);
        let mut all = first.clone();
        let i = all.count("i", &bits_of(registers));
        let mut totals = self.arrays(op, "total", 0, registers);
        let elements: Vec<String> =
            op.operands.iter().map(|&tile| self.element(tile, &all.flip(backwards))).collect();
        self.out.each(&[i], &format!("{{ {} }}", assignments(&totals.at(&all), &elements)));

        let (levels, mut prefixes, mut has_published) =
            (levels(op.layout(), shape, axis), Vec::new(), false);
        for (depth, level) in levels.iter().enumerate() {
            let (own, left) = (mask_of(level.bits.iter().copied()), registers & !level.below);
            let prefix = self.arrays(op, "before", depth, left);
            let mut cursor = first.clone();
            let i = cursor.count("i", &bits_of(left & !own));
            match level.home {
                Home::Registers => {
                    let next = self.arrays(op, "total", depth + 1, left & !own);
                    let k = cursor.count("k", &level.bits);
                    self.running(
                        &next.at(&cursor),
                        &totals.at(&cursor),
                        &prefix.at(&cursor),
                        "true",
                        [i, k],
                    );
                    totals = next;
                }
                Home::Lanes => self.scan_lanes(
                    &cursor.pick(&level.bits),
                    &totals.at(&cursor),
                    &prefix.at(&cursor),
                    i,
                ),
                Home::Warps => {
                    if std::mem::replace(&mut has_published, true) {
                        emit!(self, "{}", self.barrier());
                    }
                    let partials = level.partials(op, &self.kernel.values, self.select.thread.bits);
                    self.publish(&partials, &totals.at(&cursor), i);
                    let k = Var::new("k", level.bits.len());
                    let warps: Vec<Bit> = k
                        .all()
                        .into_iter()
                        .map(|bit| Bit { is_inverted: reverse, ..bit })
                        .collect();
                    let is_mine = format!("k == {}", cursor.pick(&level.bits).number());
                    self.running(
                        &totals.at(&cursor),
                        &partials.read(self.select.thread, &warps, i),
                        &prefix.at(&cursor),
                        &is_mine,
                        [i, k],
                    );
                }
            }
            prefixes.push(prefix);
        }

        self.out.open_each(i);
        let running = self.locals("running", &elements);
        for (level, prefix) in levels.iter().zip(&prefixes) {
            emit!(self, "if ({} != 0) {{", all.pick(&level.bits).number());
            self.prepend(&prefix.at(&all), &running);
            self.out.close();
        }
        self.out.line(&assignments(&results.at(&all.flip(backwards)), &running));
        self.out.close();
        self.out.close();
    }

    fn arrays(&mut self, op: &Op, stem: &str, depth: usize, bits: u32) -> Arrays {
        let array = |(n, &tile): (usize, &Value)| {
            let array = Registers::new(format!("{stem}{n}_at{depth}"), &bits_of(bits), Form::Array);
            emit!(
                self,
                "{} = {{}};",
                array.declaration(self.ty(tile).element).trim_end_matches(';')
            );
            array
        };
        Arrays(op.operands.iter().enumerate().map(array).collect())
    }

    /// Puts `earlier` in front of `later`.
    fn prepend(&mut self, earlier: &[String], later: &[String]) {
        let joined = self.locals("joined", earlier);
        emit!(self, "{} {}", combination(&joined, later), assignments(later, &joined));
    }

    /// Folds `members` into `totals` as `k` counts, and notes in `prefixes` what comes before each
    /// member that `is_mine`.
    fn running(
        &mut self,
        totals: &[String],
        members: &[String],
        prefixes: &[String],
        is_mine: &str,
        [i, k]: [Var; 2],
    ) {
        self.out.each(&[i, k], "{");
        emit!(self, "if (k == 0) {{ {} continue; }}", assignments(totals, members));
        emit!(self, "if ({is_mine}) {{ {} }}", assignments(prefixes, totals));
        self.out.line(&combination(totals, members));
        self.out.close();
    }

    /// Doubles each lane's group with every step.
    fn scan_lanes(&mut self, position: &Cursor, totals: &[String], prefixes: &[String], i: Var) {
        let lanes = position
            .0
            .iter()
            .zip(0..)
            .map(|(bit, at)| bit.source.map_or(0, |(_, lane)| lane) << (4 * at));
        let (step, table) = (position.0.len(), lanes.sum::<u32>());
        emit!(self, "TK_UNROLL for (i32 step = 0; step < {step}; step++) {{");
        emit!(
            self,
            "const i32 lane = 1 << ({table:#x} >> 4 * step & 15), position = {};",
            position.number()
        );
        self.out.open_each(i);
        let others = self.locals(
            "other",
            &totals
                .iter()
                .map(|total| format!("tk::shuffle_xor({total}, lane)"))
                .collect::<Vec<_>>(),
        );
        self.out.line("if (position >> step & 1) {");
        emit!(
            self,
            "if (position % (1 << step) == 0) {{ {} }} else {{",
            assignments(prefixes, &others)
        );
        self.prepend(&others, prefixes);
        self.out.close();
        self.prepend(&others, totals);
        emit!(self, "}} else {}", combination(totals, &others));
        self.out.close();
        self.out.close();
    }
}
