//! Shares a multiprocessor's memory and registers among blocks, rings and warps.

use crate::analysis::{Definitions, unpacked_tiles};
use crate::codegen_plan::scratch_bytes;
use crate::ir::*;
use crate::plan::Plan;
use crate::ptxas::WGMMA_SPARE_REGISTERS;
use crate::target::{WARP_THREADS, WARPGROUP_THREADS};

const DEFAULT_STAGES: u32 = 4;
pub(crate) const MAX_RESIDENT_BLOCKS: u32 = 3;
/// The registers that the producer would like, and those that it can live with.
const ROOMY_PRODUCER: u32 = 40;
const TIGHT_PRODUCER: u32 = 24;
const MAX_CONSUMER_REGISTERS: u32 = 240;
/// A guess at what a consumer needs beside its dots.
const SPARE_REGISTERS: u32 = 40;
/// Below this a load is done sooner than two producers can agree to multicast it.
const MIN_MULTICAST_BYTES: u32 = 16 << 10;
/// A message between producers has room for this many coordinates.
const MAX_MULTICAST_AXES: usize = 3;

/// What a kernel asks of a multiprocessor. Registers are those of one consumer thread.
#[derive(Default)]
struct Demand {
    scratch_bytes: u32,
    /// The TMA rings that are filled in a loop.
    streams: Vec<BufferId>,
    /// Those that are filled once in a program.
    singles: Vec<BufferId>,
    stagings: Vec<BufferId>,
    registers: u32,
    /// An A in registers replaces the accumulator that it is made of, unless dots overlap.
    registers_to_overlap: u32,
    largest_accumulator: u32,
}

impl Demand {
    fn of(kernel: &Kernel, plan: &Plan) -> Self {
        let definitions = Definitions::new(&kernel.body, &kernel.values);
        let unpacked = unpacked_tiles(kernel, &definitions);
        let registers = |tile: Value| kernel.values.ty(tile).bytes() / 4 / plan.threads();
        let mut demand = Self { registers: SPARE_REGISTERS, ..Self::default() };
        kernel.body.walk_weighted(&mut |op, weight| {
            demand.scratch_bytes +=
                scratch_bytes(op, &definitions, plan.thread_bits).next_multiple_of(1024);
            match op.kind {
                OpKind::ConsumerWait(ring) if weight > 1 => demand.streams.push(ring),
                OpKind::ConsumerWait(ring) => demand.singles.push(ring),
                OpKind::TmaStoreStaged { staging, .. } => demand.stagings.push(staging),
                OpKind::Dot { .. } => {
                    let (a, accumulator) = (op.dot().a, registers(op.result()));
                    demand.registers += accumulator;
                    demand.largest_accumulator = demand.largest_accumulator.max(accumulator);
                    if unpacked.contains(a) {
                        // It replaces no accumulator, and what it is made of takes some room too.
                        demand.registers += registers(a) * 3 / 2;
                    } else if kernel.values.buffer(a).is_none() {
                        demand.registers_to_overlap += registers(a);
                    }
                }
                _ => {}
            }
        });
        demand.registers_to_overlap += demand.registers;
        demand
    }

    fn shared_bytes(&self, buffers: &[Buffer]) -> u32 {
        let bytes = |buffer: &Buffer| buffer.size() + buffer.mbarrier_bytes();
        self.scratch_bytes + buffers.iter().map(bytes).sum::<u32>()
    }
}

pub(crate) fn plan_occupancy(kernel: &mut Kernel, plan: &Plan) {
    let (demand, target, consumers) = (Demand::of(kernel, plan), plan.target, plan.threads());
    let buffers = &mut kernel.buffers;
    for stages in kernel.options.stages.map_or(1..=DEFAULT_STAGES, |stages| stages..=stages).rev() {
        demand.streams.iter().for_each(|&ring| buffers[ring].slots = stages);
        if demand.shared_bytes(buffers) <= target.max_shared_bytes {
            break;
        }
    }

    let can_trade = consumers >= WARPGROUP_THREADS;
    let fits = |&blocks: &u32| {
        demand.shared_bytes(buffers) <= target.shared_bytes_each(blocks)
            && split(plan, blocks, can_trade, TIGHT_PRODUCER).consumer >= demand.registers
    };
    let blocks = (2..=MAX_RESIDENT_BLOCKS).rev().find(fits).unwrap_or(1);
    // `setmaxnreg` acts on a whole warpgroup, so with it the producer gets three idle warps. With
    // the most blocks that gains a consumer only eight registers, which are not worth narrower
    // `wgmma`s.
    let is_narrowed = target.launch_registers(consumers + WARPGROUP_THREADS, blocks)
        < demand.largest_accumulator + WGMMA_SPARE_REGISTERS;
    let trades = can_trade && !(blocks == MAX_RESIDENT_BLOCKS && is_narrowed);
    let (producer_threads, launched) = match kernel.producer {
        Some(_) => (if trades { WARPGROUP_THREADS } else { WARP_THREADS }, blocks),
        None => (0, 1),
    };
    let at_launch = target.launch_registers(consumers + producer_threads, launched);
    let [roomy, tight] =
        [ROOMY_PRODUCER, TIGHT_PRODUCER].map(|producer| split(plan, blocks, trades, producer));
    let registers = (trades && at_launch < MAX_CONSUMER_REGISTERS)
        .then_some(if roomy.consumer >= demand.registers_to_overlap { roomy } else { tight });

    let can_multicast = blocks == 1
        && registers.is_some_and(|split| split.producer == ROOMY_PRODUCER)
        && kernel.tensor_maps.iter().all(|map| map.axes.len() <= MAX_MULTICAST_AXES)
        && !demand.streams.is_empty()
        && demand.streams.iter().all(|&ring| buffers[ring].swizzle.bytes() >= MIN_MULTICAST_BYTES)
        && demand.shared_bytes(buffers) + MAILBOX_BYTES <= target.shared_bytes_each(blocks);
    kernel.occupancy = Some(Occupancy {
        resident_blocks: blocks,
        producer_threads,
        registers,
        max_accumulators: at_launch.saturating_sub(WGMMA_SPARE_REGISTERS).max(4),
        can_overlap: tight.consumer >= demand.registers_to_overlap,
        can_multicast,
    });

    // What is left lets stores overlap one another, and the next program's first loads this one.
    let room = target.shared_bytes_each(blocks) - if can_multicast { MAILBOX_BYTES } else { 0 };
    for &id in demand.stagings.iter().chain(&demand.singles) {
        buffers[id].slots *= 2;
        if demand.shared_bytes(buffers) > room {
            buffers[id].slots /= 2;
        }
    }
}

/// Each role's registers. One that `trades` leaves the producer with `producer`, but a block can
/// only move about the registers that it was launched with.
fn split(plan: &Plan, blocks: u32, trades: bool, producer: u32) -> RegisterSplit {
    if !trades {
        let each = plan.target.launch_registers(plan.threads() + WARP_THREADS, blocks);
        return RegisterSplit { producer: each, consumer: each };
    }
    let threads = plan.threads() + WARPGROUP_THREADS;
    let pool = plan.target.launch_registers(threads, blocks) * threads;
    let consumer = pool.saturating_sub(producer * WARPGROUP_THREADS) / plan.threads() / 8 * 8;
    RegisterSplit { producer, consumer: consumer.min(MAX_CONSUMER_REGISTERS) }
}
