//! The kernels that move or change each element alone, and plain sums.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;
use tile_kernel_tests::on_every_device;

use super::{KINDS, Kind, Wanted, blank, check};

fn relu_of(x: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}

fn cases() -> impl Iterator<Item = (Kind, usize)> {
    KINDS.into_iter().map(|kind| (kind, 1024)).chain([(Kind::Zero, 0)])
}

on_every_device! {
    fn activations(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        for (kind, len) in cases() {
            let (x, y) = (kind.on::<f32>(device, len, 1)?, kind.on::<f32>(device, len, 2)?);
            let (a, b, mut out) = (&x.values, &y.values, blank(device, len)?);
            kernels::add(&x.buffer, &y.buffer, &mut out).run(device)?;
            check(&out, ("add", kind), |i| a[i] + b[i]);
            kernels::add_relu(&x.buffer, &y.buffer, &mut out).run(device)?;
            check(&out, ("add_relu", kind), |i| relu_of(a[i] + b[i]));
            kernels::silu_mul(&x.buffer, &y.buffer, &mut out).run(device)?;
            check(&out, ("silu_mul", kind), |i| Wanted::from(a[i] / (1.0 + (-a[i]).exp()) * b[i]));
            kernels::copy(&x.buffer, &mut out).run(device)?;
            check(&out, ("copy", kind), |i| a[i]);
            kernels::leaky_relu(&mut out, 0.25).run(device)?;
            check(&out, ("leaky_relu", kind), |i| if a[i] < 0.0 { a[i] / 4.0 } else { a[i] });
            kernels::relu(&mut out).run(device)?;
            check(&out, ("relu", kind), |i| relu_of(a[i]));
            kernels::dropout(&x.buffer, &mut out, 0.0, 1).run(device)?;
            check(&out, ("dropout", kind), |i| a[i]);
        }
        Ok(())
    }

    fn moves(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        let ids = device.upload(&[3, 2, 1, 0, 7, 6, 5, 4])?;
        for (kind, len) in cases() {
            let (x, width, mut out) = (kind.on::<f32>(device, len, 1)?, len / 8, blank(device, len)?);
            kernels::transpose(x.view([8, width]), out.view_mut([width, 8])?).run(device)?;
            check(&out, ("transpose", kind), |i| x.values[i % 8 * width + i / 8]);
            kernels::embedding(x.view([8, width]), &ids, out.view_mut([8, width])?).run(device)?;
            check(&out, ("embedding", kind), |i| x.row((i / width) ^ 3, width)[i % width]);
        }
        let mut counts = device.upload(&[7])?;
        kernels::histogram(&device.zeros::<u8>(0)?, &mut counts).run(device)?;
        assert_eq!(counts.to_vec()?, [7]);
        Ok(())
    }

    fn sums(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        for (kind, len) in cases() {
            let x = kind.on::<f32>(device, len, 1)?;
            let total = |end: usize| x.values[..end].iter().copied().sum::<Wanted>();
            let (mut one, mut out) = (blank(device, 1)?, blank(device, len)?);
            kernels::sum(&x.buffer, &mut one).run(device)?;
            check(&one, ("sum", kind), |_| total(len));
            kernels::cumsum(x.view([1, len]), out.view_mut([1, len])?).run(device)?;
            check(&out, ("cumsum", kind), |i| total(i + 1));
            let mut merged = blank::<bf16>(device, 128)?;
            kernels::merge_parts(x.view([len / 128, 128]), &mut merged).run(device)?;
            check(&merged, ("merge_parts", kind), |i| x.values.iter().skip(i).step_by(128).copied().sum::<Wanted>());
        }
        Ok(())
    }

    fn rope(device: &Device) -> Result<(), Error> {
        let device = &device.with_tuning(false);
        let table = |turn: fn(f32) -> f32| super::Data::new(device, (0..32).map(|i| turn(i as f32 + 0.5)).collect());
        let (cos, sin) = (table(f32::cos)?, table(f32::sin)?);
        for (kind, len) in cases() {
            let (mut x, positions) = (kind.on::<bf16>(device, len, 1)?, device.zeros(len / 512)?);
            let heads = x.buffer.view_mut([len / 512, 8, 64])?;
            kernels::rope(heads, &positions, cos.view([1, 32]), sin.view([1, 32])).run(device)?;
            check(&x.buffer, ("rope", kind), |i| {
                let other = if i % 64 < 32 { -x.values[i + 32] } else { x.values[i - 32] };
                Wanted::from(x.values[i] * cos.values[i % 32]).plus(other * sin.values[i % 32])
            });
        }
        Ok(())
    }
}
