//! Reductions, of whole tiles and along axes.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, distinct, noise, small, tabulate};
use crate::table::{Table, put, put_matrix};

#[tile_kernel(configs = [
    (M = 1, N = 1, warps = 1),
    (M = 2, N = 4, warps = 8),
    (M = 1, N = 2048, warps = 4),
    (M = 256, N = 1, warps = 2),
    (M = 4, N = 256, warps = 8),
    (M = 32, N = 32, warps = 1),
    (M = 64, N = 16, warps = 4),
    (M = 16, N = 128, warps = 32),
])]
fn every_fold<const M: usize, const N: usize>(x: &[i32], out: &mut Tensor<i32, 2>, limit: i32) {
    let a = x.at(arange(M).insert_axis(1) * N + arange(N)).load();
    let (odd, coarse) = (a | 1, a >> 21);
    let whole = [
        a.reduce_sum(),
        odd.reduce_product(),
        a.reduce_max(),
        a.reduce_min(),
        coarse.reduce_argmax() as i32,
        coarse.reduce_argmin() as i32,
        (a > limit).any() as i32,
        (a <= limit).all() as i32,
        a.abs().reduce(|p, q| if p > q { p } else { q }),
        (a | a << 8 | a >> 3).reduce_and(),
        (a & 1 << (a & 31)).reduce_or(),
        a.reduce_xor(),
    ];
    #[unroll]
    for i in 0..12 {
        out[[0, i]] = whole[i];
    }
    #[unroll]
    for axis in 0..2 {
        let row = 1 + axis * 10;
        put(out, row, a.sum_axis(axis));
        put(out, row + 1, odd.product_axis(axis));
        put(out, row + 2, a.max_axis(axis));
        put(out, row + 3, a.min_axis(axis));
        put(out, row + 4, coarse.argmax_axis(axis).cast::<i32>());
        put(out, row + 5, coarse.argmin_axis(axis).cast::<i32>());
        put(out, row + 6, (a > limit).any_axis(axis).cast::<i32>());
        put(out, row + 7, (a <= limit).all_axis(axis).cast::<i32>());
        put(out, row + 8, a.abs().reduce_axis(axis, |p, q| p.max(q)));
        put_matrix(out, row + 9, a - a.max_axis(axis).insert_axis(axis));
    }
    // Each copy of a broadcast element counts, and no copy that a layout makes does.
    let row = x.at(arange(N)).load();
    put(out, 21, row.broadcast([M, N]).sum_axis(0));
    put(out, 22, row.broadcast([M, N]).sum_axis(1));
    put(out, 23, a.t().sum_axis(0) + full([M, N], 1).sum_axis(1));
    out[[24, 0]] = a.sum_axis(0).reduce_sum() - a.sum_axis(1).reduce_sum();
    out[[24, 1]] = arange(N).reduce_sum() as i32;
    out[[24, 2]] = coarse.t().reduce_argmax() as i32;
}

fn sum(line: &[i32]) -> i32 {
    line.iter().fold(0, |sum, &v| sum.wrapping_add(v))
}

/// The first position whose key is greatest.
fn first_best(line: &[i32], key: fn(i32) -> i32) -> i32 {
    (0..line.len()).rev().max_by_key(|&i| key(line[i])).expect("no tile is empty") as i32
}

const LIMIT: i32 = 8_000_000;

type Fold = fn(&[i32]) -> i32;

/// In the kernel's order.
const FOLDS: [(&str, Fold); 9] = [
    ("sum", sum),
    ("product", |line| line.iter().fold(1, |product, &v| product.wrapping_mul(v | 1))),
    ("max", |line| line.iter().copied().fold(i32::MIN, i32::max)),
    ("min", |line| line.iter().copied().fold(i32::MAX, i32::min)),
    ("argmax", |line| first_best(line, |v| v >> 21)),
    ("argmin", |line| first_best(line, |v| -(v >> 21))),
    ("any", |line| line.iter().any(|&v| v > LIMIT).into()),
    ("all", |line| line.iter().all(|&v| v <= LIMIT).into()),
    ("custom", |line| line.iter().map(|v| v.abs()).fold(0, i32::max)),
];

#[tile_kernel(T = [i8, u16, i64, u64, f16, bf16, f32, f64])]
fn typed_folds<T: Num>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let a = x.tile([0, 0], [16, 128]).load();
    put(out, 0, a.sum_axis(0));
    put(out, 1, a.sum_axis(1));
    put(out, 2, a.max_axis(1));
    put(out, 3, a.min_axis(0));
    put(out, 4, a.argmax_axis(1).cast::<T>());
    put(out, 5, (a == 9).select(a, 1).min(2).product_axis(0));
    out[[6, 0]] = a.reduce_sum();
    out[[6, 1]] = a.reduce_max();
    out[[6, 2]] = a.reduce_min();
}

/// The sums are whole numbers that `f32` holds and a half does not, so they show where it rounds.
fn check_typed_folds<T: Num>(device: &Device) -> Result<(), Error>
where
    typed_folds: Supports<T>,
{
    let whole: Vec<i64> = small(16 * 128, 50).into_iter().map(|v| (v + 25).into()).collect();
    let values: Vec<T> = whole.iter().map(|v| v.cast()).collect();
    let mut out = Table::new(device, 7, 128)?;
    typed_folds(device.upload(&values)?.view([16, 128])?, out.view()?).launch(device, (1,))?;

    let row = |i: usize| i * 128..(i + 1) * 128;
    let column = |j: usize| (j..16 * 128).step_by(128);
    let sum = |line: &mut dyn Iterator<Item = usize>| line.map(|i| whole[i]).sum::<i64>().cast();
    let best = |line: &mut dyn Iterator<Item = usize>, beats: fn(&T, &T) -> bool| {
        let first = |a: usize, b: usize| if beats(&values[b], &values[a]) { b } else { a };
        line.reduce(first).expect("no tile is empty")
    };
    let mut rows = out.read("16 by 128")?;
    rows.expect("sum_axis(0)", (0..128).map(|j| sum(&mut column(j))));
    rows.expect("sum_axis(1)", (0..16).map(|i| sum(&mut row(i))));
    rows.expect("max_axis(1)", (0..16).map(|i| values[best(&mut row(i), T::gt)]));
    rows.expect("min_axis(0)", (0..128).map(|j| values[best(&mut column(j), T::lt)]));
    rows.expect("argmax_axis(1)", (0..16).map(|i| (best(&mut row(i), T::gt) % 128).cast()));
    let nines = |j| column(j).filter(|&i| whole[i] == 9).count();
    rows.expect("product_axis(0)", (0..128).map(|j| (1 << nines(j)).cast()));
    let extreme = |beats| values[best(&mut (0..16 * 128), beats)];
    rows.expect("whole", [sum(&mut (0..16 * 128)), extreme(T::gt), extreme(T::lt)]);
    Ok(())
}

#[tile_kernel(configs = [
    (N = 4, warps = 1),
    (N = 4, warps = 4),
    (N = 4, warps = 8),
    (N = 4096, warps = 4),
])]
fn extremes<const N: usize>(x: &[f32], out: &mut Tensor<f32, 2>) {
    let a = x.tile([0], [N]).load_or(f32::NAN);
    out[[0, 0]] = a.reduce_argmax() as f32;
    out[[0, 1]] = a.reduce_argmin() as f32;
    out[[0, 2]] = a.reduce_max();
    out[[0, 3]] = a.reduce_min();
    out[[0, 4]] = x.tile([0], [N]).load().reduce_sum();
    put(out, 1, a.broadcast([2, N]).argmax_axis(1).cast::<f32>());
}

#[tile_kernel(configs = [(M = 2, N = 8, warps = 2), (M = 8, N = 512, warps = 4)])]
fn tuple_folds<const M: usize, const N: usize>(
    x: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
    modulus: u64,
) {
    let a = x.tile([0, 0], [M, N]).load();
    let counts = full([M, N], 1u32);
    let (mean, squares, count) = (a, zeros::<f32>([M, N]), counts).reduce_axis(1, |p, q| {
        let (count, gap) = (p.2 + q.2, q.0 - p.0);
        let share = q.2 as f32 / count as f32;
        (p.0 + gap * share, p.1 + q.1 + gap * gap * share * p.2 as f32, count)
    });
    put(out, 0, mean);
    put(out, 1, squares / count.cast::<f32>());

    let numbers = arange(M * N).reshape([M, N]);
    let (_, last) = (a.floor(), numbers)
        .reduce(|(p, i), (q, j)| if p > q || p == q && i > j { (p, i) } else { (q, j) });
    let residues = numbers.cast::<u64>() % (modulus - 1) + 1;
    let (product, low, high, any) = (residues, a.cast::<i8>(), a.cast::<f16>(), a > 3.5)
        .reduce(|p, q| (p.0 * q.0 % modulus, p.1.min(q.1), p.2.max(q.2), p.3 | q.3));
    let results = [last as f32, product as f32, low as f32, high.cast::<f32>(), any as u8 as f32];
    #[unroll]
    for i in 0..5 {
        out[[2, i]] = results[i];
    }
}

#[tile_kernel]
fn long_sum(x: &[f32], out: &mut Tensor<f32, 2>) {
    out[[0, 0]] = x.tile([0], [16384]).load().reduce_sum();
}

on_every_device! {
    fn each_fold_of_each_shape(device: &Device) -> Result<(), Error> {
        let values = distinct::<i32>(2048);
        let x = device.upload(&values)?;
        for variant in every_fold::VARIANTS {
            let [m, n] = constants(variant, ["M", "N"]);
            let mut out = Table::new(device, 25, (m * n).max(12))?;
            every_fold(&x, out.view()?, LIMIT).pin(variant).launch_with(device, |_| (1,))?;

            let (all, mut rows) = (&values[..m * n], out.read(variant)?);
            let bitwise = [
                all.iter().fold(!0, |bits, a| bits & (a | a << 8 | a >> 3)),
                all.iter().fold(0, |bits, a| bits | a & 1 << (a & 31)),
                all.iter().fold(0, |bits, a| bits ^ a),
            ];
            rows.expect("whole", FOLDS.map(|(_, fold)| fold(all)).into_iter().chain(bitwise));
            let columns = tabulate([n, m], |[j, i]| all[i * n + j]);
            for (axis, lines) in [columns.chunks(m), all.chunks(n)].into_iter().enumerate() {
                for (name, fold) in FOLDS {
                    rows.expect(&format!("{name} along {axis}"), lines.clone().map(fold));
                }
                let peaks: Vec<i32> = lines.map(FOLDS[2].1).collect();
                let below = |[i, j]: [usize; 2]| all[i * n + j] - peaks[[j, i][axis]];
                rows.expect("below the max", tabulate([m, n], below));
            }
            rows.expect("along a broadcast", all[..n].iter().map(|v| v.wrapping_mul(m as i32)));
            rows.expect("across a broadcast", vec![sum(&all[..n]); m]);
            rows.expect("of a t", all.chunks(n).map(|row| sum(row).wrapping_add(n as i32)));
            rows.expect("folds of folds", [0, (n * (n - 1) / 2) as i32, FOLDS[4].1(&columns)]);
        }
        Ok(())
    }

    fn integers_wrap(device: &Device) -> Result<(), Error> {
        check_typed_folds::<i8>(device)?;
        check_typed_folds::<u16>(device)?;
        check_typed_folds::<i64>(device)?;
        check_typed_folds::<u64>(device)
    }

    fn floats_round_once(device: &Device) -> Result<(), Error> {
        check_typed_folds::<f16>(device)?;
        check_typed_folds::<bf16>(device)?;
        check_typed_folds::<f32>(device)?;
        check_typed_folds::<f64>(device)
    }

    fn extremes_skip_nan_and_the_first_tie_wins(device: &Device) -> Result<(), Error> {
        const NAN: f32 = f32::NAN;
        const INF: f32 = f32::INFINITY;
        // Each row gives argmax, argmin, max, min and the sum.
        let short: [(&[f32], [f32; 5]); 7] = [
            (&[NAN, INF], [1., 1., INF, INF, NAN]),
            (&[INF, NAN], [0., 0., INF, INF, NAN]),
            (&[5., 9., 9., 1.], [1., 3., 9., 1., 24.]),
            (&[NAN, -INF, -INF], [1., 1., -INF, -INF, NAN]),
            (&[NAN, NAN, NAN], [0., 0., NAN, NAN, NAN]),
            (&[-0., 0., -0.], [0., 0., 0., -0., 0.]),
            (&[INF, -INF], [0., 1., INF, -INF, NAN]),
        ];
        let ties = tabulate([4000], |[i]| if i % 613 == 600 { 2.0 } else { -f32::from(i > 2222) });
        for variant in extremes::VARIANTS {
            let long = (&ties[..], [600., 2223., 2., -1., ties.iter().sum()]);
            let fits = |case: &(&[f32], _)| case.0.len() <= constants(variant, ["N"])[0];
            for (values, expected) in short.into_iter().chain([long]).filter(fits) {
                let mut out = Table::new(device, 2, 5)?;
                let x = device.upload(values)?;
                extremes(&x, out.view()?).pin(variant).launch_with(device, |_| (1,))?;
                let mut rows = out.read(format_args!("{variant}, from {:?}", &values[..2]))?;
                rows.expect("whole", expected);
                rows.expect("argmax_axis", [expected[0]; 2]);
            }
        }
        Ok(())
    }

    fn several_tiles_at_once(device: &Device) -> Result<(), Error> {
        let values = tabulate([8 * 512], |[i]| (noise(i) % 1024) as f32 / 128.0 - 4.0);
        let x = device.upload(&values)?;
        for variant in tuple_folds::VARIANTS {
            let [m, n] = constants(variant, ["M", "N"]);
            let mut out = Table::new(device, 3, 8)?;
            let launch = tuple_folds(x.view([8, 512])?, out.view()?, 1009).pin(variant);
            launch.launch_with(device, |_| (1,))?;

            let a = tabulate([m, n], |[i, j]| values[i * 512 + j]);
            let mean = |row: &[f32], power: &dyn Fn(f64) -> f64| {
                row.iter().map(|&v| power(v.into())).sum::<f64>() / n as f64
            };
            let variance = |row| mean(row, &|v| v * v) - mean(row, &|v| v).powi(2);
            let mut rows = out.read(variant)?;
            rows.expect_near("mean", a.chunks(n).map(|row| (mean(row, &|v| v), 1e-5)));
            rows.expect_near("variance", a.chunks(n).map(|row| (variance(row), 1e-4)));
            let last = (0..m * n).max_by_key(|&i| a[i].floor() as i32).expect("no tile is empty");
            let product = (0..m * n).fold(1, |product, i| product * (i % 1008 + 1) % 1009);
            let [low, high] = [f32::min, f32::max].map(|pick| a.iter().copied().fold(0.0, pick));
            rows.expect(
                "whole",
                [last as f32, product as f32, low.trunc(), high, (high > 3.5).into()],
            );
        }
        Ok(())
    }

    fn a_long_sum_is_accurate(device: &Device) -> Result<(), Error> {
        let values = tabulate([16000], |[i]| 0.1 + (noise(i) % 8) as f32);
        let mut out = Table::new(device, 1, 1)?;
        long_sum(&device.upload(&values)?, out.view()?).launch(device, (1,))?;
        let exact: f64 = values.iter().copied().map(f64::from).sum();
        out.read("16,000 terms")?.expect_near("sum", [(exact, exact * 1e-6)]);
        Ok(())
    }
}
