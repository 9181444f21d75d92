//! Which bits of the operands count.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::{each_lowering, skip};
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::{Columns, OddRows, Rows};
use crate::matrix::{Matrix, Stored};

#[tile_kernel]
fn singles(a: &Tensor<f32, 2>, b: &Tensor<f32, 2>, tf32: bool, out: &mut Tensor<f32, 2>) {
    let (a, b) = (a.tile([0, 0], [16, 16]).load(), b.tile([0, 0], [16, 16]).load());
    out.tile([0, 0], [16, 16]).store(if tf32 { dot_tf32(a, b) } else { dot(a, b) });
}

/// By `wgmma`, with operands that come by TMA, by `cp.async`, and from registers.
#[tile_kernel(FORM = tune([0, 1, 2, 3]), warps = 4)]
fn wide_singles<const FORM: usize>(
    a: &Tensor<f32, 2>,
    b: &Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([64, 64]);
    for k in (0..a.dim(1)).step_by(32) {
        let fill = if FORM == 1 { 1.0 } else { 0.0 };
        let mut left = a.tile([0, k], [64, 32]).load_or(fill);
        let mut right = b.tile([0, k], [64, 32]).load_or(fill);
        if FORM == 2 {
            (left, right) = (-left, -right);
        } else if FORM == 3 {
            out.tile([0, 64 + k], [64, 32]).store(left);
        }
        acc += dot_tf32(left, right.t());
    }
    out.tile([0, 0], [64, 64]).store(acc);
}

#[tile_kernel(T = [f8e4m3, f8e5m2], warps = 4, min_arch = 89, fast_math)]
fn quarters<T: Element>(
    a: &Tensor<T, 2>,
    b: &Tensor<T, 2>,
    is_short: bool,
    out: &mut Tensor<f32, 2>,
) {
    let mut acc = zeros::<f32>([64, 16]);
    for k in (0..a.dim(1)).step_by(256) {
        let (a, b) = (a.tile([0, k], [64, 256]).load(), b.tile([0, k], [16, 256]).load().t());
        if is_short {
            acc += dot_fast_accum(a, b);
        } else {
            acc += dot(a, b);
        }
    }
    out.tile([0, 0], [64, 16]).store(acc);
}

/// The products of the rows of `a` and `b`.
fn fp8_sums<T: Element>(
    device: &Device,
    a: &Matrix,
    b: &Matrix,
    is_short: bool,
) -> Result<Vec<f32>, Error>
where
    quarters: Supports<T>,
{
    let shape = [a.shape[0], b.shape[0]];
    let mut out = device.zeros(shape[0] * shape[1])?;
    let (a, b) = (a.on::<T>(device, Rows)?, b.on::<T>(device, Rows)?);
    quarters(a.view(), b.view(), is_short, out.view_mut(shape)?).launch(device, (1,))?;
    out.to_vec()
}

/// Values of every size and sign that `T` has, each row's within a range of its own.
fn scattered<T: Element>(shape: [usize; 2], seed: u64) -> Matrix {
    let [high, low, digits] = [0, 1, 2].map(|part| Matrix::random(shape, 3 * seed + part));
    Matrix::from_fn(shape, |i, j| {
        let exponent =
            (high.at(i, j) * 2.0 + low.at(i, j)) * (i % 4) as f64 / 3.0 - (i / 4 % 3 * 3) as f64;
        let value = (digits.at(i, j) + low.at(i, j) / 7.0 + (i % 3) as f64) * exponent.exp2();
        value.cast::<T>().cast()
    })
}

fn check_fp8_bound<T: Element>(device: &Device) -> Result<(), Error>
where
    quarters: Supports<T>,
{
    let (a, b) = (scattered::<T>([64, 512], 1), scattered::<T>([16, 512], 2));
    let size = |matrix: &Matrix| matrix.map(|_, _, value| value.abs());
    let (exact, sizes) = (a.times(&b.t()), size(&a).times(&size(&b).t()));
    for (at, got) in fp8_sums::<T>(device, &a, &b, false)?.into_iter().enumerate() {
        let (i, j) = (at / 16, at % 16);
        let error = (f64::from(got) - exact.at(i, j)).abs();
        assert!(error <= sizes.at(i, j) * 136.0 / 8192.0, "{got}, not {}", exact.at(i, j));
    }
    Ok(())
}

fn checksum<T: Element>(device: &Device, is_short: bool) -> Result<u64, Error>
where
    quarters: Supports<T>,
{
    let (a, b) = (scattered::<T>([64, 512], 1), scattered::<T>([16, 512], 2));
    let mix = |hash: u64, sum: f32| (hash ^ u64::from(sum.to_bits())).wrapping_mul(0x100_0000_01b3);
    Ok(fp8_sums::<T>(device, &a, &b, is_short)?.into_iter().fold(0, mix))
}

#[tile_kernel]
fn doubles(a: &Tensor<f64, 2>, b: &Tensor<f64, 2>, out: &mut Tensor<f64, 2>) {
    let (a, b) = (a.tile([0, 0], [16, 16]).load(), b.tile([0, 0], [16, 16]).load());
    out.tile([0, 0], [16, 16]).store(dot(a, b));
}

#[tile_kernel]
fn bytes(a: &Tensor<i8, 2>, out: &mut Tensor<i32, 2>) {
    let mut acc = zeros::<i32>([16, 16]);
    for k in (0..a.dim(1)).step_by(128) {
        let tile = a.tile([0, k], [16, 128]).load();
        acc += dot(tile, tile.t());
    }
    out.tile([0, 0], [16, 16]).store(acc);
}

fn diagonal(value: f64) -> Matrix {
    Matrix::from_fn([16, 16], |i, j| if i == j { value } else { 0.0 })
}

on_every_device! {
    fn f32_keeps_every_bit_and_tf32_rounds(device: &Device) -> Result<(), Error> {
        let identity = diagonal(1.0).on(device, Rows)?;
        for (value, tf32, result) in [
            (1.000244140625, false, 1.000244140625),
            (1.000244140625, true, 1.0),
            (1.000732421875, true, 1.0009765625),
        ] {
            let scaled = diagonal(value).on(device, Rows)?;
            for device in each_lowering(device) {
                for (a, b) in [(&scaled, &identity), (&identity, &scaled)] {
                    let mut out = Stored::blank(&device, [16, 16], Rows)?;
                    singles(a.view(), b.view(), tf32, out.view_mut()).launch(&device, (1,))?;
                    out.assert_is(&diagonal(result), (value, tf32));
                }
            }
        }
        Ok(())
    }

    fn tf32_ties_go_to_even_on_every_path(device: &Device) -> Result<(), Error> {
        let least = 2f64.powi(-136);
        let cases = [
            (2049.0, 2048.0), (2051.0, 2052.0), (-2049.0, -2048.0), (2049.5, 2050.0), (2050.5, 2050.0),
            (4095.0, 4096.0), (2.5 * least, 2.0 * least), (3.5 * least, 4.0 * least),
        ];
        let whole = Matrix::from_fn([64, 64], |i, j| cases[(i + j) % 8].0);
        let rounded = Matrix::from_fn([64, 64], |i, j| cases[(i + j) % 8].1);
        let identity = Matrix::from_fn([64, 64], |i, j| f64::from(i == j));
        let trials = [(0, Rows), (1, Rows), (2, Rows), (3, Rows), (0, Columns), (0, OddRows)];
        for (device, (form, storage)) in each_lowering(device).iter().flat_map(|on| trials.map(|trial| (on, trial))) {
            for (a, b) in [(&whole, &identity), (&identity, &whole)] {
                let width = if form == 3 { 128 } else { 64 };
                let mut out = Stored::blank(device, [64, width], Rows)?;
                wide_singles(a.on(device, storage)?.view(), b.on(device, Rows)?.view(), out.view_mut())
                    .pin(&wide_singles::VARIANTS[form])
                    .launch_with(device, |_| (1,))?;
                let wanted = Matrix::from_fn([64, width], |i, j| if j < 64 { rounded.at(i, j) } else { a.at(i, j - 64) });
                out.assert_is(&wanted, (form, storage));
            }
        }
        Ok(())
    }

    fn fp8_sums_are_promoted(device: &Device) -> Result<(), Error> {
        if device.arch().is_some_and(|arch| arch < 89) {
            skip("the card has no fp8");
            return Ok(());
        }
        let ones = Matrix::full([1, 32768], 1.0);
        for device in each_lowering(device) {
            assert_eq!(fp8_sums::<f8e4m3>(&device, &ones, &ones, false)?, [32768.0]);
            check_fp8_bound::<f8e4m3>(&device)?;
            check_fp8_bound::<f8e5m2>(&device)?;
        }
        Ok(())
    }

    /// The checksums are an H200's, so they hold the emulator's model to the hardware.
    fn hoppers_fp8_accumulators_keep_14_bits(device: &Device) -> Result<(), Error> {
        if device.arch() != Some(90) {
            skip("the device is no Hopper");
            return Ok(());
        }
        let ones = Matrix::full([1, 32768], 1.0);
        assert_eq!(fp8_sums::<f8e4m3>(device, &ones, &ones, true)?, [16384.0]);
        let spike = Matrix::from_fn([1, 256], |_, k| if k == 0 { 256.0 } else { 1.0 });
        assert_eq!(fp8_sums::<f8e4m3>(device, &spike, &spike, false)?, [65536.0 + 128.0]);
        let sums = [
            checksum::<f8e4m3>(device, true)?,
            checksum::<f8e4m3>(device, false)?,
            checksum::<f8e5m2>(device, true)?,
        ];
        assert_eq!(sums, [5287501246984020992, 14576303246226126036, 15205843318715822080]);
        Ok(())
    }

    fn f64_keeps_every_bit(device: &Device) -> Result<(), Error> {
        let (a, mut out) = (diagonal(1.0 + f64::EPSILON), Stored::blank(device, [16, 16], Rows)?);
        doubles(a.on(device, Rows)?.view(), diagonal(1.0).on(device, Rows)?.view(), out.view_mut())
            .launch(device, (1,))?;
        out.assert_is(&a, ());
        Ok(())
    }

    fn i8_sums_past_the_integers_of_f32(device: &Device) -> Result<(), Error> {
        let a = Matrix::from_fn([16, 1101], |i, _| if i % 2 == 0 { 127.0 } else { -128.0 });
        for device in each_lowering(device) {
            let mut out = Stored::blank(&device, [16, 16], Rows)?;
            bytes(a.on(&device, Rows)?.view(), out.view_mut()).launch(&device, (1,))?;
            out.assert_is(&a.times(&a.t()), ());
        }
        Ok(())
    }
}
