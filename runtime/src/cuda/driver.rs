//! Starts the driver. cudarc panics if it is missing, so nothing calls cudarc before [`start`].

use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent, CUfunction, CUresult};
use cudarc::driver::{CudaContext, CudaEvent, DriverError};
use libloading::Library;

use super::launch_config::LaunchConfig;
use super::{EncodedMap, library};
use crate::error::{Error, ErrorKind, Result, fail};

/// A CUDA version, as major and minor.
pub(crate) type Version = (u32, u32);

/// `cuTensorMapEncodeTiled`.
pub(super) type MapEncoder = unsafe extern "C" fn(
    *mut EncodedMap,
    u32,
    u32,
    u64,
    *const u64,
    *const u64,
    *const u32,
    *const u32,
    u32,
    u32,
    u32,
    u32,
) -> CUresult;

/// `cuLaunchKernelEx`.
pub(super) type Launcher = unsafe extern "C" fn(
    *const LaunchConfig,
    CUfunction,
    *mut *mut c_void,
    *mut *mut c_void,
) -> CUresult;

/// `cuStreamGetCaptureInfo_v2`.
pub(super) type CaptureQuery = unsafe extern "C" fn(
    sys::CUstream,
    *mut sys::CUstreamCaptureStatus,
    *mut u64,
    *mut sys::CUgraph,
    *mut c_void,
    *mut c_void,
) -> CUresult;

struct Driver {
    version: Version,
    /// cudarc's CUDA 13 bindings call a newer form, which drivers before 12.8 lack.
    elapsed: unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult,
    /// No one form of this is in all of cudarc's bindings.
    query_capture: CaptureQuery,
    hopper: Option<HopperCalls>,
    _library: Library,
}

/// cudarc lacks these when it is built beside a CUDA 11 toolkit.
pub(super) struct HopperCalls {
    pub(super) encode_map: MapEncoder,
    pub(super) launch: Launcher,
}

fn driver() -> Result<&'static Driver> {
    static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
    DRIVER.get_or_init(load).as_ref().map_err(Error::clone)
}

fn load() -> Result<Driver> {
    let (library, version) = library::open()?;
    let version @ (major, minor) = (version / 1000, version % 1000 / 10);
    if major < 12 {
        fail!(
            Unsupported,
            "the NVIDIA driver supports CUDA {major}.{minor}, and 12 is needed; \
             update it to 525 or later, or run on `Device::cpu()`"
        );
    }
    let incomplete = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        let message = format!("the NVIDIA driver is incomplete ({cause}); install it again");
        Error::new(ErrorKind::Driver, message)
    };
    // SAFETY: the signatures are those of `cuda.h`, and the library stays loaded beside the pointers.
    unsafe {
        let elapsed = *library.get("cuEventElapsedTime").map_err(incomplete)?;
        let query_capture = *library.get("cuStreamGetCaptureInfo_v2").map_err(incomplete)?;
        let hopper = match (library.get("cuTensorMapEncodeTiled"), library.get("cuLaunchKernelEx"))
        {
            (Ok(encode), Ok(launch)) => Some(HopperCalls { encode_map: *encode, launch: *launch }),
            _ => None,
        };
        Ok(Driver { version, elapsed, query_capture, hopper, _library: library })
    }
}

/// The newest CUDA that the driver supports.
pub(crate) fn version() -> Result<Version> {
    driver().map(|driver| driver.version)
}

pub(super) fn capture_query() -> Result<CaptureQuery> {
    driver().map(|driver| driver.query_capture)
}

pub(super) fn hopper_calls() -> Result<&'static HopperCalls> {
    match &driver()?.hopper {
        Some(calls) => Ok(calls),
        None => {
            fail!(Unsupported, "the driver has no tensor maps; set TILE_KERNEL_LOWERINGS=portable")
        }
    }
}

/// Starts the driver, and counts its GPUs.
pub(crate) fn start() -> Result<usize> {
    driver()?;
    match CudaContext::device_count() {
        Ok(count) => Ok(count as usize),
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(0),
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => library::hidden_by_stub(),
        Err(DriverError(code)) => fail!(
            Driver,
            "the NVIDIA driver did not start ({code:?}); see whether `nvidia-smi` works, \
             or run on `Device::cpu()`"
        ),
    }
}

/// Makes a context this thread's. Unlike cudarc's form, it writes nothing that threads share.
#[inline]
pub(crate) fn bind(context: &CudaContext) -> Result<(), DriverError> {
    let mut current = std::ptr::null_mut();
    // SAFETY: the pointer is to a local, and the context is alive.
    unsafe {
        sys::cuCtxGetCurrent(&mut current).result()?;
        if current != context.cu_ctx() {
            sys::cuCtxSetCurrent(context.cu_ctx()).result()?;
        }
    }
    Ok(())
}

/// cudarc's form takes every error for "not ready", and some errors never go away.
pub(crate) fn has_ended(event: &CudaEvent) -> bool {
    // SAFETY: the event is alive.
    unsafe { sys::cuEventQuery(event.cu_event()) != CUresult::CUDA_ERROR_NOT_READY }
}

/// Waits for two timed events, and measures from one to the other; zero if `end` came first.
pub(crate) fn elapsed(start: &CudaEvent, end: &CudaEvent) -> Result<Duration> {
    start.synchronize()?;
    end.synchronize()?;
    let mut milliseconds = 0.0;
    // SAFETY: the pointer is to a local, and both events are alive.
    unsafe { (driver()?.elapsed)(&mut milliseconds, start.cu_event(), end.cu_event()) }.result()?;
    Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
}
