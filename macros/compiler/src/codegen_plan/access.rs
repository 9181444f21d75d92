//! How a load, a store or a copy moves its elements: by vectors where their guard holds, else by
//! shifted vectors, else one by one.

use super::guard::{Condition, Coverage, Edge, Guard};
use super::{Cursor, Rotation, Selector, Sweep, WITHIN};
use crate::analysis::Contiguity;
use crate::ir::*;
use crate::layout::MIN_COPY_BYTES;
use crate::plan::{Plan, Vectors};

pub(crate) struct AccessPlan {
    pub(crate) vectors: Sweep,
    /// Whether anything reads its result.
    pub(crate) is_read: bool,
    /// A path before the usual one, where masks cost as much as the access itself.
    pub(crate) whole_tile: Option<WholeTile>,
    pub(crate) transfer: Transfer,
}

/// The access without its mask, for when that is true throughout.
pub(crate) struct WholeTile {
    pub(crate) coverage: Vec<Coverage>,
    pub(crate) unmasked: Op,
    pub(crate) transfer: Transfer,
}

pub(crate) enum Transfer {
    /// An atomic for each element.
    Atomics(Atomic),
    /// By vectors; there is something to do `otherwise` unless the guard always holds.
    Vectors {
        guard: Guard,
        otherwise: Option<Elements>,
    },
    /// By plain vectors where those are `aligned`, else by shifted ones.
    Shifted {
        aligned: Guard,
        shifts: Shifts,
    },
    Rotated(Rotation),
}

/// Vectors that start off 16 bytes.
pub(crate) struct Shifts {
    pub(crate) guard: Guard,
    pub(crate) otherwise: Option<Elements>,
    /// Those that work together.
    pub(crate) lanes: u32,
    /// Whether all the vectors are equally far off.
    pub(crate) are_alike: bool,
}

/// The rare path of an access by vectors. A kernel gets the registers of its neediest path, so this
/// one is rolled wherever that needs no register to be indexed.
pub(crate) enum Elements {
    /// Each iteration takes an element of every vector.
    Rolled,
    Unrolled(Sweep),
}

/// The instruction that copies one vector into shared memory.
pub(crate) enum CopyForm<'a> {
    /// A load and a store, as the vector is too small for `cp.async`.
    Synchronous,
    /// A `cp.async` that fills with zeros where it is masked.
    Predicated,
    /// One that also stops at these edges, which costs five more instructions.
    Sized(&'a [Edge]),
    /// A `cp.async`, or a store of the value for masked elements.
    Branching,
}

impl<'a> CopyForm<'a> {
    pub(crate) fn of(bytes: u32, edges: Option<&'a [Edge]>) -> Self {
        match edges {
            _ if bytes < MIN_COPY_BYTES => Self::Synchronous,
            Some([]) => Self::Predicated,
            Some(edges) => Self::Sized(edges),
            None => Self::Branching,
        }
    }
}

/// Whether some `cp.async` by vectors takes more than a predicate, as it need not where rows are
/// whole vectors.
pub(crate) fn has_sized_copies(kernel: &Kernel, plan: &Plan) -> bool {
    any_access(kernel, plan, Op::is_cp_async, |access| {
        let is_sized = |transfer: &Transfer| {
            matches!(transfer, Transfer::Vectors { guard, .. }
                if !guard.once.is_empty() || guard.edges.as_ref().is_none_or(|edges| !edges.is_empty()))
        };
        let whole = access.whole_tile.as_ref().is_some_and(|whole| is_sized(&whole.transfer));
        access.vectors.j.bits > 0 && (whole || is_sized(&access.transfer))
    })
}

pub(crate) fn has_vector_atomics(kernel: &Kernel, plan: &Plan) -> bool {
    let adds = |op: &Op| op.access().is_some_and(|access| access.only_adds);
    any_access(kernel, plan, adds, |access| access.vectors.j.bits > 0)
}

/// Whether `test` holds for the plan of any access that `is_asked`, in any role.
fn any_access(
    kernel: &Kernel,
    plan: &Plan,
    is_asked: impl Fn(&Op) -> bool,
    test: impl Fn(AccessPlan) -> bool,
) -> bool {
    let mut roles = kernel.roles().filter(|(_, program)| program.any(&mut |op| is_asked(op)));
    roles.any(|(role, program)| {
        let selector = Selector::new(kernel, plan, role, program);
        program.any(&mut |op| {
            op.access().is_some_and(|access| is_asked(op) && test(selector.access(op, access)))
        })
    })
}

impl Selector<'_> {
    pub(crate) fn access(&self, op: &Op, access: &Access) -> AccessPlan {
        let is_read = op.results.iter().any(|result| self.uses[result.index()] > 0);
        if access.is_rotated {
            let (vectors, rotation) = self.rotation(op, access).expect("the pass asked first");
            let transfer = Transfer::Rotated(rotation);
            return AccessPlan { vectors, is_read, whole_tile: None, transfer };
        }
        let contiguity = Contiguity::planned(op, access, self.kernel, &self.axis_info, &self.plan);
        let vectors = self.sweep(op.layout(), access.shape, contiguity.vector(op.layout()));
        let lanes = contiguity.shifting_lanes(access, self.kernel, op.layout());
        let whole_tile = self.whole_tile_test(op, access, &vectors).map(|coverage| {
            let mut unmasked = op.clone();
            unmasked.set_memory(MemoryOperands { mask: op.memory().inside, ..op.memory() });
            let transfer = self.transfer(&unmasked, access, &vectors, lanes);
            WholeTile { coverage, unmasked, transfer }
        });
        AccessPlan {
            is_read,
            whole_tile,
            transfer: self.transfer(op, access, &vectors, lanes),
            vectors,
        }
    }

    /// The masks of an access that are not the constant `true`.
    pub(crate) fn masks(&self, op: &Op) -> impl Iterator<Item = Value> {
        let both = [op.memory().mask, op.memory().inside];
        both.into_iter().filter(|&mask| !self.definitions.is_true(mask))
    }

    fn whole_tile_test(&self, op: &Op, access: &Access, vectors: &Sweep) -> Option<Vec<Coverage>> {
        let is_dear = match access.action {
            Action::CpAsync(_) => !self.definitions.is_zero(op.value()),
            Action::Load | Action::Store => {
                self.plan.vectors == Vectors::Shifted && vectors.j.bits == 0 && vectors.i.bits >= 2
            }
            Action::Atomic { .. } => false,
        };
        let mask = op.memory().mask;
        (is_dear && self.is_tile(mask) && !access.is_checked).then(|| self.coverage(mask)).flatten()
    }

    /// `lanes` are those that work together, if its vectors can be shifted.
    fn transfer(&self, op: &Op, access: &Access, vectors: &Sweep, lanes: Option<u32>) -> Transfer {
        let mut guard = match access.action {
            Action::Atomic { op, .. } if vectors.j.bits == 0 => return Transfer::Atomics(op),
            Action::CpAsync(_) if self.definitions.is_zero(op.value()) => Guard::with_edges(),
            _ => Guard::default(),
        };
        if vectors.j.bits > 0 {
            self.guard_alignment(op, access, vectors, &mut guard);
            // An argument with little of the traffic is not worth the registers.
            let is_major =
                self.plan.vectors == Vectors::Shifted || self.plan.is_aligned(access.argument);
            let lanes = lanes.filter(|_| is_major && !guard.always_holds());
            self.guard_masks(op, access, vectors, &mut guard);
            if let Some(lanes) = lanes {
                let shifts = self.shifts(op, access, vectors, lanes);
                guard.by_warp = !shifts.are_alike || guard.has_loops();
                return Transfer::Shifted { aligned: guard, shifts };
            }
        }
        Transfer::Vectors { otherwise: self.fallback(op, access, vectors, &guard), guard }
    }

    pub(super) fn shifts(&self, op: &Op, access: &Access, vectors: &Sweep, lanes: u32) -> Shifts {
        let mut guard = Guard::with_edges();
        self.guard_masks(op, access, vectors, &mut guard);
        match access.action {
            Action::Store => guard.by_warp = !guard.always_holds(),
            _ => guard.once.push(Condition::Surrounded { reach: self.reach(op) }),
        }
        let otherwise = self.fallback(op, access, vectors, &guard);
        Shifts { guard, otherwise, lanes, are_alike: self.are_alike(op, vectors) }
    }

    /// The greatest offset of an access's elements, if that is known and none is negative.
    fn reach(&self, op: &Op) -> Option<u32> {
        let offset = Some(op.memory().offset).filter(|&offset| self.is_linear(offset))?;
        let info = self.axis_info.of(offset);
        info.steps.iter().try_fold(0u32, |sum, &step| sum.checked_add(step?.try_into().ok()?))
    }

    /// The path for when `guard` fails, if it can.
    fn fallback(
        &self,
        op: &Op,
        access: &Access,
        vectors: &Sweep,
        guard: &Guard,
    ) -> Option<Elements> {
        (!guard.always_holds()).then(|| self.elements(op, access, vectors))
    }

    pub(super) fn elements(&self, op: &Op, access: &Access, vectors: &Sweep) -> Elements {
        let is_known = |value: Value| !self.indexes_registers(value, &vectors.cursor);
        let MemoryOperands { offset, mask, inside, .. } = op.memory();
        let bytes = self.kernel.arguments[access.argument].element.bytes() << vectors.j.bits;
        if [offset, mask, inside].into_iter().all(is_known)
            && (access.only_writes() || is_known(op.value()))
            && bytes >= 4
        {
            return Elements::Rolled;
        }
        let mut elements = self.sweep(op.layout(), access.shape, &[]);
        elements.i = elements.cursor.count(vectors.i.name, &vectors.order);
        Elements::Unrolled(elements)
    }

    /// Whether going through a vector of `value` goes through registers.
    fn indexes_registers(&self, value: Value, cursor: &Cursor) -> bool {
        let (root, cursor) = self.resolve(value, cursor);
        match self.definitions.broadcast_formula(root) {
            Some(op) => op.operands.iter().any(|&part| self.indexes_registers(part, &cursor)),
            None => !self.definitions.is_formula(root) && cursor.mask_of(WITHIN) != 0,
        }
    }
}
