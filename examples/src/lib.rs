//! The checked workloads that the library's tests and the benchmark share.

pub mod workloads;
