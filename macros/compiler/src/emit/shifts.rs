//! Loads and stores whose vectors start off 16 bytes.

use super::Emitter;
use super::memory::eviction_name;
use super::writer::emit;
use crate::codegen_plan::{Rotation, Shifts, Span, Sweep, Unrotated};
use crate::headers::Feature;
use crate::ir::*;

impl Emitter<'_> {
    pub(super) fn move_rotated(
        &mut self,
        op: &Op,
        access: &Access,
        vectors: &Sweep,
        Rotation { row, otherwise }: &Rotation,
    ) {
        self.require(Feature::Rotation);
        let turn = self.scalar(op.turn().expect("the access is rotated"));
        if otherwise.is_some() {
            let count = vectors.j.count();
            emit!(self, "if (TK_MOSTLY(tk::is_aligned<{count}>(tk::advance(base, {turn})))) {{");
        }
        let (size, is_store) = (1 << access.shape.bits(), access.action == Action::Store);
        let mask = self.span(&row.mask, self.is_owner(op.layout()).filter(|_| is_store), size);
        emit!(self, "const tk::Span mask{mask}, inside{};", self.span(&row.inside, None, size));
        if access.is_checked {
            self.out.line("strays = !inside.covers(mask);");
        }
        let value = self.vector(op.value(), &vectors.cursor, vectors.j);
        let [number, value] = [vectors.head().number(), value].map(|part| of_vector(vectors, part));
        let call = format!(
            "tk::Rotated<{}, {size}>::{}(base, {turn}, mask & inside, {number}, {value});",
            self.vector_parameters(access, vectors),
            if is_store { "store" } else { "load" },
        );
        match self.result_of(op) {
            Some(result) => emit!(self, "{} = {call}", result.name),
            None => self.out.line(&call),
        }
        match otherwise {
            Some(Unrotated::Shifts(shifts)) => {
                self.out.line("} else {");
                self.move_shifted(op, access, vectors, shifts);
            }
            Some(Unrotated::Elements(elements)) => {
                self.else_by_elements(op, access, vectors, elements)
            }
            None => return,
        }
        self.out.close();
    }

    /// The initialiser of a `tk::Span` in a tile of `size`. It is empty in all threads but the `owner`.
    fn span(&self, span: &Span, owner: Option<String>, size: u32) -> String {
        let fold = |function: &str, bounds: &[Value], from: u32| {
            let apply = |rest, &bound| format!("tk::{function}({}, {rest})", self.scalar(bound));
            bounds.iter().fold(from.to_string(), apply)
        };
        let (start, end) = (fold("max", &span.starts, 0), fold("min", &span.ends, size));
        let conditions = span.conditions.iter().map(|&each| self.scalar(each)).chain(owner);
        let end = conditions.fold(end, |end, condition| format!("({condition} ? {end} : 0)"));
        format!("{{{start}, {end}}}")
    }

    /// The element type, the number of a thread's vectors and the eviction, as template arguments.
    fn vector_parameters(&self, access: &Access, vectors: &Sweep) -> String {
        let element = self.kernel.arguments[access.argument].element.name();
        format!("{element}, {}, {}", vectors.i.count(), eviction_name(access.eviction))
    }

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
        let function = |part: String| of_vector(vectors, part);
        emit!(self, "const auto address = {};", function(address));
        emit!(self, "const auto length = {};", function(format!("({on}) ? {length} : 0")));
        let parameters = self.vector_parameters(access, vectors);
        emit!(self, "using Shifts = tk::Shifts<{parameters}, {are_alike}>;");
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

/// A lambda from a vector's number to `expression`.
fn of_vector(vectors: &Sweep, expression: String) -> String {
    format!("[&](i32 {}) {{ return {expression}; }}", vectors.i.name)
}
