//! Places buffers and scratch space in shared memory, by live range.

use std::ops::{Range, RangeInclusive};

use crate::analysis::Definitions;
use crate::ir::*;
use crate::plan::Plan;

/// Small scratch spaces are not reused, up to this much in all: reuse would cost a barrier.
const PRIVATE_BYTES: u32 = 2048;

/// The barriers of one slot of a ring that a producer fills.
pub(super) const SLOT_BARRIER_BYTES: u32 = 16;
/// The letter boxes of a `tk::Pair`, and their barriers.
pub(super) const PAIR_BYTES: u32 = 48;

/// Something that needs room from one operation to another, counted in the order of a walk.
struct Tenant {
    bytes: u32,
    live: RangeInclusive<usize>,
    /// Else it is the scratch space of the operation at which it starts.
    buffer: Option<BufferId>,
}

pub(super) fn place(kernel: &mut Kernel, plan: &Plan) {
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let mut survey = Survey {
        definitions: &definitions,
        plan,
        position: 0,
        scratch: Vec::new(),
        spans: vec![None; kernel.buffers.len()],
        in_flight: Vec::new(),
    };
    survey.block(&kernel.body);
    let Survey { position: count, mut scratch, spans, .. } = survey;
    let buffers = spans.into_iter().enumerate().filter_map(|(id, live)| {
        let live = if kernel.buffers[id].is_resident() { Some(0..=count) } else { live };
        Some(Tenant {
            bytes: kernel.buffers[id].bytes().len() as u32,
            live: live?,
            buffer: Some(id),
        })
    });
    scratch.extend(buffers);
    let mut tenants = scratch;
    tenants.sort_by_key(|tenant| std::cmp::Reverse(tenant.bytes));

    let mut placed: Vec<(Range<u32>, RangeInclusive<usize>)> = Vec::new();
    let (mut scratch, mut private) = (vec![0..0; count], 0);
    for Tenant { bytes, live, buffer } in tenants {
        let is_private = buffer.is_none() && private + bytes <= PRIVATE_BYTES;
        private += if is_private { bytes } else { 0 };
        let held = if is_private { 0..=count } else { live.clone() };
        // Swizzles repeat every 1,024 bytes.
        let alignment = bytes.next_power_of_two().clamp(16, 1024);
        let mut start = 0;
        for (taken, _) in placed
            .iter()
            .filter(|(_, other)| other.start() <= held.end() && held.start() <= other.end())
        {
            if taken.start < start + bytes {
                start = start.max(taken.end.next_multiple_of(alignment));
            }
        }
        placed.insert(
            placed.partition_point(|(taken, _)| taken.start < start),
            (start..start + bytes, held),
        );
        match buffer {
            Some(id) => kernel.buffers[id].offset = start,
            None => scratch[*live.start()] = start..start + bytes,
        }
    }
    let mut end = placed.iter().map(|(taken, _)| taken.end.next_multiple_of(16)).max().unwrap_or(0);
    for buffer in &mut kernel.buffers {
        if let Role::Received { barriers } = &mut buffer.role {
            (*barriers, end) = (end, end + buffer.slots * SLOT_BARRIER_BYTES);
        }
    }
    kernel.hopper.pair = kernel.hopper.pair.map(|_| end);
    let mut scratch = scratch.into_iter();
    kernel.body.walk_mut(&mut |op| op.scratch = scratch.next().unwrap_or_default());
}

struct Survey<'a> {
    definitions: &'a Definitions<'a>,
    plan: &'a Plan,
    position: usize,
    scratch: Vec<Tenant>,
    spans: Vec<Option<RangeInclusive<usize>>>,
    /// The rings that copies may still land in, even if nothing will read them.
    in_flight: Vec<BufferId>,
}

impl Survey<'_> {
    fn block(&mut self, block: &Block) {
        for op in &block.ops {
            let here = self.position;
            self.position += 1;
            let bytes = crate::emit::scratch_bytes(op, self.definitions, self.plan.thread_bits);
            if bytes > 0 {
                self.scratch.push(Tenant { bytes, live: here..=here, buffer: None });
            }
            let mut touched = self.definitions.read_buffers(op);
            match op.kind {
                OpKind::Memory(_) => self.in_flight.extend(op.written_buffer()),
                OpKind::AwaitCopies(0) => touched.append(&mut self.in_flight),
                _ => {}
            }
            for id in touched.into_iter().chain(op.written_buffer()) {
                self.spans[id] =
                    Some(self.spans[id].as_ref().map_or(here, |span| *span.start())..=here);
            }
            op.blocks.iter().for_each(|inner| self.block(inner));
            // What comes into a loop from before it is needed on every iteration.
            for span in self.spans.iter_mut().flatten() {
                if op.is_loop() && *span.start() < here && *span.end() > here {
                    *span = *span.start()..=self.position - 1;
                }
            }
        }
    }
}
