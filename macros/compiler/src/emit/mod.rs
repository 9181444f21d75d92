//! Writes a kernel as CUDA C.
//!
//! A tile in registers is an array, and an operation on it an unrolled loop. Views and formulas
//! leave no text of their own: they are expressions in their users' loops.

mod atomic;
mod control;
mod convert;
mod cursor;
mod dot;
mod expression;
mod guard;
mod memory;
mod print;
mod reduce;
mod registers;
mod scan;
mod shared;
mod writer;

use cursor::{THREAD, Var};
use registers::Registers;
use writer::{Writer, emit};

use crate::analysis::{Definitions, Patterns};
use crate::ir::*;
use crate::output::Lowering;
use crate::passes::Footprint;
use crate::plan::Plan;

struct Emitter<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan,
    definitions: Definitions<'a>,
    patterns: Patterns<'a>,
    uses: Vec<u32>,
    thread: Var,
    out: Writer,
    /// The values that have a variable.
    registers: ValueMap<Registers>,
    /// The values that are written out where they are used, though they are no formula.
    inlined: ValueMap<()>,
    enclosing: Vec<Target>,
    /// The labels that a `goto` names.
    jumps: Vec<String>,
    /// The statement that ends a program early.
    early_exit: &'static str,
    faults: Vec<(Fault, Location)>,
}

pub(crate) fn emit(kernel: &Kernel, plan: &Plan, footprint: Footprint) -> Lowering {
    let has_copies = kernel.body.any(&mut |op| op.kind == OpKind::CommitCopies);
    let mut emitter = Emitter {
        kernel,
        plan,
        definitions: Definitions::new(&kernel.body, &kernel.values),
        patterns: Patterns::new(kernel, &plan.needs),
        uses: kernel.body.count_uses(&kernel.values),
        thread: Var { name: THREAD, bits: plan.thread_bits },
        out: Writer::default(),
        registers: ValueMap::default(),
        inlined: ValueMap::default(),
        enclosing: Vec::new(),
        jumps: Vec::new(),
        early_exit: if has_copies { "return tk::copy_wait<0>();" } else { "return;" },
        faults: Vec::new(),
    };
    let entry = format!("{}_kernel", identifier(&kernel.name));
    emitter.signature(&entry);
    emit!(emitter, "const i32 {THREAD} = tk::thread_id() & {};", plan.threads() - 1);
    emitter.block(&kernel.body);
    emitter.out.close();

    let has_fp8_dot = kernel.body.any(&mut |op| {
        matches!(op.kind, OpKind::Dot { .. }) && kernel.values.ty(op.operands[0]).element.is_fp8()
    });
    Lowering {
        name: plan.name,
        entry,
        headers: crate::headers::needed_by(&emitter.out.text),
        cuda: emitter.out.text,
        needs: plan.needs.clone(),
        min_arch: kernel.options.min_arch.unwrap_or(80).max(if has_fp8_dot { 89 } else { 80 }),
        arch_specific: false,
        tensor_maps: Vec::new(),
        is_persistent: false,
        remarks: Vec::new(),
        threads: plan.threads(),
        shared_bytes: footprint.bytes,
        shared_users: footprint.users,
        fuses: kernel.options.fast_math,
        faults: emitter.faults,
    }
}

/// The shared memory that an operation needs while it runs.
pub(crate) fn scratch_bytes(op: &Op, definitions: &Definitions, thread_bits: u32) -> u32 {
    match op.kind {
        OpKind::Convert { .. } => convert::exchange(op, definitions, thread_bits)
            .map_or(0, |exchange| exchange.scratch_bytes()),
        OpKind::Reduce { axis } => {
            reduce::Partials::of(op, axis, definitions.values, thread_bits).bytes()
        }
        OpKind::Scan { axis, .. } => scan::scratch_bytes(op, axis, definitions.values, thread_bits),
        _ => 0,
    }
}

/// The letters, digits and single underscores of a Rust name. C reserves the rest.
fn identifier(name: &str) -> String {
    let words = name.trim_start_matches("r#").split(|c: char| !c.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("v{name}") }
}

impl<'a> Emitter<'a> {
    fn signature(&mut self, entry: &str) {
        emit!(
            self,
            "extern \"C\" __global__ void __launch_bounds__({}) {entry}(",
            self.plan.threads()
        );
        let mut parameters = vec!["const tk::Launch launch".to_owned()];
        for (position, argument) in self.kernel.arguments.iter().enumerate() {
            let constness = if argument.kind.is_writable() { "" } else { "const " };
            let (element, name) = (argument.element.name(), self.argument(position));
            parameters.push(match argument.kind {
                ArgumentKind::Scalar if argument.element == Element::Bool => continue,
                ArgumentKind::Scalar => format!("const {element} {name}"),
                ArgumentKind::Slice { .. } => {
                    format!("const tk::Slice<{constness}{element}> {name}")
                }
                ArgumentKind::Tensor { rank, .. } => {
                    format!("const tk::Tensor<{constness}{element}, {rank}> {name}")
                }
            });
        }
        emit!(self, "    {}) {{", parameters.join(",\n    "));
    }

    /// Names end in a way that no keyword, function or other name does.
    fn argument(&self, position: usize) -> String {
        format!("{}_a{position}", identifier(&self.kernel.arguments[position].name))
    }

    fn name(&self, value: Value) -> String {
        match &self.kernel.values[value].name {
            Some(name) => format!("{}_{}", identifier(name), value.index()),
            None => format!("v{}", value.index()),
        }
    }

    fn ty(&self, value: Value) -> Type {
        self.kernel.values.ty(value)
    }

    /// The statement that reports a fault.
    fn report(&mut self, fault: Fault, at: Location) -> String {
        self.faults.push((fault, at));
        format!("tk::report(launch, {});", self.faults.len())
    }

    fn ops(&mut self, block: &'a Block) {
        self.choose_inlined(block);
        for op in &block.ops {
            self.out.from(self.kernel.lines.get(op.at.0 as usize));
            self.op(op);
        }
    }

    fn op(&mut self, op: &'a Op) {
        match &op.kind {
            OpKind::Shared(_) | OpKind::Place(..) => {}
            OpKind::Memory(access) => self.access(op, access),
            OpKind::InlinePtx(text) => self.inline_ptx(op, text),
            OpKind::Split => self.split(op),
            OpKind::Join => self.join(op),
            &OpKind::Gather { axis } => self.gather(op, axis),
            &OpKind::Reduce { axis } => self.reduce(op, axis),
            &OpKind::Scan { axis, reverse } => self.scan(op, axis, reverse),
            OpKind::Dot { .. } => self.dot(op),
            OpKind::Convert { .. } => self.convert(op),
            &OpKind::Fill(buffer) => self.fill(op, buffer),
            OpKind::Assert(fault) => self.assert(op, fault),
            OpKind::Print(pieces) => self.print(op, pieces),
            OpKind::If => self.branch(op),
            &OpKind::For(label) => self.counted_loop(op, label),
            &OpKind::Loop(label) => self.open_loop(op, label),
            &OpKind::Scope(label) => self.scope(op, label),
            OpKind::CommitCopies => self.out.line("tk::copy_commit();"),
            OpKind::AwaitCopies(pending) => emit!(self, "tk::copy_wait<{pending}>();"),
            OpKind::Barrier => self.out.line("tk::barrier();"),
            _ => self.element_wise(op),
        }
    }
}
