//! Chooses a layout for each class of tiles that meet element by element.
//!
//! A dot anchors its class's layout, and an access prefers one that coalesces. The choice then
//! propagates through broadcasts, reductions and transposes to each neighbour that can live with
//! it, so that few conversions are left.

use std::cmp::Reverse;

use crate::analysis::Contiguity;
use crate::layout::{BitMap, Layout};

/// A tile, or the elements that an operation works on.
pub(super) type Node = usize;

#[derive(Default)]
struct Class {
    parent: Option<Node>,
    bits: u32,
    anchor: Option<Layout>,
    /// Each access, and its traffic.
    preferences: Vec<(Contiguity, u64)>,
    /// The links that touch it.
    links: Vec<usize>,
    layout: Option<Layout>,
    /// Whether its layout came from a larger tile's, which matters more than coalescing.
    follows: bool,
    /// Whether it is made of smaller tiles end to end, and so can keep a dot's layout of those.
    grows: bool,
}

#[derive(Default)]
pub(super) struct Classes {
    classes: Vec<Class>,
    /// A small node, a large one, and how they relate.
    links: Vec<(Node, Node, BitMap)>,
}

impl Classes {
    pub(super) fn add(&mut self, bits: u32) -> Node {
        self.classes.push(Class { bits, ..Class::default() });
        self.classes.len() - 1
    }

    fn find(&self, mut node: Node) -> Node {
        while let Some(parent) = self.classes[node].parent {
            node = parent;
        }
        node
    }

    /// Says that a thread needs the elements of `small` that go with its elements of `large`.
    pub(super) fn link(&mut self, small: Node, large: Node, map: BitMap) {
        let (small, large) = (self.find(small), self.find(large));
        if !map.is_identity(self.classes[large].bits) {
            self.links.push((small, large, map));
        } else if small != large {
            // The older node stays the root, so that chains stay short.
            self.classes[small.max(large)].parent = Some(small.min(large));
        }
    }

    pub(super) fn anchor(&mut self, node: Node, layout: Layout) {
        self.classes[node].anchor = Some(layout);
    }

    pub(super) fn let_grow(&mut self, node: Node) {
        self.classes[node].grows = true;
    }

    pub(super) fn prefer(&mut self, node: Node, contiguity: Contiguity, traffic: u64) {
        if !contiguity.run.is_empty() {
            self.classes[node].preferences.push((contiguity, traffic));
        }
    }

    pub(super) fn layout(&self, node: Node) -> Layout {
        self.classes[self.find(node)].layout.expect("a class is solved before it is asked for")
    }

    pub(super) fn follows_larger(&self, node: Node) -> bool {
        self.classes[self.find(node)].follows
    }

    pub(super) fn solve(&mut self, thread_bits: u32) {
        let mut roots = Vec::new();
        for node in 0..self.classes.len() {
            let root = self.find(node);
            if root == node {
                roots.push(root);
                continue;
            }
            self.classes[node].parent = Some(root);
            let (anchor, preferences) =
                (self.classes[node].anchor, std::mem::take(&mut self.classes[node].preferences));
            self.classes[root].anchor = self.classes[root].anchor.or(anchor);
            self.classes[root].preferences.extend(preferences);
            self.classes[root].grows |= self.classes[node].grows;
        }
        for link in 0..self.links.len() {
            let (small, large) = (self.find(self.links[link].0), self.find(self.links[link].1));
            (self.links[link].0, self.links[link].1) = (small, large);
            self.classes[small].links.push(link);
            self.classes[large].links.push(link);
        }
        roots.sort_by_cached_key(|&root| {
            let class = &self.classes[root];
            Reverse((
                class.anchor.is_some(),
                class.bits,
                class.preferences.iter().map(|preference| preference.1).max(),
            ))
        });
        for root in roots {
            if self.classes[root].layout.is_none() {
                self.classes[root].layout = Some(self.classes[root].choose(thread_bits));
                self.propagate(root);
            }
        }
    }

    fn propagate(&mut self, from: Node) {
        let mut pending = vec![from];
        while let Some(node) = pending.pop() {
            let (layout, follows) = (self.layout(node), self.classes[node].follows);
            for link in std::mem::take(&mut self.classes[node].links) {
                let (small, large, map) = &self.links[link];
                let shrinks = self.classes[*small].bits < self.classes[*large].bits;
                let is_anchored = self.classes[node].anchor.is_some();
                let (other, offered) = match *large == node {
                    true => (*small, layout.project(map)),
                    false if shrinks && !(is_anchored && self.classes[*large].grows) => continue,
                    false => (*large, layout.extend(map)),
                };
                let shrinks = shrinks && *large == node;
                let class = &mut self.classes[other];
                // A transposed dot's accumulator must not change layout on each iteration.
                let is_welcome = is_anchored
                    || follows
                    || shrinks
                    || class
                        .preferences
                        .iter()
                        .all(|preference| preference.0.is_coalesced(offered));
                if class.layout.is_none() && class.anchor.is_none() && is_welcome {
                    (class.layout, class.follows) = (Some(offered), follows || shrinks);
                    pending.push(other);
                }
            }
        }
    }
}

impl Class {
    fn choose(&self, thread_bits: u32) -> Layout {
        if let Some(layout) = self.anchor {
            return layout;
        }
        let Some((busiest, _)) = self.preferences.iter().max_by_key(|preference| preference.1)
        else {
            return Layout::blocked(&(0..self.bits).collect::<Vec<_>>(), 2, thread_bits);
        };
        // The widest vector that leaves the other accesses coalesced.
        let alike = || {
            self.preferences
                .iter()
                .map(|preference| &preference.0)
                .filter(|preference| preference.run[0] == busiest.run[0])
        };
        let widest = alike().map(|preference| preference.vector_bits).max().unwrap_or(0);
        let mut layouts = (0..=widest).rev().map(|bits| busiest.best_layout(bits, thread_bits));
        let suits_all =
            |&layout: &Layout| alike().all(|preference| preference.is_coalesced(layout));
        layouts.find(suits_all).unwrap_or(busiest.best_layout(busiest.vector_bits, thread_bits))
    }
}
