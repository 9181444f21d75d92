//! Atomics: once for each element, by its owner.

use super::Emitter;
use super::expression::literal;
use super::number::bare;
use super::writer::emit;
use crate::codegen_plan::Sweep;
use crate::ir::*;
use crate::layout::Layout;

impl Emitter<'_> {
    pub(super) fn atomic(&mut self, op: &Op, atomic: Atomic, sweep: &Sweep) {
        let name =
            ["add", "min", "max", "and", "or", "xor", "swap", "compare_and_swap"][atomic as usize];
        let values: Vec<String> = op
            .values()
            .iter()
            .map(|&value| bare(&self.element(value, &sweep.cursor)).to_owned())
            .collect();
        let call = format!(
            "tk::atomic_{name}({}, {})",
            self.address(op, &sweep.cursor),
            values.join(", ")
        );
        let owner = self.is_owner(op.layout());
        let on = self.is_on(op, &sweep.cursor, owner.as_deref());
        let statement = match self.registers.get(op.result()) {
            Some(old) => format!(
                "{} = {on} ? {call} : {};",
                old.at(&sweep.cursor),
                literal(self.ty(op.result()).element, 0)
            ),
            None => format!("if ({on}) {call};"),
        };
        self.check_bounds(op, &sweep.cursor, sweep.i);
        self.out.each(&[sweep.i], &statement);
    }

    pub(super) fn fence_if(&mut self, is_wanted: bool, layout: Layout) {
        if is_wanted {
            emit!(self, "{}", self.by_owner(layout, "tk::fence();"));
        }
    }
}
