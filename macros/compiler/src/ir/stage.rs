//! The stages through which a kernel is lowered, and the operations that are legal in each.

use super::{Access, Action, OpKind, Part, WarpRole};
use crate::target::Target;

/// How far a kernel has been lowered. Each stage keeps the invariants of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// As the front end makes it: whole tiles, and places of arguments.
    Tile,
    /// Places are addresses and masks, or TMA boxes.
    Memory,
    /// What threads read in any order is in shared memory.
    Staged,
    /// Loads start early: in the producer, or by `cp.async`.
    Pipelined,
    /// Each tile in registers has a layout, and each operand the one that its user wants.
    Distributed,
    /// Buffers and scratch space have offsets.
    Allocated,
    /// Each `wgmma` has its wait, and each slot of a TMA ring its release.
    Scheduled,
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
            Place(..) => (Tile, Tile),
            Dot { uses_wgmma: false, .. } => (Tile, Scheduled),
            Dot { uses_wgmma: true, .. } => (Stage::Memory, Allocated),
            Memory(Access { action: Action::CpAsync(_), .. }) => (Pipelined, Final),
            Stride { .. } | Memory(_) => (Stage::Memory, Final),
            TmaLoad { .. } => (Stage::Memory, Staged),
            TmaStore { .. } => (Stage::Memory, Distributed),
            SharedTile(_) | StoreShared(_) => (Staged, Final),
            LoadShared | CpAsyncCommit | CpAsyncWait(_) | Barrier => (Pipelined, Final),
            TmaIssue { .. } | ConsumerWait(_) => (Pipelined, Final),
            Convert { .. } | Reduce { .. } | TmaStoreStaged { .. } => (Distributed, Final),
            Wgmma { .. } | WgmmaWait(_) | ConsumerRelease(_) => (Scheduled, Final),
            PingPongWait | PingPongArrive | ProxyFence => (Scheduled, Final),
            MmaSync { .. } | FmaDot => (Final, Final),
        }
    }

    /// Whether a role may run it. The producer is one thread, so it also holds no tile.
    pub(crate) fn suits_role(&self, role: WarpRole) -> bool {
        use OpKind::*;
        match self {
            TmaIssue { .. } => role == WarpRole::Producer,
            Memory(Access { action: Action::Load, .. }) | InlinePtx(_) => true,
            Assert(_) | If | For(_) | Scope(_) => true,
            _ => role == WarpRole::Consumer || self.is_pointwise(),
        }
    }

    /// Whether a target has the instructions for it.
    pub(crate) fn suits_target(&self, target: &Target) -> bool {
        use OpKind::*;
        match self {
            TmaLoad { .. } | TmaStore { .. } | TmaIssue { .. } | TmaStoreStaged { .. } => {
                target.has_tma
            }
            ConsumerWait(_) | ConsumerRelease(_) | ProxyFence => target.has_tma,
            Dot { uses_wgmma: true, .. } | Wgmma { .. } | WgmmaWait(_) => target.has_wgmma,
            PingPongWait | PingPongArrive => target.has_wgmma,
            _ => true,
        }
    }
}
