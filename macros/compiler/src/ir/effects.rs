//! What each operation does beside making its results. Every pass that moves or drops one asks
//! here.

use std::ops::BitOr;

use super::{Access, Action, BufferId, Op, OpKind};

/// A set of effects. Those of the operations in nested blocks are not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Effects(u16);

impl Effects {
    const NONE: Self = Self(0);
    pub(crate) const READS_GLOBAL: Self = Self(1);
    /// It names a slot of shared memory, whose contents change.
    pub(crate) const READS_SHARED: Self = Self(1 << 1);
    /// Its operands do not say all that it depends on: it has blocks, or is the user's PTX.
    pub(crate) const OPAQUE: Self = Self(1 << 2);
    pub(crate) const WRITES_GLOBAL: Self = Self(1 << 3);
    pub(crate) const WRITES_SHARED: Self = Self(1 << 4);
    /// Through it, the program may see what another has written.
    pub(crate) const ATOMIC: Self = Self(1 << 5);
    /// It can report a fault, and go on.
    pub(crate) const FAULTS: Self = Self(1 << 6);
    /// It can report a fault, and end the program.
    pub(crate) const ASSERTS: Self = Self(1 << 7);
    pub(crate) const PRINTS: Self = Self(1 << 8);
    /// It may never end.
    pub(crate) const DIVERGES: Self = Self(1 << 9);
    /// It waits for every consumer.
    pub(crate) const BARRIER: Self = Self(1 << 10);
    /// It starts, signals or waits for asynchronous work.
    pub(crate) const ASYNC: Self = Self(1 << 11);

    /// Those that keep an operation in its place, but not alive.
    const UNSEEN: Self = Self(Self::READS_GLOBAL.0 | Self::READS_SHARED.0 | Self::OPAQUE.0);

    pub(crate) fn any_of(self, effects: Self) -> bool {
        self.0 & effects.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Op {
    pub(crate) fn effects(&self) -> Effects {
        use OpKind::*;
        match &self.kind {
            Constant(_) | Argument(_) | IsPresent(_) | Dim { .. } | Stride { .. } => Effects::NONE,
            ProgramId(_) | NumPrograms(_) | Arange | Map(_) | Cast | BitCast => Effects::NONE,
            Between | Broadcast | Reshape | Permute(_) | Split | Join => Effects::NONE,
            Reflow | Slice { .. } | Concat { .. } => Effects::NONE,
            Butterfly { .. } | Convert { .. } | Misalignment(_) => Effects::NONE,
            // A shared operand comes from a `SharedTile`, which holds its readers in place.
            Gather { .. } | Dot { .. } | FmaDot | LoadShared => Effects::NONE,
            SharedTile(_) => Effects::READS_SHARED,
            InlinePtx(_) | Reduce { .. } | Scan { .. } | If | For(_) | Scope(_) => Effects::OPAQUE,
            Strips { .. } => Effects::OPAQUE,
            Loop(_) => Effects::OPAQUE | Effects::DIVERGES,
            Place(access, _) | Memory(access) => {
                let transfer = match access.action {
                    Action::Load => Effects::READS_GLOBAL,
                    Action::Store => Effects::WRITES_GLOBAL,
                    Action::Atomic { .. } => {
                        Effects::READS_GLOBAL | Effects::WRITES_GLOBAL | Effects::ATOMIC
                    }
                    Action::CpAsync(_) => {
                        Effects::READS_GLOBAL | Effects::WRITES_SHARED | Effects::ASYNC
                    }
                };
                if access.is_checked { transfer | Effects::FAULTS } else { transfer }
            }
            TmaLoad { .. } => Effects::READS_GLOBAL,
            TmaStore { .. } => Effects::WRITES_GLOBAL,
            Upcoming { .. } | TmaPrefetch { .. } | PrefetchRow { .. } => Effects::ASYNC,
            TmaIssue { .. } => Effects::READS_GLOBAL | Effects::WRITES_SHARED | Effects::ASYNC,
            TmaStoreStaged { .. } => {
                Effects::WRITES_GLOBAL | Effects::WRITES_SHARED | Effects::ASYNC
            }
            StoreShared(_) => Effects::WRITES_SHARED,
            Assert(_) => Effects::ASSERTS,
            Print(_) => Effects::PRINTS,
            Barrier => Effects::BARRIER,
            CpAsyncCommit | CpAsyncWait(_) | ConsumerWait(_) | ConsumerRelease(_) => Effects::ASYNC,
            ProducerAcquire(_) | ProducerCommit(_) | ProducerDone => Effects::ASYNC,
            ConsumerPeek(_) | ProxyFence | PingPongWait | PingPongArrive => Effects::ASYNC,
            Wgmma { .. } | WgmmaWait { .. } | MmaSync { .. } => Effects::ASYNC,
        }
    }

    /// Whether it, or any operation within it, has any of `effects`.
    pub(crate) fn may_have(&self, effects: Effects) -> bool {
        self.any(&mut |op| op.effects().any_of(effects))
    }

    /// The buffer that it names. One that it reads through an operand is in that operand's type.
    pub(crate) fn buffer(&self) -> Option<BufferId> {
        use OpKind::*;
        match self.kind {
            SharedTile(id)
            | StoreShared(id)
            | ConsumerWait(id)
            | ConsumerPeek(id)
            | ConsumerRelease(id)
            | ProducerAcquire(id)
            | ProducerCommit(id)
            | Memory(Access { action: Action::CpAsync(id), .. })
            | TmaIssue { ring: id, .. }
            | TmaStoreStaged { staging: id, .. } => Some(id),
            _ => {
                debug_assert!(
                    !self.effects().any_of(Effects::WRITES_SHARED),
                    "`{}` names no buffer",
                    self.kind
                );
                None
            }
        }
    }

    /// The buffer that it writes, unless that is TMA's, whose protocol orders the write.
    pub(crate) fn written_buffer(&self) -> Option<BufferId> {
        let is_for_tma =
            matches!(self.kind, OpKind::TmaIssue { .. } | OpKind::TmaStoreStaged { .. });
        if self.effects().any_of(Effects::WRITES_SHARED) && !is_for_tma {
            self.buffer()
        } else {
            None
        }
    }

    /// Whether it is a function of its operands, and so may be moved, merged or dropped.
    pub(crate) fn is_pure(&self) -> bool {
        self.effects().0 == Effects::NONE.0
    }

    /// Whether it must run even if nothing uses its results.
    pub(crate) fn is_observable(&self) -> bool {
        self.effects().0 & !Effects::UNSEEN.0 != 0
    }
}
