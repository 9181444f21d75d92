//! Runs a grid of programs, one after another.

use std::cell::Cell;
use std::fmt;
use std::io::Write;

use super::grid::{GRID, PROGRAM};
use super::race::{self, Detector};
use crate::fault::{self, Fault, faulted};

thread_local! {
    static PRINTS: Cell<Prints> = const { Cell::new(Prints::NONE) };
}

/// Counts a launch's prints, so that a run which the race checks repeat prints nothing twice.
#[derive(Clone, Copy)]
struct Prints {
    in_this_run: u64,
    written: u64,
}

impl Prints {
    const NONE: Self = Self { in_this_run: 0, written: 0 };
}

/// Writes to standard output, unless the launch has had a fault.
pub fn print(text: fmt::Arguments<'_>) {
    if faulted() {
        return;
    }
    let Prints { in_this_run, written } = PRINTS.get();
    PRINTS.set(Prints { in_this_run: in_this_run + 1, written: written.max(in_this_run + 1) });
    if in_this_run == written {
        // A closed output loses the text, as it does on a GPU.
        let _ = std::io::stdout().write_fmt(text);
    }
}

/// Calls `program` once for each point of the grid, and stops at the first fault.
///
/// To check races, this may undo the programs' writes and start again, a few times.
pub fn run(grid: [usize; 3], check_races: bool, program: &dyn Fn()) -> Result<(), Fault> {
    if grid.contains(&0) {
        return Ok(());
    }
    let can_race = grid != [1; 3];
    let _outer = Suspended {
        program: PROGRAM.get(),
        grid: GRID.replace(grid),
        prints: PRINTS.replace(Prints::NONE),
        fault: fault::replace(None),
        detector: race::replace((check_races && can_race).then(Detector::default)),
    };
    loop {
        let outcome = run_once(grid, program);
        if !race::rewind() {
            return outcome;
        }
        PRINTS.set(Prints { in_this_run: 0, ..PRINTS.get() });
    }
}

fn run_once(grid: [usize; 3], program: &dyn Fn()) -> Result<(), Fault> {
    for z in 0..grid[2] {
        for y in 0..grid[1] {
            for x in 0..grid[0] {
                PROGRAM.set([x, y, z]);
                program();
                if let Some(fault) = fault::replace(None) {
                    return Err(fault);
                }
            }
        }
    }
    Ok(())
}

/// The thread's state before a launch. The closure of a `map_ptx` is any Rust, so it may panic or
/// launch a kernel of its own.
struct Suspended {
    program: [usize; 3],
    grid: [usize; 3],
    prints: Prints,
    fault: Option<Fault>,
    detector: Option<Detector>,
}

impl Drop for Suspended {
    fn drop(&mut self) {
        PROGRAM.set(self.program);
        GRID.set(self.grid);
        PRINTS.set(self.prints);
        fault::replace(self.fault.take());
        race::replace(self.detector.take());
    }
}
