//! Workarounds for ptxas: what is done only because of how it schedules, or allocates registers.
//!
//! All are for NVRTC 13.0. Each names its test in `filetests/`. `docs/internals/ptxas.md` has their
//! measured gains, and also lists those in the CUDA headers.

use crate::analysis::{Definitions, Footprints};
use crate::ir::*;
use crate::plan::Plan;

/// ptxas refuses a `wgmma` unless its accumulators and this many more registers fit those that a
/// thread has at launch, whatever `setmaxnreg` adds later. Test: `matmul.ir`.
pub(crate) const WGMMA_SPARE_REGISTERS: u32 = 40;

/// A load that may be multicast has two forms of each box. Unrolled, more boxes than this spill the
/// producer's registers. Test: `matmul.ir`.
pub(crate) const MAX_UNROLLED_MULTICAST_BOXES: u32 = 4;

/// An assertion goes back past no more operations, so that the search stays linear.
const MAX_DISTANCE: usize = 256;

/// Marks a kernel whose `mma.sync` accumulators take half of a thread's registers. It then asks for
/// one block a multiprocessor, or ptxas may spoil the schedule to make room for another. It also
/// reads its thread's number anew in each branch, or what a mask computes from that leaves the
/// loop, and spills.
///
/// Test: `matmul.ir`, `attention_128.ir`.
pub(crate) fn mark_register_bound(kernel: &mut Kernel, plan: &Plan) {
    let mut bytes = 0;
    kernel.body.walk(&mut |op| {
        if let OpKind::MmaSync { .. } = op.kind {
            bytes += kernel.values.ty(op.result()).bytes();
        }
    });
    kernel.is_register_bound = bytes / 4 / plan.threads() > plan.target.max_thread_registers / 2;
}

/// Moves each scalar assertion up past the loads and maths before it. Its branch would otherwise
/// cut them off from what follows, and ptxas schedules and saves registers only between branches.
///
/// Test: `memory.ir`.
pub(crate) fn hoist_assertions(kernel: &mut Kernel) {
    let values = &kernel.values;
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut settled = 0;
        for position in 0..block.ops.len() {
            let op = &block.ops[position];
            let is_scalar = |op: &Op| {
                op.operands.iter().chain(&op.results).all(|&value| !values.is_tile(value))
            };
            let is_silent = |op: &Op| !op.is_control() && !op.any(&mut |op| op.is_observable());
            if !(matches!(op.kind, OpKind::Assert(_)) && is_scalar(op)) {
                settled = if is_silent(op) { settled } else { position + 1 };
                continue;
            }
            let (mut moved, mut wanted) = (vec![position], op.operands.clone());
            for (earlier, op) in block.ops[..position].iter().enumerate().skip(settled).rev() {
                if op.results.iter().any(|result| wanted.contains(result)) {
                    wanted.extend(&op.operands);
                    moved.push(earlier);
                }
            }
            if moved[1..]
                .iter()
                .all(|&feeder| block.ops[feeder].is_pure() && is_scalar(&block.ops[feeder]))
            {
                for &from in moved.iter().rev() {
                    block.ops[settled..=from].rotate_right(1);
                    settled += 1;
                }
            } else {
                settled = position + 1;
            }
            // Beyond this the search would take time out of proportion.
            settled = settled.max(position.saturating_sub(MAX_DISTANCE));
        }
    });
}

/// Puts the dots of a loop's early stage after all its waits. With the branch of an mbarrier wait
/// between two of them, ptxas serialises every `wgmma` (C7511).
///
/// Test: `dot::schedules`.
pub(crate) fn start_heads_together(early: &mut [Op]) {
    early.sort_by_key(Op::is_wgmma);
}

/// Where among the `maths` of a loop in two stages its tail's `ConsumerWait`s go. ptxas lifts a
/// `wgmma.wait_group` to the last branch before it, and an mbarrier wait is a branch. After the
/// first reduction, and the rare path that its result may choose, they leave that under the tail
/// and the rest of the maths free to mingle.
///
/// Test: `attention_128.ir`.
pub(crate) fn position_of_tail_waits(maths: &[Op]) -> usize {
    let Some(reduction) = maths.iter().position(|op| matches!(op.kind, OpKind::Reduce { .. }))
    else {
        return maths.len();
    };
    let rare = reduction + maths[reduction..].iter().position(Op::is_rare_select).unwrap_or(0);
    rare + 1 + maths[rare].count_on_rare_path(&maths[rare + 1..])
}

/// Moves to the front of `maths` the factors by which the `late` maths scales an accumulator, such
/// as a softmax's decay. Gives them, and how many operations make them, for a `PingPongWait` to
/// await. ptxas otherwise computes them last in about half of all kernels, so that the scaling
/// cannot fill the gaps between exponentials.
///
/// Test: `attention_128.ir`.
pub(crate) fn hasten_factors(
    maths: &mut [Op],
    late: &[Op],
    values: &Values,
    footprints: &Footprints,
) -> (Vec<Value>, usize) {
    const MOST_REGISTERS: u32 = 4;
    /// With fewer registers to scale, starting the turn later costs more than it saves.
    const LONG_SCALING: u32 = 64;
    let (mut factors, mut count) = (Vec::new(), 0);
    let is_long = |op: &&Op| op.results.iter().any(|&tile| footprints.of(tile) >= LONG_SCALING);
    for mut factor in late.iter().filter(is_long).flat_map(|op| op.operands.iter().copied()) {
        while let Some(view) =
            maths.iter().chain(late).find(|op| op.kind.is_view() && op.result() == factor)
        {
            factor = view.source();
        }
        let (mut needed, mut makers) = (vec![factor], Vec::new());
        for (position, op) in maths.iter().enumerate().skip(count).rev() {
            if op.results.iter().any(|result| needed.contains(result)) {
                needed.extend(&op.operands);
                makers.insert(0, position);
            }
        }
        let is_light = |&position: &usize| {
            let op = &maths[position];
            op.kind.is_pointwise() && footprints.of(op.result()) <= MOST_REGISTERS
        };
        let is_factor = values.ty(factor).element == Element::F32 && footprints.of(factor) > 0;
        if is_factor && !makers.is_empty() && makers.iter().all(is_light) {
            for position in makers {
                maths[count..=position].rotate_right(1);
                count += 1;
            }
            factors.push(factor);
        }
    }
    (factors, count)
}

/// The results of the `wgmma`s whose left operand is made outside their loop, and so must go through
/// shared memory. ptxas may take such registers for dead after the dot, and give the next iteration
/// whatever it has put there since.
///
/// Test: `dot::loops`.
pub(crate) fn dots_of_older_operands(kernel: &Kernel, definitions: &Definitions) -> ValueMap<()> {
    let (mut made_in, mut found) = (ValueMap::default(), ValueMap::default());
    let mut blocks = vec![(&kernel.body, None)];
    while let Some((block, innermost)) = blocks.pop() {
        for op in &block.ops {
            op.results.iter().for_each(|&result| _ = made_in.insert(result, innermost));
            if op.is_wgmma()
                && made_in.get(definitions.behind_views(op.dot().a)) != Some(&innermost)
            {
                found.insert(op.result(), ());
            }
            let within = if op.is_loop() { op.label() } else { innermost };
            blocks.extend(op.blocks.iter().map(|inner| (inner, within)));
        }
    }
    found
}

/// Whether a warp decides on a rare path by a vote. Round a branch that may diverge ptxas keeps a
/// convergence barrier, which shows where dots leave few issue slots.
///
/// Test: `attention_128.ir`.
pub(crate) fn votes_on_rare_path(select: &Op, kernel: &Kernel) -> bool {
    kernel.values.is_tile(select.operands[0]) && kernel.body.any(&mut |op| op.is_dot())
}

/// Whether the value at which a loop's accumulator in flight starts is pinned before the loop. If
/// the instructions that make it sink among the `wgmma`s, ptxas serialises those (C7514).
///
/// Test: `matmul.ir`.
pub(crate) fn pins_first_accumulator(
    start: Value,
    param: Value,
    definitions: &Definitions,
) -> bool {
    definitions.values[param].space == Space::InFlight && !definitions.is_formula(start)
}

/// The dots of a `Strips` whose accumulators are declared once, for every strip. Given a variable for
/// each, ptxas starts one strip's `wgmma` before the last one's product is used up, and spills.
///
/// Test: `dot::schedules`.
pub(crate) fn shared_accumulators(strips: &Op) -> impl Iterator<Item = &Op> {
    strips.body().ops.iter().filter(|op| op.is_wgmma())
}

/// Whether a dot adds to one that is still in flight from the same iteration. It then takes over that
/// one's variable, and no wait between them gives another accumulator back. A copy or such a wait
/// has ptxas serialise every `wgmma` (C7514).
///
/// Test: `dot::schedules`.
pub(crate) fn continues_chain(dot: &Op, definitions: &Definitions) -> bool {
    let start = dot.dot().accumulator;
    definitions.values[start].space == Space::InFlight
        && definitions.op(start).is_some_and(Op::is_wgmma)
}

/// Whether anything but a dot first reads the carried `accumulator` once a dot of its iteration has
/// started. Were it still in flight at that start, ptxas would serialise every `wgmma` (C7514).
/// `roots` has the value behind each view.
///
/// Test: `dot::spellings`.
pub(crate) fn is_read_under_a_dot(
    body: &Block,
    accumulator: Value,
    roots: &ValueMap<Value>,
) -> bool {
    let reads = |op: &Op| {
        let mut reads = false;
        op.each_use(&mut |value| reads |= roots.resolve(value) == accumulator);
        reads && !op.kind.is_view()
    };
    body.ops.iter().position(reads).is_some_and(|reader| {
        !body.ops[reader].is_wgmma() && body.ops[..reader].iter().any(Op::is_wgmma)
    })
}

/// Whether the carried `accumulator` is both added to in place and wanted as it was. ptxas may make
/// that copy at the end of the iteration before, with no regard to a `wgmma` that is still in flight.
///
/// Test: `dot::loops`.
pub(crate) fn needs_a_copy(body: &Block, accumulator: Value, roots: &ValueMap<Value>) -> bool {
    let is_it = |&value: &Value| roots.resolve(value) == accumulator;
    let (mut is_added_to, mut is_read) = (false, body.outputs.iter().any(is_it));
    body.walk(&mut |op| {
        let adds = op.is_wgmma() && is_it(&op.dot().accumulator);
        let uses = op.operands.iter().chain(op.blocks.iter().flat_map(|inner| &inner.outputs));
        is_added_to |= adds;
        is_read |=
            !op.kind.is_view() && uses.filter(|&value| is_it(value)).count() > usize::from(adds);
    });
    is_added_to && is_read
}

/// How many dots land at a wait that gives an accumulator back, if `due` must. `carried` has the A in
/// registers of each from the last iteration. Those of one A, as the pieces of a dot are, land
/// together: with one read under another, ptxas serialises every `wgmma` (C7514).
///
/// Test: `dot::odd_sides`.
pub(crate) fn landed_with_carried(due: usize, carried: &[Option<Value>]) -> usize {
    let is_shared =
        |&later: &usize| carried[later].is_some() && carried[..due].contains(&carried[later]);
    (due..carried.len()).rfind(is_shared).map_or(due, |last| last + 1)
}
