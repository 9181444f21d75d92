//! Scopes, exits, and what is legal where.

use super::types::{is_well_placed, is_well_typed};
use super::{Verdict, violation};
use crate::ir::*;
use crate::target::{Target, WARP_THREADS, WARPGROUP_THREADS};

/// What the kernel declares beside its programs.
pub(super) fn declarations(kernel: &Kernel, target: Option<&Target>) -> Verdict {
    let (Options { warps, stages, .. }, at) = (kernel.options, Location(0));
    let most_warps = Target::PORTABLE.max_block_threads / WARP_THREADS;
    if warps.is_some_and(|warps| !warps.is_power_of_two() || warps > most_warps)
        || stages == Some(0)
    {
        return violation(at, format!("no block has {:?}", kernel.options));
    }
    if kernel.has_producer() && kernel.stage < Stage::Pipelined {
        return violation(at, format!("stage {:?} has no producer", kernel.stage));
    }
    if kernel
        .producers
        .iter()
        .any(|each| ![1, WARP_THREADS, WARPGROUP_THREADS].contains(&each.threads))
    {
        return violation(at, "a producer is a thread, a warp or a warpgroup".to_owned());
    }
    let needs_occupancy = kernel.has_producer() || target.is_some_and(|target| target.has_wgmma);
    if needs_occupancy && kernel.stage >= Stage::Scheduled && kernel.occupancy.is_none() {
        return violation(at, "its occupancy is not planned".to_owned());
    }
    match kernel.buffers.iter().position(|buffer| buffer.holds.index() >= kernel.values.len()) {
        Some(id) => violation(at, format!("buffer {id} holds no value")),
        None => Ok(()),
    }
}

/// No tile has an odd side.
pub(super) fn sides(kernel: &Kernel, program: &Block) -> Verdict {
    let mut verdict = Ok(());
    program.walk(&mut |op| {
        if op.results.iter().any(|&result| kernel.values.ty(result).shape.is_odd()) {
            verdict = violation(op.at, format!("`{}` has a side that is no power of two", op.kind));
        }
    });
    verdict
}

pub(super) fn program(
    kernel: &Kernel,
    target: Option<&Target>,
    role: WarpRole,
    program: &Block,
) -> Verdict {
    let (in_scope, (enclosing, operands, results)) =
        (vec![false; kernel.values.len()], Default::default());
    Walker { kernel, target, role, in_scope, enclosing, operands, results }
        .block(program, Location(0))
}

struct Walker<'a> {
    kernel: &'a Kernel,
    target: Option<&'a Target>,
    role: WarpRole,
    in_scope: Vec<bool>,
    enclosing: Vec<Construct>,
    /// The types of the current operation's. They are kept to save allocations.
    operands: Vec<Type>,
    results: Vec<Type>,
}

impl Walker<'_> {
    fn block(&mut self, block: &Block, at: Location) -> Verdict {
        self.define(&block.params, at)?;
        for op in &block.ops {
            self.uses(&op.operands, op.at)?;
            self.op(op)?;
            for inner in &op.blocks {
                let mut construct = op.construct();
                if !op.is_control() {
                    construct.results = inner.params[..op.results.len()].to_vec();
                }
                self.enclosing.push(construct);
                self.block(inner, op.at)?;
                self.enclosing.pop();
            }
            self.define(&op.results, op.at)?;
        }
        self.uses(&block.outputs, at)?;
        let destination = block.exit.destination(&self.enclosing);
        let is_lost = match block.exit {
            Exit::Break(_) => destination.is_none(),
            Exit::Continue(_) => {
                destination.is_none_or(|(depth, _)| !self.enclosing[depth].is_loop)
            }
            Exit::Yield | Exit::Return => false,
        };
        if is_lost || !self.can_pass(&block.outputs, block.exit.receivers(&self.enclosing)) {
            return violation(
                at,
                format!("{:?} cannot take {}", block.exit, self.list(&block.outputs)),
            );
        }
        self.forget(&block.params);
        for op in &block.ops {
            self.forget(&op.results);
        }
        Ok(())
    }

    fn op(&mut self, op: &Op) -> Verdict {
        let (kernel, kind, (first, last)) = (self.kernel, &op.kind, op.kind.stages());
        if (kernel.stage as u8) < first as u8 || kernel.stage as u8 > last as u8 {
            return violation(op.at, format!("`{kind}` is illegal in stage {:?}", kernel.stage));
        }
        if self.target.is_some_and(|target| !kind.suits_target(target)) {
            return violation(op.at, format!("the target has no `{kind}`"));
        }
        let has_tile =
            || op.operands.iter().chain(&op.results).any(|&value| kernel.values.is_tile(value));
        let is_one_thread = self.role == WarpRole::Producer(1);
        if !kind.suits_role(self.role) || is_one_thread && has_tile() {
            return violation(op.at, format!("a {:?} cannot run this `{kind}`", self.role));
        }
        for (types, values) in
            [(&mut self.operands, &op.operands), (&mut self.results, &op.results)]
        {
            types.clear();
            for &value in values {
                types.push(kernel.values.ty(value));
            }
        }
        let is_valid = is_well_typed(op, &self.operands, &self.results, kernel)
            && is_well_placed(op, kernel)
            && (!op.is_loop() || self.can_pass(op.carried().0, op.carried().1));
        if !is_valid {
            let (results, operands) = (self.list(&op.results), self.list(&op.operands));
            return violation(op.at, format!("`{kind}` cannot make {results} of {operands}"));
        }
        Ok(())
    }

    /// Whether control flow may hand `sources` to `receivers`. An accumulator that has landed will
    /// do for one in flight.
    fn can_pass(&self, sources: &[Value], receivers: &[Value]) -> bool {
        let values = &self.kernel.values;
        sources.len() == receivers.len()
            && sources.iter().zip(receivers).all(|(&source, &receiver)| {
                values.ty(source) == values.ty(receiver)
                    && matches!(
                        (values[source].space, values[receiver].space),
                        (Space::Registers, Space::Registers)
                            | (Space::Registers | Space::InFlight, Space::InFlight)
                    )
            })
    }

    fn uses(&self, values: &[Value], at: Location) -> Verdict {
        for value in values {
            if !self.in_scope[value.index()] {
                return violation(at, format!("%{} is used out of scope", value.index()));
            }
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value], at: Location) -> Verdict {
        for value in values {
            if std::mem::replace(&mut self.in_scope[value.index()], true) {
                return violation(at, format!("%{} is defined twice", value.index()));
            }
        }
        Ok(())
    }

    fn forget(&mut self, values: &[Value]) {
        for value in values {
            self.in_scope[value.index()] = false;
        }
    }

    fn list(&self, values: &[Value]) -> String {
        let describe = |&value: &Value| match &self.kernel.values[value] {
            info if info.space == Space::Registers => info.ty.to_string(),
            info => format!("{} {:?}", info.ty, info.space),
        };
        format!("({})", values.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}
