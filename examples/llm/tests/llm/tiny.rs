//! A tiny seeded model of each architecture, against transformers.

use std::borrow::Cow;

use anyhow::Result;
use tile_kernel::{Buffer, Device, bf16, f16};
use tile_kernel_llm::{Model, Part, Source};
use tile_kernel_ops::{Quantisation, QuantisedMatrix};
use tile_kernel_pretrained::{Files, Tensors};

use crate::reference::{Loaded, Reference, assert_below, data};

fn check(device: &Device, name: &str) -> Result<()> {
    let (folder, reference) = (&data(name), &Reference::read(&format!("{name}/reference.json"))?);
    let exact = Loaded::<f32>::new(device, folder, None)?;
    if device.name() == "emulator" {
        // It compiles slowly, and small chunks need the fewest kernels.
        return exact.check_answers(reference, &reference.cases[1..3], 8);
    }
    assert_below(exact.first_errors(reference)?, 1e-4, "f32");
    exact.check_answers(reference, &reference.cases, 100)?;
    exact.check_answers(reference, &reference.cases[2..3], 4096)?;

    assert_below(Loaded::<f16>::new(device, folder, None)?.first_errors(reference)?, 0.01, "f16");
    assert_below(Loaded::<bf16>::new(device, folder, None)?.first_errors(reference)?, 0.06, "bf16");
    Ok(())
}

tile_kernel_tests::on_every_device! {
    fn llama(device: &Device) -> Result<()> {
        check(device, "llama")
    }

    fn qwen3(device: &Device) -> Result<()> {
        check(device, "qwen3")
    }
}

/// Gives as floats the weights that a quantisation would leave.
struct Rounded(Tensors, Quantisation);

impl Source<f32> for Rounded {
    fn upload(&self, device: &Device, parts: &[Part]) -> Result<Buffer<f32>> {
        let (mut buffer, (name, shape)) = (self.0.upload(device, parts)?, &parts[0]);
        if let [_, inputs] = shape[..]
            && !name.contains("embed_tokens")
        {
            let shape = [buffer.len() / inputs, inputs];
            let matrix = QuantisedMatrix::from_floats(device, self.1, &buffer.to_vec()?, shape)?;
            matrix.dequantise(device, buffer.view_mut(shape)?)?;
        }
        Ok(buffer)
    }

    fn read(&self, parts: &[Part]) -> Result<Cow<'_, [f32]>> {
        self.0.read(parts)
    }
}

#[test]
fn a_quantised_model_is_the_model_of_its_rounded_weights() -> Result<()> {
    let (device, folder) = (&Device::cpu(), &data("qwen3"));
    let reference = Reference::read("qwen3/reference.json")?;
    let logits =
        |model: &Loaded<f32>| anyhow::Ok(model.run(&reference.cases[1..2], 2, 4096)?.remove(0).1);
    for kind in [Quantisation::Q8, Quantisation::Int4] {
        let quantised = Loaded::new(device, folder, Some(kind))?;
        let rounded = Rounded(Tensors::open(&Files::open(folder, "transformers")?)?, kind);
        let config = quantised.config.clone();
        let floats = Loaded { model: Model::load(device, &config, &rounded, None)?, config };
        let error = reference.error(&logits(&quantised)?, &logits(&floats)?);
        assert!(error < 1e-4, "{kind:?}: {error}");
    }
    Ok(())
}
