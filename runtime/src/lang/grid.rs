//! Where the running program is in its grid.

use std::cell::Cell;

use crate::fault::{FaultKind, raise};

thread_local! {
    pub(super) static PROGRAM: Cell<[usize; 3]> = const { Cell::new([0; 3]) };
    pub(super) static GRID: Cell<[usize; 3]> = const { Cell::new([1; 3]) };
}

/// This program's position on axis 0, 1 or 2 of the grid.
#[track_caller]
pub fn program_id(axis: usize) -> usize {
    on_axis(PROGRAM.get(), axis)
}

/// The size of axis 0, 1 or 2 of the grid. An axis that the launch left out has size 1.
#[track_caller]
pub fn num_programs(axis: usize) -> usize {
    on_axis(GRID.get(), axis)
}

#[track_caller]
fn on_axis(values: [usize; 3], axis: usize) -> usize {
    if axis >= values.len() {
        raise(FaultKind::Shape, || format!("a grid has axes 0, 1 and 2, and no axis {axis}"));
        return 0;
    }
    values[axis]
}
