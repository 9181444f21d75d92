//! Reductions: within each thread, then across lanes by shuffles, then across warps in shared
//! memory. Every thread that holds an element of the result holds the same bits.

use super::Emitter;
use super::number::bare;
use super::registers::{Form, Registers};
use super::shared::displaced;
use super::writer::emit;
use crate::codegen_plan::{Bit, Cursor, Partials, Reduction, THREAD, Var};
use crate::ir::*;
use crate::layout::mask_of;

impl Partials {
    /// Where each operand's entry is for this thread's register `i`, had it `warps` as its own.
    fn offsets(&self, thread: Var, warps: &[Bit], i: Var) -> Vec<String> {
        let bit = |from: &u32| {
            self.warps
                .iter()
                .position(|warp| warp == from)
                .map_or(thread.bit(*from), |at| warps[at])
        };
        let entry = Cursor(self.threads.iter().map(bit).chain(i.all()).collect());
        let mut start = self.start;
        let offset = |&element: &Element| {
            let columns: Vec<u32> = (0..entry.0.len()).map(|bit| element.bytes() << bit).collect();
            start += self.table_bytes(element);
            displaced(&entry.combine(&columns), start - self.table_bytes(element))
        };
        self.elements.iter().map(offset).collect()
    }

    pub(super) fn read(&self, thread: Var, warps: &[Bit], i: Var) -> Vec<String> {
        let offsets = self.offsets(thread, warps, i).into_iter().zip(&self.elements);
        offsets
            .map(|(offset, element)| format!("tk::read_shared<{}>({offset})[0]", element.name()))
            .collect()
    }
}

impl<'a> Emitter<'a> {
    /// Defines `combine(a.., b..)`, which leaves in `a` what `a` and then `b` come to.
    pub(super) fn define_combiner(&mut self, op: &'a Op) {
        let (block, count) = (op.body(), op.operands.len());
        let parameter = |(i, &param): (usize, &Value)| {
            format!(
                "{}{} {}",
                self.ty(param).element.name(),
                if i < count { "&" } else { "" },
                self.name(param)
            )
        };
        emit!(
            self,
            "const auto combine = [&]({}) {{",
            block.params.iter().enumerate().map(parameter).collect::<Vec<_>>().join(", ")
        );
        let results = block.params[..count].to_vec();
        results.iter().for_each(|&param| {
            _ = self.registers.insert(param, Registers::new(self.name(param), &[], Form::Scalar))
        });
        let outer = (
            std::mem::replace(
                &mut self.enclosing,
                vec![Construct {
                    label: None,
                    is_loop: true,
                    params: results,
                    results: Vec::new(),
                }],
            ),
            std::mem::take(&mut self.duties),
            std::mem::take(&mut self.is_producer_done),
        );
        self.block(block);
        (self.enclosing, self.duties, self.is_producer_done) = outer;
        self.out.line("};");
    }

    /// Writes this thread's `values` to the table, and waits for everyone else's.
    pub(super) fn publish(&mut self, partials: &Partials, values: &[String], i: Var) {
        let own: Vec<Bit> =
            partials.warps.iter().map(|&warp| self.select.thread.bit(warp)).collect();
        let copies = (self.select.thread.count() - 1) & !mask_of(partials.threads.iter().copied());
        for (offset, value) in partials.offsets(self.select.thread, &own, i).iter().zip(values) {
            self.out.each(&[i], &format!("if (({THREAD} & {copies}) == 0) tk::write_shared({offset}, tk::repeat<1>({value}));"));
        }
        emit!(self, "{}", self.barrier());
    }

    pub(super) fn reduce(&mut self, op: &'a Op, axis: usize, part: Part) {
        let Reduction { cursor, kept, i, chain, k, factors, lanes, partials, helpers } =
            self.select.reduction(op, axis, part);
        let totals: Vec<String> =
            op.results.iter().map(|&result| self.declare(result).at(&kept)).collect();

        self.out.line("{");
        self.define_combiner(op);
        let elements: Vec<String> =
            op.operands.iter().map(|&tile| self.element(tile, &cursor)).collect();
        let factors = factors.map(|(factors, at)| factors.map(|factor| self.element(factor, &at)));
        let fold_own = |emitter: &mut Self, totals: &[String], loops: &[Var]| {
            let step = match &factors {
                Some([a, b]) => format!("{0} = ::fma({1}, {2}, {0});", totals[0], bare(a), bare(b)),
                None => combination(totals, &elements),
            };
            emitter.fold_by(&assignments(totals, &elements), &step, loops, k);
        };
        if chain.bits == 0 {
            fold_own(self, &totals, &[k, i]);
        } else {
            self.out.open_each(i);
            let mut links = Vec::new();
            for (n, &tile) in op.operands.iter().enumerate() {
                emit!(self, "{} chain{n}[{}];", self.ty(tile).element.name(), chain.count());
                links.push(format!("chain{n}[c]"));
            }
            fold_own(self, &links, &[k, chain]);
            self.fold_serially(&totals, &links, &[chain], chain);
            self.out.close();
        }
        if part == Part::WithinThreads {
            return self.out.close();
        }
        self.fold_lanes(op, &totals, &lanes, i);
        if !partials.warps.is_empty() {
            self.publish(&partials, &totals, i);
            let helpers = &lanes[..helpers];
            let k = Var::new("k", partials.warps.len() - helpers.len());
            let warps: Vec<Bit> = k
                .all()
                .into_iter()
                .chain(helpers.iter().map(|&lane| self.select.thread.bit(lane)))
                .collect();
            self.fold_serially(&totals, &partials.read(self.select.thread, &warps, i), &[k, i], k);
            self.fold_lanes(op, &totals, helpers, i);
        }
        self.out.close();
    }

    /// Sets `totals` to what `elements` come to as `k`, one of the `loops`, counts.
    fn fold_serially(&mut self, totals: &[String], elements: &[String], loops: &[Var], k: Var) {
        self.fold_by(&assignments(totals, elements), &combination(totals, elements), loops, k);
    }

    fn fold_by(&mut self, first: &str, rest: &str, loops: &[Var], k: Var) {
        let statement = if k.bits == 0 {
            format!("{{ {first} }}")
        } else {
            format!("{{ if ({} == 0) {{ {first} }} else {rest} }}", k.name)
        };
        self.out.each(loops, &statement);
    }

    fn fold_lanes(&mut self, op: &Op, totals: &[String], lanes: &[u32], i: Var) {
        if lanes.is_empty() {
            return;
        }
        let is_symmetric = op.combiner().is_some_and(ElementOp::is_commutative);
        let mask = mask_of(lanes.iter().copied());
        emit!(self, "TK_UNROLL for (i32 lane = 1; lane < 32; lane *= 2) if (lane & {mask}) {{");
        let shuffled: Vec<String> =
            totals.iter().map(|total| format!("tk::shuffle_xor({total}, lane)")).collect();
        if is_symmetric {
            self.out.each(&[i], &combination(totals, &shuffled));
        } else {
            // Both lanes combine in the same order, so they agree whatever the combiner does.
            self.out.open_each(i);
            let others = self.locals("other", &shuffled);
            emit!(
                self,
                "if ({THREAD} & lane) {{ {} {} }}",
                combination(&others, totals),
                assignments(totals, &others)
            );
            emit!(self, "else {}", combination(totals, &others));
            self.out.close();
        }
        self.out.close();
    }

    /// Declares a variable for each of `values`, and returns their names.
    pub(super) fn locals(&mut self, stem: &str, values: &[String]) -> Vec<String> {
        let names: Vec<String> = (0..values.len()).map(|n| format!("{stem}{n}")).collect();
        names
            .iter()
            .zip(values)
            .for_each(|(name, value)| emit!(self, "auto {name} = {};", bare(value)));
        names
    }
}

pub(super) fn assignments(targets: &[String], values: &[String]) -> String {
    targets
        .iter()
        .zip(values)
        .map(|(target, value)| format!("{target} = {};", bare(value)))
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn combination(earlier: &[String], later: &[String]) -> String {
    format!(
        "combine({});",
        earlier.iter().chain(later).map(|operand| bare(operand)).collect::<Vec<_>>().join(", ")
    )
}
