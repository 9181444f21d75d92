//! Which elements a place stands for: from indices and masks to runs of adjacent elements.

mod block;

use super::shape::{Shape, refuse};
use super::tile::Tile;
use crate::fault::{FaultKind, faulted, raise};
pub(super) use block::Block;

/// The indices on one axis of a view.
#[derive(Clone)]
pub(super) struct Axis {
    pub(super) positions: Tile<usize>,
    pub(super) len: usize,
    pub(super) stride: usize,
}

/// The indices of a place, on every axis of its view.
#[derive(Clone)]
pub(super) enum Indices {
    Tiles(Vec<Axis>),
    Block(Block),
}

/// The indices and masks of a place. The default selects nothing.
#[derive(Clone, Default)]
pub(super) struct Selection {
    indices: Option<Indices>,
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

/// Whether the runs of an access of that shape leave no element out.
pub(super) fn covers(runs: &[Run], shape: Shape) -> bool {
    runs.iter().map(|run| run.len).sum::<usize>() == shape.len()
}

// Two offsets that no element has. A mask excuses an index that is outside, so it is the greater.
const OUTSIDE: usize = usize::MAX - 1;
const MASKED: usize = usize::MAX;

fn add_offsets(a: usize, b: usize) -> usize {
    if a < OUTSIDE && b < OUTSIDE { a.wrapping_add(b) } else { a.max(b) }
}

impl Selection {
    pub(super) fn new(indices: Indices) -> Self {
        Self { indices: Some(indices), masks: Vec::new(), clips: false }
    }

    /// The shape of the place, once broadcast with that of the values that an access is given.
    #[track_caller]
    pub(super) fn shape(&self, mut shape: Shape) -> Option<Shape> {
        match &self.indices {
            Some(Indices::Tiles(axes)) if !axes.is_empty() => {
                for axis in axes {
                    shape = shape.common(&axis.positions.shape)?;
                }
            }
            Some(Indices::Block(block)) => shape = shape.common(&block.shape)?,
            _ => return refuse(format_args!("this place belongs to no argument")),
        }
        for mask in &self.masks {
            shape = shape.common(&mask.shape)?;
        }
        Some(shape)
    }

    /// The elements that take part, in row-major order. Each is within the lengths of the axes and
    /// within `shape`, which is what [`Self::shape`] gave, and is in one run only. After a fault
    /// there are none.
    #[track_caller]
    pub(super) fn runs(&self, name: &str, shape: Shape) -> Vec<Run> {
        match &self.indices {
            _ if faulted() => Vec::new(),
            None => Vec::new(),
            Some(Indices::Tiles(axes)) => self.runs_of(axes, name, shape),
            Some(Indices::Block(block)) => {
                let is_plain =
                    shape.len() == block.shape.len() && self.masks_that_matter().next().is_none();
                match if is_plain { block.runs() } else { None } {
                    Some(runs) if self.clips || covers(&runs, shape) => runs,
                    _ => self.runs_of(&block.axes(), name, shape),
                }
            }
        }
    }

    /// [`Self::runs`], from an index for each element.
    #[track_caller]
    fn runs_of(&self, axes: &[Axis], name: &str, shape: Shape) -> Vec<Run> {
        let width = shape.side_from_end(0);
        let mut rows_shape = shape.sides().to_vec();
        rows_shape.last_mut().into_iter().for_each(|side| *side = 1);
        let Some(rows_shape) = Shape::new(&rows_shape) else { return Vec::new() };

        // Most places are the same run or two in every row, which is then worked out only once.
        let (by_row, by_column): (Vec<_>, Vec<_>) =
            self.terms(axes).partition(|term| term.shape.side_from_end(0) == 1);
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
                self.report_outside(axes, name, shape);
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
    fn terms(&self, axes: &[Axis]) -> impl Iterator<Item = Tile<usize>> {
        let outside = if self.clips { MASKED } else { OUTSIDE };
        let of_axis = move |axis: &Axis| {
            let Axis { positions, len, stride } = axis.clone();
            positions.map(|at| if at < len { at.wrapping_mul(stride) } else { outside })
        };
        let of_mask = |mask: &Tile<bool>| mask.clone().map(|on| if on { 0 } else { MASKED });
        axes.iter().map(of_axis).chain(self.masks_that_matter().map(of_mask))
    }

    /// Away from an argument's edges, most masks leave nothing out.
    fn masks_that_matter(&self) -> impl Iterator<Item = &Tile<bool>> {
        // Comparing slices is a `memcmp`, which is fast in every build.
        let is_full = |on: &[bool]| on[0] && on[1..] == on[..on.len() - 1];
        self.masks.iter().filter(move |mask| !is_full(mask.elements()))
    }

    #[cold]
    #[track_caller]
    fn report_outside(&self, axes: &[Axis], name: &str, shape: Shape) {
        let offsets = sum(self.terms(axes).collect()).spread(shape);
        let first = offsets.elements().iter().position(|&offset| offset == OUTSIDE).unwrap_or(0);
        for (number, axis) in axes.iter().enumerate() {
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
