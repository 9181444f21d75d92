//! Copies that do not wait. The mock aborts if pinned memory changes under a copy, and lands a copy
//! to it only after a wait; a GPU is kept busy, so that a missing wait shows.

use std::thread;

use tile_kernel::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, View};
use tile_kernel_tests::devices;

use crate::kernels::poke;
use crate::process::{Sandbox, on_each_driver};
use crate::{mock, refused};

const MIB: usize = 1 << 20;

/// Gives a GPU about a tenth of a second of work, in few steps.
fn stall(device: &Device) -> Result<(), Error> {
    if let Some(counters) = mock::try_counters() {
        counters.lags.set(1);
        return device.clear(&mut device.scratch::<u8>(1)?);
    }
    if device.is_gpu() {
        let mut memory = device.scratch::<u8>(512 * MIB)?;
        (0..500).try_for_each(|_| device.clear(&mut memory))?;
    }
    Ok(())
}

/// No two chunks of it are alike.
fn pattern(bytes: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut pattern = period.repeat(bytes.div_ceil(251));
    pattern.truncate(bytes);
    pattern
}

#[test]
fn on_the_cpu_and_the_emulator() {
    let tests = |device: &Device| {
        the_host_waits_for_the_copies_that_it_conflicts_with(device)?;
        mistakes_are_refused(device)?;
        a_read_reports_the_fault_that_it_depends_on(device)
    };
    devices::on_cpu(tests);
    devices::in_emulator(devices::emulated_arch(), tests);
}

on_each_driver! {
    fn the_host_waits_for_the_copies_that_it_conflicts_with(device: &Device) -> Result<(), Error> {
        let (mut host, mut x, other) = (device.pinned::<u32>(4)?, device.zeros(4)?, device.new_stream()?);
        assert!(host.is_ready() && host.as_slice()? == [0; 4]);
        host.copy_from_slice(&[1, 2, 3, 4])?;
        stall(device)?;
        device.copy_from_pinned(&host, 1, x.slice_mut(..3)?)?;
        assert_eq!(host.as_slice()?, [1, 2, 3, 4]);
        assert_eq!(host.is_ready(), !device.is_gpu(), "a read waits for no reader");
        host.as_mut_slice()?.fill(9);
        assert!(host.is_ready());

        stall(device)?;
        device.copy_to_pinned(x.slice(..2)?, &mut host, 2)?;
        assert_eq!(host.is_ready(), !device.is_gpu());
        assert_eq!(host.as_slice()?, [9, 9, 2, 3]);

        let (mut y, sevens) = (other.zeros(4)?, device.upload(&[7; 4])?);
        stall(device)?;
        device.copy_to_pinned(&x, &mut host, 0)?;
        drop(x);
        other.copy_from_pinned(&host, 0, &mut y)?;
        assert_eq!(y.to_vec()?, [2, 3, 4, 0], "another stream's read follows a write");
        stall(&other)?;
        other.copy_from_pinned(&host, 1, y.slice_mut(..3)?)?;
        device.copy_to_pinned(&sevens, &mut host, 0)?;
        drop(host);
        assert_eq!(y.to_vec()?, [3, 4, 0, 0], "a write and a drop follow another stream's read");
        Ok(())
    }

    fn mistakes_are_refused(device: &Device) -> Result<(), Error> {
        let (mut host, mut x) = (device.pinned::<u8>(4)?, device.upload(&[0_u8, 1, 2, 255])?);
        refused(device.copy_from_pinned(&host, 1, &mut x), InvalidView, &["4 elements from 1 on", "of 4"]);
        refused(device.copy_to_pinned(&x, &mut host, usize::MAX), InvalidView, &["reach past"]);
        refused(device.copy_to_pinned(x.view([2, 2])?.t(), &mut host, 0), InvalidView, &["contiguous"]);
        refused(host.copy_from_slice(&[1]), InvalidView, &["1 values", "4 elements"]);
        refused(device.pinned::<f64>(usize::MAX), OutOfMemory, &["cannot pin"]);
        device.copy_to_pinned(x.slice(..0)?, &mut device.pinned(0)?, 0)?;
        if device.arch().is_some() {
            refused(device.copy_from_pinned(&Device::cpu().pinned(4)?, 0, &mut x), WrongDevice, &["the CPU"]);
        }

        let mut flags = device.pinned::<bool>(4)?;
        // SAFETY: the buffer outlives the copy, and no kernel is given the view.
        let invalid = unsafe { View::from_raw(device, x.as_view().as_ptr().cast::<bool>(), 4)? };
        device.copy_to_pinned(invalid, &mut flags, 0)?;
        assert_eq!(flags.as_slice()?.iter().map(|&flag| u8::from(flag)).collect::<Vec<_>>(), [0, 1, 1, 1]);

        let graph = device.capture(|recording| {
            refused(recording.copy_from_pinned(&host, 0, &mut x), Capture, &["before or after"]);
            refused(recording.copy_to_pinned(&x, &mut host, 0), Capture, &["a copy to the host"]);
            recording.clear(&mut x)?;
            refused(device.copy_to_pinned(&x, &mut host, 0), Capture, &["still being recorded"]);
            recording.pinned::<u8>(1).map(drop)
        })?;
        host.as_mut_slice()?.fill(1);
        graph.launch()?;
        device.copy_to_pinned(&x, &mut host, 0)?;
        assert_eq!(host.as_slice()?, [0; 4]);
        Ok(())
    }

    fn a_read_reports_the_fault_that_it_depends_on(device: &Device) -> Result<(), Error> {
        let (mut x, mut y, mut z) = (device.zeros(1)?, device.zeros(1)?, device.zeros(1)?);
        let [mut before, mut after, mut reused] = [(); 3].map(|()| device.pinned(1).unwrap());
        // More steps than the log holds, with no wait but the pinned buffer's.
        for _ in 0..if device.is_gpu() { 1100 } else { 1 } {
            poke(&mut y, 0).launch(device, (1,))?;
            device.copy_to_pinned(&y, &mut before, 0)?;
            before.as_slice()?;
        }
        stall(device)?;
        device.copy_to_pinned(&x, &mut before, 0)?;
        mock::try_counters().inspect(|counters| counters.fault_next.set(1));
        // The CPU's launch returns the fault to its own thread.
        let _ = thread::scope(|scope| scope.spawn(|| poke(&mut x, 1).launch(device, (1,))).join());
        device.copy_to_pinned(&x, &mut after, 0)?;
        device.copy_to_pinned(&x, &mut reused, 0)?;
        device.copy_from_pinned(&after, 0, &mut z)?;

        refused(after.as_slice(), OutOfBounds, &["`poke`", "What was read depends"]);
        assert_eq!((before.as_slice()?, after.as_slice()?), (&[0.0][..], &[0.0][..]));
        refused(z.to_vec(), OutOfBounds, &["`poke`"]);
        reused.copy_from_slice(&[2.0])?;
        assert_eq!(reused.as_slice()?, [2.0]);
        y.to_vec().map(drop)
    }

    fn a_small_write_does_not_wait(device: &Device) -> Result<(), Error> {
        let (mut x, mut host) = (device.upload(&[0_u32; 200])?, device.pinned(1)?);
        stall(device)?;
        let busy = device.record_event()?;
        for index in 0..200 {
            device.write(x.slice_mut(index..=index)?, &[index as u32])?;
        }
        let uploaded = device.upload(&[5])?;
        device.copy_to_pinned(&uploaded, &mut host, 0)?;
        assert!(!busy.is_complete());
        assert_eq!(device.new_stream()?.download(&x)?, (0..200).collect::<Vec<_>>());
        assert_eq!(host.as_slice()?, [5]);

        // Other code may read this one with no fence.
        x.as_view().as_ptr();
        stall(device)?;
        let busy = device.record_event()?;
        x.copy_from_slice(&[1; 200])?;
        assert!(busy.is_complete());
        Ok(())
    }

    fn large_copies_go_through_bounded_memory(device: &Device) -> Result<(), Error> {
        let pinned = || mock::try_counters().map_or(0, |counters| counters.pinned.get() as usize);
        let (other, values) = (device.new_stream()?, pattern(71 * MIB + 3));
        let before = pinned();
        for len in [2 * MIB + 1, 9 * MIB, values.len()] {
            stall(device)?;
            let x = device.upload(&values[..len])?;
            assert_eq!(other.upload(&[1, 2])?.to_vec()?, [1, 2]);
            assert!(x.to_vec()? == values[..len], "{len} bytes");
        }
        assert!(pinned() - before <= 64 * MIB);
        Ok(())
    }

    fn another_codes_capture_records_no_copy(device: &Device) -> Result<(), Error> {
        let (mut x, mut host, other) = (device.upload(&[1_u8])?, device.pinned(1)?, device.new_stream()?);
        let (mut y, stream) = (other.zeros(1)?, device.stream().unwrap());
        other.copy_from_pinned(&host, 0, &mut y)?;
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        refused(x.copy_from_slice(&[2]), Capture, &["a copy from the host"]);
        refused(device.copy_to_pinned(&x, &mut host, 0), Capture, &["a copy to the host"]);
        host.copy_from_slice(&[3])?;
        drop(other.pinned::<u8>(1)?);
        device.clear(&mut x)?;
        stream.end_capture(CUgraphInstantiate_flags(0))?.unwrap().launch()?;
        assert_eq!(x.to_vec()?, [0]);
        Ok(())
    }
}

#[test]
fn a_host_that_cannot_pin_still_copies() {
    let sandbox = Sandbox::mocked(|_| {
        let (device, values) = (Device::cuda(0)?, pattern(9 * MIB));
        refused(device.pinned::<u8>(MIB), OutOfMemory, &["cannot pin 1048576 bytes"]);
        assert!(device.upload(&values)?.to_vec()? == values);
        let before = mock::counters().pinned.get();
        drop(device.pinned::<u8>(100)?);
        assert_eq!(mock::counters().pinned.get(), before);
        Ok(())
    });
    sandbox.step("").env("MOCK_PINNED_KIB", "512").run();
}
