//! Every config that the tuner may choose in `f16`; the encoder's tests run only one.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind, Variant};
use tile_kernel_minilm::kernels::{HEAD_SIZE, attend, linear};

use crate::reference::{self, tensor};

fn upload(device: &Device, values: &[f32]) -> Result<Buffer<f16>, Error> {
    device.upload(&Vec::from_iter(values.iter().map(|&value| f16::from_f32(value))))
}

/// `launch` writes over NaN.
fn check(
    device: &Device,
    config: &Variant,
    expected: &[f64],
    launch: impl FnOnce(&mut Buffer<f16>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut out = device.upload(&vec![f16::NAN; expected.len()])?;
    match launch(&mut out) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            tile_kernel_tests::devices::skip(format_args!("{config}: {error}"));
        }
        outcome => {
            outcome?;
            let found = Vec::from_iter(out.to_vec()?.into_iter().map(f16::to_f32));
            let error = reference::error(&found, expected);
            assert!(error < 1e-3, "{config} is off by {error}");
        }
    }
    Ok(())
}

fn in_f16(variants: &'static [Variant]) -> impl Iterator<Item = &'static Variant> {
    variants.iter().filter(|variant| variant.element_type("T") == Some("f16"))
}

tile_kernel_tests::on_every_device! {
    fn linear_with_and_without_gelu(device: &Device) -> Result<(), Error> {
        let (m, n, k) = (140, 136, 136);
        let x = tensor("x", &[m * k]);
        let plain = reference::dense(&reference::rows(&x, k), "layer", n);
        let (x, weight) = (upload(device, &x)?, upload(device, &tensor("layer.weight", &[n, k]))?);
        let bias = upload(device, &tensor("layer.bias", &[n]))?;
        for (gelu, expected) in [(false, plain.concat()), (true, reference::gelu(plain).concat())] {
            for config in in_f16(linear::VARIANTS) {
                check(device, config, &expected, |out| {
                    linear(x.view([m, k])?, weight.view([n, k])?, &bias, out.view_mut([m, n])?, gelu)
                        .pin(config)
                        .run(device)
                })?;
            }
        }
        Ok(())
    }

    fn attention_ignores_padding(device: &Device) -> Result<(), Error> {
        let (lengths, tokens, heads) = ([130, 1, 64], 144, 2);
        let width = heads * HEAD_SIZE;
        let mut qkv = tensor("qkv", &[lengths.len() * tokens * 3 * width]);
        qkv.iter_mut().for_each(|value| *value *= 4.0);
        let mut expected = Vec::new();
        for (sentence, length) in qkv.chunks(tokens * 3 * width).zip(lengths) {
            let parts = reference::rows(sentence, width);
            let part = |first, count| parts.iter().skip(first).step_by(3).take(count).cloned().collect();
            let (keys, values) = (part(1, length as usize), part(2, length as usize));
            expected.extend(reference::attention(&part(0, tokens), &keys, &values).concat());
        }
        let (qkv, lengths) = (upload(device, &qkv)?, device.upload(&lengths)?);
        let qkv = qkv.view([lengths.len(), tokens, 3 * heads, HEAD_SIZE])?.permute([0, 2, 1, 3])?;
        for config in in_f16(attend::VARIANTS) {
            check(device, config, &expected, |out| {
                let out = out.view_mut([lengths.len(), tokens, heads, HEAD_SIZE])?;
                attend(qkv, &lengths, out.permute([0, 2, 1, 3])?)
                    .pin(config)
                    .run(device)
            })?;
        }
        Ok(())
    }
}
