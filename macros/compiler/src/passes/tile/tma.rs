//! Finds the operands and results of dots that TMA can move. Such a place is a *box*:
//!
//! 1. its argument is a tensor of 2 to 5 axes;
//! 2. its indices step by 1 along each axis, from a scalar origin;
//! 3. it has no mask, and is clipped only at the tensor's own edges, as a tensor map is;
//! 4. a load reads memory that cannot change, and gives zeros past the edges;
//! 5. a store is in no loop, and nothing else in the kernel could see whether it has been made.

use super::places::lower_with_boxes;
use crate::analysis::{AxisAnalysis, Definitions, derived_from_dots};
use crate::ir::*;
use crate::output::MAX_TENSOR_MAPS;
use crate::passes::tma_remark;

const MAX_MAP_RANK: usize = 5;

/// The accesses that may use TMA.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TmaUse {
    LoadsAndStores,
    Loads,
}

/// As [`lower_places`](super::lower_places), but boxes stay whole.
pub(crate) fn lower_places_with_tma(kernel: &mut Kernel, wanted: TmaUse) {
    kernel.body.number_ops();
    let (boxes, remarks) = find(kernel, wanted);
    kernel.remarks.extend(remarks);
    lower_with_boxes(kernel, boxes);
}

/// The axes of each place that is a box; and why those that would gain by it are not.
fn find(kernel: &Kernel, wanted: TmaUse) -> (OpMap<BoxAxes>, Vec<String>) {
    let finder = Finder {
        kernel,
        definitions: Definitions::new(&kernel.body, &kernel.values),
        axis_info: AxisAnalysis::new(kernel, &[]),
    };
    let (derived, mut operands) = (derived_from_dots(kernel), ValueMap::default());
    kernel.body.walk(&mut |op| {
        if op.is_dot() {
            for operand in [op.dot().a, op.dot().b] {
                operands.insert(finder.definitions.root(operand).0, ());
            }
        }
    });
    let is_from_dot = |tile| derived.contains(finder.definitions.root(tile).0);
    let (mut boxes, mut count) = (OpMap::default(), 0);
    let (mut remarks, mut streams) = (Vec::new(), Vec::new());
    kernel.body.walk_weighted(&mut |op, weight| {
        let OpKind::Place(access, _) = &op.kind else { return };
        let verdict = match access.action {
            Action::Load if operands.contains(op.result()) => finder.load(op, access),
            Action::Store if wanted == TmaUse::LoadsAndStores && is_from_dot(op.value()) => {
                finder.store(op, access, weight > 1)
            }
            _ => return,
        };
        let has_room = count < MAX_TENSOR_MAPS;
        let verdict = verdict.and_then(|axes| {
            if has_room { Ok(axes) } else { Err("the kernel has too many others that do") }
        });

        if weight > 1 && access.action == Action::Load {
            streams.push(verdict.is_ok());
        }
        match verdict {
            Ok(axes) => {
                boxes.insert(op.id(), axes);
                count += 1;
            }
            Err(reason) => remarks.push(tma_remark(kernel, op, reason)),
        }
    });
    // A producer's threads and slots would crowd out the loops that it cannot feed.
    if !streams.is_empty() && !streams.contains(&true) {
        boxes = OpMap::default();
    }
    (boxes, remarks)
}

struct Finder<'a> {
    kernel: &'a Kernel,
    definitions: Definitions<'a>,
    axis_info: AxisAnalysis<'a>,
}

type Verdict = Result<BoxAxes, &'static str>;

fn require(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(reason) }
}

impl Finder<'_> {
    fn load(&self, op: &Op, access: &Access) -> Verdict {
        require(
            !self.kernel.arguments[access.argument].kind.is_writable(),
            "the argument is `&mut`",
        )?;
        require(self.definitions.is_zero(op.value()), "its masked elements are not zero")?;
        self.axes(op, access)
    }

    /// Nothing waits for a box to be written, so nothing may depend on that.
    fn store(&self, op: &Op, access: &Access, is_repeated: bool) -> Verdict {
        let is_rival = |other: &Op| {
            other.effects().any_of(Effects::ATOMIC)
                || other.argument() == Some(access.argument) && other.id() != op.id()
        };
        require(
            !is_repeated && !self.kernel.body.any(&mut |other| is_rival(other)),
            "other accesses may depend on it",
        )?;
        self.axes(op, access)
    }

    fn axes(&self, op: &Op, access: &Access) -> Verdict {
        let (argument, (indices, mask)) = (access.argument, op.place());
        require(
            (2..=MAX_MAP_RANK).contains(&indices.len()),
            "the argument is not a tensor of 2 to 5 axes",
        )?;
        require(self.kernel.values[mask].interval.only() == Some(1), "it has a mask")?;
        require(indices.iter().all(|index| index.bounds != Bounds::Check), "it is not clipped")?;
        let mut axes = Vec::new();
        for (axis, index) in indices.iter().enumerate() {
            let is_whole = self
                .definitions
                .op(index.len)
                .is_some_and(|len| len.kind == OpKind::Dim { argument, axis });
            require(is_whole || index.bounds == Bounds::Proven, "it is clipped by `slice_axis`")?;
            axes.push(
                self.axis_info
                    .of(index.position)
                    .only_run()
                    .ok_or("its indices do not step by 1")?,
            );
        }
        let mut bits = axes.concat();
        bits.sort_unstable();
        require(bits.into_iter().eq(0..access.shape.bits()), "its indices do not step by 1")?;
        Ok(axes)
    }
}
