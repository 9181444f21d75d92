//! Views and places that may be of several arguments.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

/// Reads one of `a` and `b`, and then goes back and forth between `front` and `back`.
#[tile_kernel]
fn relay(a: &[i32], b: &[i32], front: &mut [i32], back: &mut [i32], rounds: usize) {
    let place = if rounds > 2 { a.tile([0], [4]) } else { b.tile([1], [4]) };
    front.tile([0], [4]).store(place.load());
    let (mut source, mut target) = (front, back);
    for _ in 0..rounds {
        target.tile([0], [4]).store(source.tile([0], [4]).load() * 2);
        (source, target) = (target, source);
    }
    let either = if rounds == 1 { a } else { &source[..] };
    target[4] = either[1..].len() as i32 + either[rounds];
}

on_every_device! {
    fn a_view_is_chosen_at_run_time(device: &Device) -> Result<(), Error> {
        let (a, b) = (device.upload(&[1, 2, 3])?, device.upload(&[10, 20, 30, 40, 50, 60])?);
        let run = |rounds| {
            let (mut front, mut back) = (device.zeros(5)?, device.zeros(6)?);
            relay(&a, &b, &mut front, &mut back, rounds).launch(device, (1,))?;
            Ok::<_, Error>((front.to_vec()?, back.to_vec()?))
        };
        assert_eq!(run(1)?, (vec![20, 30, 40, 50, 4], vec![40, 60, 80, 100, 0, 0]));
        assert_eq!(run(2)?, (vec![80, 120, 160, 200, 0], vec![40, 60, 80, 100, 164, 0]));
        assert_eq!(run(3)?, (vec![4, 8, 12, 0, 5], vec![8, 16, 24, 0, 0, 0]));

        let error = run(7).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        assert!(error.to_string().contains("`back`"), "{error}");
        Ok(())
    }
}
