//! Grids, arguments, faults and reports.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, Lowerings, View, ViewMut};
use tile_kernel_tests::on_every_device;

use crate::kernels::{POKE_LINE, add, add_three, adjust, poke};
use crate::process::{Sandbox, logged, on_each_driver};
use crate::{mock, refused};

#[tile_kernel(warps = 1)]
fn number_programs(out: &mut [u32]) {
    let id = (program_id(2) * num_programs(1) + program_id(1)) * num_programs(0) + program_id(0);
    out[id] = id as u32;
}

/// Scalars of each size, between a flag and `Option`s, so that each must land in its own place.
#[tile_kernel(warps = 1)]
fn echo(
    a: i8,
    flag: Option<bool>,
    b: f16,
    c: Option<u32>,
    out: Option<&mut [f64]>,
    d: f64,
    e: isize,
) {
    if let Some(out) = out {
        out[0] = a as f64;
        out[1] = b.cast::<f64>();
        out[2] = d;
        out[3] = e as f64;
        if let Some(c) = c {
            out[4] = c as f64;
        }
        if let Some(flag) = flag {
            out[5] = if flag { 2.0 } else { 1.0 };
        }
    }
}

on_every_device! {
    fn an_empty_grid_does_nothing(device: &Device) -> Result<(), Error> {
        let (none, mut out) = (device.zeros(0)?, device.upload(&[7.0])?);
        add(&none, &none, out.slice_mut(..0)?).launch_with(device, |meta| (meta.out.len().div_ceil(meta.BLOCK),))?;
        add(&none, &none, &mut out).launch(device, (usize::MAX, 0))?;
        assert_eq!(out.to_vec()?, [7.0]);
        assert_eq!(add_three(device)?, [2.0, 4.0, 6.0]);
        Ok(())
    }

    fn no_axis_stops_at_65535(device: &Device) -> Result<(), Error> {
        for grid in [(1, 1, 65_538), (1, 65_538, 1), (3, 4, 5)] {
            let count = grid.0 * grid.1 * grid.2;
            let mut out = device.zeros(count)?;
            number_programs(&mut out).launch(device, grid)?;
            assert!(out.to_vec()?.into_iter().eq(0..count as u32), "{grid:?}");
        }
        let mut out = device.zeros(1)?;
        refused(number_programs(&mut out).launch(device, (1, 1 << 31)), InvalidGrid, &["2147483647"]);
        Ok(())
    }

    fn each_argument_arrives(device: &Device) -> Result<(), Error> {
        let half = f16::from_f32(1.5);
        for (flag, c, expected) in [(Some(true), None, [0.0, 2.0]), (Some(false), Some(9), [9.0, 1.0]), (None, Some(9), [9.0, 0.0])] {
            let mut out = device.zeros(6)?;
            echo(-3, flag, half, c, Some(out.as_view_mut()), 0.1, -1 << 40).launch(device, (1,))?;
            assert_eq!(out.to_vec()?, [-3.0, 1.5, 0.1, -(2.0_f64.powi(40)), expected[0], expected[1]]);
        }
        echo(0, None, half, None, None, 0.0, 0).launch(device, (1,))
    }

    fn a_fault_names_its_line_and_the_device_goes_on(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros(2)?;
        let launched = poke(&mut x, 2).launch(device, (1,));
        // The CPU reports it at once, and a GPU at the next read.
        assert_eq!(launched.is_ok(), device.arch().is_some());
        let place = format!("kernels.rs:{POKE_LINE}");
        let error = refused(launched.and_then(|()| x.to_vec()), OutOfBounds, &["`poke`", &place, "`x`"]);
        assert_eq!(error.location().map(|(_, line)| line), Some(POKE_LINE));

        let launched = poke(&mut x, usize::MAX).launch(device, (1,));
        refused(launched.and_then(|()| device.synchronize()), OutOfBounds, &[&place]);
        poke(&mut x, 1).launch(device, (1,))?;
        assert_eq!(x.to_vec()?, [0.0, 1.0]);
        Ok(())
    }

    fn parts_of_one_buffer_are_arguments(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[1.0, 2.0, 0.0, 0.0, 3.0, 4.0, 0.0, 0.0])?;
        let bias = device.upload(&[10.0, 20.0])?;
        let (left, mut right) = x.view_mut([2, 4])?.split_at(1, 2)?;
        adjust(&left, &mut right, Some(bias.as_view()), true).launch(device, (2,))?;
        adjust(right.t(), left, None, false).launch(device, (2,))?;
        assert_eq!(x.to_vec()?, [-11.0, -13.0, -11.0, -22.0, -22.0, -24.0, -13.0, -24.0]);

        let gaps = x.view_strided_mut([4], [2])?;
        refused(poke(gaps, 0).launch(device, (1,)), InvalidView, &["`x` of `poke`", "stride 2"]);
        Ok(())
    }

    fn foreign_memory_is_an_argument(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.upload(&[1.0, 2.0])?, device.zeros::<f32>(2)?);
        // SAFETY: both buffers outlive the launch, and nothing else uses them meanwhile.
        let (from, to) = unsafe {
            let to = ViewMut::from_raw(device, out.as_view_mut().as_mut_ptr(), 2)?;
            (View::from_raw(device, x.as_view().as_ptr(), 2)?, to)
        };
        add(from, from, to).launch(device, (1,))?;
        assert_eq!(out.to_vec()?, [2.0, 4.0]);
        Ok(())
    }

    fn the_timer_runs_and_stops_at_a_fault(device: &Device) -> Result<(), Error> {
        let (mut x, mut calls) = (device.zeros(1)?, 0);
        let timing = device.time(|| {
            calls += 1;
            poke(&mut x, 0).launch(device, (1,))
        })?;
        assert_eq!(timing.samples + 1, calls);
        assert!(timing.samples >= 5 && !timing.min.is_zero(), "{timing}");
        assert!(timing.min <= timing.median && timing.median <= timing.max, "{timing}");
        refused(device.time(|| poke(&mut x, 1).launch(device, (1,))), OutOfBounds, &["`poke`"]);
        Ok(())
    }
}

on_each_driver! {
    fn sizes_do_not_recompile(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.zeros(101)?, device.zeros(100)?);
        for len in 1..=100 {
            let part = x.slice(len % 2..len % 2 + len)?;
            add(part, part, out.slice_mut(..len)?).launch(device, (1,))?;
        }
        assert!((1..=2).contains(&logged().compiles()));
        device.synchronize()
    }

    fn a_report_says_why_the_launch_is_not_fast(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.zeros::<f32>(4096)?, device.zeros::<f32>(1024)?);
        let mut report = |device: &Device, x| adjust(x, out.view_mut([2, 512])?, None, true).report(device);

        let fast = report(device, x.view_strided([2, 512], [516, 1])?)?;
        let (lowering, resources) = (fast.lowering.unwrap(), fast.resources.unwrap());
        assert_eq!((lowering.name(), &fast.flags[..], fast.passed_over.len()), ("fast", &["negate"][..], 0));
        assert_eq!((resources.threads, resources.spill_bytes), (lowering.threads(), 0));
        assert!(resources.registers > 0 && resources.occupancy > 0.0 && resources.occupancy <= 1.0, "{fast}");
        // The stride of an axis of length 1 is never used.
        assert!(report(device, x.view_strided([1, 512], [3, 1])?)?.passed_over.is_empty());

        let general = device.with_lowerings(Lowerings::General);
        for (device, x, name, reason) in [
            (device, x.view_strided([2, 512], [513, 1])?, "unaligned", "axis 0 of `x` has a stride of 2052 bytes"),
            (device, x.view_strided([2, 512], [1024, 2])?, "general", "axis 1 of `x` has stride 2, not 1"),
            (device, x.slice(1..1025)?.reshape([2, 512])?, "unaligned", "`x` does not start at a multiple of 16 bytes"),
            (&general, x.view_strided([2, 512], [512, 1])?, "general", "the device is set to `Lowerings::General`"),
        ] {
            let slow = report(device, x)?;
            assert_eq!(slow.lowering.unwrap().name(), name);
            assert!(slow.to_string().contains(&format!("not fast: {reason}")), "{slow}");
        }
        assert!(refused(report(&Device::cpu(), x.view([8, 512])?), WrongDevice, &[]).location().is_none());
        Ok(())
    }
}

#[test]
fn the_driver_gets_a_grid_in_parts_and_gives_a_fault_back() {
    let sandbox = Sandbox::mocked(|_| {
        let (device, counters) = (Device::cuda(0)?, mock::counters());
        let mut x = device.zeros(1)?;
        poke(&mut x, 0).launch(&device, (1, 65_536, 131_071))?;
        assert_eq!(counters.launches.get(), 2 * 3);

        counters.fault_next.set(1);
        poke(&mut x, 1).launch(&device, (1,))?;
        refused(x.to_vec(), OutOfBounds, &["`poke`", &format!("kernels.rs:{POKE_LINE}")]);
        device.synchronize()?;

        counters.fault_next.set(1);
        poke(&mut x, 1).launch(&device, (1,))
    });
    let log = sandbox.step("only").run();
    assert_eq!(
        log.count("dropped with an error that nothing had read: kernel `poke`"),
        1,
        "{log:?}"
    );
}

#[test]
fn a_library_makes_errors_of_its_own() {
    let error = Error::new(InvalidArgument, "`k` is 0; ask for one or more");
    assert_eq!((error.kind(), error.location()), (InvalidArgument, None));
    assert_eq!(error.to_string(), "`k` is 0; ask for one or more");
}
