//! The jobs that take each row of a matrix by itself.

mod embedding;
mod normalise;
mod norms;
#[cfg(feature = "backward")]
mod norms_backward;
mod paged;
mod rope;
mod softmax;
#[cfg(feature = "backward")]
mod softmax_backward;
mod swiglu;

pub use embedding::embedding;
pub(crate) use normalise::check as check_norm;
pub use norms::{add_layer_norm, add_rms_norm, layer_norm, rms_norm};
pub use paged::{HeadNorms, PagedCache, advance_lengths, rope_and_cache};
pub use rope::{Rotary, rope};
pub use softmax::softmax;
pub use swiglu::swiglu;
use tile_kernel::Variant;
#[cfg(feature = "backward")]
pub use {
    norms_backward::{layer_norm_backward, rms_norm_backward},
    rope::rope_backward,
    softmax_backward::softmax_backward,
    swiglu::swiglu_backward,
};

pub(crate) const KERNELS: &[&[Variant]] = &[
    embedding::pick_rows::VARIANTS,
    norms::norm::VARIANTS,
    paged::lengthen::VARIANTS,
    paged::rotate_and_store::VARIANTS,
    rope::rotate_halves::VARIANTS,
    rope::rotate_neighbours::VARIANTS,
    softmax::softmax_rows::VARIANTS,
    swiglu::gated::VARIANTS,
];

#[cfg(feature = "backward")]
pub(crate) const BACKWARD_KERNELS: &[&[Variant]] = &[
    norms_backward::norm_backward::VARIANTS,
    norms_backward::sum_gradients::VARIANTS,
    softmax_backward::softmax_gradient::VARIANTS,
    swiglu::gated_gradients::VARIANTS,
];
