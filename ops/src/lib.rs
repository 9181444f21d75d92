//! GPU kernels for inference and training, written in [`tile_kernel`].
//!
//! The features `element-wise`, `reductions`, `products` and `attention` select families of
//! [`kernels`]. All are on by default. [`bodies`] has the loops of some, for kernels of your own.

pub mod bodies;
pub mod kernels;
