//! The stages through which a kernel is lowered, and the operations that are legal in each.

use super::{Access, Action, OpKind, Part, WarpRole};
use crate::target::Target;

/// How far a kernel has been lowered. Each stage keeps the invariants of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// As the front end makes it: whole tiles, and places of arguments.
    Tile,
    /// Sides are powers of two. Places are addresses and masks, or TMA boxes.
    Memory,
    /// What threads read in any order is in shared memory.
    Staged,
    /// Loads start early: in the producer, or by `cp.async`.
    Pipelined,
    /// Each tile in registers has a layout, and each operand the one that its user wants.
    Distributed,
    /// Each `wgmma` has its wait, and each slot of a channel its release.
    Scheduled,
    /// Buffers and scratch space have offsets.
    Allocated,
    /// Only what `emit` can print is left.
    Final,
}

impl OpKind {
    /// The first and the last stage in which it is legal.
    pub(crate) fn stages(&self) -> (Stage, Stage) {
        use OpKind::*;
        use Stage::{Allocated, Distributed, Final, Pipelined, Scheduled, Staged, Tile};
        match self {
            Constant(_) | Argument(_) | IsPresent(_) | Dim { .. } | ProgramId(_) => (Tile, Final),
            NumPrograms(_) | Arange | Map(_) | Cast | BitCast | Between => (Tile, Final),
            InlinePtx(_) | Broadcast | Reshape | Permute(_) | Split | Join => (Tile, Final),
            Gather { .. } | Butterfly { .. } | Scan { .. } | Assert(_) | Print(_) => (Tile, Final),
            Reduce { part: Part::Whole, .. } | If | For(_) | Loop(_) | Scope(_) => (Tile, Final),
            Slice { .. } | Concat { .. } => (Tile, Final),
            Reduce { part: Part::Piece, .. } => (Tile, Distributed),
            Place(..) | Reflow => (Tile, Tile),
            Dot { uses_wgmma: false, .. } => (Tile, Allocated),
            Dot { uses_wgmma: true, .. } => (Stage::Memory, Distributed),
            Memory(Access { action: Action::CpAsync(_), .. }) => (Pipelined, Final),
            Misalignment(_) | Memory(Access { is_rotated: true, .. }) => (Distributed, Final),
            Stride { .. } | Memory(_) => (Stage::Memory, Final),
            TmaLoad { .. } | Upcoming { .. } => (Stage::Memory, Staged),
            TmaStore { .. } => (Stage::Memory, Distributed),
            PrefetchRow { .. } => (Pipelined, Final),
            SharedTile(_) | StoreShared(_) => (Staged, Final),
            LoadShared | CpAsyncCommit | CpAsyncWait(_) | Barrier => (Pipelined, Final),
            TmaIssue { .. } | TmaPrefetch { .. } | ConsumerWait(_) => (Pipelined, Final),
            ProducerAcquire(_) | ProducerCommit(_) | ProducerDone => (Pipelined, Final),
            // The producer's layouts come first.
            Convert { .. } => (Pipelined, Final),
            Reduce { .. } | Strips { .. } | TmaStoreStaged { .. } => (Distributed, Final),
            Wgmma { .. } | WgmmaWait { .. } | ConsumerRelease(_) | ConsumerPeek(_) => {
                (Scheduled, Final)
            }
            PingPongWait | PingPongArrive | ProxyFence => (Scheduled, Final),
            MmaSync { .. } | FmaDot => (Final, Final),
        }
    }

    /// Whether a role may run it.
    pub(crate) fn suits_role(&self, role: WarpRole) -> bool {
        match self.requirement() {
            Requirement::None => true,
            Requirement::Producer => matches!(role, WarpRole::Producer(_)),
            Requirement::Consumer | Requirement::Tma | Requirement::Wgmma => {
                matches!(role, WarpRole::Consumer)
            }
        }
    }

    /// Whether a target has the instructions for it.
    pub(crate) fn suits_target(&self, target: &Target) -> bool {
        match self.requirement() {
            Requirement::None | Requirement::Consumer => true,
            Requirement::Producer | Requirement::Tma => target.has_tma,
            Requirement::Wgmma => target.has_wgmma,
        }
    }

    fn requirement(&self) -> Requirement {
        use OpKind::*;
        match self {
            Constant(_)
            | Argument(_)
            | IsPresent(_)
            | Dim { .. }
            | Stride { .. }
            | Misalignment(_)
            | ProgramId(_)
            | NumPrograms(_)
            | Map(_)
            | Cast
            | BitCast
            | Between
            | InlinePtx(_)
            | Assert(_)
            | If
            | For(_)
            | Scope(_)
            | Arange
            | Broadcast
            | Reshape
            | Permute(_)
            | Convert { .. }
            | Memory(Access { action: Action::Load | Action::CpAsync(_), .. }) => Requirement::None,
            Split
            | Join
            | Reflow
            | Slice { .. }
            | Concat { .. }
            | Gather { .. }
            | Butterfly { .. }
            | Reduce { .. }
            | Scan { .. }
            | Place(..)
            | Memory(_)
            | PrefetchRow { .. }
            | Print(_)
            | Loop(_)
            | SharedTile(_)
            | StoreShared(_)
            | LoadShared
            | CpAsyncCommit
            | CpAsyncWait(_)
            | Barrier
            | Strips { .. }
            | Dot { uses_wgmma: false, .. }
            | MmaSync { .. }
            | FmaDot => Requirement::Consumer,
            TmaIssue { .. } | TmaPrefetch { .. } | ProducerAcquire(_) | ProducerCommit(_) => {
                Requirement::Producer
            }
            TmaLoad { .. }
            | TmaStore { .. }
            | Upcoming { .. }
            | TmaStoreStaged { .. }
            | ProducerDone
            | ConsumerWait(_)
            | ConsumerPeek(_)
            | ConsumerRelease(_)
            | ProxyFence => Requirement::Tma,
            Dot { uses_wgmma: true, .. }
            | Wgmma { .. }
            | WgmmaWait { .. }
            | PingPongWait
            | PingPongArrive => Requirement::Wgmma,
        }
    }
}

/// Who can run an operation.
enum Requirement {
    None,
    Producer,
    Consumer,
    /// A consumer, on a target with TMA.
    Tma,
    /// A consumer, on a target with `wgmma`.
    Wgmma,
}
