//! The disk cache of machine code and tuning results.
//!
//! It is on by default, and its files never cause an error at a launch: what cannot be read is
//! made again, and what cannot be written is logged.

mod cubin;
mod precompile;

pub(crate) use cubin::Cubin;
pub use precompile::precompile;

pub use crate::store::{directory, set_directory};
