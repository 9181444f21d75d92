//! Operations that move elements, and the changes of layout that they force.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, distinct, noise, small, tabulate};
use crate::table::{Table, assert_same, put, put_matrix};

#[tile_kernel(configs = [
    (M = 1, N = 2, warps = 4),
    (M = 4, N = 4, warps = 1),
    (M = 2, N = 256, warps = 2),
    (M = 128, N = 2, warps = 8),
    (M = 32, N = 32, warps = 1),
    (M = 16, N = 64, warps = 4),
    (M = 64, N = 64, warps = 16),
])]
fn matrices<const M: usize, const N: usize>(x: &[i32], picks: &[u32], out: &mut Tensor<i32, 2>) {
    let (i, j) = (arange(M).insert_axis(1), arange(N));
    let (a, b) = (x.at(i * N + j).load(), x.at(j.insert_axis(1) * M + arange(M)).load());
    let (row, column) = (x.at(j).load(), x.at(i).load());
    let picks = picks.at(i * N + j).load();

    put_matrix(out, 0, a.t());
    put_matrix(out, 1, a - b.t());
    put_matrix(out, 2, (a.t() + 1).t().t().t());
    put_matrix(out, 3, a.reshape([N, M]) - b);
    put(out, 4, a.t().reshape([M * N]));
    put_matrix(out, 5, column * 3 - row);
    put_matrix(out, 6, row.broadcast([M, N]).t());
    put_matrix(out, 7, column.remove_axis(1).broadcast([N, M]) ^ b);
    put_matrix(out, 8, a.flip(0));
    put_matrix(out, 9, a.flip(1) - a);
    put(out, 10, a.join(b.t()));
    let (even, odd) = a.reshape([M, N / 2, 2]).split();
    put_matrix(out, 11, even - odd);
    put_matrix(out, 12, odd.join(even).reshape([M, N]));
    let (left, right) = a.reshape([M, 2, N / 2]).permute([0, 2, 1]).split();
    put_matrix(out, 13, right.join(-left).permute([0, 2, 1]).reshape([M, N]));
    put_matrix(out, 14, a.gather(1, picks % N as u32));
    put_matrix(out, 15, a.gather(0, picks % M as u32));
    put_matrix(out, 16, a.gather(1, j ^ (N / 2 + N / 8)));
    put_matrix(out, 17, a.gather(0, i ^ (M / 2)));
    put_matrix(out, 18, a.gather(1, full([1], N - 1)));
    put(out, 19, row.gather(0, picks.reshape([M * N]) % N as u32));
    put_matrix(out, 20, (a > 0).t().select(b, column.t()));
    put_matrix(out, 21, arange(M * N).reshape([N, M]).t().cast::<i32>() + a);
}

/// Shuffles and shared memory move 32 bits at a time, so each width packs differently.
#[tile_kernel(T = [bool, u8, f16, f64], configs = [(M = 8, N = 16, warps = 1), (M = 64, N = 32)])]
fn widths<T: Element, const M: usize, const N: usize>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
    let a = x.tile([0, 0], [M, N]).load();
    put_matrix(out, 0, a.t());
    put_matrix(out, 1, a.flip(1));
    put(out, 2, a.join(a.flip(0)));
    put_matrix(out, 3, a.gather(1, arange(N) * 5 % N));
    put_matrix(out, 4, x.tile([0, 0], [1, M]).load().t().broadcast([M, N]));
}

fn check_widths<T: Element>(device: &Device) -> Result<(), Error>
where
    widths: Supports<T>,
{
    let values = distinct::<T>(64 * 64);
    let (x, a) = (device.upload(&values)?, |i: usize, j: usize| values[i * 64 + j]);
    for [m, n] in [[8, 16], [64, 32]] {
        let mut out = Table::new(device, 5, 2 * m * n)?;
        let launch = widths(x.view([64, 64])?, out.view()?).pin_config(&[("M", m)]);
        launch.launch_with(device, |_| (1,))?;

        let mut rows = out.read(format_args!("{m} by {n}"))?;
        rows.expect("t", tabulate([n, m], |[j, i]| a(i, j)));
        rows.expect("flip", tabulate([m, n], |[i, j]| a(i, n - 1 - j)));
        rows.expect("join", tabulate([m, n, 2], |[i, j, k]| a([i, m - 1 - i][k], j)));
        rows.expect("gather", tabulate([m, n], |[i, j]| a(i, j * 5 % n)));
        rows.expect("broadcast", tabulate([m, n], |[i, _]| a(0, i)));
    }
    Ok(())
}

#[tile_kernel(configs = [
    (A = 2, B = 1, C = 2, D = 2, warps = 2),
    (A = 2, B = 4, C = 8, D = 16, warps = 4),
    (A = 16, B = 2, C = 8, D = 2, warps = 1),
])]
fn four_axes<const A: usize, const B: usize, const C: usize, const D: usize>(
    x: &Tensor<i32, 4>,
    out: &mut Tensor<i32, 2>,
) {
    let t = x.tile([0, 0, 0, 0], [A, B, C, D]).load();
    put(out, 0, t.permute([3, 2, 1, 0]));
    put(out, 1, t.permute([2, 0, 3, 1]));
    put(out, 2, t.permute([1, 2, 3, 0]).permute([0, 2, 1, 3]));
    put(out, 3, t.t());
    put(out, 4, t.flip(2).flip(0));
    let sparse = x.tile([0, 0, 0, 0], [A, 1, C, 1]).load();
    put(out, 5, sparse - x.index_axis(0, 1).tile([0, 0, 0], [B, 1, D]).load());
    put(out, 6, t.gather(2, (t & (C as i32 - 1)).cast::<u8>()));
    put(out, 7, t.sum_axis(2).insert_axis(2) - t);
    put(out, 8, t.max_axis(0).min_axis(2));
    put(out, 9, t.cumsum(2) + t.cumsum(0));
    out[[10, 0]] = (t.rank() * 1000 + t.dim(2) * 10 + zeros::<u8>(sparse.shape()).dim(1)) as i32;
}

/// Three large transposes, whose shared memory fits only if it is reused.
#[tile_kernel(warps = 8)]
fn repeated_transposes(x: &mut Tensor<f32, 2>, times: usize) {
    let place = x.tile([0, 0], [128, 128]);
    for _ in 0..times {
        let a = place.load();
        let b = a.t() + a * 2.0;
        let c = b.t() - b * 2.0;
        place.store(c.t() + c * 2.0);
    }
}

on_every_device! {
    fn two_axes(device: &Device) -> Result<(), Error> {
        let (values, picks) = (distinct::<i32>(4096), tabulate([4096], |[i]| noise(i) as u32 >> 8));
        let (x, picks_buffer) = (device.upload(&values)?, device.upload(&picks)?);
        for variant in matrices::VARIANTS {
            let [m, n] = constants(variant, ["M", "N"]);
            let mut out = Table::new(device, 22, 2 * m * n)?;
            matrices(&x, &picks_buffer, out.view()?).pin(variant).launch_with(device, |_| (1,))?;

            let (a, b) = (|i: usize, j| values[i * n + j], |j: usize, i| values[j * m + i]);
            let pick = |i: usize, j: usize| picks[i * n + j] as usize;
            let plain = |of: &dyn Fn(usize, usize) -> i32| tabulate([m, n], |[i, j]| of(i, j));
            let turned = |of: &dyn Fn(usize, usize) -> i32| tabulate([n, m], |[j, i]| of(i, j));
            let mut rows = out.read(variant)?;
            rows.expect("t", turned(&a));
            rows.expect("two layouts", plain(&|i, j| a(i, j) - b(j, i)));
            rows.expect("t four times", plain(&|i, j| a(i, j) + 1));
            rows.expect("reshape", vec![0; m * n]);
            rows.expect("t, then reshape", turned(&a));
            rows.expect("outer", plain(&|i, j| values[i] * 3 - values[j]));
            rows.expect("broadcast, then t", turned(&|_, j| values[j]));
            rows.expect("remove_axis", turned(&|i, j| values[i] ^ b(j, i)));
            rows.expect("flip(0)", plain(&|i, j| a(m - 1 - i, j)));
            rows.expect("flip(1)", plain(&|i, j| a(i, n - 1 - j) - a(i, j)));
            rows.expect("join", tabulate([m, n, 2], |[i, j, k]| [a(i, j), b(j, i)][k]));
            rows.expect("split", tabulate([m, n / 2], |[i, j]| a(i, 2 * j) - a(i, 2 * j + 1)));
            rows.expect("swapped pairs", plain(&|i, j| a(i, j ^ 1)));
            let rotated = |i, j| if j < n / 2 { a(i, j + n / 2) } else { -a(i, j - n / 2) };
            rows.expect("rotated halves", plain(&rotated));
            rows.expect("gather(1)", plain(&|i, j| a(i, pick(i, j) % n)));
            rows.expect("gather(0)", plain(&|i, j| a(pick(i, j) % m, j)));
            rows.expect("gather(1) by xor", plain(&|i, j| a(i, j ^ (n / 2 + n / 8))));
            rows.expect("gather(0) by xor", plain(&|i, j| a(i ^ (m / 2), j)));
            rows.expect("a shorter gather", (0..m).map(|i| a(i, n - 1)));
            rows.expect("a longer gather", plain(&|i, j| values[pick(i, j) % n]));
            rows.expect(
                "a mask's t",
                turned(&|i, j| if a(i, j) > 0 { b(j, i) } else { values[i] }),
            );
            rows.expect("arange's t", plain(&|i, j| (j * m + i) as i32 + a(i, j)));
        }
        Ok(())
    }

    fn each_width(device: &Device) -> Result<(), Error> {
        check_widths::<bool>(device)?;
        check_widths::<u8>(device)?;
        check_widths::<f16>(device)?;
        check_widths::<f64>(device)
    }

    fn rank_four(device: &Device) -> Result<(), Error> {
        let values = distinct::<i32>(16 * 4 * 8 * 16);
        let x = device.upload(&values)?;
        let t = |a: usize, b: usize, c: usize, d: usize| values[((a * 4 + b) * 8 + c) * 16 + d];
        for variant in four_axes::VARIANTS {
            let shape @ [p, q, r, s] = constants(variant, ["A", "B", "C", "D"]);
            let mut out = Table::new(device, 11, p * q * r * s)?;
            let launch = four_axes(x.view([16, 4, 8, 16])?, out.view()?).pin(variant);
            launch.launch_with(device, |_| (1,))?;

            let mut rows = out.read(variant)?;
            rows.expect("reversed", tabulate([s, r, q, p], |[d, c, b, a]| t(a, b, c, d)));
            rows.expect("shuffled", tabulate([r, p, s, q], |[c, a, d, b]| t(a, b, c, d)));
            rows.expect("twice", tabulate([q, s, r, p], |[b, d, c, a]| t(a, b, c, d)));
            rows.expect("t", tabulate([p, q, s, r], |[a, b, d, c]| t(a, b, c, d)));
            rows.expect("flips", tabulate(shape, |[a, b, c, d]| t(p - 1 - a, b, r - 1 - c, d)));
            rows.expect("broadcast", tabulate(shape, |[a, b, c, d]| t(a, 0, c, 0) - t(1, b, 0, d)));
            let picked = |[a, b, c, d]: [usize; 4]| t(a, b, t(a, b, c, d) as usize % r, d);
            rows.expect("gather", tabulate(shape, picked));
            let sum = |a, b, end: usize, d| (0..end).map(|c| t(a, b, c, d)).sum::<i32>();
            rows.expect("sum", tabulate(shape, |[a, b, c, d]| sum(a, b, r, d) - t(a, b, c, d)));
            let max = |b, c, d| (0..p).map(|a| t(a, b, c, d)).fold(i32::MIN, i32::max);
            let min_max =
                |[b, c]: [usize; 2]| (0..s).map(|d| max(b, c, d)).fold(i32::MAX, i32::min);
            rows.expect("two folds", tabulate([q, r], min_max));
            let scans = |[a, b, c, d]: [usize; 4]| {
                sum(a, b, c + 1, d) + (0..=a).map(|a| t(a, b, c, d)).sum::<i32>()
            };
            rows.expect("two scans", tabulate(shape, scans));
            rows.expect("sides", [4001 + 10 * r as i32]);
        }
        Ok(())
    }

    fn shared_memory_is_reused(device: &Device) -> Result<(), Error> {
        let mut expected: Vec<f32> = small(128 * 128, 9).iter().map(|&v| v as f32).collect();
        let mut x = device.upload(&expected)?;
        repeated_transposes(x.view_mut([128, 128])?, 2).launch(device, (1,))?;
        for factor in [2.0, -2.0, 2.0].repeat(2) {
            let at = |i: usize, j: usize| expected[i * 128 + j];
            expected = tabulate([128, 128], |[i, j]| at(j, i) + at(i, j) * factor);
        }
        assert_same("transposes", &x.to_vec()?, &expected);
        Ok(())
    }
}
