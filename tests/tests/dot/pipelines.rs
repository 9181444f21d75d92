//! Loops round `dot`, whose loads the compiler moves into earlier iterations.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

#[tile_kernel(stages = tune([1, 2, 4]), warps = 4)]
fn from_seven(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let mut acc = full([64, 32], 7.0f32);
    for k in (0..a.dim(1)).step_by(32) {
        acc += dot(a.tile([0, k], [64, 32]).load(), b.tile([k, 0], [32, 32]).load());
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

/// Sums the steps before `stop`, and leaves by `return` if it is odd and by `break` if even.
#[tile_kernel(stages = 3, warps = 4)]
fn leaves_early(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, stop: &[u32], out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    for step in 0..a.dim(1) / 32 {
        if step == stop[0] as usize {
            if step % 2 == 0 {
                break;
            }
            out.tile([0, 0], [64, 32]).store(acc);
            return;
        }
        acc +=
            dot(a.tile([0, step * 32], [64, 32]).load(), b.tile([step * 32, 0], [32, 32]).load());
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

/// Each block of 32 rows becomes the one before it times `w`, clamped.
#[tile_kernel(stages = 3, warps = 4)]
fn recurrence(w: &Tensor<f16, 2>, states: &mut Tensor<f16, 2>) {
    for row in (32..states.dim(0)).step_by(32) {
        let next =
            dot(states.tile([row - 32, 0], [32, 32]).load(), w.tile([0, 0], [32, 32]).load());
        states.tile([row, 0], [32, 32]).store(next.clamp(-1.0, 1.0).cast::<f16>());
    }
}

/// Its loop only reads `b`, which is negated before and cleared after.
#[tile_kernel(stages = 3, warps = 4)]
fn between_stores(a: &Tensor<f16, 2>, b: &mut Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let whole = b.tile([0, 0], [128, 32]);
    whole.store(-whole.load());
    let mut acc = zeros::<f32>([64, 32]);
    for k in (0..a.dim(1)).step_by(32).rev() {
        acc += dot(a.tile([0, k], [64, 32]).load(), b.tile([k, 0], [32, 32]).load());
    }
    whole.store(f16::ZERO);
    out.tile([0, 0], [64, 32]).store(acc);
}

/// One program for all tiles of rows, with `at` places that are in range only while it runs.
#[tile_kernel(stages = 3, warps = 4)]
fn nested(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, depth: usize, out: &mut Tensor<f32, 2>) {
    let (down, across) = (arange(32).insert_axis(1), arange(32).insert_axis(0));
    for row in (0..out.dim(0)).step_by(32) {
        let mut acc = zeros::<f32>([32, 32]);
        for k in (0..depth).step_by(32).rev() {
            acc += dot(a.at((row + down, k + across)).load(), b.at((k + down, across)).load());
        }
        out.tile([row, 0], [32, 32]).store(acc);
    }
}

/// Adds one product for each pair of `i` and `j` that it reaches: (0, 0), (1, 0) and (1, 1).
#[tile_kernel(warps = 4)]
fn labelled(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, n: usize, out: &mut Tensor<f32, 2>) {
    let mut acc = zeros::<f32>([64, 32]);
    'outer: for i in 0..n {
        for j in 0..n {
            if i == 2 {
                break 'outer;
            } else if j > i {
                continue 'outer;
            }
            let k = (i + j) * 32;
            acc += dot(a.tile([0, k], [64, 32]).load(), b.tile([k, 0], [32, 32]).load());
        }
    }
    out.tile([0, 0], [64, 32]).store(acc);
}

on_every_device! {
    fn labelled_exits(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 96], 1), Matrix::random([96, 32], 2));
        let (expected, a, b) = (a.times(&b), a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [64, 32], Rows)?;
            labelled(a.view(), b.view(), 4, out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&expected, "three products");
        }
        Ok(())
    }

    fn any_number_of_steps(device: &Device) -> Result<(), Error> {
        for k in [0, 32, 33, 64, 96, 128, 300] {
            let ones = (Matrix::full([64, k], 1.0), Matrix::full([k, 32], 1.0));
            for (a, b) in [ones, (Matrix::random([64, k], 1), Matrix::random([k, 32], 2))] {
                let expected = a.times(&b).map(|_, _, sum| sum + 7.0);
                let (a, b) = (a.on(device, Rows)?, b.on(device, Rows)?);
                for device in each_lowering(device) {
                    for variant in from_seven::VARIANTS {
                        let mut out = Stored::blank(&device, [64, 32], Rows)?;
                        from_seven(a.view(), b.view(), out.view_mut()).pin(variant).launch_with(&device, |_| (1,))?;
                        out.assert_is(&expected, (k, variant.to_string()));
                    }
                }
            }
        }
        Ok(())
    }

    fn leaving_with_loads_in_flight(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 256], 1), Matrix::random([256, 32], 2));
        let (left, right) = (a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            for stop in [0, 1, 4, 7, 99] {
                let mut out = Stored::blank(&device, [64, 32], Rows)?;
                leaves_early(left.view(), right.view(), &device.upload(&[stop])?, out.view_mut()).launch(&device, (1,))?;
                let before = a.map(|_, k, value| if k / 32 < stop as usize { value } else { 0.0 });
                out.assert_is(&before.times(&b), stop);
            }
        }
        Ok(())
    }

    fn a_load_waits_for_the_store_before_it(device: &Device) -> Result<(), Error> {
        let (w, start) = (Matrix::random([32, 32], 1), Matrix::random([8 * 32, 32], 2));
        let first = Matrix::from_fn([32, 32], |i, j| start.at(i, j));
        let step = |state: &Matrix| Some(state.times(&w).map(|_, _, sum| sum.clamp(-1.0, 1.0)));
        let blocks: Vec<_> = std::iter::successors(Some(first), step).take(8).collect();
        for device in each_lowering(device) {
            let mut states = start.on(&device, Rows)?;
            recurrence(w.on(&device, Rows)?.view(), states.view_mut()).launch(&device, (1,))?;
            states.assert_is(&Matrix::from_fn(start.shape, |i, j| blocks[i / 32].at(i % 32, j)), ());
        }
        Ok(())
    }

    fn early_loads_stay_between_the_stores_round_their_loop(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([64, 128], 1), Matrix::random([128, 32], 2));
        for device in each_lowering(device) {
            let (mut right, mut out) = (b.on(&device, Rows)?, Stored::blank(&device, [64, 32], Rows)?);
            between_stores(a.on(&device, Rows)?.view(), right.view_mut(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&b).map(|_, _, sum| -sum), "the product");
            right.assert_is(&Matrix::full(b.shape, 0.0), "the operand");
        }
        Ok(())
    }

    fn only_loads_that_the_program_makes_can_fault(device: &Device) -> Result<(), Error> {
        let (a, b) = (Matrix::random([96, 128], 1), Matrix::random([128, 32], 2));
        let (left, right) = (a.on(device, Rows)?, b.on(device, Rows)?);
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [96, 32], Rows)?;
            nested(left.view(), right.view(), 128, out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&b), ());

            let too_deep = nested(left.view(), right.view(), 160, out.view_mut()).launch(&device, (1,));
            let error = too_deep.and_then(|()| device.synchronize()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        }
        Ok(())
    }
}
