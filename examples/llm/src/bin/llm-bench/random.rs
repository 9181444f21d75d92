//! Seeded random weights, made on the device.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use tile_kernel::prelude::*;
use tile_kernel::random::normal4;
use tile_kernel_llm::{Config, Part, Source};

/// As transformers initialises a model: matrices are normal with this deviation, and norms are 1.
const DEVIATION: f32 = 0.02;

pub struct RandomWeights {
    /// Every matrix that is to be quantised is the start of these.
    on_host: Vec<bf16>,
}

impl RandomWeights {
    pub fn new(device: &Device, config: &Config, is_quantised: bool) -> Result<Self> {
        let qkv = (config.heads + 2 * config.key_heads) * config.head_width;
        let rows = config.vocabulary.max(2 * config.inner_width).max(qkv);
        let len = if is_quantised { rows * config.width } else { 0 };
        Ok(Self { on_host: random(device, len, 0, 0.0, DEVIATION)?.to_vec()? })
    }
}

impl Source<bf16> for RandomWeights {
    fn upload(&self, device: &Device, parts: &[Part]) -> Result<Buffer<bf16>> {
        let seed = BuildHasherDefault::<DefaultHasher>::default().hash_one(parts);
        let (mean, deviation) = if parts[0].1.len() == 1 { (1.0, 0.0) } else { (0.0, DEVIATION) };
        random(device, elements(parts), seed, mean, deviation)
    }

    fn read(&self, parts: &[Part]) -> Result<Cow<'_, [bf16]>> {
        Ok(self.on_host[..elements(parts)].into())
    }
}

fn elements(parts: &[Part]) -> usize {
    parts.iter().map(|(_, shape)| shape.iter().product::<usize>()).sum()
}

fn random(
    device: &Device,
    len: usize,
    seed: u64,
    mean: f32,
    deviation: f32,
) -> Result<Buffer<bf16>> {
    let mut buffer = device.zeros(len)?;
    fill_normal(&mut buffer, seed, mean, deviation).run(device)?;
    Ok(buffer)
}

#[tile_kernel(BLOCK = 1024, grid = (len.div_ceil(BLOCK),))]
fn fill_normal<const BLOCK: usize>(
    #[shape(len)] out: &mut [bf16],
    seed: u64,
    mean: f32,
    deviation: f32,
) {
    let start = program_id(0) * BLOCK;
    let (a, b, c, d) = normal4(seed, start / 4 + arange(BLOCK / 4));
    let values = a.join(b).join(c.join(d)).reshape([BLOCK]) * deviation + mean;
    out.tile([start], [BLOCK]).store(values.cast::<bf16>());
}
