//! Code that tempts an optimiser to hoist, merge, reorder or drop what it must not.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{distinct, small, tabulate};
use crate::table::{Table, assert_same, put};

#[tile_kernel(warps = 2)]
fn invariants(x: &[i32], s: &mut [i32], out: &mut Tensor<i32, 2>, n: usize) {
    let a = x.tile([0], [256]).load();
    let (mut folded, mut scanned, mut reloaded) = (0, zeros::<i32>([256]), zeros::<i32>([256]));
    for i in 0..n {
        // The operands do not change, but the closures do.
        let extra = i as i32;
        folded += a.reduce(|p, q| p + q + extra);
        scanned += a.scan(0, |p, q| p + q + extra);
        // The address does not change, but what is there does.
        reloaded += s.tile([0], [256]).load() + s[7];
        s.tile([0], [256]).store(a + extra);
    }
    out[[0, 0]] = folded;
    put(out, 1, scanned);
    put(out, 2, reloaded);

    // These look alike, and differ in a closure, a mask, a fill or an effect.
    out[[3, 0]] = a.reduce(|p, q| p.max(q)) - a.reduce(|p, q| p.min(q));
    out[[3, 1]] = s.at(256).atomic_add(5) - s.at(256).atomic_add(5);
    let place = x.tile([0], [256]);
    let (low, high) = (place.mask(arange(256) < n), place.mask(arange(256) >= n));
    put(out, 4, low.load_or(1) * 100 + low.load_or(2) * 10 + high.load_or(1));
}

/// Values that grow by a fixed step can be computed from the loop's counter.
#[tile_kernel(warps = 1)]
fn inductions(x: &[i32], out: &mut Tensor<i32, 2>, start: usize, end: usize, step: usize) {
    let (mut offsets, mut total) = (arange(128), zeros::<i32>([128]));
    let (mut byte, mut down, mut pace, mut quadratic, mut sometimes) = (200u8, 5, 1, 0, 0);
    let mut real = 16_777_215.0f32;
    for i in (start..end).step_by(step) {
        total += x.at(offsets).clip().load() * byte as i32 + down;
        offsets += step;
        byte += 100;
        down -= 7;
        quadratic += pace;
        pace += 1;
        real += 1.0;
        if i % 2 == 0 {
            sometimes += 3;
        }
        if pace > 6 {
            break;
        }
    }
    put(out, 0, total + offsets.cast::<i32>());
    let scalars = [byte as i32, down, quadratic, sometimes, real as i32];
    #[unroll]
    for i in 0..5 {
        out[[1, i]] = scalars[i];
    }
}

/// Where rounds overlap, a thread reads what another wrote in the round before.
#[tile_kernel(STEP = tune([255, 256]), warps = 4)]
fn sliding<const STEP: usize>(s: &mut [i32], passes: usize) {
    for pass in 0..passes {
        for start in (pass..s.len()).step_by(STEP) {
            let place = s.tile([start], [256]);
            place.store(place.load() * 3 + arange(256).cast::<i32>());
        }
    }
}

/// Each comparison is decided by the ranges of its operands, but for a few values.
#[tile_kernel(warps = 1)]
fn ranges(x: &[i32], out: &mut Tensor<bool, 2>) {
    let v = x.tile([0], [64]).load();
    let byte = v.cast::<u8>();
    let nearly = [
        byte.cast::<i32>() < 255,
        byte + 1 > byte,
        v % 8 > -7,
        v.rem_euclid(8) < 7,
        (v & 7) + (v >> 3 & 7) < 14,
        v.abs() >= 0,
        v.min(9).max(0) * 238_609_295 >= 0,
        (v >> 28) > -8,
        v.clamp(9, 3) < 9,
        (byte.cast::<u32>() << 24).cast::<i32>() >= 0,
    ];
    #[unroll]
    for i in 0..10 {
        put(out, i, nearly[i]);
    }
}

on_every_device! {
    fn only_what_is_the_same_is_shared(device: &Device) -> Result<(), Error> {
        let a = small(256, 99);
        let x = device.upload(&a)?;
        for n in [0, 4] {
            let (mut s, mut out) = (device.zeros::<i32>(257)?, Table::new(device, 5, 256)?);
            invariants(&x, &mut s, out.view()?, n).launch(device, (1,))?;

            let mut rows = out.read(format_args!("n = {n}"))?;
            let rounds = || 0..n as i32;
            let upto =
                |j: usize| rounds().map(|i| a[..=j].iter().sum::<i32>() + i * j as i32).sum();
            rows.expect("a fold", [upto(255)]);
            rows.expect("a scan", (0..256).map(upto));
            let reloaded = |j: usize| rounds().skip(1).map(|i| a[j] + a[7] + 2 * (i - 1)).sum();
            rows.expect("a load", (0..256).map(reloaded));
            let [high, low] = [i32::max, i32::min].map(|pick| a.iter().copied().fold(a[0], pick));
            rows.expect("folds and atomics", [high - low, -5]);
            rows.expect("loads", (0..256).map(|j| if j < n { a[j] * 110 + 1 } else { 120 + a[j] }));
        }
        Ok(())
    }

    fn carried_values_step_as_written(device: &Device) -> Result<(), Error> {
        let values = small(200, 99);
        let x = device.upload(&values)?;
        for (start, end, step) in [(5, 5, 1), (3, 14, 3), (8, 900, 16), (!0 - 9, !0, 4)] {
            let mut out = Table::new(device, 2, 128)?;
            inductions(&x, out.view()?, start, end, step).launch(device, (1,))?;

            let counters: Vec<usize> = (start..end).step_by(step).take(6).collect();
            let (n, byte) = (counters.len(), |round: usize| (200 + 100 * round as i32) % 256);
            let term = |j: usize, round: usize| {
                values.get(j + round * step).unwrap_or(&0) * byte(round) + 5 - 7 * round as i32
            };
            let total = |j| (0..n).map(|round| term(j, round)).sum::<i32>() + (j + n * step) as i32;
            let mut rows = out.read(format_args!("{start}..{end} by {step}"))?;
            rows.expect("tiles", (0..128).map(total));
            let evens = counters.iter().filter(|&i| i % 2 == 0).count() as i32;
            let (count, real) = (n as i32, 16_777_215 + i32::from(n > 0));
            rows.expect("scalars", [byte(n), 5 - 7 * count, (1..=count).sum(), 3 * evens, real]);
        }
        Ok(())
    }

    fn rounds_that_overlap_stay_in_order(device: &Device) -> Result<(), Error> {
        for step in [255, 256] {
            let mut expected = small(1500, 99);
            let mut s = device.upload(&expected)?;
            sliding(&mut s, 3).pin_config(&[("STEP", step)]).launch_with(device, |_| (1,))?;
            for start in (0..3).flat_map(|pass| (pass..1500).step_by(step)) {
                expected[start..].iter_mut().zip(0..256).for_each(|(v, j)| *v = *v * 3 + j);
            }
            assert_same(format_args!("a step of {step}"), &s.to_vec()?, &expected);
        }
        Ok(())
    }

    fn ranges_include_their_ends(device: &Device) -> Result<(), Error> {
        let (edges, others) = ([255, -1, -7, 63, 9, 0, i32::MIN, i32::MAX], distinct::<i32>(64));
        let v = tabulate([64], |[i]| *edges.get(i).unwrap_or(&others[i]));
        let mut out = Table::new(device, 10, 64)?;
        ranges(&device.upload(&v)?, out.view()?).launch(device, (1,))?;

        let references: [fn(i32) -> bool; 10] = [
            |v| v & 255 != 255,
            |v| v & 255 != 255,
            |v| v % 8 != -7,
            |v| v & 7 != 7,
            |v| v & 63 != 63,
            |v| v != i32::MIN,
            |v| v < 9,
            |v| v >= -7 << 28,
            |v| v >= 9,
            |v| v & 128 == 0,
        ];
        let mut rows = out.read("ranges")?;
        for (i, reference) in references.into_iter().enumerate() {
            rows.expect(&format!("comparison {i}"), v.iter().copied().map(reference));
        }
        Ok(())
    }
}
