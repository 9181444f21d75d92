//! A fault belongs to its launch: what it stops, which reads it fails, and who hears of it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{process, thread};

use tile_kernel::cudarc::driver::CudaContext;
use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*};

use crate::kernels::{add, poke};
use crate::process::on_each_driver;
use crate::{mock, refused};

/// More steps than the runtime's log holds.
const FLOOD: usize = 3000;
/// Enough turns for a loop to look for a fault several times.
const TURNS: u32 = 5000;

/// Counts up to `limit[0]` in `out[limit[1]]`.
#[tile_kernel]
fn count(limit: &[u32], out: &mut [u32]) {
    let mut steps = 0u32;
    while steps < limit[0] {
        steps += 1;
        out[limit[1] as usize] = steps;
    }
}

#[tile_kernel]
fn poke_both(x: &mut [f32], y: &mut [f32], index: usize) {
    x[index] = 1.0;
    y[index] = 1.0;
}

/// Sets `out[index]` under a lock, which a fault leaves held.
#[tile_kernel]
fn locked(lock: &mut [u32], out: &mut [u32], index: usize) {
    while lock.at(0).atomic_compare_and_swap(0, 1) != 0 {}
    out[index] = 1;
    lock.at(0).atomic_swap(0);
}

#[tile_kernel(BLOCK = tune([32, 64]), grid = (1,))]
fn tuned_lock<const BLOCK: usize>(lock: &mut [u32], out: &mut [u32]) {
    while lock.at(0).atomic_compare_and_swap(0, 1) != 0 {}
    out.tile([0], [BLOCK]).store(arange(BLOCK).cast::<u32>());
    lock.at(0).atomic_swap(0);
}

/// Ends the process unless the result is dropped in time, since a thread that hangs cannot fail.
fn deadline() -> mpsc::Sender<()> {
    let (guard, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(Duration::from_secs(120)) == Err(RecvTimeoutError::Timeout) {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), b"a launch never ended\n");
            process::abort();
        }
    });
    guard
}

/// On the mock, the next launch has a fault that nobody hears of until so many more have spun.
fn mock_lock(spins: u64) {
    if let Some(counters) = mock::try_counters() {
        counters.lags.set(1);
        counters.fault_next.set(1);
        counters.spins.set(spins);
    }
}

/// The mock runs no kernel, so there a read can only succeed.
#[track_caller]
fn assert_holds(buffer: &Buffer<u32>, value: u32) {
    let values = buffer.to_vec().unwrap();
    assert!(mock::try_counters().is_some() || values == [value], "{values:?}");
}

/// Enough turns for a loop to look whether it is halted. Only a GPU needs many.
fn long(device: &Device) -> u32 {
    if device.is_gpu() { 200_000 } else { TURNS }
}

/// Launches a `poke` past the end. Only the CPU reports that from the launch.
fn fault(device: &Device, x: &mut Buffer<f32>) {
    mock::try_counters().inspect(|counters| counters.fault_next.set(1));
    let launched = poke(&mut *x, usize::MAX).launch(device, (1,));
    assert_eq!(launched.is_ok(), device.arch().is_some(), "{launched:?}");
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[track_caller]
fn assert_spoiled(buffer: &Buffer<f32>) {
    refused(buffer.to_vec(), OutOfBounds, &["`poke", "compute it again"]);
}

/// As `on_every_device`, but a GPU's test gets a process, so that no other's work fills the log.
/// One that is marked `#[mock]` runs on the mock driver too.
macro_rules! on_every_device_alone {
    ($($(#[$mock:ident])? fn $name:ident $parameters:tt -> $result:ty $body:block)*) => {$(
        fn $name $parameters -> $result $body

        mod $name {
            use tile_kernel_tests::devices;
            use $crate::process::{Sandbox, with_gpu};

            #[test]
            fn cpu() {
                devices::on_cpu(super::$name)
            }

            #[test]
            fn emulator() {
                devices::in_emulator(devices::emulated_arch(), super::$name)
            }

            $(#[test]
            fn $mock() {
                Sandbox::mocked(|_| super::$name(&tile_kernel::Device::cuda(0)?)).step("only").run();
            })?

            #[test]
            fn gpu() {
                let sandbox = Sandbox::real(|_| super::$name(&tile_kernel::Device::cuda(0)?));
                with_gpu(|| drop(sandbox.step("only").run()));
            }
        }
    )*};
}

on_every_device_alone! {
    fn a_fault_stops_no_other_launch(device: &Device) -> Result<(), Error> {
        let limit = device.upload(&[TURNS, 0])?;
        let mut buffers = Vec::new();
        for _ in 0..70 {
            buffers.push((device.zeros(1)?, device.zeros(1)?));
        }
        for (bad, out) in &mut buffers {
            fault(device, bad);
            count(&limit, out).launch(device, (1,))?;
        }
        for (_, out) in &buffers {
            assert_eq!(out.to_vec()?, [TURNS]);
        }
        assert_eq!(device.synchronize().is_ok(), device.arch().is_none());
        device.synchronize()
    }

    fn a_fault_stops_no_other_node_or_replay(device: &Device) -> Result<(), Error> {
        let (mut limit, fixed) = (device.upload(&[TURNS, 1])?, device.upload(&[TURNS, 0])?);
        let (mut out, mut aside) = (device.zeros(1)?, device.zeros(1)?);
        let graph = device.capture(|device| {
            count(&limit, &mut out).launch(device, (1,))?;
            count(&fixed, &mut aside).launch(device, (1,))
        })?;
        for _ in 0..2 {
            limit.copy_from_slice(&[TURNS, 1])?;
            let replayed = graph.launch();
            assert_eq!(aside.to_vec()?, [TURNS]);
            refused(on_another_thread(|| out.to_vec()), OutOfBounds, &["`count`"]);
            refused(replayed.and_then(|()| out.to_vec()), OutOfBounds, &["`count`"]);

            limit.copy_from_slice(&[TURNS, 0])?;
            graph.launch()?;
            assert_eq!(on_another_thread(|| out.to_vec())?, [TURNS]);
        }
        device.synchronize()
    }

    #[mock]
    fn a_launch_that_waits_for_a_faults_lock_ends(device: &Device) -> Result<(), Error> {
        let (_deadline, limit) = (deadline(), device.upload(&[long(device), 0])?);
        for (waiter, earlier) in [(device.clone(), 0), (device.new_stream()?, 0), (device.clone(), FLOOD)] {
            let [mut lock, mut bad, mut out, mut aside] = [(); 4].map(|()| device.zeros(1).unwrap());
            // A GPU counts long enough for all to be queued before the fault.
            count(&limit, &mut aside).launch(device, (1,))?;
            (0..earlier).try_for_each(|_| device.clear(&mut bad))?;
            mock_lock(2);
            on_another_thread(|| _ = locked(&mut lock, &mut bad, 1).launch(device, (1,)));
            locked(&mut lock, &mut out, 0).launch(&waiter, (3,))?;
            locked(&mut lock, &mut out, 0).launch(&waiter, (3,))?;
            count(&limit, &mut aside).launch(&waiter, (1,))?;
            if device.arch().is_some() {
                refused(waiter.synchronize(), OutOfBounds, &["`locked`"]);
            }
            refused(on_another_thread(|| out.to_vec()), OutOfBounds, &["`locked`"]);
            assert_holds(&aside, long(device));

            let _ = (device.synchronize(), out.to_vec());
            device.clear(&mut lock)?;
            locked(&mut lock, &mut out, 0).launch(&waiter, (3,))?;
            assert_holds(&out, 1);
        }
        Ok(())
    }

    #[mock]
    fn a_replay_that_waits_for_a_faults_lock_ends(device: &Device) -> Result<(), Error> {
        let (_deadline, limit) = (deadline(), device.upload(&[long(device), 0])?);
        let [mut lock, mut bad, mut out, mut aside] = [(); 4].map(|()| device.zeros(1).unwrap());
        let both = device.capture(|device| {
            locked(&mut lock, &mut bad, 1).launch(device, (1,))?;
            locked(&mut lock, &mut out, 0).launch(device, (3,))?;
            count(&limit, &mut aside).launch(device, (1,))
        })?;
        let alone = device.capture(|device| locked(&mut lock, &mut bad, 1).launch(device, (1,)))?;
        let counts = device.capture(|device| count(&limit, &mut out).launch(device, (1,)))?;
        mock_lock(1);
        on_another_thread(|| _ = both.launch());
        assert_holds(&aside, long(device));

        // A node that was halted runs to its end once its memory is good.
        counts.launch()?;
        refused(out.to_vec(), OutOfBounds, &["`locked`"]);
        counts.launch()?;
        device.clear(&mut out)?;
        counts.launch()?;
        assert_holds(&out, long(device));

        // A node waits for the lock that its last replay left held.
        device.clear(&mut lock)?;
        device.clear(&mut bad)?;
        mock_lock(1);
        on_another_thread(|| _ = alone.launch());
        on_another_thread(|| alone.launch())?;
        refused(bad.to_vec(), OutOfBounds, &["`locked`"]);
        Ok(())
    }

    fn every_reader_hears_and_no_other_does(device: &Device) -> Result<(), Error> {
        let (mut x, unrelated) = (device.zeros(1)?, device.upload(&[2.0_f32])?);
        let other = device.new_stream()?;
        fault(device, &mut x);
        assert_eq!(on_another_thread(|| unrelated.to_vec())?, [2.0]);
        assert_eq!(unrelated.to_vec()?, [2.0]);
        assert_eq!(on_another_thread(|| device.synchronize()).is_ok(), device.arch().is_none());
        on_another_thread(|| assert_spoiled(&x));
        refused(on_another_thread(|| other.download(&x)), OutOfBounds, &["`poke`"]);
        if device.arch().is_some() {
            assert_spoiled(&x);
        }
        // A thread that has had the error may look at what the launch left.
        assert_eq!(x.to_vec()?, [0.0]);
        device.synchronize()
    }

    fn threads_on_one_stream_hear_only_of_their_own(device: &Device) -> Result<(), Error> {
        let work = |thread: usize| {
            for round in 0..30 {
                let (mut x, is_bad) = (device.zeros(1).unwrap(), (thread + round).is_multiple_of(3));
                let read = poke(&mut x, is_bad.into()).launch(device, (1,)).and_then(|()| x.to_vec());
                assert_eq!(read.map_err(|error| error.kind()), if is_bad { Err(OutOfBounds) } else { Ok(vec![1.0]) });
            }
        };
        thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread)))));
        device.synchronize()
    }

    fn each_output_is_spoiled_and_nothing_beside_it(device: &Device) -> Result<(), Error> {
        let (mut x, mut y) = (device.upload(&[5.0; 4])?, device.zeros(2)?);
        on_another_thread(|| _ = poke_both(x.slice_mut(1..3).unwrap(), &mut y, 2).launch(device, (1,)));
        assert_spoiled(&y);
        assert_eq!((device.download(x.slice(..1)?)?, device.download(x.slice(3..)?)?), (vec![5.0], vec![5.0]));
        for element in [1, 2] {
            refused(device.download(x.slice(element..=element)?), OutOfBounds, &["`poke_both`"]);
        }
        Ok(())
    }

    fn what_is_computed_from_it_is_spoiled(device: &Device) -> Result<(), Error> {
        let (other, ones) = (device.new_stream()?, device.upload(&[1.0])?);
        let [mut x, mut before, mut sum, mut copy, mut replayed, mut apart] =
            [(); 6].map(|()| device.zeros(1).unwrap());
        let graph = device.capture(|device| {
            add(&ones, &ones, &mut apart).launch(device, (1,))?;
            add(&copy, &ones, &mut replayed).launch(device, (1,))
        })?;
        add(&x, &ones, &mut before).launch(device, (1,))?;
        on_another_thread(|| fault(device, &mut x));
        add(&x, &ones, &mut sum).launch(&other, (1,))?;
        drop(x);
        device.copy(&sum, &mut copy)?;
        graph.launch()?;
        [&replayed, &copy, &sum].into_iter().for_each(assert_spoiled);
        assert_eq!((before.to_vec()?, apart.to_vec()?), (vec![1.0], vec![2.0]));
        Ok(())
    }

    fn new_contents_make_a_buffer_good(device: &Device) -> Result<(), Error> {
        let twos = device.upload(&[2.0; 2])?;
        let [mut a, mut b, mut c, mut d, mut e] = [(); 5].map(|()| device.upload(&[7.0; 2]).unwrap());
        on_another_thread(|| [&mut a, &mut b, &mut c, &mut d, &mut e].map(|x| fault(device, x)));
        a.copy_from_slice(&[1.0; 2])?;
        device.clear(&mut b)?;
        device.copy(&twos, &mut c)?;
        device.clear(d.slice_mut(1..)?)?;
        assert_eq!([a.to_vec()?, b.to_vec()?, c.to_vec()?], [[1.0; 2], [0.0; 2], [2.0; 2]]);
        assert_eq!(device.download(d.slice(1..)?)?, [0.0]);
        assert_spoiled(&d);
        drop(d);
        assert_eq!(device.zeros::<f32>(2)?.to_vec()?, [0.0; 2]);

        // A launch may leave any element as it was, so it counts only once the fault is known.
        poke(&mut e, 0).launch(device, (1,))?;
        assert_spoiled(&e);
        poke(&mut e, 1).launch(device, (1,))?;
        assert_eq!(on_another_thread(|| e.to_vec())?, [1.0; 2]);
        let _ = device.synchronize();
        device.synchronize()
    }
}

/// The mock runs no kernel, so these look only at which calls fail.
fn flood(device: &Device, faults: usize) -> Result<(), Error> {
    let (weights, mut derived) = (device.upload(&[3.0])?, device.zeros(1)?);
    let (other, mut apart) = (device.new_stream()?, device.zeros(1)?);
    let mut buffers = (0..FLOOD).map(|_| device.zeros(1)).collect::<Result<Vec<_>, _>>()?;
    let (bad, good) = buffers.split_at_mut(faults);
    on_another_thread(|| {
        good.iter_mut().try_for_each(|x| poke(x, 0).launch(device, (1,)))?;
        bad.iter_mut().for_each(|x| fault(device, x));
        other.copy(&bad[0], &mut derived)?;
        add(&weights, &weights, &mut apart).launch(&other, (1,))?;
        good.iter_mut().try_for_each(|x| poke(x, 0).launch(device, (1,)))
    })?;
    assert_eq!((weights.to_vec()?, apart.to_vec()?.len()), (vec![3.0], 1));
    for spoiled in [&derived, &bad[0], &bad[faults / 2], &bad[faults - 1]] {
        on_another_thread(|| assert_spoiled(spoiled));
    }
    assert_spoiled(&bad[0]);
    add(&weights, &weights, &mut bad[0]).launch(device, (1,))?;
    on_another_thread(|| bad[0].to_vec())?;
    let _ = device.synchronize();
    device.synchronize()
}

on_each_driver! {
    fn no_fault_is_lost_in_a_flood(device: &Device) -> Result<(), Error> {
        [1, 200, FLOOD].into_iter().try_for_each(|faults| flood(device, faults))
    }

    fn a_launch_reports_what_only_cudarc_would_read(_ours: &Device) -> Result<(), Error> {
        let context = CudaContext::new(0)?;
        for stream in [context.default_stream(), context.new_stream()?] {
            let device = &Device::from_stream(stream.clone())?;
            let (mut x, mut y) = (stream.alloc_zeros::<f32>(1)?, stream.alloc_zeros::<f32>(1)?);
            mock::try_counters().inspect(|counters| counters.fault_next.set(1));
            poke(&mut x, 1).launch(device, (1,))?;
            stream.synchronize()?;
            let phrases = ["`poke`", "an earlier launch", "has been started"];
            refused(on_another_thread(|| poke(&mut y, 0).launch(device, (1,))), OutOfBounds, &phrases);
            assert!(mock::try_counters().is_some() || stream.clone_dtoh(&y)? == [1.0]);
            refused(poke(&mut y, 0).launch(device, (1,)), OutOfBounds, &phrases);
            on_another_thread(|| device.copy(&x, &mut y).and_then(|()| device.download(&y)))?;
            poke(&mut x, 0).launch(device, (1,))?;
            device.synchronize()?;
        }
        Ok(())
    }

    fn a_launch_reports_what_was_lent(device: &Device) -> Result<(), Error> {
        let (stream, mut aside) = (device.stream().unwrap(), device.zeros(1)?);
        let graph = device.capture(|device| poke(&mut aside, 0).launch(device, (1,)))?;
        let (mut x, mut y) = (device.zeros(1)?, device.zeros::<f32>(1)?);
        fault(device, &mut x);
        stream.synchronize()?;
        graph.launch()?;
        stream.memcpy_dtod(&x.as_view().as_cudarc()?, &mut y.as_view_mut().as_cudarc()?)?;
        refused(graph.launch(), OutOfBounds, &["an earlier launch"]);
        graph.launch()?;
        assert_spoiled(&y);

        // An address that was taken after the capture, and long before the fault.
        let mut z = device.zeros(1)?;
        let faulty = device.capture(|device| poke(&mut z, 1).launch(device, (1,)))?;
        assert!(!z.as_view().as_ptr().is_null());
        for _ in 0..2 {
            mock::try_counters().inspect(|counters| counters.fault_next.set(1));
            faulty.launch()?;
            stream.synchronize()?;
            refused(poke(&mut aside, 0).launch(device, (1,)), OutOfBounds, &["an earlier launch"]);
        }
        device.synchronize()
    }

    fn a_trial_that_waits_for_a_faults_lock_ends(device: &Device) -> Result<(), Error> {
        let _deadline = deadline();
        let [mut lock, mut out] = [(); 2].map(|()| device.zeros(1).unwrap());
        mock_lock(2);
        locked(&mut lock, &mut out, 1).launch(device, (1,))?;
        refused(tuned_lock(&mut lock, &mut out).run(device), OutOfBounds, &["`locked`"]);
        device.clear(&mut lock)?;
        device.clear(&mut out)?;
        tuned_lock(&mut lock, &mut out).run(device)?;
        assert_holds(&lock, 0);
        Ok(())
    }

    fn tuning_leaves_an_argument_spoiled(device: &Device) -> Result<(), Error> {
        let (mut free, mut lock, mut out) = (device.zeros(1)?, device.zeros(1)?, device.zeros(1)?);
        mock_lock(0);
        locked(&mut lock, &mut out, 1).launch(device, (1,))?;
        let _ = tuned_lock(&mut free, &mut out).run(device);
        refused(out.to_vec(), OutOfBounds, &["`locked`"]);
        Ok(())
    }

    fn a_wait_of_cudarcs_ends_and_its_other_slices_are_right(device: &Device) -> Result<(), Error> {
        let (_deadline, stream) = (deadline(), device.stream().unwrap());
        let limit = stream.clone_htod(&[long(device), 0])?;
        let [mut lock, mut out, mut aside] = [(); 3].map(|()| stream.alloc_zeros::<u32>(1).unwrap());
        count(&limit, &mut aside).launch(device, (1,))?;
        mock_lock(1);
        locked(&mut lock, &mut out, 1).launch(device, (1,))?;
        let waiting = locked(&mut lock, &mut out, 0).launch(device, (1,));
        let counting = [(); 2].map(|()| count(&limit, &mut aside).launch(device, (1,)));
        stream.synchronize()?;
        assert!(mock::try_counters().is_some() || stream.clone_dtoh(&aside)? == [long(device)]);
        let first = counting.into_iter().fold(waiting, Result::and).and(device.synchronize());
        refused(first, OutOfBounds, &["`locked`"]);
        Ok(())
    }

    fn a_fault_outlives_its_stream(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros(1)?;
        fault(&device.new_stream()?, &mut x);
        device.new_stream()?.synchronize()?;
        device.synchronize()?;
        assert_spoiled(&x);
        Ok(())
    }
}
