//! What an inference or training engine needs of a GPU, written in [`tile_kernel`]. It builds with no
//! nvcc, and runs on the CPU where there is no GPU.
//!
//! There is a function for each job. It checks its arguments before it writes anything, picks its
//! kernels, and owns any workspace. Each takes `f32`, `f16` and `bf16`, sums in `f32`, and takes views
//! with any strides.
//!
//! ```
//! use tile_kernel::prelude::*;
//! use tile_kernel_ops as ops;
//!
//! let device = Device::auto()?;
//! let (x, w) = (device.upload(&[1.0f32, 2.0])?, device.upload(&[3.0, 4.0, -5.0, 1.0])?);
//! let mut y = device.zeros(2)?;
//! let options = ops::MatmulOptions { activation: ops::Activation::Relu, ..Default::default() };
//! ops::matmul(&device, x.view([1, 2])?, w.view([2, 2])?.t(), y.view_mut([1, 2])?, options)?;
//! assert_eq!(y.to_vec()?, [11.0, 0.0]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```
//!
//! | feature | jobs |
//! | --- | --- |
//! | `attention` | prefill and decoding, over full, padded, packed or paged sequences |
//! | `products` | matrix products with epilogues, SwiGLU, and block-scaled fp8 |
//! | `quantised` | products with GPTQ, AWQ and GGUF weights |
//! | `rows` | norms, softmax, RoPE, SwiGLU, embeddings and writes to a paged cache |
//! | `backward` | the gradients of `attention` and of `rows` |
//! | `convolution` | in two dimensions, NHWC |
//! | `sampling` | the next token, and dropout |
//! | `kernels`, off by default | plain kernels to call, specialise or copy |
//!
//! The first call at a size compiles and tunes. After it, the same call can be
//! [captured](tile_kernel::Device::capture) in a graph.

// A kernel takes its tensors one by one, and names some arguments only in its attribute.
#![allow(clippy::too_many_arguments)]
// What the families share is not all used by each.
#![cfg_attr(not(all(feature = "attention", feature = "products")), allow(unused))]

mod activation;
pub mod bodies;
mod check;
#[cfg(feature = "kernels")]
pub mod kernels;

#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "convolution")]
mod convolution;
#[cfg(feature = "products")]
mod products;
#[cfg(feature = "quantised")]
mod quantised;
#[cfg(feature = "rows")]
mod rows;
#[cfg(feature = "sampling")]
mod sampling;

pub use activation::Activation;
#[cfg(feature = "attention")]
pub use attention::*;
#[cfg(feature = "convolution")]
pub use convolution::*;
#[cfg(feature = "products")]
pub use products::*;
#[cfg(feature = "quantised")]
pub use quantised::*;
#[cfg(feature = "rows")]
pub use rows::*;
#[cfg(feature = "sampling")]
pub use sampling::*;

/// The variants of each kernel behind the functions, to count them or to look at their code.
pub fn variants() -> impl Iterator<Item = &'static [tile_kernel::Variant]> {
    let families: &[&[&[tile_kernel::Variant]]] = &[
        #[cfg(feature = "attention")]
        attention::KERNELS,
        #[cfg(all(feature = "attention", feature = "backward"))]
        attention::BACKWARD_KERNELS,
        #[cfg(feature = "convolution")]
        convolution::KERNELS,
        #[cfg(feature = "products")]
        products::KERNELS,
        #[cfg(feature = "quantised")]
        quantised::KERNELS,
        #[cfg(feature = "rows")]
        rows::KERNELS,
        #[cfg(all(feature = "rows", feature = "backward"))]
        rows::BACKWARD_KERNELS,
        #[cfg(feature = "sampling")]
        sampling::KERNELS,
    ];
    families.iter().copied().flatten().copied()
}
