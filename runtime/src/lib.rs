//! GPU kernels as Rust functions over tiles.

// The macros name this crate by an absolute path, here too.
extern crate self as tile_kernel;

pub mod cache;
mod cuda;
mod device;
mod element;
mod environment;
mod error;
mod kernel;
mod lang;
mod launch;
mod memory;
mod nvrtc;
pub mod prelude;
pub mod random;
pub mod sort;
mod sync;

pub use cudarc;
pub use device::{Device, Event, Graph, Lowerings, Timing};
pub use element::{Element, Float, Int, Num, bf16, f8e4m3, f8e5m2, f16};
pub use error::{Error, ErrorKind};
pub use kernel::{Lowering, Shape, Supports, Variant};
pub use lang::{Tensor, Tile};
pub use launch::{Candidate, Grid, Launch, Outcome, Report, Resources, Tuning};
pub use memory::{Buffer, CudarcView, CudarcViewMut, IntoView, IntoViewMut, View, ViewMut};
pub use nvrtc::Compiled;
pub use tile_kernel_macros::{specialize, tile_const, tile_fn, tile_kernel};

/// What generated code and this project's tests need. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::device::{EmulatedLaunch, EmulatedMemory, Emulator, emulated_device};
    pub use crate::kernel::{
        Argument, Entry, FaultSite, Flag, Kernel, KernelTable, Need, Selector,
    };
    pub use crate::kernel::{HEADERS, Header, TensorMap, Untuned, hash_key, shape_buckets};
    pub use crate::launch::CpuCall;
    pub use tile_kernel_macros::__resume as resume;

    pub mod lang {
        pub use crate::lang::*;
    }
}
