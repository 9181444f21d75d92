//! State for each page of elements that a launch touches, whatever the size of their buffers.

use std::collections::HashMap;
use std::ops::Range;

/// The elements of a page.
pub(super) const PAGE: usize = 512;
/// The pages of a table. Most accesses stay in one table, and so hash nothing.
const TABLE: usize = 128;

/// Adjacent elements.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) address: usize,
    /// The bytes of one element, a power of two.
    pub(super) size: usize,
    pub(super) len: usize,
}

impl Span {
    pub(super) fn bytes(self) -> Range<usize> {
        self.address..self.address + self.len * self.size
    }

    /// The first element's position in its aligned block of `block` elements, a power of two.
    #[inline(always)]
    pub(super) fn position_in(self, block: usize) -> usize {
        (self.address >> self.size.trailing_zeros()) & (block - 1)
    }

    /// Takes off the elements that are in the same block as the first.
    #[inline(always)]
    pub(super) fn take_within(&mut self, block: usize) -> Self {
        let room = block - self.position_in(block);
        let front = Self { len: if self.len < room { self.len } else { room }, ..*self };
        (self.address, self.len) = (self.address + front.len * self.size, self.len - front.len);
        front
    }
}

struct Table<P> {
    address: usize,
    /// Arguments of different types may be neighbours, but never overlap.
    size: usize,
    pages: Box<[Option<Box<P>>; TABLE]>,
}

#[derive(Default)]
pub(super) struct Pages<P> {
    tables: Vec<Table<P>>,
    /// Positions in `tables`, by address and size.
    positions: HashMap<(usize, usize), usize>,
    last_used: usize,
}

impl<P: Default> Pages<P> {
    /// The page of the first element.
    pub(super) fn of(&mut self, span: Span) -> &mut P {
        let position = span.position_in(TABLE * PAGE);
        let (address, size) = (span.address - position * span.size, span.size);
        let last = self.tables.get(self.last_used);
        if !matches!(last, Some(table) if table.address == address && table.size == size) {
            self.last_used = *self.positions.entry((address, size)).or_insert_with(|| {
                self.tables.push(Table { address, size, pages: Box::new([const { None }; TABLE]) });
                self.tables.len() - 1
            });
        }
        self.tables[self.last_used].pages[position / PAGE].get_or_insert_default()
    }

    /// Every page, with the elements that it stands for.
    pub(super) fn into_pages(self) -> impl Iterator<Item = (Span, Box<P>)> {
        self.tables.into_iter().flat_map(|Table { address, size, pages }| {
            let spans = (address..).step_by(PAGE * size).map(move |address| Span {
                address,
                size,
                len: PAGE,
            });
            spans.zip(*pages).filter_map(|(span, page)| Some((span, page?)))
        })
    }
}
