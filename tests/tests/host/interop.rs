//! Memory and streams that cudarc made, and ours in its hands.

use tile_kernel::cudarc::driver::CudaContext;
use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, IntoView};

use crate::kernels::{add, poke};
use crate::process::{Sandbox, on_each_driver};
use crate::{mock, refused};

on_each_driver! {
    fn cudarc_slices_are_arguments(ours: &Device) -> Result<(), Error> {
        let context = CudaContext::new(0)?;
        for stream in [context.default_stream(), context.per_thread_stream(), context.new_stream()?] {
            let theirs = Device::from_stream(stream.clone())?;
            for device in [&theirs, ours] {
                let (x, mut y) = (stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0])?, stream.alloc_zeros(4)?);
                device.copy(&x, &mut y)?;
                device.clear(&mut y.slice_mut(3..))?;
                assert_eq!(stream.clone_dtoh(&y)?, [1.0, 2.0, 3.0, 0.0]);
                assert_eq!(device.download(x.into_view().reshape([2, 2])?.t())?, [1.0, 3.0, 2.0, 4.0]);

                add(&x.slice(..2), &x.slice(2..), &mut y.slice_mut(1..3)).launch(device, (1,))?;
                assert!(mock::try_counters().is_some() || stream.clone_dtoh(&y)? == [1.0, 4.0, 6.0, 0.0]);
                refused(poke(&mut y, 0).launch(&Device::cpu(), (1,)), WrongDevice, &["cuda:0"]);
            }
        }
        Ok(())
    }

    /// cudarc orders its slices between streams by events, which a launch must keep up.
    fn cudarc_sees_our_uses_from_a_third_stream(ours: &Device) -> Result<(), Error> {
        let context = CudaContext::new(0)?;
        let (home, third) = (context.new_stream()?, context.new_stream()?);
        let (ones, mut x) = (ours.upload(&[1_u8; 64])?, home.alloc_zeros::<u8>(64)?);
        let mut seen = third.alloc_zeros::<u8>(64)?;
        ours.copy(&ones, &mut x)?;
        third.memcpy_dtod(&x, &mut seen)?;
        ours.clear(&mut x)?;
        assert_eq!((third.clone_dtoh(&seen)?, third.clone_dtoh(&x)?), (vec![1; 64], vec![0; 64]));
        Ok(())
    }

    fn cudarc_uses_our_buffers(device: &Device) -> Result<(), Error> {
        let own = device.stream().unwrap();
        for stream in [own.clone(), own.context().new_stream()?] {
            let (x, mut y) = (device.upload(&[1, 2, 3, 4])?, device.zeros::<i32>(4)?);
            stream.memcpy_dtod(&x.slice(2..)?.as_cudarc()?, &mut y.slice_mut(1..3)?.as_cudarc()?)?;
            drop(x);
            assert_eq!(y.to_vec()?, [0, 3, 4, 0]);
            refused(y.view([2, 2])?.t().as_cudarc(), InvalidView, &["contiguous"]);
        }
        refused(Device::cpu().zeros::<u8>(1)?.as_view().as_cudarc(), WrongDevice, &["GPU"]);
        Ok(())
    }

    fn a_graph_records_cudarc_and_keeps_only_buffers(device: &Device) -> Result<(), Error> {
        let (mut out, mut slice) = (device.zeros::<i32>(2)?, device.stream().unwrap().alloc_zeros::<f32>(1)?);
        let graph = device.capture(|device| {
            refused(poke(&mut slice, 0).launch(device, (1,)), Capture, &["cudarc slice", "from_raw"]);
            let (x, stream) = (device.upload(&[5, 6])?, device.stream().unwrap());
            refused(Device::from_stream(stream.clone()), Capture, &["is capturing"]);
            Ok(stream.memcpy_dtod(&x.as_view().as_cudarc()?, &mut out.as_view_mut().as_cudarc()?)?)
        })?;
        let _reused = device.upload(&[0, 0])?;
        graph.launch()?;
        assert_eq!(out.to_vec()?, [5, 6]);
        Ok(())
    }

    fn one_stream_reports_a_fault_through_any_device(device: &Device) -> Result<(), Error> {
        let (twin, mut x) = (Device::from_stream(device.stream().unwrap().clone())?, device.zeros(1)?);
        mock::try_counters().inspect(|counters| counters.fault_next.set(1));
        poke(&mut x, 1).launch(&twin, (1,))?;
        drop(twin);
        refused(device.synchronize(), OutOfBounds, &["`poke`"]);
        Ok(())
    }
}

/// In one process, NCCL's kernels use the other ranks' buffers directly.
#[test]
fn a_lent_buffer_is_within_reach_of_the_gpus_in_use() {
    let sandbox = Sandbox::mocked(|expected| {
        let (x, access) = (Device::cuda(0)?.zeros::<u8>(1)?, &mock::counters().pool_access);
        let stream = x.device().stream().unwrap();
        let lend = || Ok::<_, Error>(stream.clone_dtoh(&x.as_view().as_cudarc()?)?);
        lend()?;
        let y = Device::cuda(1)?.zeros::<u8>(1)?;
        assert_eq!(access.get(), 0);
        lend()?;
        assert!(!y.as_view().as_ptr().is_null());
        assert_eq!(format!("{:04b}", access.get()), expected);
        Ok(())
    });
    sandbox.step("0110").run();
    sandbox.step("0000").env("MOCK_PEERS", "0").run();
    sandbox.step("0000").env("MOCK_POOLS", "0").run();
}
