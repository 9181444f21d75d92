//! What passes learn of a kernel without changing it.

mod contiguity;
mod definitions;
mod patterns;
mod products;

pub(crate) use contiguity::Contiguity;
pub(crate) use definitions::Definitions;
pub(crate) use patterns::Patterns;
pub(crate) use products::{derived_from_products, expansions, needs_whole_rows};
