//! Passes on whole tiles, which know nothing of threads.

mod addends;
mod branches;
mod choices;
mod columns;
mod counting;
mod exits;
mod fold;
mod indices;
mod induction;
mod masks;
mod places;
mod range_checks;
mod ranges;
mod rewriter;
mod simplify;
mod slices;
mod tma;
mod uniform;
mod widths;

pub(crate) use branches::merge_branches;
pub(crate) use columns::{column_arguments, widen_columns};
pub(crate) use places::lower_places;
pub(crate) use simplify::simplify;
pub(crate) use slices::sink_slices;
pub(crate) use tma::{TmaUse, lower_places_with_tma};
