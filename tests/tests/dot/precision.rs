//! Which bits of the operands count.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::devices::each_lowering;
use tile_kernel_tests::on_every_device;

use crate::matrix::Storage::Rows;
use crate::matrix::{Matrix, Stored};

#[tile_kernel]
fn singles(a: &Tensor<f32, 2>, b: &Tensor<f32, 2>, tf32: bool, out: &mut Tensor<f32, 2>) {
    let (a, b) = (a.tile([0, 0], [16, 16]).load(), b.tile([0, 0], [16, 16]).load());
    out.tile([0, 0], [16, 16]).store(if tf32 { dot_tf32(a, b) } else { dot(a, b) });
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
