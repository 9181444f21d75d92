//! Loads, stores and copies: by vectors where their guard holds, else by elements.

use super::Emitter;
use super::cursor::{Cursor, THREAD, bare};
use super::guard::Guard;
use super::registers::{Form, Sweep};
use super::writer::emit;
use crate::analysis::Contiguity;
use crate::ir::*;
use crate::layout::Layout;

impl Emitter<'_> {
    pub(super) fn access(&mut self, op: &Op, access: &Access) {
        let contiguity =
            Contiguity::of(op, access, self.kernel, &self.patterns, self.plan.has_vectors);
        let vectors = self.sweep(op.layout, access.shape, contiguity.vector(op.layout));
        if let Some(&result) = op.results.first().filter(|result| self.uses[result.index()] > 0) {
            let plain = if access.shape.is_scalar() { Form::Scalar } else { Form::Array };
            self.declare_as(
                result,
                &vectors.order,
                if vectors.j.bits > 0 { Form::Packed } else { plain },
            );
        }
        self.out.line("{");
        let data = format!("{}.data", self.argument(access.argument));
        emit!(
            self,
            "auto* const base = tk::advance({data}, {});",
            bare(&self.scalar(op.operands[0]))
        );
        if access.is_checked {
            self.out.line("bool strays = false;");
        }
        match access.action {
            Action::Atomic { op: atomic, acquires, releases } => {
                self.atomic(op, atomic, [releases, acquires], &vectors)
            }
            _ => self.transfer(op, access, &vectors),
        }
        if access.is_checked {
            let report = self.report(Fault::OutOfBounds(access.argument), op.at);
            emit!(self, "if (strays) {report}");
        }
        self.out.close();
    }

    fn transfer(&mut self, op: &Op, access: &Access, vectors: &Sweep) {
        let fills_with_zeros =
            matches!(access.action, Action::Copy(_)) && self.definitions.is_zero(op.operands[4]);
        let mut guard = Guard { lengths: fills_with_zeros.then(Vec::new), ..Guard::default() };
        if vectors.j.bits > 0 {
            self.guard_alignment(op, access.argument, vectors, &mut guard);
            self.guard_mask(
                op.operands[2],
                &vectors.cursor,
                vectors,
                !access.is_checked,
                &mut guard,
            );
            self.guard_mask(op.operands[3], &vectors.cursor, vectors, false, &mut guard);
        }
        if guard.always_holds() {
            return self.move_each(op, access, vectors, guard.lengths);
        }
        self.open_guard(&guard, vectors);
        self.move_each(op, access, vectors, guard.lengths);
        self.out.line("} else {");
        let mut elements = self.sweep(op.layout, access.shape, &[]);
        elements.i = elements.cursor.count(elements.i.name, &vectors.order);
        self.move_each(op, access, &elements, None);
        self.out.close();
    }

    fn move_each(&mut self, op: &Op, access: &Access, sweep: &Sweep, lengths: Option<Vec<String>>) {
        let head = sweep.head();
        self.check_bounds(op, sweep);
        let (address, value) =
            (self.address(op, &head), self.vector(op.operands[4], &sweep.cursor, sweep.j));
        let eviction =
            ["tk::evict_normal", "tk::evict_first", "tk::evict_last"][access.eviction as usize];
        let hint = if access.eviction == Eviction::Normal {
            String::new()
        } else {
            format!("<{eviction}>")
        };
        let is_read_only = !self.kernel.arguments[access.argument].kind.is_writable();
        let owner = self.is_owner(op.layout);
        let on = self.is_on(op, &head, owner.as_deref().filter(|_| !is_read_only));
        let load = format!("tk::load{hint}({address}, {on}, {value})");
        let statement = match (
            access.action,
            op.results.first().and_then(|&result| self.registers.get(result)),
        ) {
            (Action::Store, _) => format!("tk::store{hint}({address}, {on}, {value});"),
            (Action::Copy(buffer), _) => {
                let offset = self.buffer_offset(buffer, op.operands[5], &head);
                let copy = |bytes: &str| {
                    format!("tk::copy_async<{eviction}>({offset}, {address}, {bytes});")
                };
                let (count, size) =
                    (sweep.j.count(), self.kernel.arguments[access.argument].element.bytes());
                let statement = match lengths {
                    _ if sweep.j.bits == 0 => format!("tk::write_shared({offset}, {load});"),
                    Some(lengths) => {
                        let length = lengths.iter().fold(count.to_string(), |least, length| {
                            format!("tk::min({length}, {least})")
                        });
                        copy(&format!("({on}) ? {length} * {size} : 0"))
                    }
                    None => format!(
                        "{{ if ({on}) {} else tk::write_shared({offset}, {value}); }}",
                        copy("16")
                    ),
                };
                owner.map_or(statement.clone(), |owner| format!("if ({owner}) {statement}"))
            }
            (_, Some(result)) if result.form == Form::Packed => {
                format!("{}.set({}, {load});", result.name, result.index(&head))
            }
            (_, Some(result)) => format!("{} = {load}[0];", result.at(&head)),
            (_, None) => return,
        };
        self.out.each(&[sweep.i], &statement);
    }

    pub(super) fn check_bounds(&mut self, op: &Op, sweep: &Sweep) {
        if op.access().is_some_and(|access| access.is_checked) {
            let [mask, inside] =
                [2, 3].map(|operand| self.element(op.operands[operand], &sweep.head()));
            self.out.each(&[sweep.i], &format!("strays |= {mask} && !{inside};"));
        }
    }

    /// Whether this thread makes the access at `cursor`.
    pub(super) fn is_on(&self, op: &Op, cursor: &Cursor, owner: Option<&str>) -> String {
        let masks = op.operands[2..4].iter().map(|&mask| self.element(mask, cursor));
        let terms: Vec<String> =
            masks.chain(owner.map(str::to_owned)).filter(|term| term != "true").collect();
        if terms.is_empty() { "true".to_owned() } else { bare(&terms.join(" && ")).to_owned() }
    }

    /// The condition that this thread holds the first copy of its elements, if there are copies.
    pub(super) fn is_owner(&self, layout: Layout) -> Option<String> {
        let copies = layout.copy_mask(self.plan.thread_bits);
        (copies != 0).then(|| format!("({THREAD} & {copies}) == 0"))
    }

    pub(super) fn address(&self, op: &Op, cursor: &Cursor) -> String {
        let (constant, rest) = self.peel_steps(op.operands[1], cursor);
        let advanced = |from: String, by: &str| {
            if matches!(by, "0" | "0ull") {
                from
            } else {
                format!("tk::advance({from}, {})", bare(by))
            }
        };
        advanced(advanced("base".to_owned(), &self.element(op.operands[1], &rest)), &constant)
    }
}
