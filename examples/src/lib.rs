//! The checked workloads that the library's tests and the benchmark share.

pub mod workloads;

#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
mod kernels_manual {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/ops.md")]
mod ops_manual {}
