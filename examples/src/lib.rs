//! A library of tile kernels.
