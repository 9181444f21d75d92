//! Plain kernels to call, specialise or copy, one a file. Each declares its arguments' shapes and its grid:
//!
//! ```
//! use tile_kernel::prelude::*;
//! use tile_kernel_ops::kernels::add_relu;
//!
//! let device = Device::auto()?;
//! let (x, y) = (device.upload(&[1.0f32, 2.0])?, device.upload(&[-3.0, 3.0])?);
//! let mut out = device.zeros(2)?;
//! add_relu(&x, &y, &mut out).run(&device)?;
//! assert_eq!(out.to_vec()?, [0.0, 5.0]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```

// A kernel is also a struct, so its file cannot be a module of the same name beside it.
#[path = ""]
mod files {
    pub mod add;
    pub mod add_relu;
    pub mod attention;
    pub mod batched_matmul;
    pub mod copy;
    pub mod cross_entropy;
    pub mod cross_entropy_gradient;
    pub mod cumsum;
    pub mod decoder_attention;
    pub mod dropout;
    pub mod embedding;
    pub mod expert_linear;
    pub mod histogram;
    pub mod layer_norm;
    pub mod leaky_relu;
    pub mod linear_fp8;
    pub mod linear_gelu;
    pub mod linear_residual;
    pub mod linear_tf32;
    pub mod matmul;
    pub mod matmul_int4;
    pub mod matmul_tf32;
    pub mod merge_attention;
    pub mod merge_parts;
    pub mod paged_attention;
    pub mod relu;
    pub mod rms_norm;
    pub mod rope;
    pub mod running_softmax;
    pub mod silu_mul;
    pub mod skinny_linear;
    pub mod softmax;
    pub mod softmax_long;
    pub mod softmax_packed;
    pub mod split_k;
    pub mod sum;
    pub mod top_k;
    pub mod transpose;
}

pub use files::running_softmax;

pub use crate::bodies::{mean_square, tile_order};

macro_rules! export {
    ($($name:ident),+ $(,)?) => {
        $(pub use files::$name::$name;)+

        /// The variants of every kernel here.
        pub const ALL: &[&[tile_kernel::Variant]] = &[$($name::VARIANTS),+];
    };
}

export! {
    add, add_relu, attention, batched_matmul, copy, cross_entropy, cross_entropy_gradient, cumsum,
    decoder_attention, dropout, embedding, expert_linear, histogram, layer_norm, leaky_relu,
    linear_fp8, linear_gelu, linear_residual, linear_tf32, matmul, matmul_int4, matmul_tf32,
    merge_attention, merge_parts, paged_attention, relu, rms_norm, rope, silu_mul, skinny_linear,
    softmax, softmax_long, softmax_packed, split_k, sum, top_k, transpose,
}
