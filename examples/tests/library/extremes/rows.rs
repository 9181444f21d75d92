//! The kernels that reduce each row.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;
use tile_kernel_tests::on_every_device;

use super::{Data, KINDS, Kind, Wanted, blank, check, check_within, greatest, softmax_of};

const ROWS: usize = KINDS.len();
const COLS: usize = 1000;

/// A row of each kind. The rows that hold NaN or ∞ have it as their sixth element.
fn every_kind<T: Float>(device: &Device, cols: usize) -> Result<Data<T>, Error> {
    Data::new(device, (0..ROWS * cols).map(|i| KINDS[i / cols].value(1, i % cols)).collect())
}

fn shares_of<T: Element>(x: &Data<T>, cols: usize) -> Vec<f64> {
    x.values.chunks(cols.max(1)).flat_map(|row| softmax_of(row).0).collect()
}

fn loss_of(row: &[f64], label: usize) -> Wanted {
    // A loss near 0 is as exact as a total near 1.
    Wanted { size: 1.0, ..Wanted::default() }.plus(softmax_of(row).1 + (greatest(row) - row[label]))
}

fn softmaxes_of<T: Float>(device: &Device, cols: usize) -> Result<(), Error>
where
    kernels::softmax: Supports<T>,
    kernels::softmax_long: Supports<T>,
    kernels::cross_entropy: Supports<T>,
{
    let (x, shape) = (every_kind::<T>(device, cols)?, [ROWS, cols]);
    let (shares, mut out) = (shares_of(&x, cols), blank(device, ROWS * cols)?);
    kernels::softmax(x.view(shape), out.view_mut(shape)?).run(device)?;
    check(&out, "softmax", |i| shares[i]);
    out = blank(device, ROWS * cols)?;
    kernels::softmax_long(x.view(shape), out.view_mut(shape)?).run(device)?;
    check(&out, "softmax_long", |i| shares[i]);

    for label in [0, 7].into_iter().filter(|&label| label < cols) {
        let (labels, mut losses) = (device.upload(&[label as i64; ROWS])?, blank(device, ROWS)?);
        kernels::cross_entropy(x.view(shape), &labels, &mut losses).run(device)?;
        check(&losses, "cross_entropy", |row| loss_of(x.row(row, cols), label));
    }
    Ok(())
}

fn norms_of<T: Float>(device: &Device, cols: usize) -> Result<(), Error>
where
    kernels::rms_norm: Supports<T>,
    kernels::layer_norm: Supports<T>,
{
    let (x, shape) = (every_kind::<T>(device, cols)?, [ROWS, cols]);
    let (weight, bias) = (Kind::Ordinary.on(device, cols, 2)?, Kind::Ordinary.on(device, cols, 3)?);
    // Each element of a row, less the row's mean if `centres`, over the root of their mean square.
    let normalised = |centres: bool, epsilon: f32| -> Vec<Wanted> {
        let of_row = |row: &[f64]| {
            let apart: Vec<f64> =
                row.iter().map(|v| if centres { v - row[0] } else { *v }).collect();
            let mean = if centres { apart.iter().sum::<f64>() / cols as f64 } else { 0.0 };
            let square = apart.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / cols as f64;
            let scale = (square + f64::from(epsilon)).sqrt().recip();
            let each = apart.into_iter().zip(&weight.values).map(move |(v, weight)| {
                let value = (v - mean) * scale;
                let size = if centres { value.abs() + square.sqrt() * scale } else { value.abs() };
                Wanted { value, size }.times(*weight)
            });
            each.collect::<Vec<_>>()
        };
        x.values.chunks(cols.max(1)).flat_map(of_row).collect()
    };
    for epsilon in [0.0, 1e-44, 1e-12, 1e-5, f32::MAX] {
        let (mut out, wanted) = (blank(device, ROWS * cols)?, normalised(false, epsilon));
        kernels::rms_norm(x.view(shape), &weight.buffer, out.view_mut(shape)?, epsilon)
            .run(device)?;
        check(&out, ("rms_norm", epsilon), |i| wanted[i]);
        let (weight, wanted) = (&weight.buffer, normalised(true, epsilon));
        kernels::layer_norm(x.view(shape), weight, &bias.buffer, out.view_mut(shape)?, epsilon)
            .run(device)?;
        check(&out, ("layer_norm", epsilon), |i| wanted[i].plus(bias.values[i % cols]));
    }
    Ok(())
}

on_every_device! {
    fn softmaxes(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        softmaxes_of::<f32>(device, COLS)?;
        softmaxes_of::<f16>(device, COLS)?;
        softmaxes_of::<bf16>(device, COLS)?;
        softmaxes_of::<f32>(device, 0)?;
        for cols in [0, 5, 1001] {
            let (x, mut out) = (every_kind::<bf16>(device, cols)?, blank(device, ROWS * cols)?);
            kernels::softmax_packed(&x.buffer, &mut out, cols).run(device)?;
            let shares = shares_of(&x, cols);
            check(&out, ("softmax_packed", cols), |i| shares[i]);
        }
        Ok(())
    }

    fn the_loss_of_a_huge_winner_is_zero(device: &Device) -> Result<(), Error> {
        let logits = device.upload(&(0..16).map(|i| if i == 3 { 1e10f32 } else { 0.0 }).collect::<Vec<_>>())?;
        let mut loss = blank(device, 1)?;
        kernels::cross_entropy(logits.view([1, 16])?, &device.upload(&[3])?, &mut loss).run(&device.with_tuning(false))?;
        assert_eq!(loss.to_vec()?, [0.0]);
        Ok(())
    }

    fn gradients(device: &Device) -> Result<(), Error> {
        let mut x = every_kind::<bf16>(device, COLS)?;
        let (labels, mut losses) = (device.upload(&[7; ROWS])?, blank(device, ROWS)?);
        let (shares, weights) = (shares_of(&x, COLS), device.upload(&[0.5; COLS])?);
        let logits = x.buffer.view_mut([ROWS, COLS])?;
        kernels::cross_entropy_gradient(logits, &labels, Some(weights.as_view()), &mut losses, -1, 2.0)
            .run(&device.with_tuning(false))?;
        check(&losses, "losses", |row| loss_of(x.row(row, COLS), 7));
        check(&x.buffer, "gradients", |i| Wanted::from(shares[i]).plus(-f64::from(i % COLS == 7)));
        Ok(())
    }

    fn norms(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        norms_of::<f32>(device, COLS)?;
        norms_of::<f16>(device, COLS)?;
        norms_of::<bf16>(device, COLS)?;
        norms_of::<f32>(device, 0)
    }

    fn the_layer_norm_of_a_constant_row_is_zero(device: &Device) -> Result<(), Error> {
        let (weight, bias) = (device.upload(&[1.0; 768])?, device.zeros(768)?);
        let rows = [7.0, 0.1, -1e-3, 1e-30, 1e-42, 3.3e19, f32::MAX].map(|value| [value; 768]);
        let (x, mut out) = (device.upload(rows.as_flattened())?, blank(device, 7 * 768)?);
        kernels::layer_norm(x.view([7, 768])?, &weight, &bias, out.view_mut([7, 768])?, 1e-12)
            .run(&device.with_tuning(false))?;
        assert_eq!(out.to_vec()?, [0.0; 7 * 768]);
        Ok(())
    }

    fn top_k(device: &Device) -> Result<(), Error> {
        let x = every_kind::<f32>(device, 64)?;
        for k in [0, 8] {
            let (mut values, mut indices) = (blank(device, ROWS * k)?, blank(device, ROWS * k)?);
            kernels::top_k(x.view([ROWS, 64]), values.view_mut([ROWS, k])?, indices.view_mut([ROWS, k])?).run(device)?;
            let order = |row: &[f64]| {
                let mut order: Vec<usize> = (0..64).filter(|&i| !row[i].is_nan()).collect();
                order.sort_by(|&i, &j| row[j].total_cmp(&row[i]));
                order.into_iter().take(k)
            };
            let wanted: Vec<usize> = x.values.chunks(64).flat_map(order).collect();
            assert!(indices.to_vec()?.into_iter().map(|i| i as usize).eq(wanted.clone()));
            check_within(0.0, &values, "top_k", |i| x.row(i / k, 64)[wanted[i]]);
        }
        Ok(())
    }
}
