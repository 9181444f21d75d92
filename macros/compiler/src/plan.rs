//! What one lowering may assume and use.

use crate::ir::WarpRole;
use crate::output::{Need, Tier};
use crate::target::Target;

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) tier: Tier,
    /// What the launcher checks.
    pub(crate) needs: Vec<Need>,
    /// What is likely, for coalescing. It is `needs` wherever there are vectors.
    pub(crate) guess: Vec<Need>,
    pub(crate) vectors: Vectors,
    /// Of the threads that hold tiles.
    pub(crate) thread_bits: u32,
    pub(crate) target: &'static Target,
    /// Whether a producer may also make the loads that TMA cannot, by `cp.async`.
    pub(crate) producer_copies: bool,
}

/// How threads move neighbouring elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Vectors {
    /// One at a time, since no stride is known.
    None,
    /// By aligned vectors, which are then shifted into place.
    Shifted,
    /// The same, but seldom shifted. `cp.async` and TMA serve too.
    Aligned,
}

impl Plan {
    /// The axis of an argument that is known to have stride 1.
    pub(crate) fn unit_axis(&self, argument: usize) -> Option<usize> {
        self.needs.iter().find(|need| need.argument == argument).map(|need| need.unit_axis)
    }

    /// Whether an argument's address, and its other strides, are multiples of 16 bytes.
    pub(crate) fn is_aligned(&self, argument: usize) -> bool {
        self.needs.iter().any(|need| need.argument == argument && need.aligned)
    }

    /// The same plan for Hopper.
    pub(crate) fn for_hopper(&self) -> Self {
        let tier = match self.vectors {
            Vectors::Aligned => Tier::Hopper,
            Vectors::Shifted => Tier::Unaligned,
            Vectors::None => Tier::HopperGeneral,
        };
        Self { tier, target: &Target::HOPPER, ..self.clone() }
    }

    /// The same plan with `more` needs, for the arguments of which it needs nothing.
    pub(crate) fn with_needs(&self, more: &[Need]) -> Self {
        let mut plan = self.clone();
        for &need in more {
            if plan.unit_axis(need.argument).is_none() {
                plan.needs.push(need);
                plan.guess.push(need);
            }
        }
        plan
    }

    /// The same plan for the threads of one role.
    pub(crate) fn for_role(&self, role: WarpRole) -> Self {
        let thread_bits = match role {
            WarpRole::Consumer => self.thread_bits,
            WarpRole::Producer(threads) => threads.ilog2(),
        };
        Self { thread_bits, ..self.clone() }
    }

    pub(crate) fn threads(&self) -> u32 {
        1 << self.thread_bits
    }
}
