//! Gives the pieces of a dot along N one instruction, such as `m64n176k16`. Narrow instructions
//! would each read A again, and take longer than their columns do.
//!
//! A dot widens an earlier one if:
//!
//! 1. they have one A, and its B goes on in shared memory where the other's ends;
//! 2. one instruction of a warpgroup covers all the columns of each, and would cover them together;
//! 3. both start from zero, or neither does, and they are not promoted;
//! 4. the earlier one can move down to it, with the dots that add to that one.

use crate::analysis::Definitions;
use crate::codegen_plan::{MAX_COLUMN_BITS, MatrixDescriptor, Operand, WgmmaTiling};
use crate::ir::*;

/// `tk::SideBySide` joins no more accumulators.
const MAX_PIECES: usize = 3;
/// `odd_widths.cuh` has the sums of unequal powers of two from this up.
const MIN_COLUMNS: u32 = 16;

/// The columns that a dot has in an instruction that it shares.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Span {
    pub(super) start: u32,
    /// The instruction's.
    width: u32,
}

/// What decides which dots can share an instruction.
struct Candidate {
    likeness: Likeness,
    /// Where B's first column is within its slot, and where one past its last would be.
    bytes: [u32; 2],
    columns: u32,
}

/// What such dots have in common.
#[derive(PartialEq)]
struct Likeness {
    kind: OpKind,
    /// A tile in registers, or a buffer and a slot; and the bit of that behind each bit of A.
    a: (Option<BufferId>, Value, Vec<Option<u32>>),
    /// The slot of B's box.
    slot: Value,
    is_k_major: bool,
    is_zero: bool,
}

/// Makes neighbours of the dots that share instructions, and gives the span of each.
pub(super) fn widen_dots(kernel: &mut Kernel) -> ValueMap<Span> {
    let (mut candidates, mut spans) = (ValueMap::default(), ValueMap::default());
    if kernel.buffers.iter().all(|buffer| buffer.part.is_none()) {
        return spans;
    }
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    kernel.body.walk(&mut |op| {
        if op.is_wgmma()
            && let Some(candidate) = Candidate::of(op, kernel, &definitions)
        {
            candidates.insert(op.result(), candidate);
        }
    });
    let accumulators = kernel.occupancy.map_or(0, |occupancy| occupancy.max_accumulators);
    let most = (2 * accumulators).min(1 << MAX_COLUMN_BITS);
    kernel.body.walk_blocks_mut(&mut |block| {
        let mut position = 0;
        while position < block.ops.len() {
            let pieces = gather(&mut block.ops, position, most, &candidates, &spans);
            if pieces.len() < 2 {
                position += 1;
                continue;
            }
            let (width, mut start) = (pieces.iter().map(|&(_, columns)| columns).sum(), 0);
            for (dot, columns) in pieces {
                spans.insert(dot, Span { start, width });
                start += columns;
            }
        }
    });
    spans
}

impl Candidate {
    fn of(dot: &Op, kernel: &Kernel, definitions: &Definitions) -> Option<Self> {
        let (DotOperands { a, b, accumulator }, values) = (dot.dot(), &kernel.values);
        let (shape, buffer) = (dot.dot_shape(values), &kernel.buffers[values.buffer(b)?]);
        let BoxPart { start, own_panel_bytes, panel_bytes, .. } = buffer.part?;
        let is_k_major =
            MatrixDescriptor::of(dot, Operand::B, definitions, &kernel.buffers)?.is_k_major;
        let bytes = match is_k_major {
            true => own_panel_bytes,
            false => buffer.swizzle.bytes() / own_panel_bytes * panel_bytes,
        };
        let (root, map) = definitions.root(a);
        let view = (0..shape.m + shape.k).map(|bit| map.source_of(bit)).collect();
        let slot = |tile: Value| Some(definitions.op(definitions.behind_views(tile))?.slot());
        let a = match values.buffer(root) {
            Some(id) => (Some(id), slot(root)?, view),
            None => (None, root, view),
        };
        let is_zero = definitions.is_zero(accumulator);
        let likeness = Likeness { kind: dot.kind.clone(), a, slot: slot(b)?, is_k_major, is_zero };
        // The wait pass would put a view of an accumulator in flight between the pieces.
        let is_viewed = !is_zero && definitions.behind_views(accumulator) != accumulator;
        let is_whole = 8 << WgmmaTiling::of(dot, kernel).width.len() == 1 << shape.n;
        (is_whole && !is_viewed && !shape.is_promoted).then_some(Self {
            likeness,
            bytes: [start, start + bytes],
            columns: 1 << shape.n,
        })
    }
}

/// Brings together the dot at `first` and those that widen it to at `most` columns. Gives each of
/// them, with its columns.
fn gather(
    ops: &mut [Op],
    mut first: usize,
    most: u32,
    candidates: &ValueMap<Candidate>,
    spans: &ValueMap<Span>,
) -> Vec<(Value, u32)> {
    let free = |op: &Op| {
        let dot = *op.results.first().filter(|&&dot| !spans.contains(dot))?;
        Some((dot, candidates.get(dot)?))
    };
    let Some((dot, mut last)) = free(&ops[first]) else { return Vec::new() };
    let mut pieces = vec![(dot, last.columns)];
    while pieces.len() < MAX_PIECES {
        let room = most.saturating_sub(pieces.iter().map(|&(_, columns)| columns).sum());
        let follows = |next: &Candidate| {
            (next.likeness == last.likeness && next.bytes[0] == last.bytes[1])
                && (MIN_COLUMNS..last.columns.min(room + 1)).contains(&next.columns)
        };
        let mut later =
            (first + pieces.len()..ops.len()).filter_map(|at| Some((at, free(&ops[at])?)));
        let Some((at, (dot, next))) = later.find(|(_, (_, next))| follows(next)) else { break };
        let Some(moved) = sink(&mut ops[first..=at], pieces.len(), spans) else { break };
        (first, last) = (first + moved, next);
        pieces.push((dot, next.columns));
    }
    pieces
}

/// Moves the first `count` of `ops` to just before the last, and what uses them to after it. Gives
/// how far they moved, or `None` if they cannot.
fn sink(ops: &mut [Op], count: usize, spans: &ValueMap<Span>) -> Option<usize> {
    let mut moving: Vec<Value> = ops[..count].iter().map(Op::result).collect();
    let uses = |op: &Op, values: &[Value]| {
        let mut uses = false;
        op.each_use(&mut |value| uses |= values.contains(&value));
        uses
    };
    let (target, between) = ops[count..].split_last()?;
    for op in between {
        if uses(op, &moving) {
            let can_move = op.kind.is_view() || op.is_wgmma() && !spans.contains(op.result());
            moving.push(can_move.then(|| op.result())?);
        } else if op.is_control() || op.is_observable() {
            return None;
        }
    }
    if uses(target, &moving) {
        return None;
    }
    let (target, (pieces, users)) = (target.result(), moving.split_at(count));
    ops.sort_by_key(|op| match op.results[..] {
        [result] if pieces.contains(&result) || result == target => 1,
        [result] if users.contains(&result) => 2,
        _ => 0,
    });
    Some(ops.len() - moving.len() - 1)
}
