//! The angles of the rotary position embedding.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tile_kernel::{Buffer, Device, Error};
use tile_kernel_ops::Rotary;

use crate::config::MALFORMED;

/// Pair `i` of `n` turns by `theta^(−i / n)` radians a position, before any scaling.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rope {
    /// The base of the frequencies.
    pub theta: f64,
    /// How Llama 3.1 and later stretch them for a long context.
    pub scaling: Option<Llama3Scaling>,
}

/// Slows the pairs that turned only a few times over the context of the first training.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Llama3Scaling {
    /// By how much.
    pub factor: f64,
    /// A pair with fewer turns than this is slowed in full.
    pub low_freq_factor: f64,
    /// One with more turns than this is not slowed.
    pub high_freq_factor: f64,
    /// That context.
    pub original_max_position_embeddings: f64,
}

impl Rope {
    /// transformers 5 saves `rope_parameters`, and earlier ones `rope_theta` and `rope_scaling`.
    pub(crate) fn read(settings: &Value) -> Result<Self> {
        const REMEDY: &str = "choose a model without it";
        let older = &settings["rope_scaling"];
        let rope = if older.is_null() { &settings["rope_parameters"] } else { older };
        let setting = |key: &str| {
            let places = [rope, &settings["rope_parameters"], settings];
            let value = places.into_iter().map(|place| &place[key]).find(|value| !value.is_null());
            value.map(f64::deserialize).transpose().context(MALFORMED)
        };
        if let Some(share) = setting("partial_rotary_factor")?.filter(|&share| share != 1.0) {
            bail!("`partial_rotary_factor` is {share}, but only 1 is supported; {REMEDY}");
        }
        let scaling = match rope.get("rope_type").or(rope.get("type")) {
            Some(kind) if kind == "llama3" => {
                Some(Deserialize::deserialize(rope).context(MALFORMED)?)
            }
            Some(kind) if kind != "default" => bail!(
                "`rope_type` is {kind}, but only \"default\" and \"llama3\" are supported; {REMEDY}"
            ),
            _ => None,
        };
        let rope = Self { theta: setting("rope_theta")?.unwrap_or(10_000.0), scaling };
        ensure!(rope.frequency(0.5).is_normal(), "RoPE's angles are not finite, so {MALFORMED}");
        Ok(rope)
    }

    /// That of the pair which is this far along its head, from 0 to 1.
    fn frequency(&self, along: f64) -> f64 {
        let frequency = self.theta.powf(-along);
        let Some(scaling) = self.scaling else { return frequency };
        let turns = scaling.original_max_position_embeddings * frequency / TAU;
        let (low, high) = (scaling.low_freq_factor, scaling.high_freq_factor);
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / scaling.factor)
    }
}

/// The cosine and the sine of each pair at each position.
pub(crate) struct RopeTables {
    shape: [usize; 2],
    cos: Buffer<f32>,
    sin: Buffer<f32>,
}

impl RopeTables {
    pub fn new(
        device: &Device,
        rope: &Rope,
        [positions, pairs]: [usize; 2],
    ) -> Result<Self, Error> {
        let frequencies =
            Vec::from_iter((0..pairs).map(|i| rope.frequency(i as f64 / pairs as f64)));
        let (sin, cos): (Vec<_>, Vec<_>) = (0..positions)
            .flat_map(|at| frequencies.iter().map(move |step| (at as f64 * step).sin_cos()))
            .map(|(sin, cos)| (sin as f32, cos as f32))
            .unzip();
        Ok(Self { shape: [positions, pairs], cos: device.upload(&cos)?, sin: device.upload(&sin)? })
    }

    pub fn rotary(&self) -> Result<Rotary<'_>, Error> {
        let (cos, sin) = (self.cos.view(self.shape)?, self.sin.view(self.shape)?);
        Ok(Rotary { cos, sin, interleaved: false })
    }
}
