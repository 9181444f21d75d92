//! Which elements a place stands for: from indices and masks to runs of adjacent elements.

use super::shape::{Shape, refuse};
use super::tile::Tile;
use crate::fault::{FaultKind, faulted, raise};

/// The indices on one axis of a view.
#[derive(Clone)]
pub(super) struct Axis {
    pub(super) positions: Tile<usize>,
    pub(super) len: usize,
    pub(super) stride: usize,
}

/// The indices and masks of a place. The default selects nothing.
#[derive(Clone, Default)]
pub(super) struct Selection {
    axes: Vec<Axis>,
    pub(super) masks: Vec<Tile<bool>>,
    pub(super) clips: bool,
}

/// Elements that are adjacent both in a tile and in memory.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The first one's row-major number in the tile.
    pub(super) number: usize,
    /// The first one's distance, in elements, from the start of the view.
    pub(super) offset: usize,
    pub(super) len: usize,
}

// Two offsets that no element has. A mask excuses an index that is outside, so it is the greater.
const OUTSIDE: usize = usize::MAX - 1;
const MASKED: usize = usize::MAX;

fn add_offsets(a: usize, b: usize) -> usize {
    if a < OUTSIDE && b < OUTSIDE { a.wrapping_add(b) } else { a.max(b) }
}

impl Selection {
    pub(super) fn new(axes: Vec<Axis>) -> Self {
        Self { axes, ..Self::default() }
    }

    /// The shape of the place, once broadcast with that of the values that an access is given.
    #[track_caller]
    pub(super) fn shape(&self, mut shape: Shape) -> Option<Shape> {
        if self.axes.is_empty() {
            return refuse(format_args!("this place belongs to no argument"));
        }
        for axis in &self.axes {
            shape = shape.common(&axis.positions.shape)?;
        }
        for mask in &self.masks {
            shape = shape.common(&mask.shape)?;
        }
        Some(shape)
    }

    /// The elements that take part, in row-major order. Each is within the lengths of the axes and
    /// within `shape`, which is what [`Self::shape`] gave. After a fault there are none.
    #[track_caller]
    pub(super) fn runs(&self, name: &str, shape: Shape) -> Vec<Run> {
        let width = shape.side_from_end(0);
        let mut rows_shape = shape.sides().to_vec();
        rows_shape.last_mut().into_iter().for_each(|side| *side = 1);
        let (Some(rows_shape), false) = (Shape::new(&rows_shape), faulted()) else {
            return Vec::new();
        };

        // Most places are the same run or two in every row, which is then worked out only once.
        let (by_row, by_column): (Vec<_>, Vec<_>) =
            self.terms().partition(|term| term.shape.side_from_end(0) == 1);
        let (starts, columns) = (sum(by_row).spread(rows_shape), sum(by_column));
        let is_repeated = columns.len() == width;
        let columns = if is_repeated { columns } else { columns.spread(shape) };
        let mut row = Row::default();
        let mut runs = Vec::new();
        for (number, &start) in (0..).step_by(width).zip(starts.elements()) {
            if number == 0 || !is_repeated {
                row.find_runs(&columns.elements()[number..number + width]);
            }
            if start == MASKED {
                continue;
            }
            if row.reaches_outside || start == OUTSIDE && !row.runs.is_empty() {
                self.report_outside(name, shape);
                return Vec::new();
            }
            runs.extend(row.runs.iter().map(|run| Run {
                number: number + run.number,
                offset: start + run.offset,
                len: run.len,
            }));
        }
        runs
    }

    /// What each axis and mask adds to an element's offset.
    fn terms(&self) -> impl Iterator<Item = Tile<usize>> {
        let outside = if self.clips { MASKED } else { OUTSIDE };
        let of_axis = move |axis: &Axis| {
            let Axis { positions, len, stride } = axis.clone();
            positions.map(|at| if at < len { at.wrapping_mul(stride) } else { outside })
        };
        let of_mask = |mask: &Tile<bool>| mask.clone().map(|on| if on { 0 } else { MASKED });
        self.axes.iter().map(of_axis).chain(self.masks.iter().map(of_mask))
    }

    #[cold]
    #[track_caller]
    fn report_outside(&self, name: &str, shape: Shape) {
        let offsets = sum(self.terms().collect()).spread(shape);
        let first = offsets.elements().iter().position(|&offset| offset == OUTSIDE).unwrap_or(0);
        for (number, axis) in self.axes.iter().enumerate() {
            let at = axis.positions.clone().spread(shape).elements()[first];
            if at >= axis.len {
                out_of_bounds(name, format_args!("index {}", at as isize), number, axis.len);
            }
        }
    }
}

fn sum(terms: Vec<Tile<usize>>) -> Tile<usize> {
    terms.into_iter().reduce(|sum, term| sum.zip(term, add_offsets)).unwrap_or_default()
}

/// The runs of one row, counted from its start.
#[derive(Default)]
struct Row {
    runs: Vec<Run>,
    reaches_outside: bool,
}

impl Row {
    fn find_runs(&mut self, offsets: &[usize]) {
        self.runs.clear();
        self.reaches_outside = false;
        let mut number = 0;
        while number < offsets.len() {
            let offset = offsets[number];
            let mut len = 1;
            if offset < OUTSIDE {
                while number + len < offsets.len() && offsets[number + len] == offset + len {
                    len += 1;
                }
                self.runs.push(Run { number, offset, len });
            }
            self.reaches_outside |= offset == OUTSIDE;
            number += len;
        }
    }
}

#[track_caller]
pub(super) fn out_of_bounds(name: &str, what: std::fmt::Arguments<'_>, axis: usize, len: usize) {
    raise(FaultKind::OutOfBounds, || {
        format!("an access to `{name}` is out of bounds: {what} on axis {axis}, of length {len}")
    });
}
