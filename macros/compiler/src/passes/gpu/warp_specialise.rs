//! Warp specialisation: gives a kernel's loads to a producer.
//!
//! The producer runs the kernel's control flow and starts each load; the consumers run the rest,
//! and wait where the load stood. Nothing else is needed to pipeline any loop or nest of loops, or
//! one program into the next: the producer is simply ahead, by as many slots as the rings have.
//!
//! It refuses unless:
//!
//! 1. each box is at least 8 rows of 16 contiguous bytes, and starts on 16 bytes;
//! 2. up to its last load, the producer can compute every branch, bound, assertion and address
//!    alone: from the arguments, and from memory that cannot change;
//! 3. if loops load operands, it makes some of those loads.
//!
//! `docs/internals/mbarriers.md` shows why those rules exclude deadlock.

use super::unflatten::unflatten_loops;
use super::{copy_rings, tma_rings};
use crate::analysis::{AxisAnalysis, consumer_only, suits_producer};
use crate::ir::*;
use crate::output::MAX_TENSOR_MAPS;
use crate::passes::Refused;
use crate::passes::dead_code::remove_all_but;
use crate::plan::Plan;
use crate::target::WARP_THREADS;

const NEEDS_CONSUMERS: &str = "no warp loads ahead for the others: before the last load, a branch, \
    bound, assertion or origin depends on a tile, on a `&mut` argument, or on a `while` or `loop`; \
    compute it from scalars of `&` arguments, or move it after the loads";

pub(crate) fn specialise_warps(kernel: &mut Kernel, plan: &Plan) -> Result<(), Refused> {
    split(kernel, plan).map_err(|remark| {
        kernel.remarks.extend(remark);
        Refused
    })
}

fn split(kernel: &mut Kernel, plan: &Plan) -> Result<(), Option<String>> {
    kernel.body.number_ops();
    let boxes = tma_rings::assign(kernel, plan)?;
    let Offers { mut copies, prefetches, streamed_operands } = offers(kernel, plan);
    let is_copied =
        |tile: &Value| copies.contains(tile) && kernel.body.any(&mut |op| op.is_wgmma());
    let is_fed = |tile: &Value| is_copied(tile) || boxes.iter().any(|each| each.0 == *tile);
    if !streamed_operands.iter().any(is_fed) {
        // A producer's threads and slots would crowd out the loops that it cannot feed.
        if !boxes.is_empty() && !streamed_operands.is_empty() {
            return Err(None);
        }
        copies.retain(|_| !boxes.is_empty());
    }
    if boxes.is_empty() && copies.is_empty() {
        start_prefetches(kernel, OpMap::default());
        return Ok(());
    }
    start_prefetches(kernel, prefetches);

    let (mut rings, mut maps) = (ValueMap::default(), ValueMap::default());
    for &(tile, ring, map) in &boxes {
        rings.insert(tile, ring);
        maps.insert(tile, map);
    }
    let (copied, copying_threads) = copy_rings::assign(kernel, plan, &copies);
    copied.into_iter().for_each(|(tile, ring)| _ = rings.insert(tile, ring));
    load_through_rings(kernel, &rings, &maps);
    // TMA's thread would be slowed by a few copies, and is no burden to a warpgroup that makes many.
    let is_tma = |op: &Op| matches!(op.kind, OpKind::TmaIssue { .. } | OpKind::TmaPrefetch { .. });
    let is_copy = |op: &Op| is_producers(op) && !is_tma(op);
    match copying_threads {
        _ if copies.is_empty() => slice(kernel, &[(1, &is_tma)]),
        WARP_THREADS => slice(kernel, &[(1, &is_tma), (WARP_THREADS, &is_copy)]),
        threads => slice(kernel, &[(threads, &is_producers)]),
    }
}

/// What a producer could do beside loading boxes.
#[derive(Default)]
struct Offers {
    /// The tiles that it could copy.
    copies: Vec<Value>,
    prefetches: OpMap<TensorMap>,
    /// The operands of dots that are loaded in loops, by whatever means.
    streamed_operands: Vec<Value>,
}

fn offers(kernel: &Kernel, plan: &Plan) -> Offers {
    let (axis_info, beyond) = (AxisAnalysis::new(kernel, &plan.needs), consumer_only(kernel));
    let (mut offers, mut blocks) = (Offers::default(), vec![(&kernel.body, false, true)]);
    while let Some((block, is_repeated, is_reached)) = blocks.pop() {
        for op in &block.ops {
            let is_known =
                is_reached && !op.own_operands().iter().any(|&operand| beyond.contains(operand));
            let can_run = is_known && suits_producer(op, kernel);
            blocks.extend(
                op.blocks.iter().map(|inner| (inner, is_repeated || op.is_loop(), can_run)),
            );
            if let Some(map) =
                tma_rings::prefetch_map(op, kernel, plan, &axis_info).filter(|_| is_known)
            {
                offers.prefetches.insert(op.id(), map);
            }
            let (true, Some(_), &[tile]) = (is_repeated, op.argument(), &op.results[..]) else {
                continue;
            };
            if kernel.buffers.iter().any(|buffer| buffer.holds == tile) {
                offers.streamed_operands.push(tile);
            }
            if can_run
                && plan.producer_copies
                && copy_rings::is_worth_copying(op, kernel, &axis_info)
            {
                offers.copies.push(tile);
            }
        }
    }
    if !offers.copies.is_empty() {
        // What the producer needs for itself, such as a table of pages, it loads for itself.
        let mut needed = kernel.body.clone();
        remove_all_but(&mut needed, &kernel.values, &|op| match (&op.kind, &op.results[..]) {
            (OpKind::Memory(_), [tile]) => offers.copies.contains(tile),
            (kind, _) => matches!(kind, OpKind::TmaLoad { .. }) || stops(op, &kernel.values),
        });
        let uses = needed.count_uses(&kernel.values);
        offers.copies.retain(|tile| uses[tile.index()] == 0);
    }
    offers
}

/// Whether `op` may end a thread, which both roles must then do at the same point.
fn stops(op: &Op, values: &Values) -> bool {
    match op.kind {
        OpKind::Assert(_) => !values.is_tile(op.condition()),
        _ => op.effects().any_of(Effects::DIVERGES),
    }
}

/// Keeps the upcoming boxes that have `maps`.
fn start_prefetches(kernel: &mut Kernel, mut maps: OpMap<TensorMap>) {
    let stores = tma_rings::stores(kernel);
    let all = &mut kernel.tensor_maps;
    kernel.body.walk_blocks_mut(&mut |block| {
        block.ops.retain_mut(|op| {
            let OpKind::Upcoming { axes, .. } = &op.kind else { return true };
            let map = maps.remove(op.id()).filter(|_| all.len() + stores < MAX_TENSOR_MAPS);
            op.kind = OpKind::TmaPrefetch { map: all.len(), axes: axes.clone() };
            map.map(|map| all.push(map)).is_some()
        })
    });
}

/// Turns each load that has a ring into the filling of a slot, and a read of that slot. Those that
/// have `maps` are boxes.
fn load_through_rings(kernel: &mut Kernel, rings: &ValueMap<BufferId>, maps: &ValueMap<usize>) {
    let (values, buffers) = (&mut kernel.values, &mut kernel.buffers);
    let ring_of = |op: &Op| rings.get(*op.results.first()?).copied();
    kernel.body.walk_blocks_mut(&mut |block| {
        block
            .ops
            .retain(|op| !matches!(op.kind, OpKind::StoreShared(id) if buffers[id].is_produced()));
    });
    kernel.body.walk_mut(&mut |op| {
        if op.is_loop() {
            sink(&mut op.blocks[0].ops, ring_of, buffers);
        }
    });

    let mut slots = vec![None; buffers.len()];
    kernel.body.walk_blocks_mut(&mut |block| {
        copy_rings::merge_small(block, rings, buffers);
        let mut left: Vec<BufferId> =
            block.ops.iter().filter_map(ring_of).map(|ring| buffers[ring].channel(ring)).collect();
        for op in std::mem::take(&mut block.ops) {
            let (Some(ring), ops) = (ring_of(&op), &mut block.ops) else {
                block.ops.push(op);
                continue;
            };
            let (tile, at, channel) = (op.result(), op.at, left.remove(0));
            let slot = *slots[channel].get_or_insert_with(|| values.add(Type::SLOT));
            values[slot].interval = Interval::new(0, i32::MAX.into());
            values.suggest_name(slot, "slot");
            match (op.kind, maps.get(tile)) {
                // A box's first piece loads all of it.
                (OpKind::TmaLoad { .. }, _) if ring != channel => {}
                (OpKind::TmaLoad { axes, .. }, Some(&map)) => ops.push(Op::new(
                    OpKind::TmaIssue { ring, map, axes },
                    op.operands,
                    vec![slot],
                    at,
                )),
                (OpKind::Memory(access), _) => {
                    let acquire =
                        Op::new(OpKind::ProducerAcquire(channel), Vec::new(), vec![slot], at);
                    let copy = OpKind::Memory(Access { action: Action::CpAsync(ring), ..access });
                    let commit =
                        Op::new(OpKind::ProducerCommit(channel), vec![slot], Vec::new(), at);
                    ops.extend((ring == channel).then_some(acquire));
                    ops.push(Op::new(copy, [&op.operands[..], &[slot]].concat(), Vec::new(), at));
                    ops.extend((!left.contains(&channel)).then_some(commit));
                }
                (kind, _) => unreachable!("`{kind}` has no ring"),
            }
            let shared = values.append(ops, OpKind::SharedTile(ring), &[slot], values.ty(tile), at);
            ops.push(Op::new(OpKind::LoadShared, vec![shared], vec![tile], at));
        }
    });
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::SharedTile(id) = op.kind
            && let Some(slot) = slots[buffers[id].channel(id)]
        {
            op.set_slot(slot);
        }
    });
}

/// Moves each load that has a ring down to its first use. The producer then loads in the order in
/// which the consumers need the tiles, wherever the source put the loads. The pieces of a box stay
/// together.
fn sink(ops: &mut Vec<Op>, ring_of: impl Fn(&Op) -> Option<BufferId>, buffers: &[Buffer]) {
    let mut sinking = Vec::<Op>::new();
    let channel_of = |load: &Op| ring_of(load).map(|ring| buffers[ring].channel(ring));
    for op in std::mem::take(ops) {
        let is_needed = |load: &&Op| {
            let mut is_used = op.can_be_left() || op.any(&mut |op| op.buffer() == ring_of(load));
            op.each_use(&mut |value| is_used |= value == load.result());
            is_used
        };
        let needed: Vec<_> = sinking.iter().filter(is_needed).map(channel_of).collect();
        ops.extend(sinking.extract_if(.., |load| needed.contains(&channel_of(load))));
        if ring_of(&op).is_some() { sinking.push(op) } else { ops.push(op) }
    }
    ops.append(&mut sinking);
}

fn is_producers(op: &Op) -> bool {
    !op.kind.suits_role(WarpRole::Consumer) || op.is_cp_async()
}

/// A producer's threads, and the operations that fall to it.
type Share<'a> = (u32, &'a dyn Fn(&Op) -> bool);

/// Parts the producers' programs from the consumers'.
fn slice(kernel: &mut Kernel, shares: &[Share]) -> Result<(), Option<String>> {
    let is_shared_work = |op: &Op| {
        is_producers(op)
            || op.read_buffers(&kernel.values).iter().any(|&id| kernel.buffers[id].is_produced())
    };
    let ops = &kernel.body.ops;
    let end =
        ops.iter().rposition(|op| op.any(&mut |op| is_shared_work(op))).map_or(0, |last| last + 1);
    let (mut producers, mut checked, mut can_run) = (Vec::new(), ValueMap::default(), true);
    for &(threads, is_own) in shares {
        let mut program = Block::of(ops[..end].to_vec());
        remove_all_but(&mut program, &kernel.values, &|op| is_own(op) || stops(op, &kernel.values));
        program.walk(&mut |op| {
            let is_scalar =
                op.operands.iter().chain(&op.results).all(|&value| !kernel.values.is_tile(value));
            can_run &= (is_scalar || threads > 1)
                && (is_own(op)
                    || suits_producer(op, kernel)
                    || matches!(op.kind, OpKind::Assert(_)));
            op.results.iter().for_each(|&result| _ = checked.insert(result, ()));
        });
        producers.push(Producer { threads, program });
    }
    if !can_run {
        return Err(Some(NEEDS_CONSUMERS.to_owned()));
    }

    if ops[end..].iter().any(|op| op.any(&mut |op| stops(op, &kernel.values))) {
        let done = Op::bare(OpKind::ProducerDone, ops[end].at);
        kernel.body.ops.insert(end, done);
    }
    kernel.body.walk_mut(&mut |op| {
        if let OpKind::TmaIssue { ring, .. } | OpKind::ProducerAcquire(ring) = op.kind {
            (op.kind, op.operands) = (OpKind::ConsumerWait(ring), Vec::new());
        }
    });
    // The producer checks the bounds of what it loads.
    let is_checked =
        |op: &Op| op.access().is_some() && op.results.iter().any(|&tile| checked.contains(tile));
    remove_all_but(&mut kernel.body, &kernel.values, &|op| {
        op.is_observable() && !is_producers(op) && !is_checked(op)
    });
    for copier in producers.iter_mut().filter(|producer| producer.threads > 1) {
        // Its tiles will have layouts of their own.
        copier.program.refresh(&mut kernel.values, &mut ValueMap::default());
        unflatten_loops(&mut copier.program, &mut kernel.values);
    }
    kernel.producers = producers;
    Ok(())
}
