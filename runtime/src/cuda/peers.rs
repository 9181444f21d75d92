//! Lets a process's other GPUs reach one GPU's buffers.
//!
//! NCCL reads and writes another rank's buffers directly when both are in one process. It enables
//! peer access for that, which does not cover the pool that `cuMemAllocAsync` draws on.

use std::ffi::c_int;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUdevice};
use cudarc::driver::{CudaContext, DriverError, result};

use super::Relaxed;
use super::driver::bind;
use crate::sync::lock;

/// `CUmemAccessDesc`, whose fields differ among cudarc's bindings.
#[repr(C)]
struct Access {
    location_type: u32,
    device: CUdevice,
    flags: u32,
}

const ON_DEVICE: u32 = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as u32;
const READ_WRITE: u32 = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE as u32;

/// The GPUs that could reach one GPU's pool, and have not been let in yet.
#[derive(Default)]
pub(crate) struct Peers(Mutex<Option<Vec<CUdevice>>>);

impl Peers {
    /// Lets in those that this process uses. That covers the buffers that exist already.
    pub(crate) fn admit(&self, context: &CudaContext) -> Result<(), DriverError> {
        let mut waiting = lock(&self.0);
        let waiting = match &mut *waiting {
            Some(waiting) => waiting,
            unknown => unknown.insert(possible_peers(context)?),
        };
        for position in (0..waiting.len()).rev() {
            if is_in_use(waiting[position])? {
                grant(context, waiting.swap_remove(position))?;
            }
        }
        Ok(())
    }
}

fn possible_peers(context: &CudaContext) -> Result<Vec<CUdevice>, DriverError> {
    let mut peers = Vec::new();
    for ordinal in 0..result::device::get_count()? {
        let (peer, mut can_reach) = (result::device::get(ordinal)?, 0);
        if peer != context.cu_device() && context.has_async_alloc() {
            // SAFETY: the pointer is to a local.
            unsafe { sys::cuDeviceCanAccessPeer(&mut can_reach, peer, context.cu_device()) }
                .result()?;
        }
        if can_reach != 0 {
            peers.push(peer);
        }
    }
    Ok(peers)
}

fn is_in_use(device: CUdevice) -> Result<bool, DriverError> {
    let (mut flags, mut is_active): (_, c_int) = (0, 0);
    // SAFETY: the pointers are to locals.
    unsafe { sys::cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active) }.result()?;
    Ok(is_active != 0)
}

fn grant(context: &CudaContext, peer: CUdevice) -> Result<(), DriverError> {
    bind(context)?;
    let _relaxed = Relaxed::begin();
    let access = Access { location_type: ON_DEVICE, device: peer, flags: READ_WRITE };
    let mut pool = std::ptr::null_mut();
    // SAFETY: the pointers are to locals, and `Access` has the layout that the driver reads.
    unsafe {
        sys::cuDeviceGetMemPool(&mut pool, context.cu_device()).result()?;
        sys::cuMemPoolSetAccess(pool, (&raw const access).cast(), 1).result()
    }
}
