//! Finds the operands and results of dots that TMA can move. Such a place is a *box*:
//!
//! 1. its argument is a tensor of 2 to 5 axes;
//! 2. its indices step by 1 along each axis, from a scalar origin;
//! 3. it has no mask but [one that clips](super::masks), and is clipped at the tensor's own edges, but for the end of a slice on one
//!    axis;
//! 4. a load reads memory that cannot change, and gives zeros past the edges;
//! 5. nothing else in the kernel could see whether a store, or an atomic addition, has been made.

use super::masks::clip_by_masks;
use super::places::{TmaBox, lower_with_boxes};
use crate::analysis::{AxisAnalysis, Definitions, derived_from_dots};
use crate::ir::*;
use crate::output::MAX_TENSOR_MAPS;
use crate::passes::{NO_MAP_LEFT, tma_remark};

const MAX_MAP_RANK: usize = 5;
/// A smaller tile arrives soon enough without a prefetch.
const MIN_PREFETCH_BYTES: u32 = 16 << 10;

const GATHERED: &str = "its indices do not step by 1; where rows are consecutive, use `tile`";
const MASKED: &str = "it has a mask; clip with `slice_axis` instead";
const MASKED_PIECE: &str = "it has a mask, or a side that is padded; clip with `slice_axis`, and use \
    sides such as 48, 96 or 176";

/// The accesses that may use TMA.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TmaUse {
    LoadsAndStores,
    Loads,
}

/// As [`lower_places`](super::lower_places), but boxes stay whole.
pub(crate) fn lower_places_with_tma(kernel: &mut Kernel, wanted: TmaUse) {
    clip_by_masks(kernel);
    kernel.body.number_ops();
    let (boxes, remarks) = find(kernel, wanted);
    kernel.remarks.extend(remarks);
    lower_with_boxes(kernel, boxes);
}

/// The axes of each place that is a box; and why those that would gain by it are not.
fn find(kernel: &Kernel, wanted: TmaUse) -> (OpMap<TmaBox>, Vec<String>) {
    let finder = Finder {
        kernel,
        definitions: Definitions::new(&kernel.body, &kernel.values),
        axis_info: AxisAnalysis::new(kernel, &[]),
    };
    let (derived, mut operands) = (derived_from_dots(kernel), ValueMap::default());
    kernel.body.walk(&mut |op| {
        if op.is_dot() {
            for operand in [op.dot().a, op.dot().b] {
                operands.insert(finder.definitions.behind_views(operand), ());
            }
        }
    });
    let is_from_dot = |tile| derived.contains(finder.definitions.behind_views(tile));
    let uses = kernel.body.count_uses(&kernel.values);
    let (mut boxes, mut count, mut remarks) = (OpMap::default(), 0, Vec::new());
    let (mut wholes, mut loaded) = (Vec::new(), Vec::new());
    kernel.body.walk_weighted(&mut |op, weight| {
        let OpKind::Place(access, _) = &op.kind else { return };
        let verdict = match access.action {
            Action::Load if operands.contains(op.result()) => finder.load(op, access),
            Action::Load
                if weight == 1 && kernel.values.ty(op.result()).bytes() >= MIN_PREFETCH_BYTES =>
            {
                let upcoming =
                    finder.shape(op, access).map(|found| TmaBox { is_upcoming: true, ..found });
                return upcoming.into_iter().for_each(|upcoming| boxes.insert(op.id(), upcoming));
            }
            _ if wanted == TmaUse::Loads => return,
            Action::Store if is_from_dot(op.value()) => finder.store(op, access, weight > 1),
            Action::Atomic { op: Atomic::Add, releases, .. }
                if is_from_dot(op.value()) && uses[op.result().index()] == 0 =>
            {
                finder.addition(op, access, releases, weight > 1)
            }
            _ => return,
        };
        // The pieces of a load are expected to share a map, as are like loads of one argument.
        let is_load = access.action == Action::Load;
        let whole = access.whole.filter(|_| is_load);
        let form = verdict.as_ref().ok().filter(|_| is_load);
        let form = form.map(|found| (access.argument, found.axes.clone(), found.clipped));
        let has_map = whole.is_some_and(|whole| wholes.contains(&whole))
            || form.as_ref().is_some_and(|form| loaded.contains(form));
        let maps = count + usize::from(!has_map);
        let has_room = require(maps <= MAX_TENSOR_MAPS, NO_MAP_LEFT);
        match verdict.and_then(|found| has_room.map(|()| found)) {
            Ok(found) => {
                boxes.insert(op.id(), found);
                wholes.extend(whole);
                loaded.extend(form);
                count = maps;
            }
            Err(reason) => remarks.push(tma_remark(kernel, op, reason)),
        }
    });
    (boxes, remarks)
}

struct Finder<'a> {
    kernel: &'a Kernel,
    definitions: Definitions<'a>,
    axis_info: AxisAnalysis<'a>,
}

type Verdict = Result<TmaBox, &'static str>;

fn require(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(reason) }
}

impl Finder<'_> {
    fn load(&self, op: &Op, access: &Access) -> Verdict {
        require(
            !self.kernel.arguments[access.argument].kind.is_writable(),
            "the argument is `&mut`; take it as `&`",
        )?;
        require(
            self.definitions.is_zero(op.value()),
            "its masked elements are not zero; use `load()`",
        )?;
        self.shape(op, access)
    }

    /// Nothing waits for a box to be written, so nothing may depend on that.
    fn store(&self, op: &Op, access: &Access, is_repeated: bool) -> Verdict {
        // A piece of one iteration's store could land on another piece of an earlier one's.
        let is_in_any_order = !is_repeated || access.action != Action::Store;
        let is_fellow_piece = |other: &Op| {
            access.whole.is_some() && other.access().is_some_and(|its| its.whole == access.whole)
        };
        let is_rival = |other: &Op| {
            other.argument() == Some(access.argument)
                && !self.is_earlier_load(other, op)
                && !(is_in_any_order && is_fellow_piece(other))
        };
        require(
            !self.has_other(op, is_rival),
            "the kernel also writes that argument elsewhere, or may read it later; pass its parts apart",
        )?;
        let orders = |other: &Op| {
            matches!(
                other.access(),
                Some(Access { action: Action::Atomic { releases: true, .. }, .. })
            )
        };
        require(
            !self.has_other(op, orders),
            "an atomic may depend on it; `relaxed()` says that none does",
        )?;
        let is_unbounded = |other: &Op| {
            other.effects().any_of(Effects::DIVERGES)
                && other.any(&mut |inner| inner.id() == op.id())
        };
        require(!self.has_other(op, is_unbounded), "it is in a `while` or a `loop`; use a `for`")?;
        self.shape(op, access)
    }

    fn addition(&self, op: &Op, access: &Access, releases: bool, is_repeated: bool) -> Verdict {
        use Element::*;
        let element = self.kernel.arguments[access.argument].element;
        require(
            matches!(element, F32 | F16 | BF16 | I32 | U32),
            "it adds no float or integer of 32 bits, nor halves; use one",
        )?;
        // A release orders nothing if the program touches no other memory that can change.
        let can_change = |other: &Op| {
            other.argument().is_some_and(|id| self.kernel.arguments[id].kind.is_writable())
        };
        let is_alone = !is_repeated && !self.has_other(op, can_change);
        require(
            !releases || is_alone,
            "it orders other accesses; `relaxed()` says that it need not",
        )?;
        self.store(op, access, is_repeated)
    }

    /// Whether `load` can only run before `store`.
    fn is_earlier_load(&self, load: &Op, store: &Op) -> bool {
        let holds = |outer: &Op, inner: &Op| outer.any(&mut |op| op.id() == inner.id());
        let repeats_both = |op: &Op| op.is_loop() && holds(op, load) && holds(op, store);
        load.access().is_some_and(|access| access.action == Action::Load)
            && load.id() < store.id()
            && !self.has_other(store, repeats_both)
    }

    fn has_other(&self, op: &Op, test: impl Fn(&Op) -> bool) -> bool {
        self.kernel.body.any(&mut |other| other.id() != op.id() && test(other))
    }

    fn shape(&self, op: &Op, access: &Access) -> Verdict {
        let (argument, (indices, mask)) = (access.argument, op.place());
        require(
            (2..=MAX_MAP_RANK).contains(&indices.len()),
            "the argument is not a tensor of 2 to 5 axes; pass it as one",
        )?;
        require(
            self.kernel.values[mask].interval.only() == Some(1),
            if access.whole.is_some() { MASKED_PIECE } else { MASKED },
        )?;
        require(
            indices.iter().all(|index| index.bounds != Bounds::Check),
            "it is not clipped; use `tile`, or `clip()`",
        )?;
        let (mut axes, mut clipped) = (Vec::new(), None);
        for (axis, index) in indices.iter().enumerate() {
            let position = self.axis_info.of(index.position);
            let bits = position.only_run().ok_or(GATHERED)?;
            let len = self.definitions.op(index.len).map(|len| &len.kind);
            if len != Some(&OpKind::Dim { argument, axis }) && index.bounds != Bounds::Proven {
                require(
                    clipped.replace(axis).is_none(),
                    "`slice_axis` clips it on two axes; slice one on the host",
                )?;
                require(
                    indices.len() + 2 <= MAX_MAP_RANK,
                    "`slice_axis` clips it, and it has more than 3 axes; slice it on the host, or merge axes there",
                )?;
                let interval = self.kernel.values[index.position].interval;
                let starts_inside =
                    interval != Interval::of(Element::U64) || position.splits_at(bits.len() as u32);
                require(
                    starts_inside,
                    "it may start before its slice does; start it at a multiple of its side",
                )?;
            }
            axes.push(bits);
        }
        let mut bits = axes.concat();
        bits.sort_unstable();
        require(bits.into_iter().eq(0..access.shape.bits()), GATHERED)?;
        Ok(TmaBox { axes, clipped, is_upcoming: false })
    }
}
