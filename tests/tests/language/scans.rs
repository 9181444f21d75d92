//! Running sums, products and custom scans.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, distinct, small, tabulate};
use crate::table::{Table, put, put_matrix};

#[tile_kernel(configs = [
    (M = 1, N = 1, warps = 2),
    (M = 4, N = 2, warps = 4),
    (M = 1, N = 4096, warps = 4),
    (M = 512, N = 1, warps = 8),
    (M = 4, N = 256, warps = 1),
    (M = 32, N = 16, warps = 4),
    (M = 8, N = 128, warps = 32),
])]
fn every_scan<const M: usize, const N: usize>(x: &[i32], out: &mut Tensor<i32, 2>) {
    let a = x.at(arange(M).insert_axis(1) * N + arange(N)).load();
    #[unroll]
    for axis in 0..2 {
        let row = axis * 6;
        put_matrix(out, row, a.cumsum(axis));
        put_matrix(out, row + 1, (a | 1).cumprod(axis));
        // None of these is commutative.
        put_matrix(
            out,
            row + 2,
            a.scan(axis, |last, next| if next % 8 == 0 { next } else { last }),
        );
        put_matrix(out, row + 3, a.scan_rev(axis, |first, _| first));
        let (_, forward) = (a | 1, a >> 4).scan(axis, |f, g| (f.0 * g.0, f.1 * g.0 + g.1));
        put_matrix(out, row + 4, forward);
        let (_, backward) = (a | 1, a >> 4).scan_rev(axis, |f, g| (f.0 * g.0, f.1 * g.0 + g.1));
        put_matrix(out, row + 5, backward);
    }
    put_matrix(out, 12, x.at(arange(N)).load().broadcast([M, N]).cumsum(0));
    put_matrix(out, 13, a.t().cumsum(0).t() + full([M, N], 1).cumsum(1));
    put(out, 14, a.sum_axis(0).cumsum(0));
    put(out, 15, a.t().reshape([M * N]).cumsum(0));
}

/// Runs `step` along each line of an `[m, n]` matrix, from `start` of its first element.
fn running(
    values: &[i32],
    [m, n]: [usize; 2],
    (axis, is_reversed): (usize, bool),
    start: fn(i32) -> i32,
    step: fn(i32, i32) -> i32,
) -> Vec<i32> {
    let (side, stride) = [(m, n), (n, 1)][axis];
    let mut result = values[..m * n].to_vec();
    for i in 0..m * n {
        let i = if is_reversed { m * n - 1 - i } else { i };
        let (first, previous) =
            if is_reversed { (side - 1, i + stride) } else { (0, i.wrapping_sub(stride)) };
        let is_first = i / stride % side == first;
        result[i] = if is_first { start(values[i]) } else { step(result[previous], values[i]) };
    }
    result
}

#[tile_kernel(T = [u8, i16, i64, f16, bf16, f32, f64])]
fn typed_scans<T: Num>(x: &[T], out: &mut Tensor<T, 2>) {
    let a = x.tile([0], [1024]).load();
    put(out, 0, a.cumsum(0));
    put(out, 1, a.scan(0, |p, q| p.max(q)));
    put(out, 2, (a > 0).scan_rev(0, |p, q| p ^ q).cast::<T>());
    put(out, 3, (a.reshape([8, 128]) % 2 + 1).max(1).cumprod(0));
}

/// The sums are whole numbers that `f32` holds and a half does not, so they show where it rounds.
fn check_typed_scans<T: Num>(device: &Device) -> Result<(), Error>
where
    typed_scans: Supports<T>,
{
    let whole: Vec<i32> = small(1024, 50).into_iter().map(|v| v + 50).collect();
    let values: Vec<T> = whole.iter().map(|v| v.cast()).collect();
    let mut out = Table::new(device, 4, 1024)?;
    typed_scans(&device.upload(&values)?, out.view()?).launch(device, (1,))?;

    let mut rows = out.read("1,024")?;
    let mut expect = |name, shape, direction, start, step| {
        rows.expect(name, running(&whole, shape, direction, start, step).iter().map(|v| v.cast()));
    };
    expect("cumsum", [1, 1024], (1, false), |v| v, |sum, v| sum + v);
    expect("max", [1, 1024], (1, false), |v| v, i32::max);
    expect("parity", [1, 1024], (1, true), |v| v.signum(), |parity, v| parity ^ v.signum());
    expect("cumprod", [8, 128], (0, false), |v| v % 2 + 1, |product, v| product * (v % 2 + 1));
    Ok(())
}

on_every_device! {
    fn each_scan_of_each_shape(device: &Device) -> Result<(), Error> {
        let values = distinct::<i32>(4096);
        let x = device.upload(&values)?;
        for variant in every_scan::VARIANTS {
            let shape @ [m, n] = constants(variant, ["M", "N"]);
            let mut out = Table::new(device, 16, m * n)?;
            every_scan(&x, out.view()?).pin(variant).launch_with(device, |_| (1,))?;

            let mut rows = out.read(variant)?;
            let recurrence = |state: i32, v: i32| state.wrapping_mul(v | 1).wrapping_add(v >> 4);
            for axis in 0..2 {
                let mut expect = |name: &str, is_reversed, start, step| {
                    let expected = running(&values, shape, (axis, is_reversed), start, step);
                    rows.expect(&format!("{name} along {axis}"), expected);
                };
                expect("cumsum", false, |v| v, i32::wrapping_add);
                expect("cumprod", false, |v| v | 1, |product, v| product.wrapping_mul(v | 1));
                expect("fill", false, |v| v, |last, v| if v % 8 == 0 { v } else { last });
                expect("the far end", true, |v| v, |first, _| first);
                expect("a recurrence", false, |v| v >> 4, recurrence);
                expect("a reversed recurrence", true, |v| v >> 4, recurrence);
            }
            let cumsum = |values: &[i32], shape, axis| {
                running(values, shape, (axis, false), |v| v, i32::wrapping_add)
            };
            rows.expect("of a broadcast", cumsum(&values[..n].repeat(m), shape, 0));
            let plus_one: Vec<i32> = values.iter().map(|v| v + 1).collect();
            rows.expect("of a t", cumsum(&plus_one, shape, 1));
            rows.expect("of a sum", cumsum(&cumsum(&values, shape, 0)[(m - 1) * n..], [1, n], 1));
            let columns = tabulate([n, m], |[j, i]| values[i * n + j]);
            rows.expect("of a reshape", cumsum(&columns, [1, m * n], 1));
        }
        Ok(())
    }

    fn integers_wrap(device: &Device) -> Result<(), Error> {
        check_typed_scans::<u8>(device)?;
        check_typed_scans::<i16>(device)?;
        check_typed_scans::<i64>(device)
    }

    fn floats_round_once(device: &Device) -> Result<(), Error> {
        check_typed_scans::<f16>(device)?;
        check_typed_scans::<bf16>(device)?;
        check_typed_scans::<f32>(device)?;
        check_typed_scans::<f64>(device)
    }
}
