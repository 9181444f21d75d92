//! Passes that lay out shared memory, and order the accesses to it.

mod allocate;
mod barriers;
mod fences;
mod limits;

pub(crate) use allocate::allocate_shared;
pub(crate) use barriers::place_barriers;
pub(crate) use fences::place_proxy_fences;
pub(crate) use limits::{SharedUse, check_limits};
