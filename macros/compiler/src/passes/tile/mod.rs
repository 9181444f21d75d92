//! Passes on whole tiles, which know nothing of threads.

mod branches;
mod counting;
mod exits;
mod fold;
mod indices;
mod induction;
mod places;
mod rewriter;
mod simplify;
mod slices;
mod tma;

pub(crate) use branches::merge_branches;
pub(crate) use places::lower_places;
pub(crate) use simplify::simplify;
pub(crate) use slices::sink_slices;
pub(crate) use tma::{TmaUse, lower_places_with_tma};
