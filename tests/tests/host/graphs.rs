//! Capture and replay.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*};
use tile_kernel_tests::on_every_device;

use crate::kernels::{add, double, double_grid, poke};
use crate::process::{Sandbox, logged, on_each_driver};
use crate::{mock, refused};

on_every_device! {
    fn a_replay_sees_new_data_and_keeps_dropped_buffers(device: &Device) -> Result<(), Error> {
        let (mut x, mut out) = (device.upload(&[1.0, 2.0])?, device.zeros(2)?);
        let graph = device.capture(|device| {
            let (tens, mut sum) = (device.upload(&[10.0, 10.0])?, device.zeros(2)?);
            add(&x, &tens, &mut sum).launch(device, (1,))?;
            device.copy(&sum, &mut out)
        })?;
        assert_eq!(out.to_vec()?, [0.0, 0.0]);
        let _reused = [device.upload(&[-1.0_f32; 2])?, device.upload(&[-1.0_f32; 2])?];
        graph.launch()?;
        assert_eq!(out.to_vec()?, [11.0, 12.0]);

        x.copy_from_slice(&[3.0, 4.0])?;
        drop(x);
        graph.launch()?;
        drop(graph);
        assert_eq!(out.to_vec()?, [13.0, 14.0]);
        Ok(())
    }

    fn zeros_in_a_graph_are_zero_at_each_replay(device: &Device) -> Result<(), Error> {
        let mut made = None;
        let graph = device.capture(|device| poke(made.insert(device.zeros(2)?), 0).launch(device, (1,)))?;
        let mut x = made.unwrap();
        x.copy_from_slice(&[5.0, 5.0])?;
        graph.launch()?;
        assert_eq!(x.to_vec()?, [1.0, 0.0]);
        Ok(())
    }

    fn a_replay_reports_its_fault(device: &Device) -> Result<(), Error> {
        let mut x = device.zeros(1)?;
        let graph = device.capture(|device| poke(&mut x, 1).launch(device, (1,)))?;
        device.synchronize()?;
        refused(graph.launch().and_then(|()| device.synchronize()), OutOfBounds, &["`poke`"]);
        Ok(())
    }

    fn what_a_graph_cannot_record_leaves_it_valid(device: &Device) -> Result<(), Error> {
        let (mut x, mut escaped) = (device.zeros(2)?, None);
        let graph = device.capture(|device| {
            poke(&mut x, 0).launch(device, (1,))?;
            refused(device.synchronize(), Capture, &["`synchronize`", "after the capture"]);
            refused(x.to_vec(), Capture, &["after a replay"]);
            refused(device.write(&mut x, &[0.0; 2]), Capture, &["from the host"]);
            refused(device.record_event(), Capture, &["an event"]);
            refused(device.capture(|_| Ok(())), Capture, &["another capture"]);
            escaped = Some(device.clone());
            poke(&mut x, 1).launch(device, (1,))
        })?;
        graph.launch()?;
        assert_eq!(x.to_vec()?, [1.0, 1.0]);
        refused(poke(&mut x, 0).launch(&escaped.unwrap(), (1,)), Capture, &["has ended"]);
        refused(device.capture(|_| poke(&mut x, 0).launch(device, (1,))), Capture, &["nothing was recorded"]);
        Ok(())
    }
}

on_each_driver! {
    fn a_capture_never_tunes(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[0.0, 3.0])?;
        let cold = device.capture(|device| {
            refused(double(&mut x).launch_with(device, double_grid), Capture, &["`double`", "warm it up"]);
            poke(&mut x, 0).launch(device, (1,))
        })?;
        assert_eq!(logged().searches(), 0);

        double(&mut x).tune(device, double_grid)?;
        let warm = device.capture(|device| double(&mut x).launch_with(device, double_grid))?;
        let launches = mock::try_counters().map(|counters| (&counters.launches, counters.launches.get()));
        [&cold, &warm, &warm].into_iter().try_for_each(|graph| graph.launch())?;
        match launches {
            Some((launches, before)) => assert_eq!(launches.get() - before, 3),
            None => assert_eq!(x.to_vec()?, [4.0, 12.0]),
        }
        Ok(())
    }

    fn a_replay_is_fenced_and_other_work_stays_out(device: &Device) -> Result<(), Error> {
        let other = device.new_stream()?;
        let (mut x, mut out, mut aside) = (other.zeros::<u8>(4)?, other.zeros(4)?, device.upload(&[7_u8])?);
        let graph = device.capture(|recorder| {
            drop(device.zeros::<u8>(1 << 20)?);
            device.clear(&mut aside)?;
            assert_eq!(aside.to_vec()?, [0]);
            recorder.copy(&x, &mut out)
        })?;
        aside.copy_from_slice(&[8])?;
        for value in 1..4 {
            x.copy_from_slice(&[value; 4])?;
            graph.launch()?;
            other.clear(&mut x)?;
            assert_eq!(out.to_vec()?, [value; 4]);
        }
        assert_eq!(aside.to_vec()?, [8]);
        Ok(())
    }

    fn a_capture_that_cudarc_breaks_is_an_error(device: &Device) -> Result<(), Error> {
        let mut x = device.upload(&[1_u8])?;
        let broken = device.capture(|device| {
            device.clear(&mut x)?;
            assert!(device.stream().unwrap().synchronize().is_err());
            Ok(())
        });
        refused(broken, Capture, &["was broken"]);
        assert_eq!(x.to_vec()?, [1]);
        Ok(())
    }
}

#[test]
fn a_capture_that_fails_or_panics_leaves_nothing_behind() {
    let sandbox = Sandbox::mocked(|_| {
        let (device, counters) = (Device::cuda(0)?, mock::counters());
        let before = (counters.objects.get(), counters.bytes.get());
        refused(
            device.capture(|device| device.zeros::<u8>(8)?.view([9]).map(drop)),
            InvalidView,
            &[],
        );
        let panics = || device.capture(|device| panic!("with {:?}", device.zeros::<u8>(8)));
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        assert_eq!((counters.objects.get(), counters.bytes.get()), before);
        Ok(())
    });
    sandbox.step("").run();
}
