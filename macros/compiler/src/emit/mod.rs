//! Prints a kernel that is in [`Stage::Final`] as CUDA C.
//!
//! It only prints: `codegen_plan` chooses the form of each operation. A tile in registers is an
//! array, and an operation on it an unrolled loop. Views and formulas leave no text of their own:
//! they are expressions in their users' loops.

mod atomic;
mod control;
mod convert;
mod dot;
mod expression;
mod guard;
mod memory;
mod mma;
mod number;
mod print;
mod reduce;
mod registers;
mod roles;
mod scan;
mod shared;
mod shifts;
mod slice;
mod tma;
mod wgmma;
mod writer;

use std::collections::BTreeSet;

use registers::Registers;
use writer::{Writer, emit};

use crate::codegen_plan::{Duties, Frame, Selector, THREAD};
use crate::headers::{self, Feature};
use crate::ir::*;
use crate::plan::Plan;

/// A kernel's CUDA C.
pub(crate) struct Text {
    pub(crate) entry: String,
    pub(crate) cuda: String,
    pub(crate) headers: Vec<usize>,
    /// The faults that it reports, by their numbers from 1.
    pub(crate) faults: Vec<(Fault, Location)>,
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    /// That of the role which is being printed.
    select: &'a Selector<'a>,
    out: Writer,
    /// The values that have a variable.
    registers: ValueMap<Registers>,
    enclosing: Vec<Construct>,
    /// The exits that are a `goto`.
    jumps: Vec<Exit>,
    duties: Duties,
    /// Whether the rest of the program is the consumers' alone.
    is_producer_done: bool,
    /// The N of each `wgmma`.
    widths: BTreeSet<u32>,
    faults: Vec<(Fault, Location)>,
    features: Vec<Feature>,
}

pub(crate) fn emit(kernel: &Kernel, plan: &Plan, frame: &Frame) -> Text {
    let selectors: Vec<Selector> =
        kernel.roles().map(|(role, program)| Selector::new(kernel, plan, role, program)).collect();
    let (consumers, producers) = selectors.split_last().expect("the consumers are a role");
    let mut emitter = Emitter {
        kernel,
        select: consumers,
        out: Writer::default(),
        registers: ValueMap::default(),
        enclosing: Vec::new(),
        jumps: Vec::new(),
        duties: frame.duties,
        is_producer_done: false,
        widths: BTreeSet::new(),
        faults: Vec::new(),
        features: Vec::new(),
    };
    let entry = format!("{}_kernel", identifier(&kernel.name));
    emitter.signature(&entry, frame);
    emit!(emitter, "const i32 {THREAD} = tk::thread_id() & {};", plan.threads() - 1);
    if plan.target.has_wgmma {
        emitter.require(Feature::Hopper);
        emitter.out.line("const i32 warp = tk::warp_id();");
    }
    if consumers.counts_pieces() {
        emitter.out.line("u32 pieces = 0;");
    }
    match &frame.roles {
        Some(roles) => emitter.with_producers(roles, producers),
        None => {
            emitter.follow_earlier_launch();
            emitter.block(&kernel.body);
            if plan.target.has_wgmma {
                emitter.finish();
            }
        }
    }
    emitter.out.close();
    let definitions: String =
        emitter.widths.iter().map(|width| format!("TK_WGMMA({width})\n")).collect();
    Text {
        entry,
        cuda: definitions + &emitter.out.text,
        headers: headers::needed_by(&emitter.features),
        faults: emitter.faults,
    }
}

/// The letters, digits and single underscores of a Rust name. C reserves the rest.
fn identifier(name: &str) -> String {
    if !name.is_empty() && name.as_bytes().iter().all(u8::is_ascii_alphabetic) {
        return name.to_owned();
    }
    let words = name.trim_start_matches("r#").split(|c: char| !c.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("v{name}") }
}

impl<'a> Emitter<'a> {
    fn signature(&mut self, entry: &str, Frame { threads, resident_blocks, .. }: &Frame) {
        let blocks = resident_blocks.map_or(String::new(), |blocks| format!(", {blocks}"));
        emit!(self, "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {entry}(");
        let mut parameters = vec!["const tk::Launch launch".to_owned()];
        for (position, argument) in self.kernel.arguments.iter().enumerate() {
            if argument.element.is_fp8() {
                self.require(Feature::Fp8);
            }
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
            (0..self.kernel.tensor_maps.len())
                .map(|map| format!("const TK_GRID_CONSTANT tk::TensorMap {}", self.map_name(map))),
        );
        parameters.extend(self.kernel.tensor_maps.first().map(|_| "const u32 mapped".to_owned()));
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

    /// Each role starts with this, before any branch of its program.
    fn follow_earlier_launch(&mut self) {
        self.out.line("tk::follow_earlier_launch();");
    }

    /// The statement that reports a fault.
    fn report(&mut self, fault: Fault, at: Location) -> String {
        self.faults.push((fault, at));
        format!("tk::report(launch, {});", self.faults.len())
    }

    /// Notes that the text needs a feature's headers.
    fn require(&mut self, feature: Feature) {
        if !self.features.contains(&feature) {
            self.features.push(feature);
        }
    }

    fn ops(&mut self, block: &'a Block) {
        let mut rest = &block.ops[..];
        while let [op, after @ ..] = rest {
            let joined;
            (joined, rest) = after.split_at(match op.kind {
                OpKind::MmaSync { copies, .. } => copies,
                OpKind::Wgmma { .. } => after.iter().take_while(|op| op.widens_wgmma()).count(),
                _ => op.count_on_rare_path(after),
            });
            self.out.from(op.at);
            self.op(op, joined);
        }
    }

    /// `joined` are the operations that are printed within it: the copies that an `MmaSync` starts
    /// between its steps, the `Wgmma`s that widen one, or the other `RareSelect`s of a rare path.
    fn op(&mut self, op: &'a Op, joined: &'a [Op]) {
        use OpKind::*;
        if op.results.iter().any(|&result| self.ty(result).element.is_fp8()) {
            self.require(Feature::Fp8);
        }
        match &op.kind {
            Constant(_)
            | Argument(_)
            | IsPresent(_)
            | Dim { .. }
            | Stride { .. }
            | Misalignment(_)
            | ProgramId(_)
            | NumPrograms(_)
            | Arange
            | Cast
            | BitCast
            | Between
            | Broadcast
            | Reshape
            | Permute(_) => self.element_wise(op),
            Map(ElementOp::RareSelect) => self.rare_selects(op, joined),
            &Map(map) => {
                match map {
                    ElementOp::FlushedExp2 => self.require(Feature::FlushedMaths),
                    _ if map.is_approximate() => self.require(Feature::FastMaths),
                    _ => {}
                }
                self.element_wise(op)
            }
            InlinePtx(text) => self.inline_ptx(op, text),
            &PrefetchRow { argument, eviction } => self.prefetch_row(op, argument, eviction),
            Split => self.split(op),
            Join => self.join(op),
            &Slice { axis, start } => self.slice(op, axis, start),
            &Concat { axis } => self.concat(op, axis),
            &Gather { axis } => self.gather(op, axis),
            &Reduce { axis, part } => self.reduce(op, axis, part),
            &Scan { axis, reverse } => self.scan(op, axis, reverse),
            &Butterfly { flip } => self.convert(op, flip),
            Convert { .. } => self.convert(op, 0),
            Memory(access) => self.access(op, access),
            Assert(fault) => self.assert(op, fault),
            Print(pieces) => self.print(op, pieces),
            If => self.branch(op),
            &For(label) => self.counted_loop(op, label),
            &Loop(label) => self.open_loop(op, label),
            &Scope(label) => self.scope(op, label),
            &Strips { bits } => self.strips(op, bits),
            // Its readers print its address.
            SharedTile(_) => {}
            &StoreShared(buffer) => self.store_shared(op, buffer),
            LoadShared => self.load_shared(op),
            CpAsyncCommit => {
                self.require(Feature::CpAsync);
                self.out.line("tk::copy_commit();");
            }
            CpAsyncWait(pending) => emit!(self, "tk::copy_wait<{pending}>();"),
            Barrier => emit!(self, "{}", self.barrier()),
            ProxyFence => self.out.line("tk::async_fence();"),
            TmaIssue { ring, map, axes } => self.tma_issue(op, *ring, *map, axes),
            TmaPrefetch { map, axes } => self.tma_prefetch(op, *map, axes),
            ProducerAcquire(ring) => {
                _ = self.take_slot(op, &format!("ring{ring}.producer_acquire()"))
            }
            ProducerCommit(ring) => {
                emit!(self, "ring{ring}.producer_commit({});", self.scalar(op.slot()))
            }
            ProducerDone => self.is_producer_done = true,
            ConsumerWait(ring) => _ = self.take_slot(op, &format!("ring{ring}.consumer_wait()")),
            ConsumerPeek(ring) => emit!(self, "ring{ring}.consumer_peek();"),
            ConsumerRelease(ring) => {
                emit!(self, "ring{ring}.consumer_release({});", self.scalar(op.slot()))
            }
            TmaStoreStaged { staging, map, axes } => self.tma_store(op, *staging, *map, axes),
            Wgmma { .. } => self.wgmma(op, joined),
            &WgmmaWait { pending, .. } => self.wgmma_wait(op, pending),
            PingPongWait => self.ping_pong_wait(op),
            PingPongArrive => self.out.line("tk::ping_pong_arrive(launch, warp);"),
            &MmaSync { prefetches, .. } => self.mma_sync(op, prefetches, joined),
            FmaDot => self.fma_dot(op),
            Place(..)
            | Reflow
            | Dot { .. }
            | TmaLoad { .. }
            | TmaStore { .. }
            | Upcoming { .. } => {
                unreachable!("the verifier refuses {:?} in the final stage", op.kind)
            }
        }
    }
}
