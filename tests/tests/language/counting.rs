//! Loops whose range the compiler works out from their tests, at the edges of their types.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

/// How often each loop runs, the sum of its counters, and the last one.
#[tile_kernel]
fn counts(start: i32, end: i32, out: &mut [i64]) {
    let (mut i, mut rounds, mut sum) = (start, 0i64, 0i64);
    while i < end {
        (i, rounds, sum) = (i + 4, rounds + 1, sum + i as i64);
    }
    (out[0], out[1], out[2]) = (rounds, sum, i as i64);

    let (mut i, mut rounds, mut sum) = (start as i64, 0i64, 0i64);
    while end as i64 >= i {
        (i, rounds, sum) = (i + 3, rounds + 1, sum + i);
    }
    (out[3], out[4], out[5]) = (rounds, sum, i);
}

/// The counters that each loop does not skip, as bits.
#[tile_kernel]
fn skips(limit: usize, out: &mut [u32]) {
    let mut seen = [0u32; 4];
    for i in (1..20).step_by(3) {
        if i < limit {
            continue;
        }
        seen[0] |= 1 << i;
    }
    for i in (1..20).step_by(3) {
        if i < limit {
            break;
        }
        seen[1] |= 1 << i;
    }
    for i in 0..20 {
        if i * 3 + 2 <= limit {
            seen[2] |= 1 << i;
        }
    }
    for i in 0..20 {
        if i + limit < 10 {
            seen[3] |= 1 << i;
        }
    }
    (out[0], out[1], out[2], out[3]) = (seen[0], seen[1], seen[2], seen[3]);
}

#[test]
fn each_while_that_counts_is_a_for() {
    assert!(!counts::VARIANTS[0].cuda().contains("has_fault"));
}

on_every_device! {
    fn a_while_counts_as_it_is_written(device: &Device) -> Result<(), Error> {
        let (least, most) = (i32::MIN, i32::MAX);
        for (start, end) in [(0, 0), (0, 1), (0, 12), (-7, 5), (5, -7), (least, least + 9), (most - 8, most), (most, least)] {
            let mut out = device.zeros(6)?;
            counts(start, end, &mut out).launch(device, (1,))?;
            let expected = [(4, 0), (3, 1)].map(|(step, more)| {
                let all: Vec<i64> = (i64::from(start)..i64::from(end) + more).step_by(step).collect();
                [all.len() as i64, all.iter().sum(), i64::from(start) + (all.len() * step) as i64]
            });
            assert_eq!(out.to_vec()?, expected.concat(), "{start}..{end}");
        }
        // The CPU device would run this one for ever.
        if device.arch().is_some() {
            let outcome = counts(most - 9, most, &mut device.zeros(6)?).launch(device, (1,));
            let fault = outcome.and_then(|()| device.synchronize()).unwrap_err().to_string();
            assert!(fault.contains("never reach its end"), "{fault}");
        }
        Ok(())
    }

    fn a_loop_skips_what_its_test_says(device: &Device) -> Result<(), Error> {
        let bits = |counters: &mut dyn Iterator<Item = usize>| counters.map(|i| 1u32 << i).sum::<u32>();
        for limit in (0..23).chain([60, usize::MAX - 5, usize::MAX]) {
            let mut out = device.zeros(4)?;
            skips(limit, &mut out).launch(device, (1,))?;
            let expected = [
                bits(&mut (1..20).step_by(3).filter(|&i| i >= limit)),
                bits(&mut (1..20).step_by(3).take_while(|&i| i >= limit)),
                bits(&mut (0..20).filter(|i| i * 3 + 2 <= limit)),
                bits(&mut (0..20).filter(|&i| limit.wrapping_add(i) < 10)),
            ];
            assert_eq!(out.to_vec()?, expected, "{limit}");
        }
        Ok(())
    }
}
