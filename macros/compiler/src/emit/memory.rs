//! Loads, stores and copies.

use super::Emitter;
use super::number::bare;
use super::registers::{Form, Registers};
use super::writer::emit;
use crate::codegen_plan::{
    AccessPlan, Address, Bit, CopyForm, Cursor, Edge, Elements, Sweep, THREAD, Transfer, Var,
    WholeTile,
};
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::Layout;

impl Emitter<'_> {
    pub(super) fn access(&mut self, op: &Op, access: &Access) {
        let AccessPlan { vectors, is_read, whole_tile, transfer } = self.select.access(op, access);
        if is_read {
            let plain = if access.shape.is_scalar() { Form::Scalar } else { Form::Array };
            let form = if vectors.j.bits > 0 { Form::Packed } else { plain };
            self.declare_as(op.result(), &vectors.order, form);
        }
        self.out.line("{");
        let (argument, base) = (self.argument(access.argument), self.scalar(op.memory().base));
        emit!(self, "auto* const base = tk::advance({argument}.data, {});", bare(&base));
        if access.is_checked {
            self.out.line("bool strays = false;");
        }
        if let Action::Atomic { acquires, releases, .. } = access.action {
            self.require(Feature::Atomics);
            self.fence_if(releases, op.layout());
            self.transfer(op, access, &vectors, &transfer);
            self.fence_if(acquires, op.layout());
        } else if let Some(WholeTile { coverage, unmasked, transfer: whole }) = whole_tile {
            emit!(self, "if (TK_MOSTLY({})) {{", self.coverage(&coverage));
            self.transfer(&unmasked, access, &vectors, &whole);
            self.out.line("} else {");
            self.transfer(op, access, &vectors, &transfer);
            self.out.close();
        } else {
            self.transfer(op, access, &vectors, &transfer);
        }
        if access.is_checked {
            let report = self.report(Fault::OutOfBounds(access.argument), op.at);
            emit!(self, "if (TK_RARELY(strays)) {report}");
        }
        self.out.close();
    }

    pub(super) fn prefetch_row(&mut self, op: &Op, argument: usize, eviction: Eviction) {
        let [base, length] = [0, 1].map(|position| self.scalar(op.operands[position]));
        let row = format!("tk::advance({}.data, {})", self.argument(argument), bare(&base));
        let call =
            format!("tk::prefetch_row<{}>({row}, {})", eviction_name(eviction), bare(&length));
        emit!(self, "if (launch.prefetches && {THREAD} == 0) {call};");
    }

    fn transfer(&mut self, op: &Op, access: &Access, vectors: &Sweep, transfer: &Transfer) {
        match transfer {
            &Transfer::Atomics(atomic) => self.atomic(op, atomic, vectors),
            Transfer::Vectors { guard, otherwise: None } => {
                self.move_vectors(op, access, vectors, guard.edges.as_deref())
            }
            Transfer::Vectors { guard, otherwise: Some(elements) } => {
                self.open_guard(op, access, guard, vectors);
                self.move_vectors(op, access, vectors, guard.edges.as_deref());
                self.else_by_elements(op, access, vectors, elements);
                self.out.close();
            }
            Transfer::Shifted { aligned, shifts } => {
                self.open_guard(op, access, aligned, vectors);
                self.move_vectors(op, access, vectors, None);
                self.out.line("} else {");
                self.move_shifted(op, access, vectors, shifts);
                self.out.close();
            }
            Transfer::Rotated(rotation) => self.move_rotated(op, access, vectors, rotation),
        }
    }

    fn move_vectors(&mut self, op: &Op, access: &Access, sweep: &Sweep, edges: Option<&[Edge]>) {
        let (head, value) = (sweep.head(), self.vector(op.value(), &sweep.cursor, sweep.j));
        let call = || self.call(op, access, &head, &value);
        let statement = match (access.action, self.result_of(op)) {
            (Action::CpAsync(_), _) => self.copy(op, access, &head, sweep.j.bits, &value, edges),
            (_, Some(result)) if result.form == Form::Packed => {
                format!("{}.set({}, {});", result.name, result.index(&head), call())
            }
            (_, Some(result)) => format!("{} = {}[0];", result.at(&head), call()),
            (_, None) => format!("{};", call()),
        };
        // Each access follows its own check, so that few predicates are live at once.
        let statement = match self.bounds_check(op, &head) {
            Some(check) => format!("{{ {check} {statement} }}"),
            None => statement,
        };
        self.out.each(&[sweep.i], &statement);
    }

    /// The copy into shared memory of the vector at `head`, which has 2 to the power `bits` elements.
    fn copy(
        &self,
        op: &Op,
        access: &Access,
        head: &Cursor,
        bits: u32,
        value: &str,
        edges: Option<&[Edge]>,
    ) -> String {
        let buffer = op.buffer().expect("a copy has a buffer");
        let (offset, on) =
            (self.buffer_offset(buffer, op.slot(), head), self.is_on(op, head, None));
        let each = self.kernel.arguments[access.argument].element.bytes();
        let (size, ends) = (each << bits, format!("{offset}, {}", self.address(op, head)));
        let statement = match CopyForm::of(size, edges) {
            CopyForm::Synchronous => {
                format!("tk::write_shared({offset}, {});", self.call(op, access, head, value))
            }
            CopyForm::Predicated => format!("tk::copy_async_if<{size}>({ends}, {on});"),
            CopyForm::Sized(edges) => {
                let length = self.least_length(edges, 1 << bits);
                format!("tk::copy_async<{size}>({ends}, ({on}) ? {length} * {each} : 0);")
            }
            CopyForm::Branching => format!(
                "{{ if ({on}) tk::copy_async<{size}>({ends}, {size}); else tk::write_shared({offset}, {value}); }}"
            ),
        };
        self.by_owner(op.layout(), &statement)
    }

    /// The branch on which a guard fails.
    pub(super) fn else_by_elements(
        &mut self,
        op: &Op,
        access: &Access,
        vectors: &Sweep,
        elements: &Elements,
    ) {
        self.out.line("} else {");
        match elements {
            Elements::Unrolled(sweep) => self.move_vectors(op, access, sweep, None),
            Elements::Rolled => self.roll_elements(op, access, vectors),
        }
    }

    fn roll_elements(&mut self, op: &Op, access: &Access, vectors: &Sweep) {
        let (Sweep { cursor, i, j, order }, element) =
            (vectors, self.kernel.arguments[access.argument].element);
        let (count, first) =
            (j.count(), Cursor([vec![Bit::ZERO; j.bits as usize], i.all()].concat()).number());
        let value = if access.only_writes() {
            emit!(self, "tk::Packed<{}, {}> left;", element.name(), 1 << order.len());
            let vector = self.vector(op.value(), cursor, *j);
            self.out.each(&[*i], &format!("left.set({first}, {vector});"));
            format!("left.pop<{count}>({first})")
        } else {
            format!("tk::repeat<1>({})", bare(&self.element(op.value(), cursor)))
        };
        let call = self.call(op, access, cursor, &value);
        let statement = match (access.action, self.result_of(op)) {
            (Action::CpAsync(_), _) => self.copy(op, access, cursor, 0, &value, None),
            (_, Some(result)) => {
                emit!(self, "{} = {{}};", result.name);
                format!("{}.push<{count}>({first}, {call});", result.name)
            }
            (_, None) => format!("{call};"),
        };
        emit!(self, "TK_ROLLED for (i32 j = 0; j < {count}; j++) {{");
        self.check_bounds(op, cursor, *i);
        self.out.each(&[*i], &statement);
        self.out.close();
    }

    pub(super) fn result_of(&self, op: &Op) -> Option<Registers> {
        self.registers.get(*op.results.first()?).cloned()
    }

    /// The store or addition of `value` at `cursor`, or else the load that gives `value` where it is masked.
    fn call(&self, op: &Op, access: &Access, cursor: &Cursor, value: &str) -> String {
        let can_change = self.kernel.arguments[access.argument].kind.is_writable();
        let on =
            self.is_on(op, cursor, self.is_owner(op.layout()).filter(|_| can_change).as_deref());
        let function = match access.action {
            Action::Load | Action::CpAsync(_) => "load",
            Action::Store => "store",
            Action::Atomic { .. } => "add",
        };
        let hint = ["", "<tk::evict_first>", "<tk::evict_last>"][access.eviction as usize];
        format!("tk::{function}{hint}({}, {on}, {value})", self.address(op, cursor))
    }

    pub(super) fn by_owner(&self, layout: Layout, statement: &str) -> String {
        self.is_owner(layout)
            .map_or(statement.to_owned(), |owner| format!("if ({owner}) {statement}"))
    }

    pub(super) fn check_bounds(&mut self, op: &Op, cursor: &Cursor, i: Var) {
        self.bounds_check(op, cursor).inspect(|check| self.out.each(&[i], check));
    }

    fn bounds_check(&self, op: &Op, cursor: &Cursor) -> Option<String> {
        op.access().filter(|access| access.is_checked)?;
        let [mask, inside] =
            [op.memory().mask, op.memory().inside].map(|part| self.element(part, cursor));
        Some(format!("strays |= {mask} & !{inside};"))
    }

    /// Whether this thread makes the access at `cursor`.
    pub(super) fn is_on(&self, op: &Op, cursor: &Cursor, owner: Option<&str>) -> String {
        let masks = self.select.masks(op).map(|mask| self.element(mask, cursor));
        let terms: Vec<String> = masks.chain(owner.map(str::to_owned)).collect();
        if terms.is_empty() { "true".to_owned() } else { bare(&terms.join(" && ")).to_owned() }
    }

    /// The condition that this thread holds the first copy of its elements, if there are copies.
    pub(super) fn is_owner(&self, layout: Layout) -> Option<String> {
        let copies = layout.copy_mask(self.select.thread.bits);
        (copies != 0).then(|| format!("({THREAD} & {copies}) == 0"))
    }

    pub(super) fn address(&self, op: &Op, cursor: &Cursor) -> String {
        let offset = op.memory().offset;
        let Address { parts, steps } = self.select.address(offset, cursor);
        let parts = parts.iter().map(|part| self.element(offset, part));
        let all = parts.chain(steps.map(|steps| steps.sum()));
        all.fold("base".to_owned(), |from, step| format!("tk::advance({from}, {})", bare(&step)))
    }
}

pub(super) fn eviction_name(eviction: Eviction) -> &'static str {
    ["tk::evict_normal", "tk::evict_first", "tk::evict_last"][eviction as usize]
}
