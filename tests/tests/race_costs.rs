//! What the CPU device's race checks cost. This is a program of its own, for its allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::Command;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(bytes: isize) {
    let (held, peak) = HELD.get();
    HELD.set((held + bytes, peak.max(held + bytes)));
}

// SAFETY: `System` does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most bytes that `work` holds at once.
fn peak_of(work: impl FnOnce()) -> usize {
    let before = HELD.get().0;
    HELD.set((before, before));
    work();
    (HELD.get().1 - before) as usize
}

const CONTIGUOUS: u32 = 0;
#[tile_const]
const INTERLEAVED: u32 = 1;
#[tile_const]
const SCATTERED: u32 = 2;
const ORDERS: [u32; 3] = [CONTIGUOUS, INTERLEAVED, SCATTERED];

#[tile_const]
const STORE: u32 = 0;
#[tile_const]
const INCREMENT: u32 = 1;
#[tile_const]
const READ_ANY: u32 = 2;

/// This program's `N` of `len` positions, a power of two. Each position belongs to one program.
#[tile_fn]
fn share<const N: usize>(order: u32, len: usize) -> Tile<usize> {
    let (me, programs) = (program_id(0), num_programs(0));
    let positions =
        if order == INTERLEAVED { arange(N) * programs + me } else { me * N + arange(N) };
    if order == SCATTERED { shuffle(positions, len) } else { positions }
}

#[tile_fn]
fn shuffle(positions: Tile<usize>, len: usize) -> Tile<usize> {
    let mixed = (positions * 0x9e37_79b1) & (len - 1);
    ((mixed ^ (mixed >> 7)) * 0x85eb_ca6b) & (len - 1)
}

/// With `hands_over`, the last program to finish goes on to read everything.
#[tile_kernel(T = [u8, i32], N = exactly(each, [1, 256]))]
fn touch<T: Int, const N: usize>(
    x: &mut [T],
    done: &mut [usize],
    each: usize,
    order: u32,
    action: u32,
    hands_over: u32,
) {
    assert!(each * num_programs(0) == x.len());
    let place = x.at(share::<N>(order, x.len()));
    if action == STORE {
        place.store(T::ONE);
    } else if action == INCREMENT {
        place.store(place.load() + T::ONE);
    } else {
        let _shared = x.at(shuffle(share::<N>(order, x.len()), x.len()) / 2).load();
    }
    if hands_over == 1 && done.at(0).atomic_add(1) + 1 == num_programs(0) {
        for start in (0..x.len()).step_by(256) {
            done[1] += x.tile([start], [256]).load().cast::<usize>().reduce_sum();
            if action == READ_ANY {
                x.tile([start], [256]).store(T::ZERO);
            }
        }
    }
}

fn check_touch<T: Int>(len: usize, each: usize, order: u32, action: u32, hands_over: u32)
where
    touch: Supports<T>,
{
    let device = Device::cpu();
    let (mut x, mut done) = (device.upload(&vec![T::ONE; len]).unwrap(), device.zeros(2).unwrap());
    let peak = peak_of(|| {
        let call = touch(&mut x, &mut done, each, order, action, hands_over);
        call.launch(&device, (len / each,)).unwrap();
    });
    let case = format!("{}, {each} each, order {order}, action {action}", T::NAME);
    let ratio = peak as f64 / (len * size_of::<T>()) as f64;
    println!("{case}, hands over {hands_over}: {ratio:.2}");
    assert!(ratio <= 4.0, "{case}: {ratio:.2} times the buffer");
    let total = if action == INCREMENT { 2 * len } else { len };
    assert_eq!(done.to_vec().unwrap()[1], hands_over as usize * total, "{case}");
}

#[test]
fn tiles_of_any_pattern() {
    for order in ORDERS {
        for action in [STORE, INCREMENT, READ_ANY] {
            for hands_over in [0, 1] {
                check_touch::<u8>(1 << 16, 256, order, action, hands_over);
            }
        }
        check_touch::<i32>(1 << 14, 256, order, INCREMENT, 1);
    }
}

#[test]
fn a_program_for_each_element() {
    check_touch::<u8>(1 << 15, 1, SCATTERED, INCREMENT, 0);
    check_touch::<u8>(1 << 15, 1, SCATTERED, INCREMENT, 1);
    check_touch::<i32>(1 << 13, 1, SCATTERED, INCREMENT, 1);
}

/// Each program counts in bins all over, and the last one to finish may read them.
#[tile_kernel]
fn histogram(bins: &mut [u32], done: &mut [usize], is_relaxed: u32, hands_over: u32) {
    let place = bins.at(shuffle(program_id(0) * 256 + arange(256), 1 << 20) % bins.len());
    if is_relaxed == 1 {
        place.relaxed().atomic_add(1);
    } else {
        place.atomic_add(1);
    }
    if hands_over == 1 && done.at(0).atomic_add(1) + 1 == num_programs(0) {
        for start in (0..bins.len()).step_by(256) {
            done[1] += bins.tile([start], [256]).load().reduce_sum() as usize;
        }
    }
}

#[test]
fn many_atomics_on_each_element() -> Result<(), Error> {
    let device = Device::cpu();
    for [is_relaxed, hands_over] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
        let (mut bins, mut done) = (device.zeros(1 << 13)?, device.zeros(2)?);
        let call = histogram(&mut bins, &mut done, is_relaxed, hands_over);
        let peak = peak_of(|| call.launch(&device, (256,)).unwrap());
        assert!(peak <= 4 * (4 << 13), "{peak} bytes for {:?}", [is_relaxed, hands_over]);
        assert_eq!(done.to_vec()?[1], (hands_over as usize) << 16);
    }
    Ok(())
}

#[tile_kernel]
fn spaced(x: &mut [u8], step: usize) {
    x[program_id(0) * step % x.len()] += 1;
}

#[test]
fn a_few_elements_of_a_huge_buffer() -> Result<(), Error> {
    let device = Device::cpu();
    let mut x = device.zeros::<u8>(1 << 28)?;
    let peak = peak_of(|| spaced(&mut x, 1 << 24).launch(&device, (16,)).unwrap());
    assert!(peak < 64 << 10, "{peak} bytes");
    Ok(())
}

#[test]
fn contiguous_stores_take_a_fraction_of_their_buffer() -> Result<(), Error> {
    let device = Device::cpu();
    let (mut x, mut done) = (device.zeros::<i32>(1 << 18)?, device.zeros(2)?);
    let call = touch(&mut x, &mut done, 256, CONTIGUOUS, STORE, 0);
    let peak = peak_of(|| call.launch(&device, (1 << 10,)).unwrap());
    assert!(peak < (4 << 18) / 5, "{peak} bytes");
    Ok(())
}

#[test]
fn a_late_race_is_named_within_the_same_memory() -> Result<(), Error> {
    let (device, len) = (Device::cpu(), 1 << 16);
    let mut x = device.zeros::<u8>(len)?;
    let peak = peak_of(|| {
        let error = spaced(&mut x, 40_503).launch(&device, (len + 1,)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Race);
        let expected = "program (65536, 0, 0) reads an element of `x` that program (0, 0, 0) wrote";
        assert!(error.to_string().contains(expected), "{error}");
    });
    assert!(peak <= 4 * len, "{peak} bytes");
    assert_eq!(x.to_vec()?, vec![1; len]);
    Ok(())
}

/// The second program takes over the first one's bytes, but for one that is written too late.
#[tile_kernel]
fn late_byte(x: &mut [u8], turn: &mut [u32], late: usize) {
    if program_id(0) == 0 {
        x.tile([0], [2048]).store(1);
        turn.at(0).atomic_add(1);
        x[late] = 2;
    } else if turn.at(0).atomic_add(1) == 1 {
        x.tile([0], [2048]).store(3);
    }
}

#[test]
fn a_race_is_found_on_any_page_of_bytes() -> Result<(), Error> {
    let device = Device::cpu();
    for late in (0..=2048).step_by(256) {
        let (mut x, mut turn) = (device.zeros(2049)?, device.zeros(1)?);
        let outcome = late_byte(&mut x, &mut turn, late).launch(&device, (2,));
        assert_eq!(outcome.err().map(|e| e.kind()), (late < 2048).then_some(ErrorKind::Race));
    }
    Ok(())
}

/// The first three programs take turns, and the fourth races.
#[tile_kernel]
fn chatter(x: &mut [u32], turn: &mut [u32]) {
    println!("program {} starts", program_id(0));
    if program_id(0) < 3 {
        turn.at(0).atomic_add(1);
    }
    x[0] += 1;
    turn.at(0).atomic_add(1);
    println!("program {} ends", program_id(0));
}

#[test]
fn repeated_runs_print_once() -> Result<(), Error> {
    if std::env::var_os("CHATTER").is_some() {
        let device = Device::cpu();
        let outcome = chatter(&mut device.zeros(1)?, &mut device.zeros(1)?).launch(&device, (4,));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Race);
        return Ok(());
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output =
        child.args(["repeated_runs_print_once", "--quiet"]).env("CHATTER", "1").output().unwrap();
    assert!(output.status.success());
    let text = String::from_utf8(output.stdout).unwrap();
    let lines = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("program ")));
    assert_eq!(
        lines,
        ["0 starts", "0 ends", "1 starts", "1 ends", "2 starts", "2 ends", "3 starts"]
    );
    Ok(())
}
