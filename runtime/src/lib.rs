//! GPU kernels as Rust functions over tiles.
