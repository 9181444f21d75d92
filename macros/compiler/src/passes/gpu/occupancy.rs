//! Shares a multiprocessor's memory and registers among blocks, rings and warps.

use crate::analysis::{Definitions, Footprints, Live, computed_operands};
use crate::codegen_plan::scratch_bytes;
use crate::ir::*;
use crate::plan::Plan;
use crate::ptxas::WGMMA_SPARE_REGISTERS;
use crate::target::{WARP_THREADS, WARPGROUP_THREADS};

const DEFAULT_STAGES: u32 = 4;
pub(super) const MAX_RESIDENT_BLOCKS: u32 = 3;
/// The registers that the producer would like, and those that it can live with.
const ROOMY_PRODUCER: u32 = 40;
const TIGHT_PRODUCER: u32 = 24;
/// The least for a warpgroup that copies. It would like that many beside the indices of its rows.
const TIGHT_COPIER: u32 = 56;
const MAX_CONSUMER_REGISTERS: u32 = 240;
/// A guess at what a consumer needs beside its dots.
const SPARE_REGISTERS: u32 = 40;
/// The same beside all its tiles.
const MIN_SPARE_REGISTERS: u32 = 24;
/// Below this a load is done sooner than two producers can agree to multicast it.
const MIN_MULTICAST_BYTES: u32 = 16 << 10;
/// A message between producers has room for this many coordinates.
const MAX_MULTICAST_AXES: usize = 3;

/// What a kernel asks of a multiprocessor. Registers are those of one consumer thread.
#[derive(Default)]
pub(super) struct Demand {
    stages: Option<u32>,
    /// The threads of the producers' warps.
    helpers: u32,
    scratch_bytes: u32,
    /// The producer's rings that are filled in a loop.
    streams: Vec<BufferId>,
    /// Those that are filled once in a program.
    singles: Vec<BufferId>,
    stagings: Vec<BufferId>,
    stores_in_loop: bool,
    registers: u32,
    /// An A in registers replaces the accumulator that it is made of, unless dots overlap.
    registers_to_overlap: u32,
    largest_accumulator: u32,
    /// What the tiles of one thread that copies take.
    copier_registers: u32,
}

impl Demand {
    pub(super) fn of(kernel: &Kernel, plan: &Plan) -> Self {
        let definitions = Definitions::new(&kernel.body, &kernel.values);
        let computed = computed_operands(kernel, &definitions);
        let registers = |tile: Value| kernel.values.ty(tile).bytes() / 4 / plan.threads();
        let helpers =
            kernel.producers.iter().map(|each| each.threads.next_multiple_of(WARP_THREADS)).sum();
        let mut demand = Self {
            stages: kernel.options.stages,
            helpers,
            registers: SPARE_REGISTERS,
            ..Self::default()
        };
        let (mut factors, mut widths) = (Vec::new(), vec![0; kernel.buffers.len()]);
        kernel.body.walk_weighted(&mut |op, weight| {
            demand.scratch_bytes +=
                scratch_bytes(op, &definitions, plan.thread_bits).next_multiple_of(1024);
            match op.kind {
                OpKind::ConsumerWait(ring) if weight > 1 || kernel.buffers[ring].host.is_some() => {
                    let ids = 0..kernel.buffers.len();
                    demand.streams.extend(ids.filter(|&id| kernel.buffers[id].channel(id) == ring))
                }
                OpKind::ConsumerWait(ring) => demand.singles.push(ring),
                OpKind::TmaStoreStaged { staging, .. } => {
                    demand.stagings.push(staging);
                    demand.stores_in_loop |= weight > 1;
                }
                OpKind::Dot { .. } => {
                    let (a, mut accumulator) = (op.dot().a, registers(op.result()));
                    let (mut instruction, mut is_new_a) = (accumulator, true);
                    // The pieces of a dot share an A and an instruction along N, and an accumulator
                    // along K.
                    if let Some(ring) = kernel.box_of_pieces(op) {
                        let earlier = definitions.op(op.dot().accumulator);
                        if earlier.and_then(|op| kernel.box_of_pieces(op)) == Some(ring) {
                            accumulator = 0;
                        }
                        widths[ring] += accumulator;
                        (instruction, is_new_a) = (widths[ring], !factors.contains(&(ring, a)));
                        factors.push((ring, a));
                    }
                    demand.registers += accumulator;
                    demand.largest_accumulator = demand.largest_accumulator.max(instruction);
                    if is_new_a && computed.contains(a) {
                        // It replaces no accumulator, and what it is made of takes some room too.
                        demand.registers += registers(a) * 3 / 2;
                    } else if is_new_a && kernel.values.buffer(a).is_none() {
                        demand.registers_to_overlap += registers(a);
                    }
                }
                _ => {}
            }
        });
        // Other tiles count too. Any that would not fit are made in strips.
        let live = Footprints::new(kernel, plan).peak(&kernel.body, Op::is_dot, Live::default());
        demand.registers_to_overlap += demand.registers;
        demand.registers =
            demand.registers.max((live + MIN_SPARE_REGISTERS).min(MAX_CONSUMER_REGISTERS - 8));
        demand.registers_to_overlap = demand.registers_to_overlap.max(demand.registers);
        for Producer { threads, program } in kernel.producers.iter().filter(|each| each.threads > 1)
        {
            let footprints =
                Footprints::of_block(program, kernel, &plan.for_role(WarpRole::Producer(*threads)));
            demand.copier_registers =
                footprints.peak(program, Op::is_cp_async, Live::default()).next_multiple_of(16);
        }
        demand
    }

    fn shared_bytes(&self, buffers: &[Buffer]) -> u32 {
        let bytes = |buffer: &Buffer| buffer.size() + buffer.mbarrier_bytes();
        let (stagings, others): (Vec<_>, Vec<_>) =
            buffers.iter().partition(|buffer| buffer.kind == BufferKind::TmaStaging);
        let staging = stagings.into_iter().map(Buffer::size).max().unwrap_or(0);
        QUEUE_BYTES + self.scratch_bytes + staging + others.into_iter().map(bytes).sum::<u32>()
    }

    /// Each role's registers among that many `blocks`. If they trade, the producer keeps `producer`.
    fn split(&self, plan: &Plan, blocks: u32, trades: bool, producer: u32) -> RegisterSplit {
        if trades {
            return traded(plan, blocks, producer);
        }
        let threads = plan.threads() + self.helpers.max(WARP_THREADS);
        let each = plan.target.launch_registers(threads, blocks);
        RegisterSplit { producer: each, consumer: each }
    }

    fn least_for_producer(&self) -> u32 {
        if self.helpers == WARPGROUP_THREADS { TIGHT_COPIER } else { TIGHT_PRODUCER }
    }

    /// Gives the streams their slots, and says how many blocks then fit.
    pub(super) fn fit(&self, buffers: &mut [Buffer], plan: &Plan) -> u32 {
        for stages in self.stages.map_or(1..=DEFAULT_STAGES, |stages| stages..=stages).rev() {
            self.streams.iter().for_each(|&ring| buffers[ring].slots = stages);
            if self.shared_bytes(buffers) <= plan.target.max_shared_bytes {
                break;
            }
        }
        let (bytes, can_trade) = (self.shared_bytes(buffers), plan.threads() >= WARPGROUP_THREADS);
        let fits = |&blocks: &u32| {
            let registers = self.split(plan, blocks, can_trade, self.least_for_producer()).consumer;
            bytes <= plan.target.shared_bytes_each(blocks) && registers >= self.registers
        };
        (2..=MAX_RESIDENT_BLOCKS).rev().find(fits).unwrap_or(1)
    }
}

pub(crate) fn plan_occupancy(kernel: &mut Kernel, plan: &Plan) {
    let (demand, target, consumers) = (Demand::of(kernel, plan), plan.target, plan.threads());
    let (buffers, helpers, least) =
        (&mut kernel.buffers, demand.helpers, demand.least_for_producer());
    let blocks = demand.fit(buffers, plan);
    let (can_trade, copies_much) = (consumers >= WARPGROUP_THREADS, helpers == WARPGROUP_THREADS);
    // `setmaxnreg` acts on a whole warpgroup, so with it the producer gets three idle warps. With
    // the most blocks that gains a consumer only eight registers, which are not worth narrower
    // `wgmma`s.
    let is_narrowed = target.launch_registers(consumers + WARPGROUP_THREADS, blocks)
        < demand.largest_accumulator + WGMMA_SPARE_REGISTERS;
    let trades = copies_much || can_trade && !(blocks == MAX_RESIDENT_BLOCKS && is_narrowed);
    let (producer_threads, launched) = match helpers {
        0 => (0, 1),
        _ => (if trades { WARPGROUP_THREADS } else { helpers }, blocks),
    };
    let at_launch = target.launch_registers(consumers + producer_threads, launched);
    // The producer gets the most that leaves the consumers enough.
    let (most, enough) = match copies_much {
        true => (
            (TIGHT_COPIER + demand.copier_registers).min(at_launch),
            demand.registers_to_overlap + (demand.registers_to_overlap - demand.registers) / 2,
        ),
        false => (ROOMY_PRODUCER, demand.registers_to_overlap),
    };
    let split = |producer| demand.split(plan, blocks, trades, producer);
    let mut splits = (least..most + 1).step_by(16).map(split);
    let chosen = splits.rfind(|split| split.consumer >= enough).unwrap_or(split(least));
    let registers = (trades && helpers > 0 && at_launch < MAX_CONSUMER_REGISTERS)
        .then_some(chosen)
        .filter(|split| split.producer < at_launch && split.consumer >= at_launch);

    let mut boxes = demand
        .streams
        .iter()
        .map(|&ring| &buffers[ring])
        .filter(|ring| ring.kind == BufferKind::TmaRing && ring.slot_bytes() > 0)
        .peekable();
    let fits_message =
        |map: &TensorMap| map.axes.len() + usize::from(map.clipped.is_some()) <= MAX_MULTICAST_AXES;
    let can_multicast = (blocks == 1 && !copies_much)
        && registers.is_some_and(|split| split.producer >= ROOMY_PRODUCER)
        && kernel.tensor_maps.iter().all(fits_message)
        && boxes.peek().is_some()
        && boxes.all(|ring| ring.slot_bytes() >= MIN_MULTICAST_BYTES)
        && demand.shared_bytes(buffers) + MAILBOX_BYTES <= target.shared_bytes_each(blocks);
    let consumer_registers = registers.map_or(at_launch, |split| split.consumer);
    kernel.occupancy = Some(Occupancy {
        resident_blocks: blocks,
        producer_threads,
        registers,
        max_accumulators: at_launch.saturating_sub(WGMMA_SPARE_REGISTERS).max(4),
        consumer_registers: consumer_registers.min(target.max_thread_registers),
        can_multicast,
    });

    // What is left lets stores overlap one another, and the next program's first loads this one.
    let room = target.shared_bytes_each(blocks) - if can_multicast { MAILBOX_BYTES } else { 0 };
    for ids in [&demand.stagings[..]].into_iter().chain(demand.singles.chunks(1)) {
        ids.iter().for_each(|&id| buffers[id].slots *= 2);
        if demand.shared_bytes(buffers) > room {
            ids.iter().for_each(|&id| buffers[id].slots /= 2);
        }
    }
    if demand.stores_in_loop {
        demand.stagings.iter().for_each(|&id| buffers[id].slots *= 2);
        if demand.shared_bytes(buffers) > room {
            demand.stagings.iter().for_each(|&id| buffers[id].slots /= 2);
        }
    }
}

/// Each role's registers, if the producer keeps `producer`. A block can only move about the
/// registers that it was launched with.
fn traded(plan: &Plan, blocks: u32, producer: u32) -> RegisterSplit {
    let threads = plan.threads() + WARPGROUP_THREADS;
    let pool = plan.target.launch_registers(threads, blocks) * threads;
    let consumer = pool.saturating_sub(producer * WARPGROUP_THREADS) / plan.threads() / 8 * 8;
    RegisterSplit { producer, consumer: consumer.min(MAX_CONSUMER_REGISTERS) }
}
