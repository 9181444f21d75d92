//! Which elements a launch has read or changed, and what it takes to run the launch again.

use std::ptr;

use super::action::{Action, Clock, Time};
use super::pages::{PAGE, Pages, Span};

/// The elements of a line, which has one [`Marks`].
const LINE: usize = u64::BITS as usize;

/// A bit for each element. A write sets both, so reads conflict with `changed`, atomics with `read`,
/// and writes with either.
#[derive(Clone, Copy, Default)]
struct Marks {
    read: u64,
    changed: u64,
}

type Lines = [Marks; PAGE / LINE];

/// What elements held before the launch. One whose first access is a write needs no copy, since no
/// run sees its old value.
struct Originals {
    is_saved: [u64; PAGE / LINE],
    bytes: Box<[u8]>,
}

#[derive(Default)]
struct Page {
    by_all: Lines,
    /// The start of the last program that touched the page.
    program_start: Option<Time>,
    /// While that program runs, the page's position in [`Footprint::by_earlier_programs`].
    position: usize,
    originals: Option<Box<Originals>>,
}

#[derive(Default)]
pub(super) struct Footprint {
    pages: Pages<Page>,
    program_start: Time,
    /// How many pages the running program has touched.
    touched: usize,
    /// The marks of those, as it found them. Later programs reuse the boxes.
    #[allow(clippy::vec_box, reason = "a growing vector takes up to three times what it holds")]
    by_earlier_programs: Vec<Box<Lines>>,
}

impl Footprint {
    /// Notes an access that is about to be made. Gives the address of its first element on which an
    /// earlier program's access conflicts with it.
    ///
    /// # Safety
    ///
    /// The elements must be readable, through an exposed pointer.
    pub(super) unsafe fn mark(
        &mut self,
        mut span: Span,
        action: Action,
        clock: Clock,
    ) -> Option<usize> {
        if self.program_start != clock.program_start {
            (self.program_start, self.touched) = (clock.program_start, 0);
        }
        let mut conflict = None;
        while span.len > 0 {
            let part = span.take_within(PAGE);
            let page = self.pages.of(part);
            if page.program_start != Some(clock.program_start) {
                (page.program_start, page.position) = (Some(clock.program_start), self.touched);
                match self.by_earlier_programs.get_mut(self.touched) {
                    Some(spare) => **spare = page.by_all,
                    None => self.by_earlier_programs.push(Box::new(page.by_all)),
                }
                self.touched += 1;
            }
            let earlier = &self.by_earlier_programs[page.position];
            // SAFETY: the caller's promise.
            conflict = conflict.or(unsafe { page.mark(part, action, earlier) });
        }
        conflict
    }

    /// Puts back each value that was read and has changed.
    ///
    /// # Safety
    ///
    /// The elements that were marked as changed must still be writable.
    pub(super) unsafe fn undo(self) {
        for (Span { address, size, .. }, page) in self.pages.into_pages() {
            let Some(originals) = page.originals else { continue };
            for (offset, bits) in (0..).step_by(LINE * size).zip(originals.is_saved) {
                let to = ptr::with_exposed_provenance_mut(address + offset);
                // SAFETY: only changed elements are saved, and `bytes` holds every line.
                unsafe { copy(bits, size, originals.bytes[offset..].as_ptr(), to) };
            }
        }
    }
}

impl Page {
    /// [`Footprint::mark`] for elements of this page.
    ///
    /// # Safety
    ///
    /// As for that.
    unsafe fn mark(&mut self, mut span: Span, action: Action, earlier: &Lines) -> Option<usize> {
        let mut conflict = None;
        while span.len > 0 {
            let part = span.take_within(LINE);
            let position = part.position_in(PAGE);
            let (earlier, all) = (earlier[position / LINE], &mut self.by_all[position / LINE]);
            let bits = u64::MAX >> (LINE - part.len) << (position % LINE);
            let (read, changed, unsaved) = match action {
                Action::Read => (bits, 0, 0),
                Action::Write => (bits, bits, bits & all.read & !all.changed),
                Action::Atomic | Action::RelaxedAtomic => (0, bits, bits & !all.changed),
            };
            let conflicts = read & earlier.changed | changed & earlier.read;
            *all = Marks { read: all.read | read, changed: all.changed | changed };

            let line_address = part.address - position % LINE * part.size;
            if conflicts != 0 && conflict.is_none() {
                conflict = Some(line_address + conflicts.trailing_zeros() as usize * part.size);
            }
            if unsaved != 0 {
                let originals = self.originals.get_or_insert_with(|| {
                    let bytes = vec![0; PAGE * part.size].into();
                    Box::new(Originals { is_saved: [0; PAGE / LINE], bytes })
                });
                originals.is_saved[position / LINE] |= unsaved;
                let to = &mut originals.bytes[position / LINE * LINE * part.size..];
                let from = ptr::with_exposed_provenance(line_address);
                // SAFETY: the bits are those of elements of `span`, and `to` has room for a line.
                unsafe { copy(unsaved, part.size, from, to.as_mut_ptr()) };
            }
        }
        conflict
    }
}

/// Copies those elements of a line whose bits are set.
///
/// # Safety
///
/// They must be readable in `from` and writable in `to`, which do not overlap. The others need not
/// exist.
unsafe fn copy(mut bits: u64, size: usize, from: *const u8, to: *mut u8) {
    while bits != 0 {
        let first = bits.trailing_zeros();
        let (offset, len) = (first as usize * size, (bits >> first).trailing_ones() as usize);
        // SAFETY: the caller's promise.
        unsafe {
            ptr::copy_nonoverlapping(from.wrapping_add(offset), to.wrapping_add(offset), len * size)
        };
        // The carry clears the lowest run of ones.
        bits &= bits.wrapping_add(1 << first);
    }
}
