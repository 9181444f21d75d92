//! `tile_kernel::sort`, against the standard library's stable sort.

use std::cmp::Ordering;

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, sort};
use tile_kernel_tests::on_every_device;

use crate::samples::{self, constants, noise, tabulate};
use crate::table::{Rows, Table, assert_same, put};

#[tile_kernel(configs = [
    (M = 2, N = 1, K = 1, warps = 1),
    (M = 4, N = 8, K = 8, warps = 2),
    (M = 2, N = 32, K = 1, warps = 1),
    (M = 3, N = 37, K = 10, warps = 2),
    (M = 1, N = 256, K = 4, warps = 4),
])]
fn rows<const M: usize, const N: usize, const K: usize>(
    x: &[f32],
    values: &mut Tensor<f32, 2>,
    positions: &mut Tensor<usize, 2>,
) {
    let a = x.tile([0], [M * N]).load().reshape([M, N]);
    put(values, 0, sort::descending(a));
    let (sorted, order) = sort::ascending_with_indices(a);
    put(values, 1, sorted);
    put(positions, 0, order);
    let (best, order) = sort::top_k(a, K);
    put(values, 2, best);
    put(positions, 1, order);
}

#[tile_kernel(T = [i8, u64, bf16, f16], warps = 1)]
fn one_axis<T: Num>(x: &[T], values: &mut Tensor<T, 2>, positions: &mut Tensor<usize, 2>) {
    let a = x.tile([0], [60]).load();
    put(values, 0, sort::ascending(a));
    let (sorted, order) = sort::descending_with_indices(a);
    put(values, 1, sorted);
    put(positions, 0, order);
    let (best, order) = sort::top_k(a, 27);
    put(values, 2, best);
    put(positions, 1, order);
}

#[tile_kernel]
fn precisions(out: &mut [u32]) {
    (out[0], out[1], out[2]) = (i8::PRECISION, u16::PRECISION, i64::PRECISION);
    (out[3], out[4], out[5], out[6]) =
        (bf16::PRECISION, f16::PRECISION, f32::PRECISION, f64::PRECISION);
}

/// The best 8 of 16, by keys. With `sorts_first` off, `merge` gets its `best` as it comes.
#[tile_kernel(Key = [i32, i64], warps = 1)]
fn by_keys<Key: Int>(
    x: &[f32],
    keys: &mut [Key],
    found: &mut [usize],
    len: usize,
    sorts_first: u32,
) {
    let mut best = sort::pack::<Key>(x.tile([0], [8]).load(), arange(8), len);
    if sorts_first == 1 {
        best = sort::descending(best);
    }
    best = sort::merge(best, sort::pack::<Key>(x.tile([8], [8]).load(), 8 + arange(8), len));
    keys.tile([0], [8]).store(best);
    found.tile([0], [8]).store(sort::unpack(best, len).1);
}

fn best_by_keys<Key: Int>(
    device: &Device,
    x: &[f32],
    len: usize,
    sorts_first: u32,
) -> Result<Vec<usize>, Error>
where
    by_keys: Supports<Key>,
{
    let (mut keys, mut found) = (device.zeros::<Key>(8)?, device.zeros(8)?);
    by_keys(&device.upload(x)?, &mut keys, &mut found, len, sorts_first).launch(device, (1,))?;
    found.to_vec()
}

#[tile_kernel(T = [f16], configs = [(M = 7, K = 3, LEN = 32), (M = 1, K = 8, LEN = 1 << 20)], warps = 1)]
fn in_memory<T: Float, const M: usize, const K: usize, const LEN: usize>(
    x: &Tensor<T, 2>,
    values: &mut Tensor<f32, 2>,
    positions: &mut Tensor<usize, 2>,
) {
    let (best, found) = sort::top_k_of_rows(x, 1, [M, K], LEN);
    values.tile([0, 0], [M, K]).store(best);
    positions.tile([0, 0], [M, K]).store(found);
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>, reason: &str) {
    let error = outcome.expect_err(reason);
    assert!(error.kind() == ErrorKind::Assertion && error.to_string().contains(reason), "{error}");
}

/// The positions of each row's first `kept` elements, in order, with NaN last.
fn order<T: Num>(values: &[T], len: usize, kept: usize, is_descending: bool) -> Vec<(usize, T)> {
    let is_nan = |v: T| v.partial_cmp(&v).is_none();
    let direct = |order: Ordering| if is_descending { order.reverse() } else { order };
    let compare = |a: T, b: T| a.partial_cmp(&b).map_or(is_nan(a).cmp(&is_nan(b)), direct);
    let sorted = |row: &[T]| {
        let mut row: Vec<_> = row.iter().copied().enumerate().collect();
        row.sort_by(|a, b| compare(a.1, b.1));
        row.into_iter().take(kept)
    };
    values.chunks(len).flat_map(sorted).collect()
}

/// Without indices the two zeros may come in either order, but neither may be lost.
fn expect_unstable<T: Num>(rows: &mut Rows<T>, expected: Vec<(usize, T)>) {
    let expected: Vec<f64> = expected.into_iter().map(|(_, v)| v.cast()).collect();
    let got: Vec<f64> = rows.take("values", expected.len()).iter().map(|v| v.cast()).collect();
    let unsigned = |values: &[f64]| values.iter().map(|v| v + 0.0).collect::<Vec<_>>();
    assert_same("sorted values", &unsigned(&got), &unsigned(&expected));
    let signed_zeros = |values: &[f64]| values.iter().filter(|v| v.to_bits() == 1 << 63).count();
    assert_eq!(signed_zeros(&got), signed_zeros(&expected));
}

fn expect_stable<T: Num>(
    values: &mut Rows<T>,
    positions: &mut Rows<usize>,
    expected: Vec<(usize, T)>,
) {
    values.expect("values", expected.iter().map(|pair| pair.1));
    positions.expect("positions", expected.iter().map(|pair| pair.0));
}

fn check_one_axis<T: Num>(device: &Device, samples: Vec<T>) -> Result<(), Error>
where
    one_axis: Supports<T>,
{
    let a = tabulate([60], |[i]| samples[noise(i) as usize % 32]);
    let (mut values, mut positions) = (Table::new(device, 3, 64)?, Table::new(device, 2, 64)?);
    one_axis(&device.upload(&a)?, values.view()?, positions.view()?).launch(device, (1,))?;
    let (mut values, mut positions) = (values.read("one axis")?, positions.read(T::NAME)?);
    expect_unstable(&mut values, order(&a, 60, 60, false));
    expect_stable(&mut values, &mut positions, order(&a, 60, 60, true));
    expect_stable(&mut values, &mut positions, order(&a, 60, 27, true));
    Ok(())
}

on_every_device! {
    fn rows_with_ties_infinities_and_nan(device: &Device) -> Result<(), Error> {
        let samples = samples::floats::<f32>();
        for (variant, seed) in
            rows::VARIANTS.iter().flat_map(|v| [0, 1, 2, 3].map(|seed| (v, seed)))
        {
            let [m, n, k] = constants(variant, ["M", "N", "K"]);
            let a = tabulate([m * n], |[i]| match (seed, noise(seed * 1000 + i)) {
                (0, random) => (random % 1000) as f32,
                (1, random) if random % 8 != 0 => f32::NAN,
                (_, random) => samples[random as usize % 32],
            });
            let (mut values, mut positions) =
                (Table::new(device, 3, 256)?, Table::new(device, 2, 256)?);
            let x = device.upload(&a)?;
            rows(&x, values.view()?, positions.view()?)
                .pin(variant)
                .launch_with(device, |_| (1,))?;

            let (mut values, mut positions) = (values.read(variant)?, positions.read(variant)?);
            expect_unstable(&mut values, order(&a, n, n, true));
            expect_stable(&mut values, &mut positions, order(&a, n, n, false));
            expect_stable(&mut values, &mut positions, order(&a, n, k, true));
        }
        Ok(())
    }

    fn keys_give_the_order_or_a_fault(device: &Device) -> Result<(), Error> {
        let mut coarse = tabulate([16], |[i]| (noise(i) % 9) as f32 - 4.0);
        (coarse[3], coarse[9]) = (f32::NAN, f32::INFINITY);
        let fine = tabulate([16], |[i]| 1.0 + i as f32 * f32::EPSILON);
        let expected = |x: &[f32]| Vec::from_iter(order(x, 16, 8, true).into_iter().map(|pair| pair.0));
        for len in [16, 1 << 20] {
            assert_eq!(best_by_keys::<i32>(device, &coarse, len, 1)?, expected(&coarse));
        }
        assert_eq!(best_by_keys::<i64>(device, &fine, 1 << 32, 1)?, expected(&fine));

        refused(best_by_keys::<i32>(device, &fine, 16, 1), "use `pack::<i64>`");
        refused(best_by_keys::<i32>(device, &[0.0; 16], 1 << 23, 1), "at most 2^22");
        for len in [0, 24, 1 << 33] {
            refused(best_by_keys::<i64>(device, &fine, len, 1), "`len` must be a power of two");
        }
        refused(best_by_keys::<i64>(device, &fine, 8, 1), "not below `len`");
        refused(best_by_keys::<i64>(device, &fine, 16, 0), "`best` out of order");
        Ok(())
    }

    fn rows_in_memory(device: &Device) -> Result<(), Error> {
        let samples = samples::floats::<f16>();
        for (variant, cols) in in_memory::VARIANTS.iter().flat_map(|v| [0, 3, 32, 300].map(|cols| (v, cols))) {
            let [m, k, len] = constants(variant, ["M", "K", "LEN"]);
            let a = tabulate([(m + 1) * cols], |[i]| samples[noise(i) as usize % 32]);
            let (x, mut values, mut positions) = (device.upload(&a)?, device.zeros(m * k)?, device.zeros(m * k)?);
            let outcome = in_memory(x.view([m + 1, cols])?, values.view_mut([m, k])?, positions.view_mut([m, k])?)
                .pin(variant)
                .launch_with(device, |_| (1,))
                .and_then(|()| positions.to_vec());
            if cols > len {
                refused(outcome, "a row is longer than `len`");
                continue;
            }
            let padded = tabulate([m, 512], |[i, j]| if j < cols { a[(i + 1) * cols + j].to_f32() + 0.0 } else { f32::NAN });
            let (expected, best): (Vec<_>, Vec<_>) = order(&padded, 512, k, true).into_iter().unzip();
            assert_eq!(outcome?, expected, "{variant} on {cols}");
            assert_same("values", &values.to_vec()?, &best);
        }
        Ok(())
    }

    fn the_precisions_that_choose_keys(device: &Device) -> Result<(), Error> {
        let mut out = device.zeros(7)?;
        precisions(&mut out).launch(device, (1,))?;
        assert_eq!(out.to_vec()?, [7, 16, 63, 8, 11, 24, 53]);
        Ok(())
    }

    fn other_types(device: &Device) -> Result<(), Error> {
        check_one_axis::<i8>(device, samples::integers())?;
        check_one_axis::<u64>(device, samples::integers())?;
        check_one_axis::<f16>(device, samples::floats())?;
        check_one_axis::<bf16>(device, samples::floats())
    }
}
