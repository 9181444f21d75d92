//! Loads and stores whose vectors start off 16 bytes.

use super::Emitter;
use super::writer::emit;
use crate::codegen_plan::{Shifts, Sweep};
use crate::headers::Feature;
use crate::ir::*;

impl Emitter<'_> {
    pub(super) fn move_shifted(
        &mut self,
        op: &Op,
        access: &Access,
        vectors: &Sweep,
        Shifts { guard, otherwise, lanes, are_alike }: &Shifts,
    ) {
        self.require(Feature::Shifts);
        let (head, is_store) = (vectors.head(), access.action == Action::Store);
        let owner = self.is_owner(op.layout()).filter(|_| is_store);
        let (address, on) = (self.address(op, &head), self.is_on(op, &head, owner.as_deref()));
        let length =
            self.least_length(guard.edges.as_deref().unwrap_or_default(), vectors.j.count());
        let value = self.vector(op.value(), &vectors.cursor, vectors.j);
        let function = |part: String| format!("[&](i32 {}) {{ return {part}; }}", vectors.i.name);
        emit!(self, "const auto address = {};", function(address));
        emit!(self, "const auto length = {};", function(format!("({on}) ? {length} : 0")));
        emit!(
            self,
            "using Shifts = tk::Shifts<{}, {}, {are_alike}, tk::evict_{}>;",
            self.kernel.arguments[access.argument].element.name(),
            vectors.i.count(),
            ["normal", "first", "last"][access.eviction as usize]
        );
        self.open_guard(op, access, guard, vectors);
        self.check_bounds(op, &head, vectors.i);
        let arguments = format!("address, length, {}", function(value));
        match self.result_of(op) {
            _ if is_store => emit!(self, "Shifts::store<{lanes}>({arguments});"),
            Some(result) => emit!(self, "{} = Shifts::load({arguments});", result.name),
            None => emit!(self, "Shifts::load({arguments});"),
        }
        if let Some(elements) = otherwise {
            self.else_by_elements(op, access, vectors, elements);
        }
        self.out.close();
    }
}
