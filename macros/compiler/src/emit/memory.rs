//! Loads, stores and copies: by vectors where their guard holds, else by elements.

use super::Emitter;
use super::cursor::{Bit, Cursor, THREAD, Var, WITHIN, bare};
use super::guard::{Guard, least_length};
use super::registers::{Form, Registers, Sweep};
use super::writer::emit;
use crate::analysis::Contiguity;
use crate::headers::Feature;
use crate::ir::*;
use crate::layout::{Layout, MIN_COPY_BYTES};
use crate::plan::Vectors;

impl Emitter<'_> {
    pub(super) fn access(&mut self, op: &Op, access: &Access) {
        let contiguity = Contiguity::planned(op, access, self.kernel, &self.axis_info, self.plan);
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
            bare(&self.scalar(op.memory().base))
        );
        let lanes = contiguity.shifting_lanes(access, self.kernel, op.layout);
        if access.is_checked {
            self.out.line("bool strays = false;");
        }
        match access.action {
            Action::Atomic { op: atomic, acquires, releases } => {
                self.require(Feature::Atomics);
                self.fence_if(releases, op.layout);
                match vectors.j.bits {
                    0 => self.atomic(op, atomic, &vectors),
                    _ => self.transfer(op, access, &vectors, None),
                }
                self.has_vector_atomics |= vectors.j.bits > 0;
                self.fence_if(acquires, op.layout);
            }
            _ => match self.whole_tile_test(op, access, &vectors) {
                Some(is_full) => {
                    let mut unmasked = op.clone();
                    unmasked.set_memory(MemoryOperands { mask: op.memory().inside, ..op.memory() });
                    emit!(self, "if (TK_MOSTLY({is_full})) {{");
                    self.transfer(&unmasked, access, &vectors, lanes);
                    self.out.line("} else {");
                    self.transfer(op, access, &vectors, lanes);
                    self.out.close();
                }
                None => self.transfer(op, access, &vectors, lanes),
            },
        }
        if access.is_checked {
            let report = self.report(Fault::OutOfBounds(access.argument), op.at);
            emit!(self, "if (TK_RARELY(strays)) {report}");
        }
        self.out.close();
    }

    /// Where masks cost as much as the access itself: the condition under which there is no need.
    fn whole_tile_test(&self, op: &Op, access: &Access, vectors: &Sweep) -> Option<String> {
        let is_dear = match access.action {
            Action::CpAsync(_) => !self.definitions.is_zero(op.value()),
            _ => {
                self.plan.vectors == Vectors::Shifted && vectors.j.bits == 0 && vectors.i.bits >= 2
            }
        };
        let is_masked = self.kernel.values.is_tile(op.memory().mask);
        (is_dear && is_masked && !access.is_checked)
            .then(|| self.all_true(op.memory().mask))
            .flatten()
    }

    /// `lanes` are those that work together, if its vectors can be shifted.
    fn transfer(&mut self, op: &Op, access: &Access, vectors: &Sweep, lanes: Option<u32>) {
        let fills_with_zeros =
            matches!(access.action, Action::CpAsync(_)) && self.definitions.is_zero(op.value());
        let mut guard = Guard { lengths: fills_with_zeros.then(Vec::new), ..Guard::default() };
        if vectors.j.bits > 0 {
            self.guard_alignment(op, access.argument, vectors, &mut guard);
            // An argument with little of the traffic is not worth the registers.
            let is_major =
                self.plan.vectors == Vectors::Shifted || self.plan.is_aligned(access.argument);
            if let Some(lanes) = lanes.filter(|_| is_major && !guard.always_holds()) {
                return self.transfer_shifting(op, access, vectors, lanes, guard);
            }
            self.guard_masks(op, access, vectors, &mut guard);
        }
        if guard.always_holds() {
            return self.move_vectors(op, access, vectors, guard.lengths);
        }
        self.has_sized_copies |=
            matches!(access.action, Action::CpAsync(_)) && !guard.once.is_empty();
        self.open_guard(&guard, vectors, false);
        self.move_vectors(op, access, vectors, guard.lengths);
        self.out.line("} else {");
        self.move_elements(op, access, vectors);
        self.out.close();
    }

    pub(super) fn move_vectors(
        &mut self,
        op: &Op,
        access: &Access,
        sweep: &Sweep,
        lengths: Option<Vec<String>>,
    ) {
        let (head, value) = (sweep.head(), self.vector(op.value(), &sweep.cursor, sweep.j));
        let call = self.call(op, access, &head, &value);
        let statement = match (access.action, self.result_of(op)) {
            (Action::CpAsync(buffer), _) => {
                self.has_sized_copies |=
                    sweep.j.bits > 0 && lengths.as_ref().is_none_or(|lengths| !lengths.is_empty());
                let (offset, on) =
                    (self.buffer_offset(buffer, op.slot(), &head), self.is_on(op, &head, None));
                let each = self.kernel.arguments[access.argument].element.bytes();
                let (size, ends) =
                    (each << sweep.j.bits, format!("{offset}, {}", self.address(op, &head)));
                let statement = match lengths {
                    _ if size < MIN_COPY_BYTES => format!("tk::write_shared({offset}, {call});"),
                    Some(lengths) if lengths.is_empty() => {
                        format!("tk::copy_async_if<{size}>({ends}, {on});")
                    }
                    Some(lengths) => {
                        let length = least_length(&lengths, sweep);
                        format!("tk::copy_async<{size}>({ends}, ({on}) ? {length} * {each} : 0);")
                    }
                    None => format!(
                        "{{ if ({on}) tk::copy_async<{size}>({ends}, {size}); else tk::write_shared({offset}, {value}); }}"
                    ),
                };
                self.by_owner(op.layout, &statement)
            }
            (_, Some(result)) if result.form == Form::Packed => {
                format!("{}.set({}, {call});", result.name, result.index(&head))
            }
            (_, Some(result)) => format!("{} = {call}[0];", result.at(&head)),
            (_, None) => format!("{call};"),
        };
        // Each access follows its own check, so that few predicates are live at once.
        let statement = match self.bounds_check(op, &head) {
            Some(check) => format!("{{ {check} {statement} }}"),
            None => statement,
        };
        self.out.each(&[sweep.i], &statement);
    }

    /// A kernel gets the registers of its neediest path, so this rare one takes an element of each
    /// vector at a time, in a rolled loop, wherever that needs no register to be indexed.
    pub(super) fn move_elements(&mut self, op: &Op, access: &Access, vectors: &Sweep) {
        let (Sweep { cursor, i, j, order }, element) =
            (vectors, self.kernel.arguments[access.argument].element);
        let is_store = access.action == Action::Store || access.only_adds;
        let is_known = |&value: &Value| !self.indexes_registers(value, cursor);
        let MemoryOperands { offset, mask, inside, .. } = op.memory();
        if !([offset, mask, inside].iter().all(is_known) && (is_store || is_known(&op.value())))
            || element.bytes() << j.bits < 4
        {
            let mut elements = self.sweep(op.layout, access.shape, &[]);
            elements.i = elements.cursor.count(i.name, order);
            return self.move_vectors(op, access, &elements, None);
        }
        let (count, first) =
            (j.count(), Cursor([vec![Bit::ZERO; j.bits as usize], i.all()].concat()).number());
        let mut value = format!("tk::repeat<1>({})", bare(&self.element(op.value(), cursor)));
        if is_store {
            emit!(self, "tk::Packed<{}, {}> left;", element.name(), 1 << order.len());
            self.out.each(
                &[*i],
                &format!("left.set({first}, {});", self.vector(op.value(), cursor, *j)),
            );
            value = format!("left.pop<{count}>({first})");
        }
        let call = self.call(op, access, cursor, &value);
        let statement = match (access.action, self.result_of(op)) {
            (Action::CpAsync(buffer), _) => {
                let offset = self.buffer_offset(buffer, op.slot(), cursor);
                self.by_owner(op.layout, &format!("tk::write_shared({offset}, {call});"))
            }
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

    /// Whether going through a vector of `value` goes through registers.
    fn indexes_registers(&self, value: Value, cursor: &Cursor) -> bool {
        let (root, cursor) = self.resolve(value, cursor);
        match self.definitions.broadcast_formula(root) {
            Some(op) => op.operands.iter().any(|&part| self.indexes_registers(part, &cursor)),
            None => !self.definitions.is_formula(root) && cursor.mask_of(WITHIN) != 0,
        }
    }

    pub(super) fn result_of(&self, op: &Op) -> Option<Registers> {
        self.registers.get(*op.results.first()?).cloned()
    }

    /// The store or addition of `value` at `cursor`, or else the load that gives `value` where it is masked.
    fn call(&self, op: &Op, access: &Access, cursor: &Cursor, value: &str) -> String {
        let can_change = self.kernel.arguments[access.argument].kind.is_writable();
        let on = self.is_on(op, cursor, self.is_owner(op.layout).filter(|_| can_change).as_deref());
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
        let masks =
            [op.memory().mask, op.memory().inside].into_iter().filter(|&mask| !self.is_true(mask));
        let terms: Vec<String> =
            masks.map(|mask| self.element(mask, cursor)).chain(owner.map(str::to_owned)).collect();
        if terms.is_empty() { "true".to_owned() } else { bare(&terms.join(" && ")).to_owned() }
    }

    /// Whether `mask` is the constant `true`.
    fn is_true(&self, mask: Value) -> bool {
        let maker = self.definitions.op(self.definitions.root(mask).0);
        maker.is_some_and(|op| op.kind == OpKind::Constant(1))
    }

    /// The condition that this thread holds the first copy of its elements, if there are copies.
    pub(super) fn is_owner(&self, layout: Layout) -> Option<String> {
        let copies = layout.copy_mask(self.plan.thread_bits);
        (copies != 0).then(|| format!("({THREAD} & {copies}) == 0"))
    }

    /// The thread's share of an offset comes first, so that the rest can be an instruction's
    /// immediate, or at least the same in every thread.
    pub(super) fn address(&self, op: &Op, cursor: &Cursor) -> String {
        let (offset, (constant, rest)) =
            (op.memory().offset, self.peel_steps(op.memory().offset, cursor));
        let of_thread = rest.map(|bit| if bit.is_of(THREAD) { bit } else { Bit::ZERO });
        let parts = match of_thread != rest && self.is_linear(offset) {
            true => {
                vec![of_thread, rest.map(|bit| if bit.is_of(THREAD) { Bit::ZERO } else { bit })]
            }
            false => vec![rest],
        };
        let parts = parts.iter().filter(|part| !self.is_zero_at(offset, part));
        let steps = parts.map(|part| self.element(offset, part)).chain(constant);
        steps.fold("base".to_owned(), |from, step| format!("tk::advance({from}, {})", bare(&step)))
    }

    /// Whether each bit of an element's number adds its own amount to `value`, starting from zero.
    pub(super) fn is_linear(&self, value: Value) -> bool {
        let Some(op) = self.definitions.op(value).filter(|_| self.definitions.is_formula(value))
        else {
            return false;
        };
        let is_linear = |operand: usize| self.is_linear(op.operands[operand]);
        match op.kind {
            OpKind::Arange => true,
            OpKind::Map(ElementOp::Add) => is_linear(0) && is_linear(1),
            OpKind::Map(ElementOp::Mul) => {
                is_linear(0) && !self.kernel.values.is_tile(op.operands[1])
            }
            OpKind::Cast => {
                is_linear(0)
                    && self.ty(value).element == Element::U64
                    && self.axis_info.of(op.source()).is_exact
            }
            _ => op.kind.is_view() && is_linear(0),
        }
    }
}
