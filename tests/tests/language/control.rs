//! Control flow. Each body here is compiled twice: as a kernel, and as ordinary Rust, which is then
//! the reference.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, small, tabulate};
use crate::table::{Table, assert_same, guard, put, put_matrix};

/// Makes a kernel in which program `n` fills row `n`, and the same as a function of `n` and a row.
macro_rules! kernel_and_reference {
    ($kernel:ident, $reference:ident, |$n:ident, $out:ident| { $($body:tt)* }) => {
        #[tile_kernel]
        fn $kernel(table: &mut Tensor<i64, 2>) {
            let ($n, $out) = (program_id(0) as i64, table.index_axis(0, program_id(0)));
            $($body)*
        }

        #[allow(clippy::mut_range_bound, reason = "one test is of just that")]
        fn $reference($n: i64, $out: &mut [i64]) {
            $($body)*
        }
    };
}

kernel_and_reference!(ranges, ranges_in_rust, |n, out| {
    // The order of the steps shows in a hash of them.
    let mut hash = 0;
    for i in -3..n - 5 {
        hash = (hash * 31 + i) % 1_000_003;
    }
    out[0] = hash;
    for i in (-3..=n - 5).step_by(3) {
        hash = (hash * 31 + i) % 1_000_003;
    }
    out[1] = hash;
    for i in (2..n as usize).rev() {
        hash = (hash * 31 + i as i64) % 1_000_003;
    }
    out[2] = hash;
    for i in (1..n as i32).step_by(4).rev() {
        hash = (hash * 31 + i as i64) % 1_000_003;
    }
    out[3] = hash;
    for i in (0..=n as u32).rev().step_by(n as usize / 3 + 1) {
        hash = (hash * 31 + i as i64) % 1_000_003;
    }
    out[4] = hash;

    // No counter overflows at the end of its type.
    let mut count = 0;
    for i in 250 - n as u8..=255 {
        count += i as i64;
    }
    for _ in (usize::MAX - n as usize..usize::MAX).step_by(7) {
        count += 1000;
    }
    for _ in (i64::MIN + n..i64::MAX).step_by(1 << 62) {
        count += 100_000;
    }
    for i in (i8::MIN..=n as i8 + 100).step_by(100) {
        count += i as i64;
    }
    for _ in u64::MAX - n as u64..=u64::MAX {
        count += 1_000_000;
    }
    out[5] = count;

    // The bounds are read once.
    let mut end = n;
    for i in 0..end {
        end += i;
    }
    out[6] = end;
});

kernel_and_reference!(exits, exits_in_rust, |n, out| {
    let (mut value, mut steps) = (n + 1, 0);
    while value != 1 && steps < 15 {
        value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
        steps += 1;
    }
    out[0] = value * 100 + steps;

    let (mut a, mut b) = (0, 1);
    out[1] = loop {
        (a, b) = (b, a + b);
        if a % 2 == 0 {
            continue;
        }
        if a > n * n {
            break a - b;
        }
    };

    let mut total = 0;
    'rows: for i in 0..n {
        for j in 0..i {
            if j == 4 {
                continue 'rows;
            } else if i * j == 21 {
                total += 5000;
                break 'rows;
            } else if (i + j) % 5 == 0 {
                break;
            }
            total += i * j;
        }
        total += 100;
    }
    out[2] = total;

    out[3] = 'search: {
        for divisor in 2..n {
            if n % divisor == 0 {
                break 'search divisor;
            }
        }
        -1
    };

    // Carried values change places all at once.
    let (mut x, mut y, mut z) = (1, 2, 3);
    for _ in 0..n {
        (x, y, z) = (y, z, x);
    }
    out[4] = x * 100 + y * 10 + z;

    if n % 4 == 3 {
        return;
    }
    out[5] = 1;
    for i in 0..8 {
        out[6] = i;
        if i * 3 == n {
            return;
        }
    }
    out[7] = 2;
});

kernel_and_reference!(branches, branches_in_rust, |n, out| {
    out[0] = match n {
        0 => 10,
        1 | 3 => 20,
        4..=7 => 30,
        8..12 if n % 2 == 0 => 40,
        other => -other,
    };
    out[1] = match (n % 2 == 0, n % 3) {
        (true, 0) => 1,
        (false, 0) => 2,
        (_, rest) => 10 * rest,
    };
    let (low, high) = if n < 5 {
        (n, 5)
    } else if n < 9 {
        (5, n)
    } else {
        (0, 0)
    };
    out[2] = low * 100 + high;

    // The right sides would divide by zero.
    out[3] = (n != 0 && 12 / n > 2) as i64 + 2 * (n == 3 || 12 % (n - 3) == 0) as i64;
    let mut effects = 0;
    if n > 2 && {
        effects += 1;
        n % 2 == 0
    } || {
        effects += 10;
        n == 1
    } {
        effects += 100;
    }
    out[4] = effects;

    let mut late = n * 2;
    if n % 2 == 1 {
        let n = n * 1000;
        late = n + 1;
    }
    out[5] = late + n;

    let mut pair = (n, [1, 2, 3]);
    if n > 6 {
        pair.1[1] += pair.0;
        pair.0 = 0;
    }
    let (first, [_, second, third]) = pair;
    out[6] = first * 10_000 + second * 10 + third;

    // An operand keeps the value that it had before the next was evaluated.
    let mut v = n;
    out[7] = v - {
        v += 5;
        v * 2
    };
});

fn check_scalars(
    device: &Device,
    launch: impl FnOnce(tile_kernel::ViewMut<'_, i64, 2>, usize) -> Result<(), Error>,
    reference: fn(i64, &mut [i64]),
) -> Result<(), Error> {
    let mut out = Table::new(device, 20, 8)?;
    launch(out.view()?, 20)?;
    let mut rows = out.read("scalars")?;
    for n in 0..20 {
        let mut expected = [guard(); 8];
        reference(n, &mut expected);
        rows.expect(&format!("n = {n}"), expected);
    }
    Ok(())
}

#[tile_kernel(configs = [(N = 2, warps = 2), (N = 16, warps = 1), (N = 32, warps = 4)])]
fn carried_tiles<const N: usize>(x: &Tensor<i32, 2>, out: &mut Tensor<i32, 2>, n: usize) {
    let start = x.tile([0, 0], [N, N]).load();

    // The carried tile comes round in another layout.
    let (mut a, mut b) = (start, full([N, N], 1));
    for i in 0..n {
        (a, b) = (b.t() + i as i32, a);
    }
    put_matrix(out, 0, a);
    put_matrix(out, 1, b);

    // Each arm has another layout.
    let picked = match n % 3 {
        0 => start.t(),
        1 => start.sum_axis(1).broadcast([N, N]),
        _ => zeros::<i32>([N, N]),
    };
    put_matrix(out, 2, picked);

    // The exit depends on a reduction.
    let (mut halved, mut steps) = (start.abs() << n, 0);
    while (halved > 3).any() {
        halved /= 2;
        steps += 1;
    }
    put_matrix(out, 3, halved + steps * 10);

    // Offsets, a mask and a running maximum are carried, and some rounds are skipped.
    let (mut columns, mut is_live, mut peak) = (arange(N), full([N], true), full([N], i32::MIN));
    for row in 0..n {
        columns += 3;
        if row == 2 {
            continue;
        }
        let values = x.at((row, columns)).mask(is_live).clip().load_or(-99);
        peak = peak.max(values);
        is_live &= values != 0;
        if values.reduce_sum() == -99 * N as i32 {
            break;
        }
    }
    put(out, 4, peak + columns.cast::<i32>() * 1000);

    if start.reduce_sum() % 2 == n as i32 % 2 {
        return;
    }
    put(out, 5, start.max_axis(0));
}

#[tile_kernel]
fn carried_views(x: &[i32], y: &mut [i32], n: usize) {
    let mut rest = x;
    let mut total = zeros::<i32>([8]);
    while rest.len() >= n {
        total += rest.slice_axis(0, ..n).tile([0], [8]).load();
        rest = rest.slice_axis(0, n..);
    }
    let half = if n % 2 == 0 { y.slice_axis(0, ..8) } else { y.slice_axis(0, 8..) };
    half.tile([0], [8]).store(total);
}

#[tile_kernel(N = exactly(out.dim(1), [16, 32]))]
fn at_compile_time<const N: usize>(out: &mut Tensor<u32, 2>) {
    const HALF: usize = N / 2;
    const { assert!(HALF >= 8) };
    let side = if N > 16 { HALF / 4 } else { HALF };
    put(out, 0, arange(side).cast::<u32>());
    // The other side has no valid shape.
    if N == 32 {
        put(out, 1, arange(N - 24).cast::<u32>());
    } else {
        put(out, 1, arange(N - 12).cast::<u32>());
    }
    let mut total = 0;
    #[unroll]
    for bits in (0..4).rev() {
        total = total * 100 + arange(1 << bits).reduce_sum() as u32;
    }
    out[[2, 0]] = total;
}

#[tile_kernel]
fn positions(out: &mut Tensor<u32, 3>) {
    let size = num_programs(0) * 100 + num_programs(1) * 10 + num_programs(2);
    let id = program_id(0) * 100 + program_id(1) * 10 + program_id(2);
    out[[program_id(2), program_id(1), program_id(0)]] += (size * 1000 + id) as u32;
}

#[tile_kernel]
fn skipped_branches(x: &mut [i32], steps: i32, period: Option<i32>) {
    let mut tile = x.tile([0], [64]).load();
    for step in 0..steps {
        if step % 2 == 1 {
            tile += 1;
        }
        if step % 3 != 0 {
            tile *= 2;
        }
        if let Some(period) = period {
            if step & period == 0 {
                tile -= 5;
            }
        }
    }
    x.tile([0], [64]).store(tile);
}

on_every_device! {
    fn each_of_a_run_of_branches_is_taken_alone(device: &Device) -> Result<(), Error> {
        for period in [None, Some(4)] {
            let values = small(64, 7);
            let mut x = device.upload(&values)?;
            skipped_branches(&mut x, 13, period).launch(device, (1,))?;
            let step = |value: i32, step: i32| {
                let less = if period.is_some_and(|period| step & period == 0) { 5 } else { 0 };
                (value + step % 2) * if step % 3 != 0 { 2 } else { 1 } - less
            };
            let expected: Vec<i32> = values.iter().map(|&value| (0..13).fold(value, step)).collect();
            assert_same("values", &x.to_vec()?, &expected);
        }
        Ok(())
    }

    fn ranges_count_as_in_rust(device: &Device) -> Result<(), Error> {
        check_scalars(device, |out, rows| ranges(out).launch(device, (rows,)), ranges_in_rust)
    }

    fn loops_exit_as_in_rust(device: &Device) -> Result<(), Error> {
        check_scalars(device, |out, rows| exits(out).launch(device, (rows,)), exits_in_rust)
    }

    fn branches_choose_as_in_rust(device: &Device) -> Result<(), Error> {
        check_scalars(device, |out, rows| branches(out).launch(device, (rows,)), branches_in_rust)
    }

    fn tiles_cross_loops_and_branches(device: &Device) -> Result<(), Error> {
        let values = small(32 * 32, 5);
        let x = device.upload(&values)?;
        let cases = carried_tiles::VARIANTS.iter().flat_map(|v| [0, 1, 2, 5, 13].map(|n| (v, n)));
        for (variant, n) in cases {
            let [side] = constants(variant, ["N"]);
            let mut out = Table::new(device, 6, side * side)?;
            let launch = carried_tiles(x.view([32, 32])?, out.view()?, n).pin(variant);
            launch.launch_with(device, |_| (1,))?;

            let mut rows = out.read(format_args!("{variant}, n = {n}"))?;
            let start = tabulate([side; 2], |[i, j]| values[i * 32 + j]);
            let turn = |a: &[i32], add: i32| tabulate([side; 2], |[i, j]| a[j * side + i] + add);
            let first = (start.clone(), vec![1; side * side]);
            let (a, b) = (0..n).fold(first, |(a, b), i| (turn(&b, i as i32), a));
            rows.expect("a", a);
            rows.expect("b", b);

            let sums: Vec<i32> = start.chunks(side).map(|row| row.iter().sum()).collect();
            let arms = [turn(&start, 0), sums.repeat(side), vec![0; side * side]];
            rows.expect("match", arms[n % 3].clone());

            let largest = start.iter().map(|v| v.abs() << n).fold(0, i32::max);
            let steps = (0..32).take_while(|steps| largest >> steps > 3).count() as i32;
            rows.expect("while", start.iter().map(|v| (v.abs() << n >> steps) + steps * 10));

            let (mut shift, mut is_live, mut peak) = (0, vec![true; side], vec![i32::MIN; side]);
            for row in 0..n {
                shift += 3;
                if row == 2 {
                    continue;
                }
                let is_read = |j: usize| is_live[j] && j + shift < 32;
                let read =
                    tabulate(
                        [side],
                        |[j]| if is_read(j) { values[row * 32 + j + shift] } else { -99 },
                    );
                peak = tabulate([side], |[j]| peak[j].max(read[j]));
                is_live = tabulate([side], |[j]| is_live[j] && read[j] != 0);
                if read.iter().all(|&v| v == -99) {
                    break;
                }
            }
            rows.expect("for", (0..side).map(|j| peak[j] + (j + shift) as i32 * 1000));

            let has_returned = sums.iter().sum::<i32>() % 2 == n as i32 % 2;
            let peak = |j: usize| start[j..].iter().step_by(side).copied().fold(i32::MIN, i32::max);
            rows.expect("return", (0..if has_returned { 0 } else { side }).map(peak));
        }
        Ok(())
    }

    fn views_cross_loops_and_branches(device: &Device) -> Result<(), Error> {
        let values = small(40, 100);
        let (x, mut y) = (device.upload(&values)?, device.zeros::<i32>(16)?);
        let mut expected = Vec::new();
        for n in [6, 7] {
            carried_views(&x, &mut y, n).launch(device, (1,))?;
            let sum = |j| values.chunks_exact(n).filter_map(|chunk| chunk.get(j)).sum::<i32>();
            expected.extend((0..8).map(sum));
        }
        assert_same("sums of chunks", &y.to_vec()?, &expected);
        Ok(())
    }

    fn constants_choose_shapes(device: &Device) -> Result<(), Error> {
        for (width, first, second) in [(15, 8, 4), (31, 4, 8)] {
            let mut out = Table::new(device, 3, width)?;
            at_compile_time(out.view()?).launch(device, (1,))?;
            let mut rows = out.read(width)?;
            rows.expect("a constant `let`", 0..first);
            rows.expect("a constant `if`", 0..second);
            rows.expect("an unrolled loop", [28_060_100]);
        }
        Ok(())
    }

    fn each_program_of_a_grid_runs_once(device: &Device) -> Result<(), Error> {
        let mut out = device.zeros::<u32>(3 * 2 * 5)?;
        positions(out.view_mut([3, 2, 5])?).launch(device, (5, 2, 3))?;
        let expected = tabulate([3, 2, 5], |[z, y, x]| (523_000 + x * 100 + y * 10 + z) as u32);
        assert_same("ids", &out.to_vec()?, &expected);
        Ok(())
    }
}
