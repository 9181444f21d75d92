//! What the ledger knows of a piece of work: its thread, and the memory that it uses.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Access {
    #[default]
    Read,
    /// It may read, and may write any part.
    Write,
    /// It replaces every byte, and reads none.
    Overwrite,
}

/// Whether code other than ours can use some memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Sharing {
    #[default]
    Private,
    /// A buffer whose address other code has been given.
    Exposed,
    /// Other code's own, which it frees and reuses unseen.
    Foreign,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Use {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The ledger's number for the buffer. It means nothing for foreign memory.
    pub(crate) block: u32,
    pub(crate) access: Access,
    pub(crate) sharing: Sharing,
}

impl Use {
    pub(super) fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub(crate) fn writes(&self) -> bool {
        self.access != Access::Read
    }

    pub(super) fn is_shared(&self) -> bool {
        self.sharing != Sharing::Private
    }
}

/// The steps of a graph, in order.
#[derive(Default)]
pub(crate) struct Script {
    pub(crate) nodes: Vec<Node>,
    /// One use for each buffer, which writes if any node does, and one for all foreign memory.
    pub(super) summary: Vec<Use>,
}

pub(crate) struct Node {
    /// The word in which it reports, if it is a launch.
    pub(super) slot: Option<usize>,
    pub(crate) uses: Vec<Use>,
}

impl Script {
    pub(crate) fn push(&mut self, slot: Option<usize>, uses: Vec<Use>) {
        let key = |each: &Use| (each.sharing != Sharing::Foreign).then_some(each.block);
        for each in &uses {
            let position =
                self.summary.binary_search_by_key(&key(each), key).unwrap_or_else(|free| {
                    self.summary.insert(free, Use { access: Access::Read, ..*each });
                    free
                });
            // A buffer may be exposed after its first use.
            self.summary[position].sharing = each.sharing;
            if each.writes() {
                self.summary[position].access = Access::Write;
            }
        }
        self.nodes.push(Node { slot, uses });
    }
}

/// A thread's number. `std::thread::current` costs a launch too much.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Thread(u64);

impl Thread {
    #[inline]
    pub(super) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static OWN: Cell<u64> = const { Cell::new(0) });
        if OWN.get() == 0 {
            OWN.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        Self(OWN.get())
    }
}
