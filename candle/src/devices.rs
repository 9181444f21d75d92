//! The tile-kernel device behind each of candle's.

use std::sync::LazyLock;

use candle_core::{self as candle, Result, bail};
use tile_kernel::Device;

/// The device whose work is in order with that of candle's `device`.
///
/// It is made once for each stream, and kept until the process ends. On a GPU, a launch reports the
/// faults of earlier ones, and this device's `synchronize` reports that of the last.
///
/// ```
/// tile_kernel_candle::device(&candle_core::Device::cuda_if_available(0)?)?.synchronize()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn device(device: &candle::Device) -> Result<Device> {
    static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);
    match device {
        candle::Device::Cpu => Ok(CPU.clone()),
        #[cfg(feature = "cuda")]
        candle::Device::Cuda(gpu) => on_stream(gpu),
        _ => bail!(
            "tile kernels cannot run on {:?}; use the CPU, or a CUDA device with the `cuda` \
             feature of tile-kernel-candle",
            device.location()
        ),
    }
}

#[cfg(feature = "cuda")]
fn on_stream(gpu: &candle::CudaDevice) -> Result<Device> {
    use std::sync::{Arc, Mutex, PoisonError};

    use tile_kernel::cudarc::driver::CudaStream;

    static DEVICES: Mutex<Vec<(Arc<CudaStream>, Device)>> = Mutex::new(Vec::new());
    let stream = gpu.cuda_stream();
    let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, device)) = devices.iter().find(|(known, _)| *known == stream) {
        return Ok(device.clone());
    }
    let device = Device::from_stream(stream.clone()).map_err(candle::Error::wrap)?;
    devices.push((stream, device.clone()));
    Ok(device)
}
