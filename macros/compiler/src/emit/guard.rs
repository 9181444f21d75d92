//! The tests before an access by vectors.

use super::Emitter;
use super::number::bare;
use super::writer::emit;
use crate::codegen_plan::{Condition, Coverage, Edge, Guard, Sweep};
use crate::ir::*;

impl Emitter<'_> {
    /// Opens the branch on which `guard` holds.
    pub(super) fn open_guard(&mut self, op: &Op, access: &Access, guard: &Guard, sweep: &Sweep) {
        let once: Vec<String> =
            guard.once.iter().map(|each| self.condition(op, access, each, sweep)).collect();
        let mut holds = if once.is_empty() { "true".to_owned() } else { once.join(" && ") };
        if guard.has_loops() {
            emit!(self, "bool whole = {holds};");
            for (conditions, vars) in
                [(&guard.each_vector, &[sweep.i][..]), (&guard.each_element, &[sweep.i, sweep.j])]
            {
                for condition in conditions {
                    let test = self.condition(op, access, condition, sweep);
                    self.out.each(vars, &format!("whole &= {};", bare(&test)));
                }
            }
            holds = "whole".to_owned();
        }
        if guard.by_warp {
            holds = format!("!tk::warp_any(!({holds}))");
        }
        emit!(self, "if (TK_MOSTLY({holds})) {{");
    }

    fn condition(&self, op: &Op, access: &Access, condition: &Condition, sweep: &Sweep) -> String {
        let count = sweep.j.count();
        match condition {
            Condition::BaseAligned => format!("tk::is_aligned<{count}>(base)"),
            Condition::Aligned(at) => format!("tk::is_aligned<{count}>({})", self.address(op, at)),
            Condition::Divisible(value, at) => {
                format!("{} % {count} == 0", self.element(*value, at))
            }
            Condition::Alike(mask, [a, b]) => {
                format!("{} == {}", self.element(*mask, a), self.element(*mask, b))
            }
            Condition::Surrounded { reach } => {
                let (argument, reach) = (self.argument(access.argument), reach.unwrap_or(0));
                format!("Shifts::can_load({argument}, base, {reach}, address, length)")
            }
        }
    }

    /// How many elements of a vector are on, if its first is.
    pub(super) fn least_length(&self, edges: &[Edge], most: u32) -> String {
        edges.iter().fold(most.to_string(), |least, Edge { limit, position, head }| {
            let (limit, position) = (self.element(*limit, head), self.element(*position, head));
            format!("tk::min(i32({limit} - {position}), {least})")
        })
    }

    pub(super) fn coverage(&self, conditions: &[Coverage]) -> String {
        let tests = conditions.iter().map(|condition| match *condition {
            Coverage::Holds(mask) => self.scalar(mask),
            Coverage::Exceeds(limit, most) => format!("{} > {most}", self.scalar(limit)),
        });
        tests.collect::<Vec<_>>().join(" && ")
    }
}
