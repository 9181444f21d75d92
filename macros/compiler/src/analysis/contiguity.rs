//! Which elements of an access are neighbours in memory.

use super::AxisAnalysis;
use crate::ir::{Access, Action, Kernel, Op};
use crate::layout::{LANE_BITS, Layout, Swizzle, VECTOR_BYTES};
use crate::plan::{Plan, Vectors};

/// A warp should use every byte of each sector that it touches.
const SECTOR_BYTES: u32 = 32;
/// What neighbouring threads of a producer copy of one row.
const PRODUCER_RUN_BYTES: u32 = 64;

#[derive(Clone)]
pub(crate) struct Contiguity {
    /// The element bits that step through memory by 1, 2, 4 and so on.
    pub(crate) run: Vec<u32>,
    /// How many of them one thread may move at once.
    pub(crate) vector_bits: u32,
    pub(crate) element_bytes: u32,
    /// How many adjacent bytes a warp must move at once to count as coalesced.
    pub(crate) least_bytes: u32,
    bits: u32,
}

impl Contiguity {
    /// Of an access that may move aligned vectors.
    pub(crate) fn of(op: &Op, access: &Access, kernel: &Kernel, axis_info: &AxisAnalysis) -> Self {
        let element_bytes = kernel.arguments[access.argument].element.bytes();
        let run = axis_info.of(op.memory().offset).run();
        Self {
            vector_bits: (VECTOR_BYTES / element_bytes).ilog2().min(run.len() as u32),
            run,
            element_bytes,
            least_bytes: SECTOR_BYTES,
            bits: access.shape.bits(),
        }
    }

    /// With the vectors that `plan` allows. With none, `axis_info` is a guess that serves only to
    /// coalesce.
    pub(crate) fn planned(
        op: &Op,
        access: &Access,
        kernel: &Kernel,
        axis_info: &AxisAnalysis,
        plan: &Plan,
    ) -> Self {
        let mut own = Self::of(op, access, kernel, axis_info);
        let has_vectors = match (plan.vectors, access.action) {
            (Vectors::Aligned, Action::Atomic { .. }) => {
                plan.target.has_vector_atomics && access.only_adds
            }
            (Vectors::Aligned, _) => true,
            (Vectors::Shifted, _) => {
                let layout = own.best_layout(own.vector_bits, plan.thread_bits);
                own.shifting_lanes(access, kernel, layout).is_some()
            }
            (Vectors::None, _) => false,
        };
        if !has_vectors {
            own.vector_bits = 0;
        }
        own
    }

    /// If vectors that start off 16 bytes can be shifted: how many lanes then work together.
    pub(crate) fn shifting_lanes(
        &self,
        access: &Access,
        kernel: &Kernel,
        layout: Layout,
    ) -> Option<u32> {
        let vector = self.vector(layout).len();
        let in_order = (0..LANE_BITS).zip(&self.run[vector..]);
        let lanes =
            in_order.take_while(|&(lane, &bit)| layout.element_bit(lane) == Some(bit)).count();
        match access.action {
            _ if self.element_bytes << vector != VECTOR_BYTES => None,
            // It also reads bytes on each side, which nothing may be writing.
            Action::Load => (!kernel.arguments[access.argument].kind.is_writable()).then_some(1),
            // What is left over at the ends of their run takes a lane for each element.
            Action::Store => (lanes >= vector).then_some(1 << lanes),
            Action::Atomic { .. } | Action::CpAsync(_) => None,
        }
    }

    /// Of a read of shared memory.
    pub(crate) fn of_shared(swizzle: &Swizzle) -> Self {
        let bits = swizzle.columns.len() as u32;
        let run = swizzle.order();
        Self {
            run,
            vector_bits: swizzle.vector().len() as u32,
            element_bytes: swizzle.element_bytes,
            least_bytes: SECTOR_BYTES,
            bits,
        }
    }

    fn order(&self) -> Vec<u32> {
        let others = (0..self.bits).filter(|bit| !self.run.contains(bit));
        self.run.iter().copied().chain(others).collect()
    }

    /// The layout that coalesces best, with vectors of up to `vector_bits`.
    pub(crate) fn best_layout(&self, vector_bits: u32, thread_bits: u32) -> Layout {
        Layout::blocked(&self.order(), vector_bits, thread_bits)
    }

    /// The layout with the widest vectors, even if that leaves threads idle.
    pub(crate) fn whole_vectors(&self, thread_bits: u32) -> Layout {
        Layout::blocked(&self.order()[self.vector_bits as usize..], 0, thread_bits)
    }

    /// The layout for a producer's copies. A thread keeps to few rows, since each has its own
    /// address and bounds, and a few elements go one by one, which needs no test of alignment.
    pub(crate) fn for_producer(&self, thread_bits: u32) -> Layout {
        if self.element_bytes >= 4 && self.bits <= thread_bits + 2 {
            return self.best_layout(0, thread_bits);
        }
        let mut order = self.order();
        let line = self.run.len().min((PRODUCER_RUN_BYTES / self.element_bytes).ilog2() as usize);
        order[line..].rotate_left(self.run.len() - line);
        Layout::blocked(&order[self.vector_bits as usize..], 0, thread_bits)
    }

    /// The bits that a thread moves at once under `layout`.
    pub(crate) fn vector(&self, layout: Layout) -> &[u32] {
        layout.within_thread(&self.run[..self.vector_bits as usize])
    }

    /// Whether a warp's accesses under `layout` fill whole sectors, as far as any layout's could.
    /// Two vectors of one thread may share a sector, as they do where a cast widens.
    pub(crate) fn is_coalesced(&self, layout: Layout) -> bool {
        let vector = self.vector(layout).len();
        let in_lanes =
            |&&bit: &&u32| layout.thread_bit(bit).is_some_and(|thread| thread < LANE_BITS);
        let together = vector + self.run[vector..].iter().take_while(in_lanes).count();
        together == self.run.len()
            || self.element_bytes << together >= self.least_bytes
            || self.element_bytes << vector == VECTOR_BYTES
                && self.run.get(vector + 1).is_none_or(|bit| in_lanes(&bit))
    }
}
