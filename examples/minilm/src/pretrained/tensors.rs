//! The tensors of `model.safetensors`, as `f32`.

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, SafeTensors};
use tile_kernel::{bf16, f16};

pub struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let damaged = "model.safetensors is damaged; download or save the model again";
        SafeTensors::deserialize(bytes).map(Self).context(damaged)
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        const REMEDY: &str = "take both files from one model";
        let Ok(tensor) = self.0.tensor(name) else {
            bail!("model.safetensors lacks `{name}`, which config.json calls for; {REMEDY}");
        };
        ensure!(
            tensor.shape() == shape,
            "`{name}` is {:?} in model.safetensors, but {shape:?} by config.json; {REMEDY}",
            tensor.shape()
        );
        Ok(match tensor.dtype() {
            Dtype::F32 => decode(tensor.data(), f32::from_le_bytes),
            Dtype::F16 => decode(tensor.data(), |bytes| f16::from_le_bytes(bytes).to_f32()),
            Dtype::BF16 => decode(tensor.data(), |bytes| bf16::from_le_bytes(bytes).to_f32()),
            other => bail!("`{name}` is stored as {other}; save the model in F32, F16 or BF16"),
        })
    }
}

fn decode<const BYTES: usize>(data: &[u8], element: impl Fn([u8; BYTES]) -> f32) -> Vec<f32> {
    data.as_chunks().0.iter().map(|&bytes| element(bytes)).collect()
}
