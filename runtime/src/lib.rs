//! GPU kernels as Rust functions over tiles, in Triton's programming model.
//!
//! [`#[tile_kernel]`](macro@tile_kernel) lowers a kernel to CUDA C while your crate builds.
//! At run time NVRTC compiles that for the card; with no GPU, the kernel runs as plain Rust.
//!
//! ```
//! use tile_kernel::prelude::*;
//!
//! #[tile_kernel(BLOCK = 1024, grid = (n.div_ceil(BLOCK),))]
//! fn relu<const BLOCK: usize>(#[shape(n)] x: &mut [f32]) {
//!     let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
//!     place.store(place.load().maximum(0.0));
//! }
//!
//! let device = Device::auto()?;
//! let mut x = device.upload(&[-1.0, 2.0])?;
//! relu(&mut x).run(&device)?;
//! assert_eq!(x.to_vec()?, [0.0, 2.0]);
//! # Ok::<(), tile_kernel::Error>(())
//! ```
//!
//! | for | see |
//! | --- | --- |
//! | declaring kernels | [`macro@tile_kernel`], [`tile_fn`], [`tile_const`], [`tile_type`], [`tile_impl`], [`specialize!`] |
//! | the language | [`prelude`], [`Tile`], [`Tensor`], [`sort`], [`random`] |
//! | devices and memory | [`Device`], [`Buffer`], [`View`], [`ViewMut`], [`Pinned`] |
//! | choosing a type at run time | [`DType`], [`with_dtype!`], [`ModelFloat`] |
//! | running | [`Launch`], [`Graph`], [`cache`] |
//! | finding out what runs | [`Report`], [`Tuning`], [`Variant`], [`Lowering`] |
//!
//! The manual, with a tutorial and the language's rules, is the repository's `docs` folder.

// The macros name this crate by an absolute path, here too.
extern crate self as tile_kernel;

pub mod cache;
mod cuda;
mod device;
mod element;
mod environment;
mod error;
mod fault;
mod hash;
mod kernel;
mod lang;
mod launch;
mod memory;
mod nvrtc;
pub mod prelude;
mod queue;
pub mod random;
pub mod sort;
mod store;
mod sync;
mod table;

pub use cudarc;
pub use device::{
    Buffer, CudarcView, CudarcViewMut, Device, Event, Graph, Lowerings, Pinned, Timing,
};
pub use element::{DType, Element, Float, Int, ModelFloat, Num, bf16, f8e4m3, f8e5m2, f16};
pub use error::{Error, ErrorKind};
pub use kernel::{HasGrid, Kernel, Shape, Supports};
pub use lang::{Tensor, Tile};
pub use launch::{Grid, Launch, Report, Resources};
pub use memory::{IntoView, IntoViewMut, View, ViewMut};
pub use nvrtc::Compiled;
pub use queue::{Alternative, Candidate, Outcome, Tuning};
pub use table::{Lowering, Variant};
pub use tile_kernel_macros::{specialize, tile_const, tile_fn, tile_impl, tile_kernel, tile_type};

/// Evaluates an expression with a type alias for the listed type that a [`DType`] names.
///
/// The expression is compiled once for each type. The result is `Ok` of its value, or an
/// [`Error`] if the type is not listed. A `?` inside it leaves the enclosing function.
///
/// ```
/// use tile_kernel::{DType, Error, ModelFloat, prelude::*, with_dtype};
///
/// fn first<T: ModelFloat>(device: &Device, bytes: &[u8]) -> Result<f32, Error> {
///     Ok(device.upload_bytes::<T>(bytes)?.to_vec()?[0].cast())
/// }
///
/// let (device, dtype): (_, DType) = (Device::auto()?, "bfloat16".parse()?);
/// let value = with_dtype!(dtype, T = [f32, f16, bf16] => first::<T>(&device, &[0x80, 0x3f])?)?;
/// assert_eq!(value, 1.0);
/// # Ok::<(), Error>(())
/// ```
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $alias:ident = [$($type:ty),+ $(,)?] => $body:expr $(,)?) => {{
        let dtype: $crate::DType = $dtype;
        $(if dtype == $crate::DType::of::<$type>() {
            type $alias = $type;
            let value = $body;
            ::core::result::Result::Ok(value)
        } else)+ {
            ::core::result::Result::Err(dtype.unlisted(&[$($crate::DType::of::<$type>()),+]))
        }
    }};
}

/// What generated code and this project's tests need. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::device::emulated_device;
    pub use crate::hash::hash_key;
    pub use crate::kernel::{Argument, CpuCall, Entry, Kernel};
    pub use crate::kernel::{Failure, Guard, Inputs, Untuned};
    pub use crate::kernel::{Identity, Record, Scalars, TileType, is_tile_type, spread};
    pub use crate::queue::{EmulatedLaunch, EmulatedMemory, Emulator};
    pub use crate::table::{Code, Flag, KernelTable, Lowered, Selector};
    pub use tile_kernel_compiler::{HEADERS, Header};
    pub use tile_kernel_macros::__resume as resume;

    pub mod lang {
        pub use crate::lang::*;
    }
}
