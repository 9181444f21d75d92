//! Writes a kernel as CUDA C.
//!
//! A tile in registers is an array, and an operation on it an unrolled loop. Views and formulas
//! leave no text of their own: they are expressions in their users' loops.

mod atomic;
mod boxes;
mod control;
mod convert;
mod cursor;
mod dot;
mod expression;
mod guard;
mod memory;
mod mma;
mod print;
mod reduce;
mod registers;
mod roles;
mod scan;
mod shared;
mod wgmma;
mod writer;

use cursor::{THREAD, Var};
use registers::Registers;
pub(crate) use wgmma::describes_left;
use writer::{Writer, emit};

use crate::analysis::{Definitions, Patterns};
use crate::ir::*;
use crate::layout::DotShape;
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
    /// The statements that go before a thread's end.
    epilogue: String,
    is_producer: bool,
    /// Whether the results of `mma.sync` take half a thread's registers or more.
    is_full_of_sums: bool,
    /// The result of the product that lags, in the loop that is being written.
    lagging: Option<Value>,
    /// The N of each `wgmma`.
    widths: Vec<u32>,
    faults: Vec<(Fault, Location)>,
}

pub(crate) fn emit(kernel: &Kernel, plan: &Plan, footprint: Footprint) -> Lowering {
    let mut sum_bytes = 0;
    kernel.body.walk(&mut |op| {
        if op.is_dot() && DotShape::of(op, &kernel.values).uses_tensor_cores {
            sum_bytes += kernel.values.ty(op.results[0]).bytes();
        }
    });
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
        epilogue: Emitter::epilogue(kernel),
        is_producer: false,
        is_full_of_sums: !plan.is_for_hopper && sum_bytes / 4 / plan.threads() >= 128,
        lagging: None,
        widths: Vec::new(),
        faults: Vec::new(),
    };
    let entry = format!("{}_kernel", identifier(&kernel.name));
    let threads = plan.threads() + kernel.hopper.producer_threads;
    emitter.signature(&entry, threads);
    emit!(emitter, "const i32 {THREAD} = tk::thread_id() & {};", plan.threads() - 1);
    if plan.is_for_hopper {
        emitter.out.line("const i32 warp = tk::warp_id();");
    }
    match &kernel.hopper.producer {
        Some(producer) => emitter.with_producer(producer),
        None => {
            emitter.block(&kernel.body);
            emitter.finish();
        }
    }
    emitter.out.close();
    let widths: std::collections::BTreeSet<u32> = emitter.widths.into_iter().collect();
    let cuda = widths.iter().map(|width| format!("TK_WGMMA({width})\n")).collect::<String>()
        + &emitter.out.text;
    let mut remarks = kernel.hopper.remarks.clone();
    remarks.sort_unstable();
    remarks.dedup();

    let has_fp8_dot =
        kernel.body.any(&mut |op| op.is_dot() && kernel.values.ty(op.operands[0]).element.is_fp8());
    Lowering {
        tier: plan.tier,
        entry,
        headers: crate::headers::needed_by(&cuda),
        cuda,
        needs: plan.needs.clone(),
        min_arch: if plan.is_for_hopper {
            90
        } else {
            kernel.options.min_arch.unwrap_or(80).max(if has_fp8_dot { 89 } else { 80 })
        },
        arch_specific: plan.is_for_hopper,
        tensor_maps: kernel.hopper.maps.clone(),
        is_persistent: kernel.hopper.producer.is_some(),
        can_pair: kernel.hopper.pair.is_some(),
        can_stop: kernel.body.any(&mut |op| matches!(op.kind, OpKind::Loop(_))),
        remarks,
        threads,
        shared_bytes: footprint.bytes,
        shared_users: footprint.users,
        faults: emitter.faults,
    }
}

/// The shared memory that an operation needs while it runs.
pub(crate) fn scratch_bytes(op: &Op, definitions: &Definitions, thread_bits: u32) -> u32 {
    match op.kind {
        OpKind::Convert { .. } => convert::exchange(op, definitions, thread_bits)
            .map_or(0, |exchange| exchange.scratch_bytes()),
        OpKind::Reduce { axis, part: Part::Whole | Part::AcrossThreads } => {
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
    fn signature(&mut self, entry: &str, threads: u32) {
        let hopper = &self.kernel.hopper;
        let blocks = match hopper.producer {
            Some(_) => format!(", {}", hopper.resident_blocks),
            // Else ptxas may spoil the schedule to make room for another block.
            None if self.is_full_of_sums => ", 1".to_owned(),
            None => String::new(),
        };
        emit!(self, "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {entry}(");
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
        parameters.extend(
            (0..hopper.maps.len())
                .map(|map| format!("const TK_GRID_CONSTANT tk::TensorMap {}", self.map_name(map))),
        );
        parameters.extend(hopper.maps.first().map(|_| "const u32 mapped".to_owned()));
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
        let mut rest = &block.ops[..];
        while let [op, after @ ..] = rest {
            let is_copy = |op: &&Op| {
                op.access().is_some_and(|access| matches!(access.action, Action::Copy(_)))
            };
            let shape = op.is_dot().then(|| DotShape::of(op, &self.kernel.values));
            self.out.from(op.at);
            rest = after;
            match shape {
                Some(shape) if shape.is_async => self.async_dot(op, shape),
                Some(shape) if shape.uses_tensor_cores => {
                    let copies;
                    (copies, rest) = after.split_at(after.iter().take_while(is_copy).count());
                    self.tensor_dot(op, copies);
                }
                Some(shape) => self.exact_dot(op, shape),
                None => self.op(op),
            }
        }
    }

    fn op(&mut self, op: &'a Op) {
        match &op.kind {
            OpKind::Shared(_) | OpKind::Place(..) | OpKind::Box { .. } => {}
            OpKind::Memory(access) => self.access(op, access),
            OpKind::InlinePtx(text) => self.inline_ptx(op, text),
            OpKind::Map(ElementOp::RareSelect) => self.rare_select(op),
            OpKind::Split => self.split(op),
            OpKind::Join => self.join(op),
            &OpKind::Gather { axis } => self.gather(op, axis),
            &OpKind::Reduce { axis, part } => self.reduce(op, axis, part),
            &OpKind::Scan { axis, reverse } => self.scan(op, axis, reverse),
            OpKind::Convert { .. } => self.convert(op),
            &OpKind::Fill(buffer) => self.fill(op, buffer),
            OpKind::Assert(fault) => self.assert(op, fault),
            OpKind::Print(pieces) => self.print(op, pieces),
            OpKind::If => self.branch(op),
            &OpKind::For(label) => self.counted_loop(op, label),
            &OpKind::Loop(label) => self.open_loop(op, label),
            &OpKind::Scope(label) => self.scope(op, label),
            OpKind::CommitCopies => self.out.line("tk::copy_commit();"),
            OpKind::AwaitCopies(pending) => {
                emit!(self, "tk::copy_wait<{pending}>();");
                self.publish_to_wgmma();
            }
            OpKind::Barrier => emit!(self, "{}", self.barrier()),
            OpKind::Receive { ring, map, axes } if self.is_producer => {
                self.start_load(op, *ring, *map, axes)
            }
            OpKind::Receive { ring, .. } => {
                _ = self.take_slot(op, &format!("ring{ring}.receive()"))
            }
            &OpKind::Release(ring) => self.release(op, ring),
            OpKind::Send { staging, map, axes } => self.send(op, *staging, *map, axes),
            OpKind::AwaitDots(pending) => {
                emit!(self, "tk::wgmma_wait<{pending}>();");
                self.pin_all(&op.operands);
            }
            OpKind::TakeTurn => self.out.line("tk::take_turn(warp);"),
            OpKind::PassTurn => self.out.line("tk::pass_turn(warp);"),
            _ => self.element_wise(op),
        }
    }
}
