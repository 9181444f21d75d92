//! Views that may be of several arguments, as `if c { a } else { b }` is.
//!
//! An access names one argument. So arguments whose views meet form a *pool*, a view of a pool holds
//! which of them it is, and each access branches on that.

use tile_kernel_compiler::ir::{Element, ElementOp};

use super::Lowerer;
use super::flow::{Flow, Merge, Stop};
use super::value::{Operand, Value};
use crate::tree::Site;

/// For each argument, the first of its pool.
pub(super) struct Pools(Vec<usize>);

impl Pools {
    /// Each argument alone.
    pub(super) fn new(arguments: usize) -> Self {
        Self((0..arguments).collect())
    }

    /// Merges two pools, which are named by their first arguments.
    pub(super) fn join(&mut self, [a, b]: [usize; 2]) {
        self.0.iter_mut().filter(|first| **first == a.max(b)).for_each(|first| *first = a.min(b));
    }

    /// The first argument of the pool, and the value that picks `argument` if there are others.
    pub(super) fn of(&self, argument: usize) -> (usize, Option<Operand>) {
        let first = self.0[argument];
        let is_shared = self.members(first).len() > 1;
        (first, is_shared.then_some(Operand::Constant(Element::U32, argument as i128)))
    }

    fn members(&self, first: usize) -> Vec<usize> {
        (first..self.0.len()).filter(|&argument| self.0[argument] == first).collect()
    }
}

/// Lowers something for one argument.
pub(super) type ForArgument<'a, 'b> = &'b dyn Fn(&mut Lowerer<'a>, usize) -> Flow<Value>;

impl<'a> Lowerer<'a> {
    /// Runs `body` for the argument that `choice` picks from the pool of `first`. The type of a view
    /// that is written to rules out the shared arguments.
    pub(super) fn for_chosen(
        &mut self,
        site: Site,
        (first, choice): (usize, Option<Operand>),
        writes: bool,
        body: ForArgument<'a, '_>,
    ) -> Flow<Value> {
        let Some(choice) = choice else { return body(self, first) };
        let mut candidates = self.hindsight.pools.members(first);
        candidates.retain(|&argument| !writes || self.arguments[argument].kind.is_writable());
        self.among(site, choice, &candidates, body)
    }

    fn among(
        &mut self,
        site: Site,
        choice: Operand,
        candidates: &[usize],
        body: ForArgument<'a, '_>,
    ) -> Flow<Value> {
        if let &[only] = candidates {
            return body(self, only);
        }
        let (low, high) = candidates.split_at(candidates.len() / 2);
        let Some(&middle) = high.first() else { return Err(Stop::End) };
        let is_low =
            self.map(ElementOp::Lt, &[choice, Operand::Constant(Element::U32, middle as i128)]);
        let [low, high] =
            [low, high].map(|half| move |this: &mut Self| this.among(site, choice, half, body));
        self.branch(is_low, Merge { site, assigned: &[] }, [&low, &high])
    }
}
