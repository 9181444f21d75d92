//! One kernel a file. Each declares its arguments' shapes and its grid:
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
    #[cfg(feature = "element-wise")]
    pub mod add;
    #[cfg(feature = "element-wise")]
    pub mod add_relu;
    #[cfg(feature = "attention")]
    pub mod attention;
    #[cfg(feature = "products")]
    pub mod batched_matmul;
    #[cfg(feature = "element-wise")]
    pub mod copy;
    #[cfg(feature = "reductions")]
    pub mod cross_entropy;
    #[cfg(feature = "reductions")]
    pub mod cross_entropy_gradient;
    #[cfg(feature = "reductions")]
    pub mod cumsum;
    #[cfg(feature = "attention")]
    pub mod decoder_attention;
    #[cfg(feature = "element-wise")]
    pub mod dropout;
    #[cfg(feature = "element-wise")]
    pub mod embedding;
    #[cfg(feature = "products")]
    pub mod expert_linear;
    #[cfg(feature = "reductions")]
    pub mod histogram;
    #[cfg(feature = "reductions")]
    pub mod layer_norm;
    #[cfg(feature = "element-wise")]
    pub mod leaky_relu;
    #[cfg(feature = "products")]
    pub mod linear_fp8;
    #[cfg(feature = "products")]
    pub mod linear_gelu;
    #[cfg(feature = "products")]
    pub mod linear_residual;
    #[cfg(feature = "products")]
    pub mod linear_tf32;
    #[cfg(feature = "products")]
    pub mod matmul;
    #[cfg(feature = "products")]
    pub mod matmul_int4;
    #[cfg(feature = "products")]
    pub mod matmul_tf32;
    #[cfg(feature = "reductions")]
    pub mod mean_square;
    #[cfg(feature = "attention")]
    pub mod merge_attention;
    #[cfg(feature = "products")]
    pub mod merge_parts;
    #[cfg(feature = "attention")]
    pub mod paged_attention;
    #[cfg(feature = "element-wise")]
    pub mod relu;
    #[cfg(feature = "reductions")]
    pub mod rms_norm;
    #[cfg(feature = "element-wise")]
    pub mod rope;
    #[cfg(feature = "reductions")]
    pub mod running_softmax;
    #[cfg(feature = "element-wise")]
    pub mod silu_mul;
    #[cfg(feature = "products")]
    pub mod skinny_linear;
    #[cfg(feature = "reductions")]
    pub mod softmax;
    #[cfg(feature = "reductions")]
    pub mod softmax_long;
    #[cfg(feature = "reductions")]
    pub mod softmax_packed;
    #[cfg(feature = "products")]
    pub mod split_k;
    #[cfg(feature = "reductions")]
    pub mod sum;
    #[cfg(feature = "products")]
    pub mod tile_order;
    #[cfg(feature = "reductions")]
    pub mod top_k;
    #[cfg(feature = "element-wise")]
    pub mod transpose;
}

#[cfg(feature = "products")]
pub use files::tile_order;
#[cfg(feature = "reductions")]
pub use files::{mean_square, running_softmax};

macro_rules! export {
    ($($family:literal: [$($name:ident),+ $(,)?],)+) => {
        $($(
            #[cfg(feature = $family)]
            pub use files::$name::$name;
        )+)+

        /// The variants of every kernel here.
        pub const ALL: &[&[tile_kernel::Variant]] =
            &[$($(#[cfg(feature = $family)] $name::VARIANTS,)+)+];
    };
}

export! {
    "element-wise": [
        add, add_relu, copy, dropout, embedding, leaky_relu, relu, rope, silu_mul, transpose,
    ],
    "reductions": [
        cross_entropy, cross_entropy_gradient, cumsum, histogram, layer_norm, rms_norm, softmax,
        softmax_long, softmax_packed, sum, top_k,
    ],
    "products": [
        batched_matmul, expert_linear, linear_fp8, linear_gelu, linear_residual, linear_tf32,
        matmul, matmul_int4, matmul_tf32, merge_parts, skinny_linear, split_k,
    ],
    "attention": [
        attention, decoder_attention, merge_attention, paged_attention,
    ],
}
