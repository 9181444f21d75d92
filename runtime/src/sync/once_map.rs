//! What lets threads share compiled kernels without waiting for each other.

use std::sync::{Mutex, OnceLock};

use super::lock;
use crate::hash::mix;

/// A map that only grows. Finding a value neither locks nor writes, and threads that race to make
/// one make it once. It is a trie over the bits of the key's hash, with an entry in every node.
pub(crate) struct OnceMap<const WORDS: usize, V> {
    root: Branches<WORDS, V>,
}

type Branches<const WORDS: usize, V> = [OnceLock<Box<Node<WORDS, V>>>; 8];

struct Node<const WORDS: usize, V> {
    key: [u64; WORDS],
    value: OnceLock<V>,
    making: Mutex<()>,
    branches: Branches<WORDS, V>,
}

impl<const WORDS: usize, V> OnceMap<WORDS, V> {
    pub(crate) const fn new() -> Self {
        Self { root: [const { OnceLock::new() }; 8] }
    }

    pub(crate) fn get(&self, key: [u64; WORDS]) -> Option<&V> {
        self.node(key).value.get()
    }

    /// A failure is not kept, so the next call tries again.
    pub(crate) fn get_or_make<E>(
        &self,
        key: [u64; WORDS],
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<&V, E> {
        let node = self.node(key);
        if let Some(value) = node.value.get() {
            return Ok(value);
        }
        let _making = lock(&node.making);
        match node.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| node.value.get_or_init(|| value)),
        }
    }

    fn node(&self, key: [u64; WORDS]) -> &Node<WORDS, V> {
        let mut path = key.iter().fold(0, |hash, &word| mix(hash, word));
        let mut branches = &self.root;
        loop {
            path = path.rotate_left(3);
            let node = branches[path as usize % 8].get_or_init(|| {
                let Self { root: branches } = Self::new();
                Box::new(Node { key, value: OnceLock::new(), making: Mutex::new(()), branches })
            });
            if node.key == key {
                return node;
            }
            branches = &node.branches;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn racing_threads_make_each_value_once() {
        let (map, made) = (OnceMap::<2, u64>::new(), AtomicUsize::new(0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for key in 0..2000 {
                        let value = map.get_or_make([key % 7, key], || {
                            made.fetch_add(1, Ordering::Relaxed);
                            Ok::<_, ()>(key * 3)
                        });
                        assert_eq!(value, Ok(&(key * 3)));
                    }
                });
            }
        });
        assert_eq!(made.into_inner(), 2000);
    }

    #[test]
    fn a_failure_is_not_kept() {
        let map = OnceMap::<1, u8>::new();
        assert_eq!(map.get_or_make([1], || Err("no")), Err("no"));
        assert_eq!(map.get([1]), None);
        assert_eq!(map.get_or_make([1], || Ok::<_, ()>(5)), Ok(&5));
    }
}
