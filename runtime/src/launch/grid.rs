//! The logical grid.

use crate::error::{Result, fail};

/// What a kernel's `program_id` can hold on a GPU.
const MAX_PROGRAMS: usize = i32::MAX as usize;

/// The number of programs on each axis: `(x,)`, `(x, y)` or `(x, y, z)`.
///
/// Each is at most 2³¹ − 1, and a grid with a 0 runs nothing. A `Result` of a grid is a grid too,
/// whose error the launch returns.
#[diagnostic::on_unimplemented(
    message = "a grid is a tuple of one to three `usize`s, not `{Self}`",
    label = "not a grid",
    note = "write `(x,)` with its comma, `(x, y)` or `(x, y, z)`"
)]
pub trait Grid: Sealed {
    #[doc(hidden)]
    fn programs(&self) -> Result<[usize; 3]>;
}

pub trait Sealed {}

impl Sealed for (usize,) {}
impl Sealed for (usize, usize) {}
impl Sealed for (usize, usize, usize) {}
impl<G: Grid> Sealed for Result<G> {}

impl Grid for (usize,) {
    fn programs(&self) -> Result<[usize; 3]> {
        Ok([self.0, 1, 1])
    }
}

impl Grid for (usize, usize) {
    fn programs(&self) -> Result<[usize; 3]> {
        Ok([self.0, self.1, 1])
    }
}

impl Grid for (usize, usize, usize) {
    fn programs(&self) -> Result<[usize; 3]> {
        Ok([self.0, self.1, self.2])
    }
}

#[diagnostic::do_not_recommend]
impl<G: Grid> Grid for Result<G> {
    fn programs(&self) -> Result<[usize; 3]> {
        self.as_ref().map_err(Clone::clone)?.programs()
    }
}

/// The grid, or `None` if it is empty.
#[inline]
pub(super) fn check(kernel: &str, programs: Result<[usize; 3]>) -> Result<Option<[u32; 3]>> {
    let programs = programs?;
    if programs.contains(&0) {
        return Ok(None);
    }
    if programs.iter().any(|&count| count > MAX_PROGRAMS) {
        fail!(
            InvalidGrid,
            "the grid {programs:?} of `{kernel}` has an axis above {MAX_PROGRAMS}; \
             give each program more work, or spread the programs over more axes"
        );
    }
    Ok(Some(programs.map(|count| count as u32)))
}
