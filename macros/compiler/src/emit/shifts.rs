//! Loads and stores whose vectors may start off 16 bytes.

use super::Emitter;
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
        self.open_guard(&aligned, vectors, true);
        self.move_vectors(op, access, vectors, None);
        self.out.line("} else {");

        let mut guard = Guard { lengths: Some(Vec::new()), ..Guard::default() };
        self.guard_masks(op, access, vectors, &mut guard);
        let (head, is_store) = (vectors.head(), access.action == Action::Store);
        let owner = self.is_owner(op.layout).filter(|_| is_store);
        let (address, on) = (self.address(op, &head), self.is_on(op, &head, owner.as_deref()));
        let length = least_length(&guard.lengths.take().unwrap_or_default(), vectors);
        let value = self.vector(op.value(), &vectors.cursor, vectors.j);
        let arguments = format!("{address}, ({on}) ? {length} : 0, {value}");
        let hint = ["normal", "first", "last"][access.eviction as usize];
        let statement = if is_store {
            format!("tk::store_shifted<{lanes}, tk::evict_{hint}>({arguments});")
        } else {
            emit!(self, "const tk::Interior interior({});", self.argument(access.argument));
            guard.each_vector.push(format!("!({on}) | interior.has({address})"));
            let load = format!("tk::load_shifted<tk::evict_{hint}>({arguments})");
            match self.result_of(op) {
                Some(result) => format!("{}.set({}, {load});", result.name, result.index(&head)),
                None => format!("{load};"),
            }
        };
        self.open_guard(&guard, vectors, is_store);
        self.check_bounds(op, &head, vectors.i);
        self.out.each(&[vectors.i], &statement);
        if !guard.always_holds() {
            self.out.line("} else {");
            self.move_elements(op, access, vectors);
        }
        self.out.close();
        self.out.close();
    }
}
