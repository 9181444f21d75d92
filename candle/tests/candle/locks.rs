//! No use of a storage's lock hangs. The locks are the same on every device, so these use the CPU.

use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use candle_core::{Device, Result, Tensor};
use tile_kernel_candle::{in_place, input, launch};

use crate::kernels::exchange;
use crate::{assert_refused, values};

fn single(value: f32) -> Tensor {
    Tensor::new(&[value], &Device::Cpu).unwrap()
}

fn swap(a: &Tensor, b: &Tensor) -> Result<()> {
    launch([a, b].map(in_place), |device, [a, b]| exchange(a, b).run(device))
}

fn in_time(test: fn() -> Result<()>) -> Result<()> {
    let (done, result) = mpsc::channel();
    thread::spawn(move || done.send(test()));
    result.recv_timeout(Duration::from_secs(20)).expect("the test hung or panicked")
}

#[test]
fn a_launch_gives_way_to_a_reader_that_holds_one_of_its_locks() -> Result<()> {
    in_time(|| {
        let (a, b) = (single(1.0), single(2.0));
        // One of the two orders is against that of the addresses.
        for (held, wanted) in [(&a, &b), (&b, &a)] {
            let before = values(wanted)?;
            thread::scope(|scope| {
                let guard = held.storage_and_layout();
                let launched = scope.spawn(|| swap(&a, &b));
                thread::sleep(Duration::from_millis(100));
                assert_eq!(values(wanted)?, before);
                drop(guard);
                launched.join().unwrap()
            })?;
            assert_eq!(values(held)?, before);
        }
        Ok(())
    })
}

#[test]
fn launches_and_candles_ops_share_tensors_in_any_order() -> Result<()> {
    in_time(|| {
        let (a, b) = (single(1.0), single(2.0));
        let sum = |a: &Tensor, b: &Tensor| values(&(a + b)?).map(|sum| assert_eq!(sum, [3.0]));
        let read = |a, b| launch([a, b, a].map(input::<f32, 1>), |_, _| Ok(()));
        let jobs: [&(dyn Fn() -> Result<()> + Sync); 5] =
            [&|| swap(&a, &b), &|| swap(&b, &a), &|| sum(&a, &b), &|| sum(&b, &a), &|| {
                read(&a, &b)
            }];
        thread::scope(|scope| {
            let threads = jobs.map(|job| scope.spawn(move || (0..100).try_for_each(|_| job())));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!(values(&a)?, [1.0]);
        Ok(())
    })
}

#[test]
fn a_launch_inside_another_is_an_error() -> Result<()> {
    static X: LazyLock<Tensor> = LazyLock::new(|| single(1.0));
    in_time(|| {
        launch(in_place::<f32, 1>(&X), |_, _| {
            assert_refused(launch(input::<f32, 1>(&X), |_, _| Ok(())), "inside another");
            Ok(())
        })
    })
}

#[test]
fn a_panic_releases_the_locks() -> Result<()> {
    in_time(|| {
        let (a, b) = (single(1.0), single(2.0));
        let panics = || launch([&a, &b].map(in_place::<f32, 1>), |_, _| panic!("on purpose"));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
        swap(&a, &b)?;
        assert_eq!(values(&a)?, [2.0]);
        Ok(())
    })
}
