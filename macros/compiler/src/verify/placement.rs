//! Each tile is in the layout that its user reads, and each user of shared memory has its room.

use super::{Verdict, violation};
use crate::analysis::{Definitions, operand_layout, site};
use crate::codegen_plan::scratch_bytes;
use crate::ir::*;
use crate::layout::Layout;
use crate::plan::Plan;

pub(super) fn check(kernel: &Kernel, plan: &Plan) -> Verdict {
    kernel.roles().try_for_each(|(role, program)| {
        let (plan, definitions) = (&plan.for_role(role), Definitions::new(program, &kernel.values));
        Checker { kernel, plan, definitions, enclosing: Vec::new() }.block(program, Location(0))
    })
}

struct Checker<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan,
    definitions: Definitions<'a>,
    enclosing: Vec<Construct>,
}

impl Checker<'_> {
    fn block(&mut self, block: &Block, at: Location) -> Verdict {
        for op in &block.ops {
            self.has_layouts(op)?;
            self.operands(op)?;
            if self.kernel.stage >= Stage::Allocated {
                self.room(op)?;
            }
            if op.is_control() {
                self.passes(op.carried().0, op.carried().1, op.at)?;
                self.enclosing.push(op.construct());
                op.blocks.iter().try_for_each(|inner| self.block(inner, op.at))?;
                self.enclosing.pop();
            }
        }
        self.passes(&block.outputs, block.exit.receivers(&self.enclosing), at)
    }

    /// An operation with a site has a layout, as has each tile that it puts in registers.
    fn has_layouts(&self, op: &Op) -> Verdict {
        let values = &self.kernel.values;
        if op.layout.is_none() && site(op, &self.definitions).is_some() {
            return violation(op.at, format!("`{}` has no layout", op.kind));
        }
        let lacks_one = |&&tile: &&Value| {
            values.is_tile(tile)
                && values[tile].layout.is_none()
                && values.buffer(tile).is_none()
                && !(op.kind.is_view() || self.definitions.is_rematerialised(tile))
        };
        let unassigned = op.results.iter().chain(op.carried().1).find(lacks_one);
        unassigned
            .map_or(Ok(()), |tile| violation(op.at, format!("%{} has no layout", tile.index())))
    }

    fn operands(&self, op: &Op) -> Verdict {
        let is_conversion = matches!(op.kind, OpKind::Convert { .. });
        let Some(site) = site(op, &self.definitions).filter(|_| !is_conversion) else {
            return Ok(());
        };
        for (position, &operand) in op.operands.iter().enumerate() {
            let layout =
                operand_layout(op, site, position, &self.kernel.values, self.plan.thread_bits);
            layout.map_or(Ok(()), |layout| self.reads(operand, layout, op.at))?;
        }
        Ok(())
    }

    fn passes(&self, sources: &[Value], receivers: &[Value], at: Location) -> Verdict {
        let mut pairs = sources.iter().zip(receivers);
        pairs.try_for_each(|(&source, &receiver)| {
            self.reads(source, self.kernel.values.layout(receiver), at)
        })
    }

    /// Each thread has, or can compute, its elements of `value` under `layout`.
    fn reads(&self, value: Value, layout: Layout, at: Location) -> Verdict {
        if self.definitions.is_formula(value) {
            return Ok(());
        }
        let (root, map) = self.definitions.root(value);
        let among_threads = |layout: Layout| layout.in_strips(&[], self.plan.thread_bits);
        let wanted = among_threads(layout.project(&map));
        if let Some(formula) = self.definitions.broadcast_formula(root) {
            return formula.operands.iter().try_for_each(|&part| self.reads(part, wanted, at));
        }
        match among_threads(self.kernel.values.layout(root)) {
            held if held == wanted => Ok(()),
            held => violation(
                at,
                format!("%{} is in {held:?}, and is read in {wanted:?}", root.index()),
            ),
        }
    }

    fn room(&self, op: &Op) -> Verdict {
        let needed = scratch_bytes(op, &self.definitions, self.plan.thread_bits) as usize;
        if op.scratch.len() < needed {
            return violation(
                op.at,
                format!("`{}` needs {needed} bytes of scratch space", op.kind),
            );
        }
        let is_homeless = |&id: &BufferId| {
            let buffer = &self.kernel.buffers[id];
            buffer.offset.is_none() || buffer.is_channel(id) && buffer.mbarriers.is_none()
        };
        op.buffer()
            .filter(is_homeless)
            .map_or(Ok(()), |id| violation(op.at, format!("buffer {id} is not allocated")))
    }
}
