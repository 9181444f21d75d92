//! Faults: each is an error with its line, touches nothing outside the arguments, and leaves the
//! device usable.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

use crate::table::{assert_same, guard};

#[tile_fn]
fn checked_half(n: usize) -> usize {
    assert!(n % 2 == 0, "it is odd"); // line of 16
    n / 2
}

/// With `n` = 0 no case is a fault. `x` has 100 elements, `m` is 4 by 6 and `y` has 100.
#[tile_kernel]
fn mistakes(x: &[i32], m: &Tensor<i32, 2>, y: &mut [i32], case: u32, n: usize) {
    let (i, all) = (arange(64), y.tile([0], [64]));
    match case {
        0 => all.store(x.at(i + 36 + n).load()), // line of 0
        1 => y.at(i + 36 + n).store(1),          // line of 1
        2 => y.at(i - n).mask(i < 9).store(1),   // line of 2
        3 => y[0] = x[99 + n],                   // line of 3
        4 => y[99 + n] = 1,                      // line of 4
        5 => y[0] = y.at(i + 36 + n).atomic_add(1).reduce_sum(), // line of 5
        6 => all.store(m.at((0, i % 6 + n)).load()), // line of 6
        7 => all.store(m.index_axis(0, 3 + n).tile([0], [64]).load()), // line of 7
        8 => y.slice_axis(0, 90..100 + n).tile([0], [64]).store(1), // line of 8
        9 => y.slice_axis(0, 5 + n..5).tile([0], [64]).store(1), // line of 9
        10 => y.slice_axis(0, ..64).at(i + n).store(1), // line of 10
        11 => all.store(x.at(i).load().gather(0, i + n)), // line of 11
        12 => y[0] = 7 / (n == 0) as i32,        // line of 12
        13 => all.store(7 % ((i != 37) | (n == 0)).cast::<i32>()), // line of 13
        14 => all.store(i.div_ceil((n == 0) as usize).cast::<i32>()), // line of 14
        15 => assert!((i + n < 64).all(), "no good"), // line of 15
        16 => y[checked_half(n.min(1))] = 1,
        17 => assert_eq!(n, 0),           // line of 17
        18 if n > 0 => panic!("gave up"), // line of 18
        // Nothing uses these, and they are faults all the same.
        19 => {
            let _ = x.at(i + 36 + n).load(); // line of 19
        }
        20 => {
            let _ = 7 / (n == 0) as i32; // line of 20
        }
        _ => {}
    }
}

/// Sums `x[1 + i / 2]` for every third `i` in `start..end`.
#[tile_kernel]
fn strided_sum(x: &[i32], y: &mut [i32], start: usize, end: u32) {
    let mut total = 0;
    for i in (start..end as usize).step_by(3) {
        total += x[1 + i / 2]; // line of the loop
    }
    y[0] = total;
}

#[test]
fn a_loop_checks_its_indices_before_it_starts() {
    let cuda = strided_sum::VARIANTS[0].cuda();
    assert!(
        cuda.rfind("tk::report(launch, 1)").unwrap() < cuda.find("for (u64 i_").unwrap(),
        "{cuda}"
    );
}

fn line_of(mark: impl std::fmt::Display) -> u32 {
    let mark = format!("// line of {mark}");
    let line = include_str!("faults.rs").lines().position(|line| line.ends_with(&mark));
    line.expect("a line has this mark") as u32 + 1
}

/// A GPU reports a fault when it is next waited for.
fn fault_of(device: &Device, launched: Result<(), Error>) -> Error {
    launched.and_then(|()| device.synchronize()).expect_err("the launch has a fault")
}

/// What would fault does not run, and so must not be moved to where it does.
#[tile_kernel]
fn avoided(x: &[i32], y: &mut [i32], zero: usize) {
    let mut total = zeros::<i32>([64]);
    for _ in 0..zero {
        total += x.at(arange(64) + 1000).load() + x[1000] + 7 / zero as i32;
    }
    for start in (0..x.len()).step_by(64) {
        // The round after the last would be out of bounds.
        total += x.at(start + arange(64)).load();
        if zero > 0 {
            total += x.slice_axis(0, 1000..)[0] / zero as i32;
        }
    }
    total += x.at(arange(64) * usize::MAX).mask(arange(64) == 0).load();
    y.tile([0], [64]).store(total);
}

#[tile_kernel]
fn stuck(lock: &mut [u32], y: &mut [i32], culprit: usize, is_tile: u32) {
    while lock.at(0).atomic_compare_and_swap(0, 1) != 0 {}
    let past = if program_id(0) == culprit { y.len() } else { 0 };
    if is_tile == 1 {
        // Only one thread sees this fault, and a reduction then needs them all.
        let offsets = arange(256) % 4 + (arange(256) == 200).select(past, 0);
        let values = y.at(offsets).load(); // line of tile
        y[0] = values.reduce_max() + 1;
    } else {
        y[past] += 1; // line of scalar
    }
    lock.at(0).atomic_swap(0);
}

#[tile_kernel]
fn endless(x: &[i32], y: &mut [i32]) {
    let mut start = 0;
    loop {
        let values = x.at(start + arange(256)).load(); // line of search
        if (values == 1).any() {
            break;
        }
        start += 256;
    }
    y[0] = start as i32;
}

on_every_device! {
    fn a_loop_faults_only_if_an_iteration_would(device: &Device) -> Result<(), Error> {
        let (x, mut y) = (device.upload(&[1, 10, 100, 1000, 10000])?, device.zeros(1)?);
        for (start, end, total) in [(0, 9, 10110), (1, 8, 11010), (50, 50, 0), (usize::MAX, 0, 0)] {
            strided_sum(&x, &mut y, start, end).launch(device, (1,))?;
            assert_eq!(y.to_vec()?, [total]);
        }
        for (start, end) in [(0, 10), (2, 9)] {
            let error = fault_of(device, strided_sum(&x, &mut y, start, end).launch(device, (1,)));
            assert_eq!(error.location().map(|at| at.1), Some(line_of("the loop")), "{error}");
        }
        Ok(())
    }

    fn each_kind_has_its_line(device: &Device) -> Result<(), Error> {
        let (x, m) = (device.upload(&[1; 100])?, device.upload(&[1; 24])?);
        for case in 0..=20 {
            let (kind, text) = match case {
                0 | 3 | 19 => (ErrorKind::OutOfBounds, "`x`"),
                1 | 2 | 4 | 5 | 8..=10 => (ErrorKind::OutOfBounds, "`y`"),
                6 | 7 => (ErrorKind::OutOfBounds, "`m`"),
                11 => (ErrorKind::OutOfBounds, "gather"),
                12..=14 | 20 => (ErrorKind::DivisionByZero, "zero"),
                15 => (ErrorKind::Assertion, "no good"),
                16 => (ErrorKind::Assertion, "it is odd"),
                17 => (ErrorKind::Assertion, "n"),
                _ => (ErrorKind::Assertion, "gave up"),
            };
            // The larger ones wrap to nothing in 32 bits, or once multiplied by an element's size.
            for n in [1, 1 << 32, 1 << 62] {
                let mut y = device.upload(&[guard::<i32>(); 228])?;
                let mut launch = |n| {
                    mistakes(&x, m.view([4, 6])?, y.slice_mut(64..164)?, case, n)
                        .launch(device, (1,))
                };
                let error = fault_of(device, launch(n));
                assert_eq!(error.kind(), kind, "case {case}: {error}");
                assert_eq!(
                    error.location(),
                    Some((file!(), line_of(case))),
                    "case {case}: {error}"
                );
                let message = error.to_string();
                assert!(message.contains("mistakes") && message.contains(text), "{message}");

                launch(0)?;
                let y = y.to_vec()?;
                assert_same(case, &[&y[..64], &y[164..]].concat(), &[guard(); 128]);
            }
        }
        Ok(())
    }

    fn code_that_does_not_run_cannot_fault(device: &Device) -> Result<(), Error> {
        let mut y = device.zeros::<i32>(64)?;
        avoided(&device.upload(&[1; 192])?, &mut y, 0).launch(device, (1,))?;
        assert_eq!(y.to_vec()?, [&[4][..], &[3; 63]].concat());
        Ok(())
    }

    fn a_fault_under_a_lock_does_not_hang(device: &Device) -> Result<(), Error> {
        for (is_tile, mark) in [(0, "scalar"), (1, "tile")] {
            for culprit in [0, 5, 11] {
                let (mut lock, mut y) = (device.zeros::<u32>(1)?, device.zeros::<i32>(4)?);
                let launched = stuck(&mut lock, &mut y, culprit, is_tile).launch(device, (12,));
                assert_eq!(fault_of(device, launched).location(), Some((file!(), line_of(mark))));
            }
            let (mut lock, mut y) = (device.zeros::<u32>(1)?, device.zeros::<i32>(4)?);
            stuck(&mut lock, &mut y, 12, is_tile).launch(device, (12,))?;
            assert_eq!(y.to_vec()?, [12, 0, 0, 0]);
        }
        Ok(())
    }

    fn a_fault_ends_a_loop_that_has_no_other_end(device: &Device) -> Result<(), Error> {
        let (x, mut y) = (device.zeros::<i32>(1000)?, device.zeros::<i32>(1)?);
        let error = fault_of(device, endless(&x, &mut y).launch(device, (1,)));
        assert_eq!(error.location(), Some((file!(), line_of("search"))));
        Ok(())
    }
}
