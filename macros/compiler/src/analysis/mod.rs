//! What passes learn of a kernel without changing it.

mod contiguity;
mod definitions;
mod flows;
mod patterns;
mod products;
mod sensitivity;
mod signs;

pub(crate) use contiguity::Contiguity;
pub(crate) use definitions::Definitions;
pub(crate) use patterns::Patterns;
pub(crate) use products::{derived_from_products, expansions, needs_whole_rows};
pub(crate) use sensitivity::{Exact, Fate, Sensitivities};
pub(crate) use signs::may_be_negative;
