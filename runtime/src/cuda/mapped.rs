//! Memory of the host's that kernels write to while they run.

use std::sync::atomic::AtomicU64;

use cudarc::driver::{CudaContext, sys};

use super::Relaxed;
use super::driver::bind;
use crate::error::Result;

/// Zeroed words, with their address on the GPU. They are never freed, which would stall the GPU.
pub(crate) fn map_words(
    context: &CudaContext,
    count: usize,
) -> Result<(&'static [AtomicU64], u64)> {
    bind(context)?;
    let _relaxed = Relaxed::begin();
    let (mut host, mut address) = (std::ptr::null_mut(), 0);
    // SAFETY: the pointers are to locals. The block is aligned to a page and has room for the
    // words, and it lasts as long as its context, which no card ever releases.
    unsafe {
        sys::cuMemHostAlloc(&mut host, 8 * count, sys::CU_MEMHOSTALLOC_DEVICEMAP).result()?;
        sys::cuMemHostGetDevicePointer_v2(&mut address, host, 0).result()?;
        host.cast::<u64>().write_bytes(0, count);
        Ok((std::slice::from_raw_parts(host.cast(), count), address))
    }
}
