//! Tensors as a kernel's arguments.

use candle_core::{DType, Device, Result, Tensor};
use tile_kernel::{Supports, bf16, f8e4m3, f16};
use tile_kernel_candle::{Element, Output, in_place, input, launch};

use crate::kernels::{add_to, exchange, reverse, set};
use crate::{assert_refused, device, values};

fn matrix(rows: usize, columns: usize) -> Result<Tensor> {
    Tensor::from_iter((0..rows * columns).map(|i| i as f32), device())?.reshape((rows, columns))
}

fn add(x: &Tensor, y: &Tensor) -> Result<()> {
    launch((input(x), in_place(y)), |device, (x, y)| add_to(x, y).run(device))
}

#[test]
fn inputs_have_any_strides_and_offsets() -> Result<()> {
    let x = matrix(5, 7)?;
    let part = x.narrow(0, 1, 3)?.narrow(1, 2, 4)?;
    for x in [part.t()?, part, x.get(2)?.broadcast_as((3, 7))?, x.narrow(0, 5, 0)?, x] {
        let mut y = Output::zeros(x.shape(), device())?;
        launch((input(&x), &mut y), |device, (x, y)| add_to(x, y).run(device))?;
        assert_eq!(values(&y.into_tensor())?, values(&x)?);
    }
    Ok(())
}

#[test]
fn a_view_is_the_tensors_own_memory() -> Result<()> {
    let x = matrix(2, 3)?;
    launch((input::<f32, 2>(&x), input::<f32, 1>(&x.get(1)?)), |_, (x, row)| {
        assert_eq!(x.as_ptr().wrapping_add(3), row.as_ptr());
        Ok(())
    })
}

#[test]
fn a_part_is_written_in_place_and_the_rest_is_kept() -> Result<()> {
    let y = matrix(3, 3)?;
    add(&matrix(2, 2)?, &y.narrow(0, 1, 2)?.narrow(1, 1, 2)?.t()?)?;
    assert_eq!(values(&y)?, [0.0, 1.0, 2.0, 3.0, 4.0, 7.0, 6.0, 8.0, 11.0]);
    Ok(())
}

#[test]
fn two_scalars_are_written_in_place() -> Result<()> {
    let (a, b) = (Tensor::new(1f32, device())?, Tensor::new(2f32, device())?);
    launch([&a, &b].map(in_place), |device, [a, b]| exchange(a, b).run(device))?;
    assert_eq!((a.to_scalar::<f32>()?, b.to_scalar::<f32>()?), (2.0, 1.0));
    Ok(())
}

#[test]
fn every_dtype_is_passed() -> Result<()> {
    fn check<T: Element>() -> Result<()>
    where
        reverse: Supports<T>,
    {
        let x = Tensor::new(&[1f32, 2.0, 3.0], &Device::Cpu)?
            .to_dtype(T::CANDLE_DTYPE)?
            .to_device(device())?;
        let mut y = Output::<T, 1>::zeros(3, device())?;
        launch((input(&x), &mut y), |device, (x, y)| reverse(x, y).run(device))?;
        assert_eq!(values(&y.into_tensor())?, [3.0, 2.0, 1.0], "{:?}", T::CANDLE_DTYPE);
        Ok(())
    }
    let integers = [check::<u8>, check::<u32>, check::<i16>, check::<i32>, check::<i64>];
    let floats = [check::<f16>, check::<bf16>, check::<f32>, check::<f64>, check::<f8e4m3>];
    integers.iter().chain(&floats).try_for_each(|check| check())
}

#[test]
fn options_nest() -> Result<()> {
    let x = matrix(1, 2)?;
    let (some, none) = (|| Some(input::<f32, 2>(&x)), || None);
    launch((Some([none(), some()]), None.map(|()| [some()]), some()), |_, views| {
        assert!(matches!(views, (Some([None, Some(_)]), None, Some(_))));
        Ok(())
    })
}

#[test]
fn mistakes_are_errors_and_write_nothing() -> Result<()> {
    let (x, y) = (matrix(2, 2)?, matrix(2, 2)?);
    assert_refused(add(&y, &y), "tensors 1 and 2 of the launch share storage");
    assert_refused(add(&y.narrow(0, 0, 1)?, &y.narrow(0, 1, 1)?.detach()), "share storage");
    let row = y.get(0)?;
    let twice = launch([&row, &row].map(in_place), |device, [a, b]| exchange(a, b).run(device));
    assert_refused(twice, "share storage");
    assert_refused(add(&x, &row.broadcast_as((2, 2))?), "tensor 2 of the launch is broadcast");
    let windows = y.flatten_all()?.unfold(0, 2, 1)?;
    assert_refused(add(&matrix(3, 2)?, &windows), "in-place");
    let integers = Tensor::zeros((2, 2), DType::U32, device())?;
    assert_refused(add(&integers, &y), "tensor 1 of the launch is U32, but the kernel takes F32");
    assert_refused(add(&x, &row), "has the shape [2], but the kernel takes rank 2");
    assert_refused(add(&matrix(2, 3)?, &y), "add_to");
    assert_refused(Output::<f32, 2>::zeros((1 << 40, 1 << 40), device()), "more bytes");
    assert_refused(launch(None.map(input::<f32, 1>), |_, _| Ok(())), "at least one");
    assert_eq!(values(&y)?, [0.0, 1.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn a_shape_that_lies_about_its_storage_is_an_error() -> Result<()> {
    let storage = candle_core::Storage::Cpu(candle_core::CpuStorage::F32(vec![0.0]));
    let x = Tensor::from_storage(storage, 9, candle_core::op::BackpropOp::none(), false);
    assert_refused(launch(in_place(&x), |device, x| set(x, 8).run(device)), "reaches past");
    Ok(())
}

#[test]
fn a_fault_is_reported_and_the_device_stays_usable() -> Result<()> {
    // A stream of its own, so that no other test's launch hears of the fault.
    let own = if device().is_cuda() { Device::new_cuda_with_stream(0)? } else { Device::Cpu };
    let x = Tensor::zeros(2, DType::F32, &own)?;
    let set_and_wait = |index| {
        let launched = launch(in_place(&x), move |device, x| set(x, index).run(device));
        launched
            .and(tile_kernel_candle::device(&own)?.synchronize().map_err(candle_core::Error::wrap))
    };
    assert_refused(set_and_wait(2), "kernel `set` failed at");
    set_and_wait(1)?;
    assert_eq!(values(&x)?[1], 1.0);
    Ok(())
}
