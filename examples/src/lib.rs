//! A library of tile kernels, and the checked workloads that the tests and the benchmark share.

pub mod kernels;
pub mod workloads;
