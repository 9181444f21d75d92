//! Each kind of operation on sides that are split into pieces, padded, or both.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_tests::on_every_device;

use crate::table::{Table, assert_same, put, put_matrix};

/// Faults on the zeros that padding may hold.
#[tile_fn]
fn lesser(a: i32, b: i32) -> i32 {
    assert!(a != 0 && b != 0);
    if a < b { a } else { b }
}

// 3 is padded, 48 is split, and 37 and 100 are both.
#[tile_kernel(configs = [(M = 3, N = 100, warps = 2), (M = 37, N = 48, warps = 4)])]
fn folds<const M: usize, const N: usize>(x: &Tensor<i32, 2>, out: &mut Tensor<i32, 2>) {
    let a = x.at((arange(M).insert_axis(1), arange(N))).load();
    put(out, 0, a.sum_axis(1));
    put(out, 1, a.cast::<f32>().max_axis(0).cast::<i32>());
    put(out, 2, a.argmax_axis(1).cast::<i32>());
    put(out, 3, a.reduce_axis(1, |a, b| lesser(a, b)));
    put_matrix(out, 4, a.cumsum(1));
    put_matrix(out, 5, a.scan_rev(1, |a, b| lesser(a, b)));
    put_matrix(out, 6, (a, a).scan_rev(0, |(a, b), (c, d)| (a * c, b * c + d)).1);
    put_matrix(out, 7, 1000 / a);
    out[[8, 0]] = a.reduce_product();
    out[[8, 1]] = a.reduce_argmin() as i32;
    out[[8, 2]] = a.reduce(|a, b| lesser(a, b));
    out[[8, 3]] = (a < 0).all() as i32;
}

#[tile_kernel(configs = [(M = 5, N = 100, warps = 2), (M = 80, N = 6, warps = 4)])]
fn moves<const M: usize, const N: usize>(x: &Tensor<i16, 2>, out: &mut Tensor<i16, 2>) {
    let a = x.tile([0, 0], [M, N]).load();
    put_matrix(out, 0, a.t());
    put_matrix(out, 1, a.reshape([N, M]));
    put_matrix(out, 2, a.flip(1));
    put_matrix(out, 3, a.gather(1, arange(N + 33) * 7 % N));
    let (even, odd) = a.reshape([M, N / 2, 2]).split();
    put_matrix(out, 4, odd.join(even).reshape([M, N]));
    let mut total = a;
    for i in 0..x.dim(0) - M + 2 {
        total = if i == 1 { total * 2 } else { total + a };
    }
    put_matrix(out, 5, total);
}

/// What lies beside the operands, and what the padding computes to, is NaN.
#[tile_kernel(configs = [(M = 64, N = 176, K = 96, warps = 4), (M = 7, N = 40, K = 37, warps = 2)])]
fn product<const M: usize, const N: usize, const K: usize>(
    a: &Tensor<f16, 2>,
    b: &Tensor<f16, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let (a, b) = (a.tile([0, 0], [M, K]).load(), b.tile([0, 0], [K, N]).load());
    out.tile([0, 0], [M, N]).store(dot(a * a / a, b));
}

#[tile_kernel(warps = 1)]
fn effects(counts: &mut [u32], old: &mut [u32], divisors: &[u32]) {
    let before = counts.at(arange(37) % 5).atomic_add(1);
    old.tile([0], [37]).store(before / divisors.at(arange(37)).load_or(1));
}

#[tile_kernel(warps = 4)]
fn centre(x: &[f16], out: &mut [f32]) {
    let row = x.tile([0], [5120]).load().cast::<f32>();
    out.tile([0], [5120]).store(row - row.reduce_sum());
}

#[test]
fn the_threads_meet_once_for_all_pieces() {
    let cuda = centre::VARIANTS[0].cuda();
    let body = &cuda[cuda.find("extern \"C\"").unwrap()..];
    let counts = ["shuffle_xor", "tk::barrier()"].map(|text| body.matches(text).count());
    assert_eq!(counts, [1, 1], "{body}");
}

fn matrix<T>(m: usize, n: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..m * n).map(|i| element(i / n, i % n)).collect()
}

on_every_device! {
    fn folds_pass_over_padding(device: &Device) -> Result<(), Error> {
        for (m, n) in [(3, 100), (37, 48)] {
            // Each is odd and negative, so a stray zero would show.
            let x = |i: usize, j: usize| -1 - 2 * ((i * 31 + j * j * 7 + 5) % 61) as i32;
            let all = matrix(m, n, x);
            let (input, mut table) = (device.upload(&all)?, Table::new(device, 9, m * n)?);
            folds(input.view([m, n])?, table.view()?)
                .pin_config(&[("M", m)])
                .launch_with(device, |_| (1,))?;
            let mut rows = table.read(format!("{m} by {n}"))?;
            let row = |i: usize| &all[i * n..][..n];
            let least = |values: &[i32]| *values.iter().min().unwrap();
            let first = |values: &[i32], best| values.iter().position(|&v| v == best).unwrap() as i32;
            rows.expect("sums", (0..m).map(|i| row(i).iter().sum()));
            rows.expect("maxima", (0..n).map(|j| (0..m).map(|i| x(i, j)).max().unwrap()));
            rows.expect("argmax", (0..m).map(|i| first(row(i), *row(i).iter().max().unwrap())));
            rows.expect("a combiner that asserts", (0..m).map(|i| least(row(i))));
            rows.expect("cumsum", matrix(m, n, |i, j| row(i)[..=j].iter().sum()));
            rows.expect("a scan that asserts", matrix(m, n, |i, j| least(&row(i)[j..])));
            let step = |state: i32, value: i32| state.wrapping_mul(value).wrapping_add(value);
            rows.expect("a recurrence", matrix(m, n, |i, j| (i..m).rev().map(|i| x(i, j)).fold(0, step)));
            rows.expect("quotients", all.iter().map(|value| 1000 / value));
            let product = all.iter().fold(1i32, |product, &value| product.wrapping_mul(value));
            rows.expect("scalars", [product, first(&all, least(&all)), least(&all), 1]);
        }
        Ok(())
    }

    fn elements_move_between_pieces(device: &Device) -> Result<(), Error> {
        for (m, n) in [(5, 100), (80, 6)] {
            let x = |i: usize, j: usize| (i * n + j) as i16;
            let input = device.upload(&matrix(m, n, x))?;
            let mut table = Table::new(device, 6, m * (n + 33))?;
            moves(input.view([m, n])?, table.view()?)
                .pin_config(&[("M", m)])
                .launch_with(device, |_| (1,))?;
            let mut rows = table.read(format!("{m} by {n}"))?;
            rows.expect("t", matrix(n, m, |j, i| x(i, j)));
            rows.expect("reshape", matrix(m, n, x));
            rows.expect("flip", matrix(m, n, |i, j| x(i, n - 1 - j)));
            rows.expect("gather", matrix(m, n + 33, |i, j| x(i, j * 7 % n)));
            rows.expect("split and join", matrix(m, n, |i, j| x(i, j ^ 1)));
            rows.expect("a loop", matrix(m, n, |i, j| x(i, j) * 4));
        }
        Ok(())
    }

    fn products_add_nothing_for_padding(device: &Device) -> Result<(), Error> {
        const SIDE: usize = 192;
        for (m, n, k) in [(64, 176, 96), (7, 40, 37)] {
            let (a, b) = (|i, j| (1 + (i + 2 * j) % 5) as f32, |i, j| ((3 * i + j) % 7) as f32 - 3.0);
            let within = |rows, columns, element: &dyn Fn(usize, usize) -> f32| {
                matrix(SIDE, SIDE, |i, j| if i < rows && j < columns { element(i, j) } else { f32::NAN })
            };
            let halves = |values: Vec<f32>| device.upload(&Vec::from_iter(values.into_iter().map(f16::from_f32)));
            let (left, right) = (halves(within(m, k, &a))?, halves(within(k, n, &b))?);
            let (mut out, shape) = (device.upload(&[f32::NAN; SIDE * SIDE])?, [SIDE; 2]);
            product(left.view(shape)?, right.view(shape)?, out.view_mut(shape)?)
                .pin_config(&[("M", m)])
                .launch_with(device, |_| (1,))?;
            let expected = within(m, n, &|i, j| (0..k).fold(0.0, |sum, l| sum + a(i, l) * b(l, j)));
            assert_same(format_args!("{m} by {n} by {k}"), &out.to_vec()?, &expected);
        }
        Ok(())
    }

    fn only_real_elements_have_effects(device: &Device) -> Result<(), Error> {
        let (mut counts, mut old, mut divisors) = (device.zeros(5)?, device.zeros(64)?, vec![1; 37]);
        effects(&mut counts, &mut old, &device.upload(&divisors)?).launch(device, (1,))?;
        assert_eq!(counts.to_vec()?, [8, 8, 7, 7, 7]);
        assert_eq!(old.to_vec()?.iter().sum::<u32>(), 2 * 28 + 3 * 21);

        divisors[36] = 0;
        for (len, kind) in [(37, ErrorKind::DivisionByZero), (36, ErrorKind::OutOfBounds)] {
            let (mut counts, mut old) = (device.zeros(5)?, device.zeros(64)?);
            let launched = effects(&mut counts, &mut old, &device.upload(&divisors[..len])?).launch(device, (1,));
            assert_eq!(launched.and_then(|()| device.synchronize()).unwrap_err().kind(), kind);
        }
        Ok(())
    }
}
