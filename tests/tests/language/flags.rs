//! Scalar, `bool` and `Option` arguments.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{small, tabulate};
use crate::table::{Table, assert_same, guard, put};

#[tile_kernel]
fn optional(
    x: &[i32],
    bias: Option<&Tensor<i32, 2>>,
    scale: Option<i32>,
    sums: Option<&mut [i32]>,
    out: &mut Tensor<i32, 2>,
    negates: bool,
) {
    let mut values = x.tile([0], [256]).load();
    if let Some(bias) = bias {
        values += bias.tile([0, 0], [2, 256]).load().sum_axis(0);
    }
    values *= match scale {
        Some(scale) => scale,
        None => 1,
    };
    if negates {
        values = -values;
    }
    put(out, 0, values);
    out[[1, 0]] = scale.unwrap_or(-1);
    out[[1, 1]] = bias.is_some() as i32 + 2 * sums.is_none() as i32 + 4 * negates as i32;
    let Some(sums) = sums else { return };
    sums.tile([0], [256]).store(values.cumsum(0));
}

/// Each needs another size and alignment among the parameters.
#[tile_kernel]
#[allow(clippy::too_many_arguments)]
fn scalars(
    a: i8,
    b: f64,
    c: u8,
    d: f16,
    out: &mut [f64],
    e: f8e4m3,
    f: i64,
    g: i16,
    h: f32,
    i: bf16,
    j: usize,
    k: f8e5m2,
    l: u32,
) {
    let integers = [a as f64, c as f64, f as f64, g as f64, j as f64, l as f64];
    let floats = [b, d.cast::<f64>(), e.cast::<f64>(), h as f64, i.cast::<f64>(), k.cast::<f64>()];
    #[unroll]
    for n in 0..6 {
        out[n] = integers[n];
        out[6 + n] = floats[n];
    }
}

on_every_device! {
    fn each_side_of_each_flag(device: &Device) -> Result<(), Error> {
        let (values, biases) = (small(256, 99), small(512, 7));
        let (x, bias) = (device.upload(&values)?, device.upload(&biases)?);
        // Each pair of flags takes all four values.
        for bits in [0b0000, 0b0111, 0b1011, 0b1101, 0b1110] {
            let [has_bias, has_scale, has_sums, negates] = [8, 4, 2, 1].map(|bit| bits & bit != 0);
            let (mut sums, mut out) =
                (device.upload(&[guard(); 256])?, Table::new(device, 2, 256)?);
            let (bias, scale) = (has_bias.then_some(bias.view([2, 256])?), has_scale.then_some(3));
            optional(&x, bias, scale, has_sums.then(|| sums.as_view_mut()), out.view()?, negates)
                .launch(device, (1,))?;

            let factor = scale.unwrap_or(1) * if negates { -1 } else { 1 };
            let shift = |i: usize| i32::from(has_bias) * (biases[i] + biases[256 + i]);
            let expected = tabulate([256], |[i]| (values[i] + shift(i)) * factor);
            let mut rows = out.read(format_args!("flags {bits:04b}"))?;
            rows.expect("values", expected.clone());
            let seen = i32::from(has_bias) + 2 * i32::from(!has_sums) + 4 * i32::from(negates);
            rows.expect("as scalars", [scale.unwrap_or(-1), seen]);
            let sum =
                |[i]: [usize; 1]| if has_sums { expected[..=i].iter().sum() } else { guard() };
            assert_same("sums", &sums.to_vec()?, &tabulate([256], sum));
        }
        Ok(())
    }

    fn scalars_of_every_size(device: &Device) -> Result<(), Error> {
        let mut out = device.zeros::<f64>(12)?;
        let (d, e, i, k) = (1.5.cast(), (-448.0).cast(), 260.0.cast(), 0.375.cast());
        scalars(-7, 0.1, 200, d, &mut out, e, -1 << 40, -300, -2.25, i, 1 << 63, k, 4_000_000_000)
            .launch(device, (1,))?;
        let integers = [-7.0, 200.0, -2f64.powi(40), -300.0, 2f64.powi(63), 4e9];
        assert_eq!(out.to_vec()?, [integers, [0.1, 1.5, -448.0, -2.25, 260.0, 0.375]].concat());
        Ok(())
    }
}
