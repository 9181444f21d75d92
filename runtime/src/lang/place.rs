//! Places, and the loads, stores and atomics on them.

use super::access::{Access, Writable};
use super::memory::Memory;
use super::race::Action;
use super::selection::{Run, Selection, covers};
use super::shape::Shape;
use super::tile::Tile;
use crate::element::{Element, Int, Num};

/// Elements of a memory argument, from `at` or `tile`, ready to be loaded, stored or updated.
///
/// Its shape is that of its indices and masks, broadcast together. Inside a kernel it is `Copy`.
#[derive(Clone)]
pub struct Place<'a, T, A> {
    memory: Memory<'a, T, A>,
    selection: Selection,
    is_relaxed: bool,
}

impl<T, A> Default for Place<'_, T, A> {
    fn default() -> Self {
        Self { memory: Memory::default(), selection: Selection::default(), is_relaxed: false }
    }
}

impl<'a, T: Element, A: Access> Place<'a, T, A> {
    /// # Safety
    ///
    /// Each index within the selection's axes must lead to an element that allows `A`, as
    /// [`View::from_raw`](super::View::from_raw) describes.
    pub(super) unsafe fn new(memory: Memory<'a, T, A>, selection: Selection) -> Self {
        Self { memory, selection, is_relaxed: false }
    }

    /// Leaves out the elements where `mask` is false: they are not read or written, and their
    /// indices may be out of range. Masks add up.
    pub fn mask(mut self, mask: Tile<bool>) -> Self {
        self.selection.masks.push(mask);
        self
    }

    /// Masks off the elements whose indices are outside the view, which would else be a fault.
    pub fn clip(mut self) -> Self {
        self.selection.clips = true;
        self
    }

    /// Hints that these elements will not be used again soon, so caches should drop them first.
    pub fn evict_first(self) -> Self {
        self
    }

    /// Hints that these elements will be used again, so caches should drop them last.
    pub fn evict_last(self) -> Self {
        self
    }

    /// Makes atomics on this place relaxed: each is still indivisible, and is faster, but orders no
    /// other access.
    pub fn relaxed(self) -> Self {
        Self { is_relaxed: true, ..self }
    }

    /// Reads the elements. Those that are masked off are zero.
    #[track_caller]
    pub fn load(self) -> Tile<T> {
        self.read(None)
    }

    /// Reads the elements. Those that are masked off come from `masked`, a scalar or a tile.
    #[track_caller]
    pub fn load_or(self, masked: Tile<T>) -> Tile<T> {
        self.read(Some(masked))
    }

    /// `None` stands for zero, whose tile most loads do not need.
    #[track_caller]
    fn read(self, masked: Option<Tile<T>>) -> Tile<T> {
        let shape = masked.as_ref().map_or(Shape::SCALAR, |masked| masked.shape);
        let Some((shape, runs)) = self.begin(Action::Read, shape) else {
            return masked.unwrap_or_default();
        };
        let mut elements = match covers(&runs, shape) {
            true => Vec::with_capacity(shape.len()),
            false => masked.unwrap_or_default().spread(shape).into_elements(),
        };
        let (from, to) = (self.memory.start, elements.as_mut_ptr());
        for run in runs {
            // SAFETY: a run lies within the axes, so by `new` it is readable. It also lies within
            // `shape`, for which our own vector has room.
            unsafe { copy_run(from.add(run.offset), to.add(run.number), run.len) };
            self.memory.prefetch_after(run);
        }
        // SAFETY: either the vector had that length, or the runs have written every element.
        unsafe { elements.set_len(shape.len()) };
        Tile::new(shape, elements)
    }

    /// Checks an access for bounds and races, and gives its shape and the elements that take part.
    #[track_caller]
    fn begin(&self, action: Action, values: Shape) -> Option<(Shape, Vec<Run>)> {
        let shape = self.selection.shape(values)?;
        let runs = self.selection.runs(self.memory.name, shape);
        // SAFETY: runs lie within the axes, and only a `Writable` place does more than read.
        let is_admitted = unsafe { self.memory.admits(action, &runs) };
        Some((shape, if is_admitted { runs } else { Vec::new() }))
    }
}

impl<T: Element> Place<'_, T, Writable> {
    /// Writes a tile, or a scalar, to the elements that are not masked off. If two indices are the
    /// same, either value may land.
    #[track_caller]
    pub fn store(self, values: Tile<T>) {
        let Some((shape, runs)) = self.begin(Action::Write, values.shape) else { return };
        let values = values.spread(shape);
        for run in runs {
            let from = values.elements()[run.number..][..run.len].as_ptr();
            // SAFETY: a run lies within the axes, so by `new` it is writable; `from` is as long,
            // in a tile, which is no argument's memory.
            unsafe { copy_run(from, self.memory.start.add(run.offset), run.len) };
            self.memory.prefetch_after(run);
        }
    }

    /// Programs run one at a time, so a plain update is atomic.
    #[track_caller]
    fn update<V: Copy + Default>(self, values: Tile<V>, change: fn(T, V) -> T) -> Tile<T> {
        let action = if self.is_relaxed { Action::RelaxedAtomic } else { Action::Atomic };
        let Some((shape, runs)) = self.begin(action, values.shape) else { return Tile::default() };
        let values = values.spread(shape);
        let mut old = vec![T::ZERO; shape.len()];
        for run in runs {
            for (number, offset) in (run.number..).zip(run.offset..run.offset + run.len) {
                // SAFETY: a run lies within the axes, so by `new` it is readable and writable.
                // `change` is one of ours, and makes no other reference to it.
                let element = unsafe { &mut *self.memory.start.add(offset) };
                old[number] = *element;
                *element = change(*element, values.elements()[number]);
            }
        }
        Tile::new(shape, old)
    }

    /// Atomically replaces each element whose bits are those of `expected` with `new`. Returns the
    /// old values, which are zero where masked.
    #[track_caller]
    pub fn atomic_compare_and_swap(self, expected: Tile<T>, new: Tile<T>) -> Tile<T> {
        self.update(expected.zip(new, |expected, new| (expected, new)), |old, (expected, new)| {
            if old.to_word() == expected.to_word() { new } else { old }
        })
    }
}

/// The runs of a strided view are single elements, which are not worth a call of `memcpy`.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_run<T: Copy>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if len == 1 { *to = *from } else { to.copy_from_nonoverlapping(from, len) } }
}

/// One element of a memory argument, from `at` with no tile among the indices.
#[derive(Clone)]
pub struct ScalarPlace<'a, T, A>(pub(super) Place<'a, T, A>);

impl<T, A> Default for ScalarPlace<'_, T, A> {
    fn default() -> Self {
        Self(Place::default())
    }
}

impl<'a, T, A> From<ScalarPlace<'a, T, A>> for Place<'a, T, A> {
    fn from(place: ScalarPlace<'a, T, A>) -> Self {
        place.0
    }
}

impl<T: Element, A: Access> ScalarPlace<'_, T, A> {
    /// Leaves the element out unless `mask` holds: it is not read or written, and its index may be
    /// out of range. Masks add up.
    pub fn mask(self, mask: bool) -> Self {
        Self(self.0.mask(mask.into()))
    }

    /// Masks the element off if its index is outside the view, which would else be a fault.
    pub fn clip(self) -> Self {
        Self(self.0.clip())
    }

    /// Hints that this element will not be used again soon, so caches should drop it first.
    pub fn evict_first(self) -> Self {
        self
    }

    /// Hints that this element will be used again, so caches should drop it last.
    pub fn evict_last(self) -> Self {
        self
    }

    /// Makes atomics on this place relaxed: each is still indivisible, and is faster, but orders no
    /// other access.
    pub fn relaxed(self) -> Self {
        Self(self.0.relaxed())
    }

    /// Reads the element; zero if it is masked off.
    #[track_caller]
    pub fn load(self) -> T {
        self.0.load().into_scalar()
    }

    /// Reads the element; `masked` if it is masked off.
    #[track_caller]
    pub fn load_or(self, masked: T) -> T {
        self.0.load_or(masked.into()).into_scalar()
    }
}

impl<T: Element> ScalarPlace<'_, T, Writable> {
    /// Writes the element, unless it is masked off.
    #[track_caller]
    pub fn store(self, value: T) {
        self.0.store(value.into());
    }

    /// Atomically replaces the element with `new` if its bits are those of `expected`. Returns the
    /// old value, which is zero if masked.
    #[track_caller]
    pub fn atomic_compare_and_swap(self, expected: T, new: T) -> T {
        self.0.atomic_compare_and_swap(expected.into(), new.into()).into_scalar()
    }
}

macro_rules! atomics {
    ($($name:ident: $bound:ident, $effect:literal = $change:expr;)+) => {$(
        impl<T: $bound> Place<'_, T, Writable> {
            #[doc = concat!("Atomically sets each element to ", $effect, ".")]
            /// Returns the old values, which are zero where masked.
            ///
            /// Indices may repeat. It is acquire-release, unless the place is
            /// [`relaxed`](Self::relaxed).
            #[track_caller]
            pub fn $name(self, value: Tile<T>) -> Tile<T> {
                self.update(value, $change)
            }
        }

        impl<T: $bound> ScalarPlace<'_, T, Writable> {
            #[doc = concat!("Atomically sets the element to ", $effect, ".")]
            /// Returns the old value, which is zero if masked.
            ///
            /// It is acquire-release, unless the place is [`relaxed`](Self::relaxed).
            #[track_caller]
            pub fn $name(self, value: T) -> T {
                self.0.$name(value.into()).into_scalar()
            }
        }
    )+};
}

atomics! {
    atomic_add: Num, "`old + value`" = T::plus;
    atomic_min: Num, "`old.min(value)`" = T::min;
    atomic_max: Num, "`old.max(value)`" = T::max;
    atomic_and: Int, "`old & value`" = T::bitand;
    atomic_or: Int, "`old | value`" = T::bitor;
    atomic_xor: Int, "`old ^ value`" = T::bitxor;
    atomic_swap: Element, "`value`" = |_, value| value;
}
