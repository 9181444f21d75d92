//! Shares a multiprocessor's memory and registers among blocks, rings and warps.

use crate::analysis::{Definitions, expansions};
use crate::ir::*;
use crate::output::MAX_SHARED_BYTES;
use crate::passes::resources::REGISTER_FILE;
use crate::passes::shared_memory::{PAIR_BYTES, SLOT_BARRIER_BYTES};
use crate::plan::Plan;

const DEFAULT_STAGES: u32 = 4;
/// The driver keeps this much of each block's shared memory.
const RESERVED_BYTES: u32 = 1024;
pub(super) const MAX_RESIDENT_BLOCKS: u32 = 3;
/// Registers move only between whole warpgroups, and only such run `wgmma`.
const WARPGROUP: u32 = 128;
const WARP: u32 = 32;
/// What the producer would like, and what it can live with.
const PRODUCER_REGISTERS: [u32; 2] = [40, 24];
const MAX_CONSUMER_REGISTERS: u32 = 240;
/// ptxas refuses a `wgmma` unless its sums and this many more fit the registers at launch.
const INSTRUCTION_REGISTERS: u32 = 40;
/// A guess at what a consumer needs beside its products.
const SPARE_REGISTERS: u32 = 40;
/// Below this a load is done sooner than two producers can agree to share it.
const MIN_SHARED_LOAD_BYTES: u32 = 16 << 10;
/// A letter between producers has room for this many coordinates.
const MAX_SHARED_LOAD_AXES: usize = 3;

pub(in crate::passes) fn share_resources(kernel: &mut Kernel, plan: &Plan) {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let expansions = expansions(kernel, &definitions);
    let (mut streams, mut singles, mut stagings) = (Vec::new(), Vec::new(), Vec::new());
    // A left operand in registers replaces the result that it is made of, unless products overlap.
    let (mut scratch, mut needed, mut operands, mut sums) = (0, SPARE_REGISTERS, 0, 0);
    kernel.body.walk_weighted(&mut |op, weight| {
        scratch +=
            crate::emit::scratch_bytes(op, &definitions, plan.thread_bits).next_multiple_of(1024);
        match op.kind {
            OpKind::Receive { ring, .. } if weight > 1 => streams.push(ring),
            OpKind::Receive { ring, .. } => singles.push(ring),
            OpKind::Send { staging, .. } => stagings.push(staging),
            OpKind::Dot { .. } => {
                let registers = |tile: Value| kernel.values.ty(tile).bytes() / 4 / plan.threads();
                needed += registers(op.results[0]);
                sums = sums.max(registers(op.results[0]));
                if expansions.contains(op.operands[0]) {
                    // It replaces no result, and what it is made of takes some room too.
                    needed += registers(op.operands[0]) * 3 / 2;
                } else if definitions.buffer(op.operands[0]).is_none() {
                    operands += registers(op.operands[0]);
                }
            }
            _ => {}
        }
    });
    let wanted = needed + operands;
    let used = |buffers: &[Buffer]| -> u32 {
        let bytes =
            |buffer: &Buffer| buffer.bytes().len() as u32 + buffer.slots * SLOT_BARRIER_BYTES;
        scratch + buffers.iter().map(bytes).sum::<u32>()
    };
    let buffers = &mut kernel.buffers;
    for stages in kernel.options.stages.map_or(1..=DEFAULT_STAGES, |stages| stages..=stages).rev() {
        streams.iter().for_each(|&ring| buffers[ring].slots = stages);
        if used(buffers) <= MAX_SHARED_BYTES {
            break;
        }
    }

    let share = |blocks: u32| (MAX_SHARED_BYTES + RESERVED_BYTES) / blocks - RESERVED_BYTES;
    let can_trade = plan.threads() >= WARPGROUP;
    let split = |blocks: u32, trades: bool| {
        PRODUCER_REGISTERS.map(|producer| match trades {
            true => [producer, consumer_registers(plan.threads(), blocks, producer)],
            false => [launch_registers(plan.threads() + WARP, blocks); 2],
        })
    };
    let fits =
        |&blocks: &u32| used(buffers) <= share(blocks) && split(blocks, can_trade)[1][1] >= needed;
    let blocks = (2..=MAX_RESIDENT_BLOCKS).rev().find(fits).unwrap_or(1);
    // To trade, the producer's warp brings three idle ones. With the most blocks that gains a
    // consumer only eight registers, which are not worth narrower instructions.
    let is_narrowed =
        launch_registers(plan.threads() + WARPGROUP, blocks) < sums + INSTRUCTION_REGISTERS;
    let trades = can_trade && !(blocks == MAX_RESIDENT_BLOCKS && is_narrowed);
    let ([roomy, tight], hopper) = (split(blocks, trades), &mut kernel.hopper);
    let at_launch = match hopper.producer {
        Some(_) => {
            hopper.producer_threads = if trades { WARPGROUP } else { WARP };
            launch_registers(plan.threads() + hopper.producer_threads, blocks)
        }
        None => launch_registers(plan.threads(), 1),
    };
    hopper.has_registers_to_overlap = tight[1] >= wanted;
    hopper.most_sums = at_launch.saturating_sub(INSTRUCTION_REGISTERS).max(4);
    hopper.resident_blocks = blocks;
    hopper.registers = (trades && at_launch < MAX_CONSUMER_REGISTERS)
        .then_some(if roomy[1] >= wanted { roomy } else { tight });

    let is_large = |&ring: &BufferId| buffers[ring].swizzle.bytes() >= MIN_SHARED_LOAD_BYTES;
    let can_pair = blocks == 1
        && hopper.registers.is_some_and(|[producer, _]| producer == PRODUCER_REGISTERS[0])
        && hopper.maps.iter().all(|map| map.axes.len() <= MAX_SHARED_LOAD_AXES)
        && !streams.is_empty()
        && streams.iter().all(is_large)
        && used(buffers) + PAIR_BYTES <= share(blocks);
    hopper.pair = can_pair.then_some(0);
    let room = share(blocks) - if can_pair { PAIR_BYTES } else { 0 };

    // What is left lets stores overlap one another, and the next program's first loads this one.
    for id in stagings.into_iter().chain(singles) {
        buffers[id].slots *= 2;
        if used(buffers) > room {
            buffers[id].slots /= 2;
        }
    }
}

/// The registers of each thread at launch. They come in eights, from the quarter of the file that
/// its warp's scheduler has.
fn launch_registers(threads: u32, blocks: u32) -> u32 {
    REGISTER_FILE / (threads * blocks).next_multiple_of(WARPGROUP) / 8 * 8
}

/// A block can only move about the registers that it was launched with.
fn consumer_registers(consumers: u32, blocks: u32, producer: u32) -> u32 {
    let threads = consumers + WARPGROUP;
    let pool = launch_registers(threads, blocks) * threads;
    (pool.saturating_sub(producer * WARPGROUP) / consumers / 8 * 8).min(MAX_CONSUMER_REGISTERS)
}
