//! The identities of operations, by which an analysis hands its findings to a rewrite.

use super::{Block, Op};

/// An operation's number in program order, as of the last [`Block::number_ops`]. It stays with the
/// operation, and with a snapshot of it, however a pass then moves or edits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpId(u32);

impl OpId {
    pub(crate) const FIRST: Self = Self(0);
    pub(crate) const LAST: Self = Self(u32::MAX);
}

impl Op {
    pub(crate) fn id(&self) -> OpId {
        self.id.expect("a pass numbers the operations before it asks for an identity")
    }
}

impl Block {
    /// Gives every operation a new identity, each before those within it.
    pub(crate) fn number_ops(&mut self) {
        let mut count = 0;
        self.walk_mut(&mut |op| {
            op.id = Some(OpId(count));
            count += 1;
        });
    }
}

/// A map from operations.
pub(crate) struct OpMap<T>(Vec<Option<T>>);

impl<T> Default for OpMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> OpMap<T> {
    pub(crate) fn get(&self, op: OpId) -> Option<&T> {
        if (op.0 as usize) < self.0.len() { self.0[op.0 as usize].as_ref() } else { None }
    }

    pub(crate) fn contains(&self, op: OpId) -> bool {
        self.get(op).is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(crate) fn insert(&mut self, op: OpId, entry: T) {
        *self.entry(op) = Some(entry);
    }

    pub(crate) fn remove(&mut self, op: OpId) -> Option<T> {
        self.0.get_mut(op.0 as usize)?.take()
    }

    pub(crate) fn entry(&mut self, op: OpId) -> &mut Option<T> {
        while self.0.len() <= op.0 as usize {
            self.0.push(None);
        }
        &mut self.0[op.0 as usize]
    }
}
