//! Captures and streams that are partly cudarc's.

use tile_kernel::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use tile_kernel::cudarc::driver::{CudaGraph, CudaStream};
use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*};

use crate::kernels::{add, add_three, poke};
use crate::process::on_each_driver;
use crate::{mock, refused};

fn end_capture(stream: &std::sync::Arc<CudaStream>) -> Result<CudaGraph, Error> {
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    Ok(stream.end_capture(flags)?.expect("something was recorded"))
}

fn capture_with_cudarc(
    device: &Device,
    record: impl FnOnce() -> Result<(), Error>,
) -> Result<CudaGraph, Error> {
    let stream = device.stream().unwrap();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    record()?;
    end_capture(stream)
}

on_each_driver! {
    /// A cuBLAS handle does as these copies do: it asks for each address with its own stream.
    fn a_call_that_bypasses_the_capture_fails_it(device: &Device) -> Result<(), Error> {
        let (x, mut y, mut out) = (device.upload(&[1_u8])?, device.zeros(1)?, device.zeros(1)?);
        let own = device.stream().unwrap();
        for stream in [own.clone(), own.context().new_stream()?] {
            let copy = |to: &mut Buffer<u8>| -> Result<(), Error> {
                Ok(stream.memcpy_dtod(&x.as_view().as_cudarc()?, &mut to.as_view_mut().as_cudarc()?)?)
            };
            let bypassed = device.capture(|device| copy(&mut y).and_then(|()| device.copy(&y, &mut out)));
            refused(bypassed, Capture, &["cuBLAS", "inside the closure"]);

            // Another thread's work is its own business.
            let graph = device.capture(|device| {
                std::thread::scope(|scope| scope.spawn(|| copy(&mut y)).join().unwrap())?;
                device.clear(&mut out)
            })?;
            device.clear(&mut y)?;
            graph.launch()?;
            assert_eq!(y.to_vec()?, [0]);
        }
        Ok(())
    }

    fn cudarcs_graph_keeps_our_buffers(device: &Device) -> Result<(), Error> {
        let (stream, is_mock) = (device.stream().unwrap(), mock::try_counters().is_some());
        add_three(device)?;
        let [mut sum, mut copy, mut lent_copy] = [(); 3].map(|()| device.zeros::<f32>(1).unwrap());
        let bytes = || mock::try_counters().map(|counters| counters.bytes.get());
        let before = bytes();
        let [added, copied, lent, unused] = [1.0, 2.0, 3.0, 4.0].map(|value| device.upload(&[value]).unwrap());
        let ours = device.capture(|device| device.clear(&mut sum))?;
        let graph = capture_with_cudarc(device, || {
            add(&added, &added, &mut sum).launch(device, (1,))?;
            device.copy(&copied, &mut copy)?;
            stream.memcpy_dtod(&lent.as_view().as_cudarc()?, &mut lent_copy.as_view_mut().as_cudarc()?)?;
            drop((copied, unused));
            refused(device.zeros::<u8>(1), Capture, &["before the capture"]);
            refused(ours.launch(), Capture, &["other code is capturing"]);
            Ok(())
        })?;
        drop((added, lent));
        let reused = [(); 4].map(|()| device.upload(&[-1.0_f32]).unwrap());
        graph.launch()?;
        graph.launch()?;
        assert_eq!((copy.to_vec()?, lent_copy.to_vec()?), (vec![2.0], vec![3.0]));
        assert!(is_mock || sum.to_vec()? == [2.0]);

        drop((graph, reused));
        device.synchronize()?;
        assert_eq!(bytes(), before);
        Ok(())
    }

    fn another_streams_buffers_do_not_break_cudarcs_capture(device: &Device) -> Result<(), Error> {
        let (other, mut x) = (device.new_stream()?, device.upload(&[1_u8])?);
        let buffer = other.zeros::<u8>(1)?;
        let graph = capture_with_cudarc(device, || {
            drop((buffer, other.zeros::<u8>(1)?, other));
            device.clear(&mut x)
        })?;
        graph.launch()?;
        assert_eq!(x.to_vec()?, [0]);
        Ok(())
    }

    fn cudarcs_graph_is_refused_a_slice_that_nothing_would_keep(device: &Device) -> Result<(), Error> {
        let (stream, mut x) = (device.stream().unwrap(), device.zeros::<u8>(1)?);
        // SAFETY: only one stream uses the slice. A capture could not wait for its events.
        unsafe { stream.context().disable_event_tracking() };
        let mut slice = stream.alloc_zeros::<u8>(1)?;
        let graph = capture_with_cudarc(device, || {
            refused(device.clear(&mut slice), Capture, &["cudarc slice", "from_raw"]);
            device.clear(&mut x)
        });
        graph.map(drop)
    }

    fn each_fault_of_cudarcs_graph_is_reported(device: &Device) -> Result<(), Error> {
        let (mut x, mut aside, weights) = (device.zeros(1)?, device.zeros(1)?, device.upload(&[1.0_f32])?);
        poke(&mut aside, 0).launch(device, (1,))?;
        let graph = capture_with_cudarc(device, || poke(&mut x, 1).launch(device, (1,)))?;
        let replay = || {
            mock::try_counters().inspect(|counters| counters.fault_next.set(1));
            graph.launch().and_then(|()| device.stream().unwrap().synchronize())
        };
        replay()?;
        assert_eq!(weights.to_vec()?, [1.0]);
        refused(x.to_vec(), OutOfBounds, &["`poke`"]);
        replay()?;
        refused(poke(&mut aside, 0).launch(device, (1,)), OutOfBounds, &["an earlier launch"]);
        device.synchronize()
    }

    fn a_graph_taken_from_our_capture_keeps_its_buffers(device: &Device) -> Result<(), Error> {
        let (mut out, mut taken) = (device.zeros::<u8>(1)?, None);
        let ours = device.capture(|device| {
            device.copy(&device.upload(&[5])?, &mut out)?;
            taken = Some(end_capture(device.stream().unwrap())?);
            Ok(())
        });
        refused(ours, Capture, &["other code ended this capture"]);
        let _reused = device.upload(&[6_u8])?;
        let taken = taken.unwrap();
        taken.launch()?;
        device.stream().unwrap().context().synchronize()?;
        assert_eq!(out.to_vec()?, [5]);
        Ok(())
    }
}
