//! What instruction selection knows of one role's program.

use super::storage::inlined_values;
use super::{Cursor, Sweep, THREAD, Var};
use crate::analysis::{AxisAnalysis, Definitions};
use crate::ir::*;
use crate::layout::{LANE_BITS, Layout};
use crate::plan::Plan;

/// Chooses the form of each operation of a role. Its analyses stay in this layer, so `emit` has
/// nothing to decide with.
pub(crate) struct Selector<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) role: WarpRole,
    pub(crate) program: &'a Block,
    pub(crate) definitions: Definitions<'a>,
    /// A thread's number within the role.
    pub(crate) thread: Var,
    pub(super) plan: Plan,
    pub(super) axis_info: AxisAnalysis<'a>,
    pub(super) uses: Vec<u32>,
    /// The values that are written out where they are used, though they are no formula.
    pub(super) inlined: ValueMap<()>,
}

impl<'a> Selector<'a> {
    pub(crate) fn new(
        kernel: &'a Kernel,
        plan: &'a Plan,
        role: WarpRole,
        program: &'a Block,
    ) -> Self {
        let (own, uses) = (plan.for_role(role), program.count_uses(&kernel.values));
        Self {
            kernel,
            role,
            program,
            definitions: Definitions::new(program, &kernel.values),
            thread: Var { name: THREAD, bits: own.thread_bits },
            plan: own,
            axis_info: AxisAnalysis::of_block(program, kernel, &plan.needs),
            inlined: inlined_values(program, &kernel.values, &uses),
            uses,
        }
    }

    /// A consumer's warp, as one of the consumers'.
    pub(crate) fn warp(&self) -> Var {
        Var { name: "warp", bits: self.thread.bits - LANE_BITS }
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.kernel.values.ty(value)
    }

    pub(super) fn is_tile(&self, value: Value) -> bool {
        self.kernel.values.is_tile(value)
    }

    pub(crate) fn sweep(&self, layout: Layout, shape: Shape, vector: &[u32]) -> Sweep {
        Sweep::new(layout, shape, vector, self.thread)
    }

    /// A loop over the elements of a value that has a layout.
    pub(crate) fn sweep_of(&self, value: Value) -> Sweep {
        self.sweep(self.kernel.values.layout(value), self.ty(value).shape, &[])
    }

    /// The value behind any views of `value`, and the same element of that.
    pub(crate) fn resolve(&self, value: Value, cursor: &Cursor) -> (Value, Cursor) {
        match self.definitions.op(value) {
            _ if !self.is_tile(value) => (value, Cursor::SCALAR),
            Some(view) if view.kind.is_view() => {
                let map = view.kind.view_map(self.ty(view.source()).shape, self.ty(value).shape);
                self.resolve(view.source(), &cursor.pick(&map.0))
            }
            _ => (value, cursor.clone()),
        }
    }

    /// Whether a few such values can be added in 32 bits.
    pub(super) fn is_small(&self, value: Value) -> bool {
        self.kernel.values[value].interval.is_within(Interval::new(-1 << 29, 1 << 29))
    }
}
