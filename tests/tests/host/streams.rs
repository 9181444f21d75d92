//! Streams, events, threads and several GPUs. The mock aborts on a use that nothing orders; on a
//! GPU the buffers are large enough for a missing fence to show.

use std::thread;

use tile_kernel::cudarc::driver::{CudaContext, result::ctx};
use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, Event, Graph, Launch, Pinned, View, ViewMut};

use crate::kernels::{add, add_three, poke};
use crate::process::{Sandbox, on_each_driver};
use crate::{mock, refused};

const LEN: usize = 1 << 22;

#[test]
fn what_threads_share_is_send_and_sync() {
    fn shared<T: Send + Sync>() {}
    shared::<(Device, Buffer<f32>, View<'_, f32>, ViewMut<'_, f32>, Launch<'_, add, 3>)>();
    shared::<(Graph, Event, Error, Pinned<f32>)>();
}

/// Gives a stream enough work to fall behind the host.
fn delay(device: &Device) -> Result<(), Error> {
    let mut scratch = device.zeros::<u8>(LEN)?;
    (0..if device.name().starts_with("NVIDIA") { 2000 } else { 0 })
        .try_for_each(|_| device.clear(&mut scratch))
}

fn all_are(buffer: &Buffer<u8>, value: u8) -> Result<bool, Error> {
    Ok(buffer.to_vec()? == vec![value; LEN])
}

on_each_driver! {
    fn memory_of_another_stream_is_fenced(home: &Device) -> Result<(), Error> {
        let (reader, writer) = (home.new_stream()?, home.new_stream()?);
        let (ones, twos) = (home.upload(&vec![1_u8; LEN])?, writer.upload(&vec![2_u8; LEN])?);
        let (mut x, mut seen) = (home.zeros(LEN)?, reader.zeros(LEN)?);

        delay(home)?;
        home.copy(&ones, &mut x)?;
        reader.copy(&x, &mut seen)?;
        assert!(all_are(&seen, 1)?, "a read follows a write");

        delay(&reader)?;
        reader.copy(&x, &mut seen)?;
        writer.copy(&twos, &mut x)?;
        assert!(all_are(&seen, 1)?, "a write follows a read");

        delay(&writer)?;
        writer.clear(&mut x)?;
        reader.copy(&x, &mut seen)?;
        assert!(all_are(&seen, 0)?, "a read follows a third stream's write");

        delay(&reader)?;
        reader.copy(&ones, &mut seen)?;
        drop(ones);
        let _reused = home.zeros::<u8>(LEN)?;
        assert!(all_are(&seen, 1)?, "a free follows a read");
        Ok(())
    }

    fn events_order_and_time(device: &Device) -> Result<(), Error> {
        let (other, mut x) = (device.new_stream()?, device.zeros(1)?);
        let start = device.record_event()?;
        delay(device)?;
        poke(&mut x, 0).launch(device, (1,))?;
        let end = device.record_event()?;
        other.wait(&end)?;
        other.synchronize()?;
        assert!(end.is_complete() && !end.duration_since(&start)?.is_zero());
        assert!(start.duration_since(&end)?.is_zero());
        Device::cpu().wait(&end)?;
        refused(end.duration_since(&Device::cpu().record_event()?), WrongDevice, &["one GPU"]);
        Ok(())
    }

    fn the_threads_context_does_not_matter(device: &Device) -> Result<(), Error> {
        let expected = if mock::try_counters().is_some() { [0.0; 3] } else { [2.0, 4.0, 6.0] };
        assert_eq!(add_three(device)?, expected);
        assert_eq!(thread::scope(|scope| scope.spawn(|| add_three(device)).join().unwrap())?, expected);

        let (x, mut out) = (device.upload(&[1.0, 2.0, 3.0])?, device.zeros(3)?);
        let other = if Device::cuda_count() > 1 { CudaContext::new(1)?.cu_ctx() } else { second_context() };
        for context in [other, std::ptr::null_mut()] {
            // SAFETY: the context is alive, or none.
            let switch = || unsafe { ctx::set_current(context) };
            switch()?;
            add(&x, &x, &mut out).launch(device, (1,))?;
            switch()?;
            assert_eq!(out.to_vec()?, expected);
            switch()?;
            drop(device.zeros::<u8>(1)?);
        }

        let host = Device::cpu().upload(&[1.0])?;
        let phrases = ["argument `y` of `add` is on the CPU, not on cuda:0", "device.upload"];
        refused(add(&x, &host, &mut out).launch(device, (1,)), WrongDevice, &phrases);
        refused(add(&x, &x, &mut out).launch(&Device::cpu(), (0,)), WrongDevice, &["argument `x`"]);
        refused(device.download(&host), WrongDevice, &["the CPU"]);
        Ok(())
    }

    fn a_read_hears_of_a_fault_on_the_stream_that_wrote(home: &Device) -> Result<(), Error> {
        let (other, mut x) = (home.new_stream()?, home.zeros(1)?);
        for (writer, reader) in [(&other, home), (home, &other)] {
            mock::try_counters().inspect(|counters| counters.fault_next.set(1));
            poke(&mut x, 1).launch(writer, (1,))?;
            refused(reader.download(&x), OutOfBounds, &["`poke`"]);
            assert_eq!(reader.download(&x)?, [0.0]);
        }
        Ok(())
    }
}

/// A context on the first GPU that is not its primary one.
fn second_context() -> tile_kernel::cudarc::driver::sys::CUcontext {
    type Create =
        unsafe extern "C" fn(*mut tile_kernel::cudarc::driver::sys::CUcontext, u32, i32) -> i32;
    let mut context = std::ptr::null_mut();
    // SAFETY: every driver has this form of the function, which cudarc binds only for some.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        assert_eq!(driver.get::<Create>("cuCtxCreate_v2").unwrap()(&mut context, 0, 0), 0);
    }
    context
}

#[test]
fn streams_that_share_weights_do_not_wait_for_each_other() {
    let sandbox = Sandbox::mocked(|_| {
        let (home, waits) = (Device::cuda(0)?, &mock::counters().waits);
        let (mut weights, streams) = (home.zeros(8)?, [Device::cuda(0)?, home.new_stream()?]);
        let read = |weights: &Buffer<f32>| {
            let before = waits.get();
            for stream in streams.iter().cycle().take(20) {
                add(weights, weights, &mut stream.zeros(8)?).launch(stream, (1,))?;
            }
            Ok::<_, Error>(waits.get() - before)
        };
        assert_eq!((read(&weights)?, read(&weights)?), (2, 0));
        home.clear(&mut weights)?;
        assert_eq!(read(&weights)?, 2);
        Ok(())
    });
    sandbox.step("").run();
}

#[test]
fn two_gpus_share_a_compile_and_no_memory() {
    let sandbox = Sandbox::mocked(|_| {
        let (first, second) = (Device::cuda(0)?, Device::cuda(1)?);
        add_three(&first)?;
        add_three(&second)?;
        assert_eq!(mock::counters().modules.get(), 2);
        let (x, mut out) = (first.zeros(1)?, second.zeros(1)?);
        refused(
            add(&x, &x, &mut out).launch(&first, (1,)),
            WrongDevice,
            &["`out`", "on cuda:1", "not on cuda:0"],
        );
        second.wait(&first.record_event()?)
    });
    assert_eq!(sandbox.step("").env("TILE_KERNEL_CACHE", "off").run().compiles(), 1);
}

#[test]
fn all_is_given_back_with_or_without_memory_pools() {
    let sandbox = Sandbox::mocked(|_| {
        memory_of_another_stream_is_fenced(&Device::cuda(0)?)?;
        assert_eq!((mock::counters().bytes.get(), mock::counters().objects.get()), (0, 0));
        Ok(())
    });
    sandbox.step("").run();
    sandbox.step("").env("MOCK_POOLS", "0").run();
}

#[test]
fn an_event_ends_when_the_gpu_stops() {
    let sandbox = Sandbox::mocked(|_| {
        let event = Device::cuda(0)?.record_event()?;
        mock::counters().sticky_error.set(600);
        assert!(!event.is_complete(), "600 means that the work goes on");
        mock::counters().sticky_error.set(700);
        assert!(event.is_complete());
        refused(event.synchronize(), Driver, &["ILLEGAL_ADDRESS"]);
        Ok(())
    });
    sandbox.step("").run();
}
