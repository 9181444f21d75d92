//! Loads and stores whose vectors may start off 16 bytes.

use super::Emitter;
use super::cursor::WITHIN;
use super::guard::{Guard, least_length};
use super::registers::Sweep;
use super::writer::emit;
use crate::headers::Feature;
use crate::ir::*;

impl Emitter<'_> {
    /// By plain vectors where the whole warp meets `aligned`, else by shifted ones, else by elements.
    pub(super) fn transfer_shifting(
        &mut self,
        op: &Op,
        access: &Access,
        vectors: &Sweep,
        lanes: u32,
        mut aligned: Guard,
    ) {
        self.require(Feature::Shifts);
        self.guard_masks(op, access, vectors, &mut aligned);
        let is_uniform = self.are_alike(op, vectors)
            && aligned.each_vector.is_empty()
            && aligned.each_element.is_empty();
        self.open_guard(&aligned, vectors, !is_uniform);
        self.move_vectors(op, access, vectors, None);
        self.out.line("} else {");

        let mut guard = Guard { lengths: Some(Vec::new()), ..Guard::default() };
        self.guard_masks(op, access, vectors, &mut guard);
        let (head, is_store) = (vectors.head(), access.action == Action::Store);
        let owner = self.is_owner(op.layout).filter(|_| is_store);
        let (address, on) = (self.address(op, &head), self.is_on(op, &head, owner.as_deref()));
        let length = least_length(&guard.lengths.take().unwrap_or_default(), vectors);
        let value = self.vector(op.value(), &vectors.cursor, vectors.j);
        let function = |part: String| format!("[&](i32 {}) {{ return {part}; }}", vectors.i.name);
        emit!(self, "const auto address = {};", function(address));
        emit!(self, "const auto length = {};", function(format!("({on}) ? {length} : 0")));
        let arguments = format!("address, length, {}", function(value));
        emit!(
            self,
            "using Shifts = tk::Shifts<{}, {}, {}, tk::evict_{}>;",
            self.kernel.arguments[access.argument].element.name(),
            vectors.i.count(),
            self.are_alike(op, vectors),
            ["normal", "first", "last"][access.eviction as usize]
        );
        let statement = if is_store {
            format!("Shifts::store<{lanes}>({arguments});")
        } else {
            let (argument, reach) = (self.argument(access.argument), self.reach(op).unwrap_or(0));
            guard
                .once
                .push(format!("Shifts::can_load({argument}, base, {reach}, address, length)"));
            let target =
                self.result_of(op).map_or(String::new(), |result| format!("{} = ", result.name));
            format!("{target}Shifts::load({arguments});")
        };
        self.open_guard(&guard, vectors, is_store);
        self.check_bounds(op, &head, vectors.i);
        self.out.line(&statement);
        if !guard.always_holds() {
            self.out.line("} else {");
            self.move_elements(op, access, vectors);
        }
        self.out.close();
        self.out.close();
    }

    /// The greatest offset of an access's elements, if that is known and none is negative.
    fn reach(&self, op: &Op) -> Option<u32> {
        let offset = Some(op.memory().offset).filter(|&offset| self.is_linear(offset))?;
        let info = self.axis_info.of(offset);
        info.steps.iter().try_fold(0u32, |sum, &step| sum.checked_add(step?.try_into().ok()?))
    }

    /// Whether all vectors of an access are equally far off 16 bytes.
    fn are_alike(&self, op: &Op, vectors: &Sweep) -> bool {
        self.axis_info.of(op.memory().offset).zeros_at(vectors.cursor.mask_of(WITHIN))
            >= vectors.j.bits
    }
}
