//! Allocates buffers and scratch space in shared memory, by live range.

use std::ops::{Range, RangeInclusive};

use crate::analysis::Definitions;
use crate::codegen_plan::scratch_bytes;
use crate::ir::*;
use crate::plan::Plan;

/// Small scratch spaces are not reused, up to this much in all: reuse would cost a barrier.
const PRIVATE_BYTES: u32 = 2048;

const THROUGHOUT: RangeInclusive<OpId> = OpId::FIRST..=OpId::LAST;

/// Something that needs room from one operation to another.
struct LiveRange {
    bytes: u32,
    live: RangeInclusive<OpId>,
    /// Else it is the scratch space of the operation at which it starts.
    buffer: Option<BufferId>,
}

pub(crate) fn allocate_shared(kernel: &mut Kernel, plan: &Plan) {
    kernel.body.number_ops();
    let definitions = Definitions::new(&kernel.body, &kernel.values);
    let mut survey = Survey {
        definitions: &definitions,
        plan,
        latest: OpId::FIRST,
        scratch: Vec::new(),
        spans: vec![None; kernel.buffers.len()],
        in_flight: Vec::new(),
    };
    survey.block(&kernel.body);
    let Survey { mut scratch, spans, .. } = survey;
    let is_staging = |&id: &BufferId| kernel.buffers[id].kind == BufferKind::TmaStaging;
    let stagings: Vec<BufferId> = (0..kernel.buffers.len()).filter(is_staging).collect();
    let largest = stagings.iter().copied().max_by_key(|&id| kernel.buffers[id].size());
    let own =
        spans.into_iter().enumerate().filter(|(id, _)| !is_staging(id) || Some(*id) == largest);
    let buffers = own.filter_map(|(id, live)| {
        let live = if kernel.buffers[id].is_resident() { Some(THROUGHOUT) } else { live };
        Some(LiveRange { bytes: kernel.buffers[id].size(), live: live?, buffer: Some(id) })
    });
    scratch.extend(buffers);
    let mut ranges = scratch;
    ranges.sort_by_key(|range| std::cmp::Reverse(range.bytes));

    let mut placed: Vec<(Range<u32>, RangeInclusive<OpId>)> = Vec::new();
    let (mut scratch, mut private) = (OpMap::default(), 0);
    for LiveRange { bytes, live, buffer } in ranges {
        let is_private = buffer.is_none() && private + bytes <= PRIVATE_BYTES;
        private += if is_private { bytes } else { 0 };
        let held = if is_private { THROUGHOUT } else { live.clone() };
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
            Some(_) if buffer == largest => {
                stagings.iter().for_each(|&id| kernel.buffers[id].offset = Some(start))
            }
            Some(id) => kernel.buffers[id].offset = Some(start),
            None => scratch.insert(*live.start(), start..start + bytes),
        }
    }
    let mut end = placed.iter().map(|(taken, _)| taken.end.next_multiple_of(16)).max().unwrap_or(0);
    for (_, ring) in kernel.buffers.iter_mut().enumerate().filter(|(id, ring)| ring.is_channel(*id))
    {
        (ring.mbarriers, end) = (Some(end), end + ring.mbarrier_bytes());
    }
    for id in 0..kernel.buffers.len() {
        if let Some(host) = kernel.buffers[id].host {
            let Buffer { offset, mbarriers, .. } = kernel.buffers[host];
            (kernel.buffers[id].offset, kernel.buffers[id].mbarriers) = (offset, mbarriers);
        }
    }
    if kernel.has_producer() {
        (kernel.queue, end) = (Some(end), end + QUEUE_BYTES);
    }
    kernel.mailboxes = kernel.occupancy.is_some_and(|plan| plan.can_multicast).then_some(end);
    kernel.body.walk_mut(&mut |op| {
        if let Some(bytes) = scratch.remove(op.id()) {
            op.scratch = bytes;
        }
    });
}

struct Survey<'a> {
    definitions: &'a Definitions<'a>,
    plan: &'a Plan,
    latest: OpId,
    scratch: Vec<LiveRange>,
    spans: Vec<Option<RangeInclusive<OpId>>>,
    /// The rings that copies may still land in, even if nothing will read them.
    in_flight: Vec<BufferId>,
}

impl Survey<'_> {
    fn block(&mut self, block: &Block) {
        for op in &block.ops {
            let here = op.id();
            self.latest = here;
            let bytes = scratch_bytes(op, self.definitions, self.plan.thread_bits);
            if bytes > 0 {
                self.scratch.push(LiveRange { bytes, live: here..=here, buffer: None });
            }
            let mut touched = op.read_buffers(self.definitions.values);
            match op.kind {
                OpKind::Memory(_) => self.in_flight.extend(op.written_buffer()),
                OpKind::CpAsyncWait(0) => touched.append(&mut self.in_flight),
                _ => {}
            }
            for id in touched.into_iter().chain(op.written_buffer()) {
                self.spans[id] =
                    Some(self.spans[id].as_ref().map_or(here, |span| *span.start())..=here);
            }
            op.blocks.iter().for_each(|inner| self.block(inner));
            if !op.is_loop() {
                continue;
            }
            // What comes into a loop from before it is needed on every iteration, as is what a
            // `wgmma` may be reading, or a copy filling, when one ends.
            let values = self.definitions.values;
            let is_in_flight = op.results.iter().any(|&tile| values[tile].space == Space::InFlight);
            for (id, span) in self.spans.iter_mut().enumerate() {
                let Some(span) = span else { continue };
                let is_busy = is_in_flight || self.in_flight.contains(&id);
                if (*span.start() < here || is_busy) && *span.end() > here {
                    *span = here.min(*span.start())..=self.latest;
                }
            }
        }
    }
}
