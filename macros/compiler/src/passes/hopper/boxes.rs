//! Finds the operands and results of products that the copy engine can move.

use crate::analysis::{Definitions, Patterns, derived_from_products};
use crate::ir::*;
use crate::output::MAX_TENSOR_MAPS;

const MAX_MAP_RANK: usize = 5;

/// The bits of a box's elements along each axis of its argument.
type Axes = Vec<Vec<u32>>;

/// The axes of each place that is a box, in the order of a walk; and why those that would gain by
/// it are not.
pub(super) fn find(kernel: &Kernel, with_stores: bool) -> (Vec<Option<Axes>>, Vec<String>) {
    let finder = Finder {
        kernel,
        definitions: Definitions::new(&kernel.body, &kernel.values),
        patterns: Patterns::new(kernel, &[]),
    };
    let (derived, mut operands) = (derived_from_products(kernel), ValueMap::default());
    kernel.body.walk(&mut |op| {
        for &operand in op.operands.iter().take(if op.is_dot() { 2 } else { 0 }) {
            operands.insert(finder.definitions.root(operand).0, ());
        }
    });
    let (mut boxes, mut remarks, mut streams) = (Vec::new(), Vec::new(), Vec::new());
    kernel.body.walk_weighted(&mut |op, weight| {
        let OpKind::Place(access, bounds) = &op.kind else { return };
        let stored = op.operands.last().map(|&value| finder.definitions.root(value).0);
        let verdict = match access.action {
            Action::Load if operands.contains(op.results[0]) => finder.load(op, access, bounds),
            Action::Store if with_stores && stored.is_some_and(|tile| derived.contains(tile)) => {
                finder.store(op, access, bounds, weight > 1)
            }
            _ => return boxes.push(None),
        };
        let has_room = boxes.iter().flatten().count() < MAX_TENSOR_MAPS;
        let verdict = verdict.and_then(|axes| {
            if has_room { Ok(axes) } else { Err("the kernel has too many others that do") }
        });
        if let Err(reason) = verdict {
            remarks.push(super::remark(kernel, op, reason));
        }
        if weight > 1 && access.action == Action::Load {
            streams.push(verdict.is_ok());
        }
        boxes.push(verdict.ok());
    });
    // A producer's threads and slots would crowd out the loops that it cannot feed.
    if !streams.is_empty() && !streams.contains(&true) {
        boxes.clear();
    }
    (boxes, remarks)
}

struct Finder<'a> {
    kernel: &'a Kernel,
    definitions: Definitions<'a>,
    patterns: Patterns<'a>,
}

type Verdict = Result<Axes, &'static str>;

fn require(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(reason) }
}

impl Finder<'_> {
    fn load(&self, op: &Op, access: &Access, bounds: &[Bounds]) -> Verdict {
        require(
            !self.kernel.arguments[access.argument].kind.is_writable(),
            "the argument is `&mut`",
        )?;
        require(
            self.definitions.is_zero(op.operands[op.operands.len() - 1]),
            "its masked elements are not zero",
        )?;
        self.axes(op, access, bounds)
    }

    /// Nothing waits for a box to be written, so nothing may depend on that.
    fn store(&self, op: &Op, access: &Access, bounds: &[Bounds], is_repeated: bool) -> Verdict {
        let is_rival = |other: &Op| {
            let is_atomic =
                other.access().is_some_and(|access| matches!(access.action, Action::Atomic { .. }));
            is_atomic || other.argument() == Some(access.argument) && !std::ptr::eq(other, op)
        };
        require(
            !is_repeated && !self.kernel.body.any(&mut |other| is_rival(other)),
            "other accesses may depend on it",
        )?;
        self.axes(op, access, bounds)
    }

    fn axes(&self, op: &Op, access: &Access, bounds: &[Bounds]) -> Verdict {
        let (argument, values) = (access.argument, &self.kernel.values);
        require(
            (2..=MAX_MAP_RANK).contains(&bounds.len()),
            "the argument is not a tensor of 2 to 5 axes",
        )?;
        require(values[op.operands[3 * bounds.len()]].interval.only() == Some(1), "it has a mask")?;
        require(!bounds.contains(&Bounds::Check), "it is not clipped")?;
        let mut axes = Vec::new();
        for (axis, (index, bounds)) in op.operands.chunks(3).zip(bounds).enumerate() {
            let is_whole = self
                .definitions
                .op(index[2])
                .is_some_and(|len| len.kind == OpKind::Dim { argument, axis });
            require(is_whole || *bounds == Bounds::Proven, "it is clipped by `slice_axis`")?;
            axes.push(self.patterns.of(index[0]).only_run().ok_or("its indices do not step by 1")?);
        }
        let mut bits = axes.concat();
        bits.sort_unstable();
        require(bits.into_iter().eq(0..access.shape.bits()), "its indices do not step by 1")?;
        Ok(axes)
    }
}
