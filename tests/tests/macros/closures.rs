//! Closures, and helpers by name, in kernels and as helpers' arguments.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::library::bodies::sum_of;
use tile_kernel_tests::on_every_device;

use crate::{code, outputs};

#[tile_fn]
fn widen<T: Float + Copy + Send>(values: Tile<T>, _position: usize) -> Tile<f32> {
    values.cast::<f32>()
}

#[tile_fn]
fn twice(f: impl Fn(f32) -> f32, x: f32) -> f32 {
    f(f(x))
}

#[tile_fn]
fn four_times(f: &impl Fn(f32) -> f32, x: f32) -> f32 {
    twice(|y| twice(f, y), x)
}

#[tile_fn]
fn each_of_three(visit: impl Fn(usize) + Copy) {
    for i in 0..3 {
        visit(i);
    }
}

#[tile_fn]
fn first_of(x: &[f16], part: impl Fn(&[f16]) -> &[f16]) -> f32 {
    part(x)[0].cast::<f32>()
}

#[tile_fn]
fn folded(x: Tile<f32>, combine: impl Fn(f32, f32) -> f32) -> f32 {
    x.reduce(combine)
}

#[tile_kernel]
fn uses(x: &[f16], out: &mut [f32], scale: f32) {
    let weights = arange(4).cast::<f32>();
    let weighted = |values: Tile<f16>| values.cast::<f32>() * weights;
    out[0] = sum_of(x, widen);
    out[1] = sum_of(x, |values, _| weighted(values) * scale);
    out[2] = sum_of(x, |_, at| full([4], x[at].cast::<f32>()));

    let grow = |y| y * scale + 1.0;
    out[3] = four_times(&grow, 0.0) + grow(0.0);

    let mut step = 1.0;
    let add_step = move |y| y + step;
    step = 10.0;
    out[4] = twice(add_step, step);

    let capped = |y: f32| -> f32 {
        for limit in 0..3 {
            if y < limit as f32 {
                return limit as f32;
            }
        }
        -1.0
    };
    each_of_three(|i| out[5 + i] = capped(i as f32));
    out[8] = first_of(x, |view| &view[2..]);
    out[9] = folded(weights, |a, b| a.max(b));

    // An argument that is a constant can size a tile.
    let ones = |count| full([count], 1.0f32).reduce_sum();
    out[10] = ones(2) + ones(8);
}

#[tile_kernel]
fn faults(x: &[f16], out: &mut [f32]) {
    out[0] = sum_of(x, |values, at| {
        assert!(at == 0, "too far");
        values.cast::<f32>()
    });
}

mod by_closure {
    use super::*;

    #[tile_kernel]
    pub fn total(x: &[f16], out: &mut [f32], scale: f32) {
        out[0] = sum_of(x, |values, _| values.cast::<f32>() * scale);
    }
}

mod by_hand {
    use super::*;

    #[tile_kernel]
    pub fn total(x: &[f16], out: &mut [f32], scale: f32) {
        let mut total = zeros::<f32>([4]);
        for at in (0..x.len()).step_by(4) {
            total += x.tile([at], [4]).load().cast::<f32>() * scale;
        }
        out[0] = total.reduce_sum();
    }
}

#[test]
fn a_closure_leaves_no_trace() {
    assert_eq!(code(&by_closure::total::VARIANTS[0]), code(&by_hand::total::VARIANTS[0]));
}

#[test]
fn the_host_passes_plain_closures() {
    assert_eq!(twice(|y| y * 3.0, 1.0), 9.0);
}

on_every_device! {
    fn closures_capture_and_are_passed_on(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f16::from_f32))?;
        let expected = [21.0, 52.0, 24.0, 16.0, 12.0, 1.0, 2.0, -1.0, 3.0, 3.0, 10.0];
        assert_eq!(outputs!(device, 11, |out| uses(&x, out, 2.0)), expected);
        Ok(())
    }

    fn a_fault_names_the_closures_line(device: &Device) -> Result<(), Error> {
        let (x, mut out) = (device.zeros(6)?, device.zeros(1)?);
        let error = faults(&x, &mut out).launch(device, (1,)).and(device.synchronize()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Assertion);
        assert!(error.to_string().contains("closures.rs") && error.to_string().contains("too far"), "{error}");
        Ok(())
    }
}
