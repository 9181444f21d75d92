//! The tuner. The emulator and a GPU show what it does to data; the mock, on which a block takes
//! 10 µs, shows what it chooses.

use std::thread;
use std::time::Duration;

use tile_kernel::prelude::*;
use tile_kernel::{Alternative, Error, ErrorKind::*, Outcome, Tuning};
use tile_kernel_tests::on_every_device;

use crate::kernels::{double, double_grid, poke};
use crate::process::{Sandbox, logged, on_each_driver};
use crate::{mock, refused};

#[tile_kernel(BLOCK = tune([32, 64]), warps = tune([1, 2]))]
fn count<const BLOCK: usize>(ones: &[i32], total: &mut [i32]) {
    let part = ones.tile([program_id(0) * BLOCK], [BLOCK]).load().reduce_sum();
    total.at(0).atomic_add(part);
}

#[tile_kernel(BLOCK = tune([32, 64]), key = (mode, x.dim(1) > 1), warps = 1)]
fn increment<const BLOCK: usize>(x: &mut Tensor<i32, 2>, mode: u32, twice: bool) {
    assert!(mode as usize != BLOCK && mode != 1, "a bad mode");
    let place = x.index_axis(0, program_id(0)).tile([0], [BLOCK]);
    place.store(place.load() + if twice { 2 } else { 1 });
}

/// A gather within a tile keeps all of it in shared memory.
#[tile_kernel(N = tune([32768, 8192]), warps = 32)]
fn permute<const N: usize>(x: &mut [f32], order: &[u16]) {
    let place = x.tile([0], [N]);
    place.store(place.load().gather(0, order.tile([0], [N]).load()));
}

fn is_timed(tuning: &Tuning) -> Vec<bool> {
    let timed = |outcome: &Outcome| matches!(outcome, Outcome::Timed(_) | Outcome::Abandoned(_));
    tuning.candidates.iter().map(|candidate| timed(&candidate.outcome)).collect()
}

on_every_device! {
    fn tuning_repeats_no_side_effect(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(true);
        let (ones, mut total) = (device.upload(&[1; 120])?, device.upload(&[5])?);
        let grid = |meta: &count| (120_usize.div_ceil(meta.BLOCK),);
        count(&ones, &mut total).launch_with(device, grid)?;
        assert_eq!(total.to_vec()?, [125]);

        let tuning = count(&ones, &mut total).tune(device, grid)?;
        assert_eq!(is_timed(&tuning), [device.arch().is_some(); 4], "{tuning}");
        assert_eq!(total.to_vec()?, [125]);

        let mut x = device.upload(&[1.0, 2.0])?;
        double(&mut x).launch_with(device, double_grid)?;
        assert_eq!(x.to_vec()?, [2.0, 4.0]);
        Ok(())
    }

    fn every_candidate_can_be_pinned(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[1.0; 300])?;
        for candidate in double(&mut x).candidates()? {
            double(&mut x).pin(candidate).launch_with(device, |meta| {
                assert_eq!(Some(meta.BLOCK), candidate.constant("BLOCK"));
                double_grid(meta)
            })?;
        }
        // One program of 128 reaches no further.
        double(&mut x).pin_config(&[("BLOCK", 128)]).launch_with(device, |_| (1,))?;
        assert_eq!(x.to_vec()?, [&[16.0; 128][..], &[8.0; 172]].concat());

        let unlisted = double(&mut x).pin_config(&[("BLOCK", 32)]).launch_with(device, double_grid);
        refused(unlisted, NoVariant, &["32", "double(BLOCK = 256)"]);
        let alien = double(&mut x).pin(&count::VARIANTS[0]).launch_with(device, double_grid);
        refused(alien, NoVariant, &["count(BLOCK = 32, warps = 1) is no candidate"]);
        Ok(())
    }

    fn a_candidate_that_faults_is_dropped(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(true);
        let (mut x, mut other) = (device.upload(&[9, 0, 0, 9, 0, 0, 9])?, device.zeros(1)?);
        let mut run = |mode| {
            let rows = x.slice_mut(1..)?.strided([2, 2], [3, 1])?;
            increment(rows, mode, false).launch_with(device, |_| (2,))
        };
        refused(run(1), Assertion, &["`increment`", "a bad mode"]);
        if device.arch().is_some() {
            // The search neither takes an earlier launch's fault nor leaves one of its own.
            poke(&mut other, 1).launch(device, (1,))?;
            run(32)?;
            refused(device.synchronize(), OutOfBounds, &["`poke`"]);
        } else {
            run(64)?;
        }
        assert_eq!(x.to_vec()?, [9, 1, 1, 9, 1, 1, 9]);
        Ok(())
    }
}

on_each_driver! {
    fn a_search_is_made_once_for_each_key(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros(4096)?;
        for (len, searches) in [(0, 0), (1024, 1), (513, 1), (1025, 2), (1024, 2)] {
            double(x.slice_mut(..len)?).launch_with(device, double_grid)?;
            assert_eq!(logged().searches(), searches, "at length {len}");
        }
        assert_eq!(logged().compiles(), 3);
        double(x.slice_mut(1..1025)?).launch_with(device, double_grid)?;
        let lowerings = double::VARIANTS[0].lowerings();
        let misaligned = double(x.slice_mut(1..1025)?).report(device)?;
        let changed = !std::ptr::eq(misaligned.lowering.unwrap(), &lowerings[0]);
        let before = logged().searches();
        assert_eq!(before, 2 + usize::from(changed));

        let mut y = device.zeros(4096)?;
        for (rows, mode, twice, searches) in [(1, 0, false, 1), (64, 0, false, 1), (1, 2, false, 2), (1, 2, true, 3)] {
            let view = y.slice_mut(..rows * 32)?.reshape([rows, 32])?;
            increment(view, mode, twice).launch_with(device, |_| (rows,))?;
            assert_eq!(logged().searches() - before, searches);
        }
        device.synchronize()
    }

    fn racing_threads_compile_and_tune_once(device: &Device) -> Result<(), Error> {
        let first_launch = || {
            let device = device.new_stream()?;
            double(&mut device.zeros(1000)?).launch_with(&device, double_grid)
        };
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(first_launch)).into_iter().try_for_each(|each| each.join().unwrap()))?;
        assert_eq!((logged().compiles(), logged().searches()), (3, 1));
        Ok(())
    }
}

#[test]
fn the_fastest_wins_and_the_slow_are_abandoned() {
    let sandbox = Sandbox::mocked(|step| {
        let (device, launches) = (Device::cuda(0)?, &mock::counters().launches);
        let mut x = device.zeros(1024)?;
        if step == "off" {
            let tuning = double(&mut x).tune(&device, double_grid)?;
            assert_eq!((tuning.best, is_timed(&tuning)), (&double::VARIANTS[0], vec![false; 3]));
            double(&mut x).launch_with(&device, double_grid)?;
            assert_eq!((launches.get(), logged().compiles()), (1, 1));
            return Ok(());
        }
        assert_eq!(double(&mut x).report(&device)?.tuning, None);
        let blocks = |meta: &double| {
            [(64, 100), (256, 11), (128, 10)].iter().find(|b| b.0 == meta.BLOCK).unwrap().1
        };
        let tuning = double(&mut x).tune(&device, |meta| (blocks(meta),))?;
        let table = "double\n  BLOCK = 64   1.0ms, abandoned\n  BLOCK = 256  110.0µs\n* BLOCK = 128  100.0µs";
        assert_eq!(tuning.to_string(), table);
        assert!(launches.get() <= 2 + 2 * 21, "{}", launches.get());

        let report = double(&mut x).report(&device)?;
        assert_eq!((report.variant, report.tuning), (&double::VARIANTS[2], Some(tuning)));
        let timing = device.time(|| double(&mut x).launch_with(&device, double_grid))?;
        assert!(
            timing.median.abs_diff(Duration::from_micros(80)) < Duration::from_micros(1),
            "{timing}"
        );
        Ok(())
    });
    sandbox.step("off").env("TILE_KERNEL_TUNING", "off").run();
    sandbox.step("on").run();
}

#[test]
fn with_no_room_for_a_copy_nothing_changes() {
    let sandbox = Sandbox::mocked(|_| {
        let (device, counters) = (Device::cuda(0)?, mock::counters());
        let mut x = device.upload(&[3.0; 1024])?;
        counters.memory_limit.set(counters.bytes.get() + 4000);
        let launched = double(&mut x).launch_with(&device, double_grid);
        refused(launched, OutOfMemory, &["a copy of `x`", "pin a config", "Nothing was changed"]);
        assert_eq!((counters.launches.get(), x.to_vec()?), (0, vec![3.0; 1024]));

        // Room for the copy is enough: the search does without flushing L2.
        counters.memory_limit.set(counters.bytes.get() + 4096);
        double(&mut x).launch_with(&device, double_grid)
    });
    assert_eq!(sandbox.step("only").run().count("warm L2"), 1);
}

#[test]
fn a_config_that_does_not_fit_is_skipped() {
    let sandbox = Sandbox::mocked(|step| {
        let device = Device::cuda(0)?;
        let (mut x, order) = (device.zeros(8)?, device.zeros(8)?);
        let launch = permute(&mut x, &order);
        let too_large = "128 KiB of shared memory";
        match step {
            "one fits" => {
                let tuning = launch.tune(&device, |_| (1,))?;
                assert_eq!(tuning.best.constant("N"), Some(8192));
                let Outcome::Dropped(reason) = &tuning.candidates[0].outcome else {
                    panic!("{tuning}")
                };
                assert!(reason.contains(too_large) && reason.contains("99 KiB"), "{reason}");
                launch.launch_with(&device, |_| (1,))
            }
            "none fits" => {
                let needs = [too_large, "32 KiB of shared memory", "the card has 16 KiB"];
                refused(launch.launch_with(&device, |_| (1,)), Unsupported, &needs);
                Ok(())
            }
            // The mock refuses more than 48 KiB unless it has been asked for.
            _ => launch.pin_config(&[("N", 32768)]).launch_with(&device, |_| (1,)),
        }
    });
    assert_eq!(sandbox.step("one fits").run().compiles(), 1);
    sandbox.step("none fits").env("MOCK_SHARED_KIB", "16").run();
    sandbox.step("both fit").env("MOCK_SHARED_KIB", "227").run();
}

#[tile_kernel(stages = tune([4, 5]), warps = 8, min_arch = 90)]
fn product(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let (row, mut acc) = (program_id(0) * 128, zeros::<f32>([128, 128]));
    for k in (0..a.dim(1)).step_by(64) {
        acc += dot(a.tile([row, k], [128, 64]).load(), b.tile([k, 0], [64, 128]).load());
    }
    out.tile([row, 0], [128, 128]).store(acc);
}

#[tile_kernel(warps = tune([4, 8]))]
fn greatest(x: &[f32], out: &mut [f32]) {
    let mut peak = f32::MIN;
    for at in (program_id(0) * 4096..x.len()).step_by(num_programs(0) * 4096) {
        peak = peak.max(x.tile([at], [4096]).load().reduce_max());
    }
    out[program_id(0)] = peak;
}

#[test]
fn prefetching_is_raced_where_the_card_has_it() {
    let sandbox = Sandbox::mocked(|_| {
        let device = Device::cuda(0)?;
        let (x, mut out) = (device.zeros(10_000)?, device.zeros(1)?);
        let tuning = greatest(&x, &mut out).tune(&device, |_| (1,))?;
        let tried: Vec<_> = tuning.alternatives.iter().map(|each| each.0).collect();
        match device.arch() {
            Some(90) => assert_eq!(tried, [Alternative::Prefetch, Alternative::NoPrefetch]),
            _ => assert_eq!(tried, []),
        }
        Ok(())
    });
    for arch in ["80", "90"] {
        assert_eq!(sandbox.step("").env("MOCK_ARCH", arch).run().searches(), 1);
    }
}

/// Rows that straddle cache lines are multicast by default, which makes four blocks of three.
#[test]
fn a_faster_alternative_is_taken_and_kept() {
    let sandbox = Sandbox::mocked(|_| {
        let device = Device::cuda(0)?;
        let (x, mut out) = (device.zeros(72 * 72)?, device.zeros(72 * 72)?);
        let call = product(x.view([72, 72])?, x.view([72, 72])?, out.view_mut([72, 72])?);
        let tuning = call.tune(&device, |_| (3,))?;
        let tried: Vec<_> = tuning.alternatives.iter().map(|each| each.0).collect();
        assert_eq!(tried, [Alternative::Portable, Alternative::NoMulticast], "{tuning}");
        assert_eq!(tuning.alternative, Some(Alternative::Portable), "{tuning}");
        assert_eq!(call.report(&device)?.lowering.unwrap().name(), "fast");
        Ok(())
    });
    let step = || sandbox.step("").env("MOCK_ARCH", "90").env("MOCK_SHARED_KIB", "227").run();
    assert_eq!([step().searches(), step().searches()], [1, 0]);
}
