//! The CPU device's race detector. `ordering.rs` has the patterns that it must accept.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};

const KERNEL_LINE: u32 = line!();
#[tile_kernel]
fn pair(x: &mut [i32], flag: &mut [u32], first: u32, signal: u32, second: u32, shift: usize) {
    // Program 0 acts and then signals; program 2 waits and then acts.
    if program_id(1) == 1 {
        return;
    }
    let is_first = program_id(1) == 0;
    if !is_first && signal & 2 != 0 {
        flag.at(0).atomic_add(1);
    } else if !is_first {
        flag.at(0).relaxed().atomic_add(1);
    }
    let place = x.tile([if is_first { 8 } else { shift }], [8]);
    match if is_first { first } else { second } {
        0 => x[32 + program_id(1)] = place.load().reduce_sum(),
        1 => place.store(1),
        _ => x[32 + program_id(1)] = place.relaxed().atomic_add(1).reduce_sum(),
    }
    if is_first && signal & 1 != 0 {
        flag.at(0).atomic_add(1);
    } else if is_first {
        flag.at(0).relaxed().atomic_add(1);
    }
}

const READ: u32 = 0;
const WRITE: u32 = 1;
const ATOMIC: u32 = 2;

fn run_pair(device: &Device, [first, signal, second]: [u32; 3], shift: usize) -> Result<(), Error> {
    let (mut x, mut flag) = (device.zeros::<i32>(40)?, device.zeros::<u32>(1)?);
    pair(&mut x, &mut flag, first, signal, second, shift).launch(device, (1, 3))
}

fn is_race(outcome: Result<(), Error>) -> bool {
    outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Race, "{error}")).is_err()
}

#[test]
fn accesses_race_unless_alike_apart_or_ordered() {
    let device = Device::cpu();
    for [first, signal, second, shift] in crate::samples::tabulate([3, 4, 3, 17], |index| index) {
        let actions @ [first, signal, second] = [first, signal, second].map(|i| i as u32);
        let conflict = !matches!((first, second), (READ, READ) | (ATOMIC, ATOMIC));
        let expected = conflict && (1..16).contains(&shift) && signal != 3;
        assert_eq!(is_race(run_pair(&device, actions, shift)), expected, "{actions:?} at {shift}");
    }
}

#[test]
fn the_report_names_both_programs_and_both_lines() {
    let error = run_pair(&Device::cpu(), [WRITE, 0, READ], 15).expect_err("they overlap");
    let (read_line, write_line) = (KERNEL_LINE + 15, KERNEL_LINE + 16);
    assert_eq!(error.location(), Some((file!(), read_line)));
    let rival = format!("of `x` that program (0, 0, 0) wrote at {}:{write_line}", file!());
    for part in ["`pair`", "program (0, 2, 0) reads", &rival] {
        assert!(error.to_string().contains(part), "{part} is not in: {error}");
    }
}

#[test]
fn checks_can_be_turned_off() -> Result<(), Error> {
    run_pair(&Device::cpu().with_race_checks(false), [WRITE, 0, WRITE], 8)
}

/// Each program but the last touches `x[0]`, and signals unless it is `silent`. The last writes.
#[tile_kernel]
fn crowd(x: &mut [i32], flags: &mut [u32], silent: usize, late: usize, is_atomic: u32) {
    let me = program_id(0);
    if me == num_programs(0) - 1 {
        flags.at((me - 1) % 2).atomic_add(1);
        x[0] = 1;
        return;
    }
    if me == late {
        flags.at(arange(2)).atomic_add(1);
    }
    x[1 + me] = if is_atomic == 1 { x.at(0).relaxed().atomic_add(1) } else { x[0] };
    if me != silent && me != late {
        // The order reaches the last program through both flags in turn.
        flags.at(me % 2).atomic_add(1);
        flags.at(1 - me % 2).atomic_add(1);
    }
}

#[test]
fn a_write_must_follow_every_earlier_access() -> Result<(), Error> {
    let device = Device::cpu();
    let (mut x, mut flags) = (device.zeros::<i32>(20_000)?, device.zeros::<u32>(2)?);
    let mut run = |programs: usize, silent, late, is_atomic| {
        is_race(crowd(&mut x, &mut flags, silent, late, is_atomic).launch(&device, (programs,)))
    };
    for is_atomic in [0, 1] {
        assert!(!run(20_000, !0, !0, is_atomic));
        for odd_one in 0..5 {
            assert!(run(6, odd_one, !0, is_atomic), "program {odd_one} never signals");
            assert!(run(6, !0, odd_one, is_atomic), "program {odd_one} signals too early");
        }
    }
    Ok(())
}

#[tile_fn]
fn total(x: &[i32]) -> i32 {
    x.tile([0], [4]).load().reduce_sum()
}

#[tile_kernel]
fn through_other_views(x: &mut Tensor<i32, 2>, row: usize) {
    if program_id(0) == 0 {
        x.index_axis(1, 2).slice_axis(0, ..3).tile([0], [4]).store(1);
    } else {
        x[[3, 3]] = total(x.index_axis(0, row));
    }
}

#[test]
fn views_of_one_element_race() -> Result<(), Error> {
    let device = Device::cpu();
    let mut x = device.zeros::<i32>(16)?;
    for row in 0..4 {
        let outcome = through_other_views(x.view_mut([4, 4])?, row).launch(&device, (2,));
        assert_eq!(is_race(outcome), row < 3, "row {row}");
    }
    Ok(())
}
