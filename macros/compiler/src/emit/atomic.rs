//! Atomics: once for each element, by its owner.

use super::Emitter;
use super::cursor::bare;
use super::expression::literal;
use super::registers::Sweep;
use super::writer::emit;
use crate::ir::*;

impl Emitter<'_> {
    /// `fences` says whether one goes before, and whether one goes after.
    pub(super) fn atomic(&mut self, op: &Op, atomic: Atomic, fences: [bool; 2], sweep: &Sweep) {
        let name =
            ["add", "min", "max", "and", "or", "xor", "swap", "compare_and_swap"][atomic as usize];
        let values: Vec<String> = op.operands[4..]
            .iter()
            .map(|&value| bare(&self.element(value, &sweep.cursor)).to_owned())
            .collect();
        let call = format!(
            "tk::atomic_{name}({}, {})",
            self.address(op, &sweep.cursor),
            values.join(", ")
        );
        let owner = self.is_owner(op.layout);
        let on = self.is_on(op, &sweep.cursor, owner.as_deref());
        let statement = match self.registers.get(op.results[0]) {
            Some(old) => format!(
                "{} = {on} ? {call} : {};",
                old.at(&sweep.cursor),
                literal(self.ty(op.results[0]).element, 0)
            ),
            None => format!("if ({on}) {call};"),
        };
        let fence = self.by_owner(op.layout, "tk::fence();");
        self.check_bounds(op, &sweep.cursor, sweep.i);
        if fences[0] {
            emit!(self, "{fence}");
        }
        self.out.each(&[sweep.i], &statement);
        if fences[1] {
            emit!(self, "{fence}");
        }
    }
}
