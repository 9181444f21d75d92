//! Tuning ahead, and devices that take the nearest result rather than tune.

use std::fs;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, Variant};
use tile_kernel_tests::on_every_device;

use crate::kernels::{double, double_grid};
use crate::process::{Sandbox, logged, on_each_driver, with_gpu};
use crate::{mock, refused};

/// Spare programs make the mock prefer 128 up to 1,024 elements, and 256 beyond.
fn grid(meta: &double) -> (usize,) {
    let favourite = if meta.x.len() <= 1024 { 128 } else { 256 };
    (double_grid(meta).0 + if meta.BLOCK == favourite { 0 } else { 1000 },)
}

/// The variant that a launch of this length runs.
fn taken(device: &Device, len: usize) -> Result<&'static Variant, Error> {
    let (mut x, block) = (device.zeros(len)?, std::cell::Cell::new(0));
    double(&mut x).launch_with(device, |meta| {
        block.set(meta.BLOCK);
        grid(meta)
    })?;
    let variant = double(&mut x).report(device)?.variant;
    assert_eq!(variant.constant("BLOCK"), Some(block.get()));
    assert_eq!(double(&mut x).tune(device, grid)?.best, variant);
    Ok(variant)
}

/// Tunes two lengths, or with `nearest` finds them, and tries others.
fn serve(step: &str) -> Result<(), Error> {
    let device = Device::cuda(0)?;
    let serving = device.with_nearest_tuning();
    let first = &double::VARIANTS[0];
    match step {
        "tune" => assert_eq!(taken(&serving, 600)?, first),
        "unlisted" => {
            assert_eq!(taken(&serving, 600)?, first);
            assert!(mock::try_counters().is_none() || taken(&serving, 256)? != first);
            return Ok(());
        }
        _ => {}
    }
    let small = taken(&device, 256)?;
    if step == "tune" {
        assert_eq!(taken(&serving, 5000)?, small);
    }
    let large = taken(&device, 16384)?;
    if mock::try_counters().is_some() {
        assert_eq!([small, large].map(|best| best.constant("BLOCK")), [Some(128), Some(256)]);
    }
    for (len, nearest) in [(1, small), (600, small), (2048, large), (5000, large), (99999, large)] {
        assert_eq!(taken(&serving, len)?, nearest, "at length {len}");
    }
    Ok(())
}

fn results_serve_other_sizes_and_processes(sandbox: &Sandbox) {
    let nearest = || sandbox.step("serve").env("TILE_KERNEL_TUNING", "nearest").run();
    assert_eq!(sandbox.step("tune").run().searches(), 2);
    let served = nearest();
    assert_eq!((served.searches(), served.compiles()), (0, 0));

    // With no list of sizes, each result still serves its own; a device that tunes lists them again.
    let mut files = sandbox.cached();
    files.retain(|file| file.extension().is_some_and(|kind| kind == "sizes"));
    let [list] = &files[..] else { panic!("{files:?}") };
    fs::remove_file(list).unwrap();
    assert_eq!(sandbox.step("unlisted").run().searches(), 0);
    assert_eq!([sandbox.step("list").run().searches(), nearest().searches()], [0, 0]);
}

#[test]
fn the_nearest_result_is_taken() {
    results_serve_other_sizes_and_processes(&Sandbox::mocked(serve));
}

#[test]
fn the_nearest_result_is_taken_on_a_gpu() {
    let sandbox = Sandbox::real(serve);
    with_gpu(|| results_serve_other_sizes_and_processes(&sandbox));
}

#[tile_kernel(BLOCK = tune([32, 64, 256]), requires = n % BLOCK == 0, grid = (n / BLOCK,))]
fn negate<const BLOCK: usize>(#[shape(n)] x: &mut [f32]) {
    let place = x.tile([program_id(0) * BLOCK], [BLOCK]);
    place.store(-place.load());
}

on_each_driver! {
    fn a_result_that_fails_a_requirement_is_passed_over(device: &Device) -> Result<(), Error> {
        let serving = device.with_nearest_tuning();
        let best = |device: &Device, len| Ok::<_, Error>(negate(&mut device.zeros(len)?).tune(device, negate::grid)?.best);
        let (far, near) = (best(device, 64)?, best(device, 4096)?);
        let expected = if near.constant("BLOCK") == Some(256) { far } else { near };
        assert_eq!((best(&serving, 4096 + 64)?, best(&serving, 8192)?), (expected, near));
        assert_eq!(logged().searches(), 2);
        Ok(())
    }

    fn a_range_is_tuned_ahead(device: &Device) -> Result<(), Error> {
        let (serving, mut x, mut seen) = (device.with_nearest_tuning(), device.zeros(4096)?, Vec::new());
        serving.tune_ahead(100..=600, |device, len| {
            seen.push(len);
            double(x.slice_mut(..len)?).launch_with(device, double_grid)
        })?;
        assert_eq!((seen, logged().searches()), (vec![128, 256, 512, 600], 4));
        for len in (100..=600).step_by(4) {
            double(x.slice_mut(..len)?).launch_with(device, double_grid)?;
        }
        device.with_tuning(false).tune_ahead(0..=4096, |device, len| double(x.slice_mut(..len)?).launch_with(device, double_grid))?;
        assert_eq!(logged().searches(), 4);
        double(&mut x).launch_with(&serving.with_tuning(true), double_grid)?;
        assert_eq!(logged().searches(), 5);
        Ok(())
    }
}

on_every_device! {
    fn a_capture_takes_the_nearest_result(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[1.0; 3])?;
        let graph = device.with_nearest_tuning().capture(|device| {
            refused(device.tune_ahead(1..=2, |_, _| Ok(())), Capture, &["tuning"]);
            double(&mut x).launch_with(device, double_grid)
        })?;
        graph.launch()?;
        assert_eq!(x.to_vec()?, [2.0; 3]);
        Ok(())
    }
}
