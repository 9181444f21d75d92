//! A loaded kernel.

use std::ffi::{CString, c_void};

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};
use tile_kernel_compiler::Lowering;

use super::driver::{self, bind};
use super::launch_config::LaunchConfig;
use super::{Gpu, Relaxed};
use crate::environment;
use crate::error::{Result, fail};

/// What a block may have without asking.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// A kernel in a module that is never unloaded, so that no launch or graph can outlive it.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    handle: sys::CUfunction,
    /// Whether its blocks may start, and wait, while the stream's last kernel ends.
    overlaps: bool,
}

// SAFETY: the driver lets any thread use a function whose context is current.
unsafe impl Send for Function {}
// SAFETY: as above, and nothing changes a function once it is loaded.
unsafe impl Sync for Function {}

impl Function {
    pub(crate) fn load(
        context: &CudaContext,
        lowering: &Lowering,
        image: &[u8],
        nvrtc: driver::Version,
        arch: u32,
    ) -> Result<Self> {
        // A graph can record such a launch from CUDA 12.3.
        let can_overlap = arch >= 90 && driver::version()? >= (12, 3);
        let overlaps = environment::switch("TILE_KERNEL_OVERLAP")?.unwrap_or(true) && can_overlap;
        bind(context)?;
        let _relaxed = Relaxed::begin();
        let (mut module, mut function) = (std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the image is NVRTC's, unchanged by the word of the cache's checksum.
        let loaded = unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) };
        if let Err(DriverError(code)) = loaded.result() {
            let driver = driver::version()?;
            if nvrtc > driver && code != CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                fail!(
                    NoNvrtc,
                    "the driver, which supports CUDA {}.{}, refused code from NVRTC {}.{} \
                     ({code:?}); update the driver, or point TILE_KERNEL_NVRTC at an NVRTC {0}",
                    driver.0,
                    driver.1,
                    nvrtc.0,
                    nvrtc.1,
                );
            }
            return Err(DriverError(code).into());
        }
        let entry = CString::new(lowering.entry.as_str()).unwrap_or_default();
        // SAFETY: the module was just loaded, the name ends in a zero, and the pointer is to a local.
        unsafe { sys::cuModuleGetFunction(&mut function, module, entry.as_ptr()) }.result()?;
        if lowering.shared_bytes > DEFAULT_SHARED_BYTES {
            let attribute = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { sys::cuFuncSetAttribute(function, attribute, lowering.shared_bytes as i32) }
                .result()?;
        }
        Ok(Self { handle: function, overlaps })
    }

    /// Launches it, `in_pairs` as clusters of two blocks.
    ///
    /// # Safety
    /// `gpu` must be of the context that loaded this, from `lowering`. The parameters must be the
    /// kernel's, and their memory must stay allocated until it has run.
    #[inline]
    pub(crate) unsafe fn launch(
        self,
        gpu: &Gpu,
        lowering: &Lowering,
        [x, y, z]: [u32; 3],
        in_pairs: bool,
        parameters: &[*mut c_void],
    ) -> Result<()> {
        let (threads, shared, stream) = (lowering.threads, lowering.shared_bytes, gpu.handle()?);
        let (parameters, extra) = (parameters.as_ptr().cast_mut(), std::ptr::null_mut());
        let Self { handle, overlaps } = self;
        let config = LaunchConfig::new([x, y, z], threads, shared, stream, in_pairs, overlaps);
        // SAFETY: the caller's promise; the driver only reads the config and the parameters. Every
        // kernel for sm_90 or later waits for the one before it.
        let code = unsafe {
            if in_pairs || overlaps {
                (driver::hopper_calls()?.launch)(&config, handle, parameters, extra)
            } else {
                sys::cuLaunchKernel(
                    handle, x, y, z, threads, 1, 1, shared, stream, parameters, extra,
                )
            }
        };
        Ok(code.result()?)
    }

    /// The registers of one thread, and how many blocks a multiprocessor holds at once.
    pub(crate) fn occupancy(self, context: &CudaContext, lowering: &Lowering) -> Result<[u32; 2]> {
        bind(context)?;
        let (mut registers, mut blocks) = (0, 0);
        let (threads, shared) = (lowering.threads as i32, lowering.shared_bytes as usize);
        // SAFETY: the function is loaded, and the pointers are to locals.
        unsafe {
            sys::cuFuncGetAttribute(
                &mut registers,
                Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS,
                self.handle,
            )
            .result()?;
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.handle,
                threads,
                shared,
            )
            .result()?;
        }
        Ok([registers as u32, blocks as u32])
    }
}
