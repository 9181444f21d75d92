//! The address behind a view or a place.

use std::marker::PhantomData;
use std::ptr;

use super::access::{Shared, Writable};
use super::race::{self, Action};
use super::selection::Run;
use super::tile::processor::prefetch;
use crate::element::Element;
use crate::fault::faulted;

/// Where a view starts.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a, T, A> {
    /// The argument's name, for messages.
    pub(super) name: &'static str,
    pub(super) start: *mut T,
    /// Whether the kernel can write here, through this view or another.
    can_race: bool,
    borrow: PhantomData<(&'a (), A)>,
}

impl<'a, T, A> Memory<'a, T, A> {
    pub(super) fn new(name: &'static str, start: *mut T, can_race: bool) -> Self {
        Self { name, start, can_race, borrow: PhantomData }
    }

    pub(super) fn into_shared(self) -> Memory<'a, T, Shared> {
        Memory::new(self.name, self.start, self.can_race)
    }

    pub(super) fn advanced(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements), ..self }
    }

    /// What follows a long run is likely to be wanted by a loop's next step or the next program.
    /// Asking for it now overlaps the wait for memory with the work on this tile.
    #[inline(always)]
    pub(super) fn prefetch_after(&self, run: Run) {
        // Unoptimised, asking would take longer than waiting.
        if !cfg!(debug_assertions) && run.len * size_of::<T>() >= 1024 {
            let next = self.start.wrapping_add(run.offset + run.len);
            prefetch(next.cast(), (run.len * size_of::<T>()).min(4096));
        }
    }

    /// Shows an access to the race detector, and says whether it may go ahead.
    ///
    /// # Safety
    ///
    /// `runs` must be elements of the view, which must be writable unless `action` is a read.
    #[track_caller]
    pub(super) unsafe fn admits(&self, action: Action, runs: &[Run]) -> bool {
        if self.can_race {
            // SAFETY: the caller's promise; and a view that can race outlives its launch.
            unsafe { race::check(self.name, action, self.start, runs) };
        }
        !faulted()
    }
}

impl<T: Element, A> Memory<'_, T, A> {
    /// # Safety
    ///
    /// `offset` must be that of an element of the view.
    #[track_caller]
    pub(super) unsafe fn read(&self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        if !unsafe { self.admits(Action::Read, &[Run { number: 0, offset, len: 1 }]) } {
            return T::ZERO;
        }
        // SAFETY: every element of a view is readable.
        unsafe { self.start.add(offset).read() }
    }
}

impl<T: Element> Memory<'_, T, Writable> {
    /// # Safety
    ///
    /// `offset` must be that of an element of the view.
    #[track_caller]
    pub(super) unsafe fn write(&self, offset: usize, value: T) {
        // SAFETY: the caller's promise.
        if unsafe { self.admits(Action::Write, &[Run { number: 0, offset, len: 1 }]) } {
            // SAFETY: every element of a `Writable` view is writable.
            unsafe { self.start.add(offset).write(value) };
        }
    }
}

impl<T, A> Default for Memory<'_, T, A> {
    fn default() -> Self {
        Self::new("", ptr::null_mut(), false)
    }
}
