//! [Tile kernels](tile_kernel) on [candle](candle_core)'s tensors, with no copy and no `unsafe`.
//!
//! ```
//! use candle_core as candle;
//! use tile_kernel::prelude::*;
//! use tile_kernel_candle::{Output, input, launch};
//!
//! #[tile_kernel(BLOCK = at_least(columns, [64, 1024]), grid = (rows,))]
//! fn softmax<const BLOCK: usize>(
//!     #[shape(rows, columns)] x: &Tensor<f32, 2>,
//!     #[shape(rows, columns)] y: &mut Tensor<f32, 2>,
//! ) {
//!     let v = x.index_axis(0, program_id(0)).tile([0], [BLOCK]).load_or(f32::NEG_INFINITY);
//!     let e = (v - v.reduce_max()).exp();
//!     y.index_axis(0, program_id(0)).tile([0], [BLOCK]).store(e / e.reduce_sum());
//! }
//!
//! let device = candle::Device::cuda_if_available(0)?;
//! let x = candle::Tensor::new(&[[1f32, 0.0], [1.0, f32::NEG_INFINITY]], &device)?.t()?;
//! let mut y = Output::zeros(x.shape(), &device)?;
//! launch((input(&x), &mut y), |device, (x, y)| softmax(x, y).run(device))?;
//! assert_eq!(y.into_tensor().to_vec2::<f32>()?, [[0.5, 0.5], [1.0, 0.0]]);
//! # Ok::<(), candle::Error>(())
//! ```
//!
//! | for | see |
//! | --- | --- |
//! | any kernel | [`launch`], with [`input`], [`in_place`] and [`Output`] |
//! | its gradient | [`Output::with_backward`] |
//! | its faults on a GPU | [`device`] |
//!
//! The feature `cuda` turns on candle's. `ops`, on by default, has differentiable attention and norms.

mod argument;
#[cfg(feature = "ops")]
mod attention;
mod autograd;
mod devices;
mod element;
mod launch;
mod lock;
#[cfg(feature = "ops")]
mod norms;
mod output;

pub use argument::{Arguments, InPlace, Input, in_place, input};
#[cfg(feature = "ops")]
pub use attention::{AttentionOptions, Packed, attention};
pub use devices::device;
pub use element::Element;
pub use launch::launch;
#[cfg(feature = "ops")]
pub use norms::{layer_norm, rms_norm};
pub use output::Output;
