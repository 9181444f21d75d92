//! What surrounds the roles' programs: the block's size, its warps' roles, the mbarriers that are
//! made first, and what a thread must see through last.

use crate::analysis::has_uneven_rows;
use crate::ir::*;
use crate::plan::Plan;
use crate::target::WARP_THREADS;

/// The named barriers. 0 is the whole block's, and `hopper.cuh` takes 2 and 3 for ping-pong.
pub(crate) const CONSUMER_BARRIER: u32 = 1;
pub(crate) const START_BARRIER: u32 = 4;

pub(crate) struct Frame {
    /// The block's size.
    pub(crate) threads: u32,
    /// How many blocks ptxas must leave registers for.
    pub(crate) resident_blocks: Option<u32>,
    pub(crate) duties: Duties,
    /// With a producer.
    pub(crate) roles: Option<Roles>,
}

/// What a consumer may have under way, and so must await before it ends.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Duties {
    pub(crate) copies: bool,
    pub(crate) wgmmas: bool,
    pub(crate) ping_pong: bool,
    pub(crate) tma_stores: bool,
}

/// The consumers' warps come first, and then each producer's.
pub(crate) struct Roles {
    pub(crate) consumer_warps: u32,
    /// The warps that run a producer. Any others are idle.
    pub(crate) producer_warps: u32,
    /// Where each producer's start.
    pub(crate) first_warps: Vec<u32>,
    pub(crate) registers: Option<RegisterSplit>,
    pub(crate) rings: Vec<Ring>,
    /// Each guest, with the ring whose position it shares.
    pub(crate) guests: Vec<(BufferId, BufferId)>,
    pub(crate) queue: Queue,
}

/// The mbarriers of a channel. Each consumer warp arrives at those that say a slot is empty.
pub(crate) struct Ring {
    pub(crate) buffer: BufferId,
    pub(crate) slots: u32,
    pub(crate) offset: u32,
    /// The arrivals that fill a slot.
    pub(crate) fillers: u32,
}

/// Where the first producer posts each program's id.
pub(crate) struct Queue {
    pub(crate) offset: u32,
    /// The warps that read it.
    pub(crate) readers: u32,
    /// Whether the programs along the grid's first axis may run for different lengths.
    pub(crate) has_uneven_rows: bool,
}

impl Frame {
    pub(crate) fn of(kernel: &Kernel, plan: &Plan) -> Self {
        let mut duties = Duties::default();
        kernel.body.walk(&mut |op| {
            duties.copies |= matches!(op.kind, OpKind::CpAsyncCommit);
            duties.wgmmas |= matches!(op.kind, OpKind::WgmmaWait { .. });
            duties.ping_pong |= matches!(op.kind, OpKind::PingPongWait);
            duties.tma_stores |= matches!(op.kind, OpKind::TmaStoreStaged { .. });
        });
        let shared = kernel.occupancy.filter(|_| kernel.has_producer());
        Self {
            threads: plan.threads() + kernel.occupancy.map_or(0, |each| each.producer_threads),
            resident_blocks: (shared.map(|occupancy| occupancy.resident_blocks))
                .or(kernel.is_register_bound.then_some(1)),
            duties,
            roles: shared.map(|occupancy| Roles::of(kernel, plan, occupancy)),
        }
    }
}

impl Roles {
    fn of(kernel: &Kernel, plan: &Plan, occupancy: Occupancy) -> Self {
        let consumer_warps = plan.threads() / WARP_THREADS;
        let (mut producer_warps, mut copying_warps, mut first_warps) = (0, 0, Vec::new());
        for Producer { threads, .. } in &kernel.producers {
            first_warps.push(consumer_warps + producer_warps);
            producer_warps += threads.div_ceil(WARP_THREADS);
            copying_warps += threads / WARP_THREADS;
        }
        let ring = |(id, buffer): (BufferId, &Buffer)| {
            let fillers = if buffer.kind == BufferKind::TmaRing { 1 } else { copying_warps };
            let offset = buffer.mbarriers.filter(|_| buffer.host.is_none())?;
            Some(Ring { buffer: id, slots: buffer.slots, offset, fillers })
        };
        let guest = |(id, buffer): (BufferId, &Buffer)| Some((id, buffer.host?));
        Self {
            consumer_warps,
            producer_warps,
            first_warps,
            registers: occupancy.registers,
            rings: kernel.buffers.iter().enumerate().filter_map(ring).collect(),
            guests: kernel.buffers.iter().enumerate().filter_map(guest).collect(),
            queue: Queue {
                offset: kernel.queue.expect("a kernel with a producer has a queue"),
                readers: consumer_warps + copying_warps,
                has_uneven_rows: has_uneven_rows(kernel),
            },
        }
    }
}
