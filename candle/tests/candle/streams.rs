//! Launches are in order with candle's work on a GPU.

use candle_core::{DType, Device, Result, Tensor};
use tile_kernel_candle::{Output, in_place, input, launch};

use crate::kernels::add_to;
use crate::{assert_refused, device, values};

/// Each product takes far longer than a launch, so one out of order would read or lose old values.
fn alternate(device: &Device) -> Result<()> {
    const SIDE: usize = 2048;
    let mean = Tensor::from_vec(vec![1.0 / SIDE as f32; SIDE * SIDE], (SIDE, SIDE), device)?;
    let mut x = Tensor::from_vec(vec![1f32; SIDE * SIDE], (SIDE, SIDE), device)?;
    for _ in 0..10 {
        x = x.matmul(&mean)?;
        let mut copy = Output::zeros(x.shape(), device)?;
        launch((input(&x), &mut copy), |device, (x, y)| add_to(x, y).run(device))?;
        launch((input(&copy.into_tensor()), in_place(&x)), |device, (x, y)| {
            add_to(x, y).run(device)
        })?;
    }
    assert_eq!(values(&x)?.into_iter().find(|&x| x != 1024.0), None);
    Ok(())
}

#[test]
fn on_the_per_thread_stream() -> Result<()> {
    // Not the shared device, whose cuBLAS handle another test is using.
    alternate(&Device::new_cuda(0)?)
}

#[test]
fn on_a_stream_of_its_own() -> Result<()> {
    alternate(&Device::new_cuda_with_stream(0)?)
}

#[test]
fn tensors_of_two_devices_are_an_error() -> Result<()> {
    let x = Tensor::zeros((1, 1), DType::F32, device())?;
    for other in [Device::Cpu, Device::new_cuda(0)?] {
        let mut y = Output::zeros((1, 1), &other)?;
        let launched = launch((input(&x), &mut y), |device, (x, y)| add_to(x, y).run(device));
        assert_refused(launched, "tensor 2 of the launch is on");
        assert_refused(y.with_backward([&x], |_, _, dy| Ok([dy.clone()])), "an input is on");
    }
    Ok(())
}
