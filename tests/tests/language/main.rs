//! The kernel language, checked on every device against references in plain Rust.
//!
//! Each compiled variant costs the emulator a run of g++ and one of NVRTC, so a kernel here
//! computes many results, one for each row of a [`table::Table`].

mod operations;
mod samples;
mod structs;
mod table;

mod any_side;
mod atomics;
mod casts;
mod control;
mod counting;
mod fast_math;
mod faults;
mod flags;
mod floats;
mod folds;
mod helpers;
mod indices;
mod inline_ptx;
mod integers;
mod odd_sides;
mod optimiser;
mod ordering;
mod packed;
mod parts;
mod places;
mod printing;
mod races;
mod random;
mod rotation;
mod runs;
mod safety;
mod scans;
mod shapes;
mod shifts;
mod sort;
mod spreads;
mod views;
