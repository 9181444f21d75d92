//! The hook through which tests run generated CUDA C without a GPU.

use std::ffi::c_void;
use std::ops::Range;

use tile_kernel_compiler::Header;

use crate::table::Lowering;

/// Stands in for a GPU whose memory is the host's.
pub trait Emulator: Send + Sync {
    /// The architecture that it pretends to be, as 80 for `sm_80`.
    fn arch(&self) -> u32;

    /// The most shared memory that a block may have, in bytes.
    fn shared_memory(&self) -> u32;

    /// Runs a launch to its end. An error is a defect in the generated code; the kernel's own
    /// faults go where its first parameter says, as on a GPU.
    ///
    /// # Safety
    /// The parameters must be those that the kernel takes, and their memory must be live.
    unsafe fn launch(&self, launch: &EmulatedLaunch<'_>) -> Result<(), String>;
}

/// What NVRTC and `cuLaunchKernel` would be given.
#[derive(Debug)]
pub struct EmulatedLaunch<'a> {
    /// The kernel's text, entry, threads and shared memory. Its address is unique and fixed.
    pub lowering: &'static Lowering,
    /// The files that go before the text, in order.
    pub headers: Vec<&'static Header>,
    /// Preprocessor definitions, as `TK_FLAG_3=1`.
    pub defines: Vec<String>,
    /// The same, as [`Lowering::compile`] takes them.
    pub flags: Vec<&'static str>,
    /// The number of blocks on each axis.
    pub grid: [u32; 3],
    /// Whether each two neighbours on the first axis are a cluster.
    pub in_pairs: bool,
    /// The address of each parameter.
    pub parameters: &'a [*mut c_void],
    /// The memory arguments that have elements.
    pub memory: Vec<EmulatedMemory>,
}

/// The bytes from an argument's first element to the end of its last.
#[derive(Debug)]
pub struct EmulatedMemory {
    /// The argument's name.
    pub name: &'static str,
    /// Its addresses.
    pub range: Range<usize>,
    /// Whether the kernel may write to it.
    pub writable: bool,
}
