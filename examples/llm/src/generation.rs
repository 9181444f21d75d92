//! How a model's makers would have its tokens drawn.

use anyhow::Result;
use serde::Deserialize;
use tile_kernel_ops::Sampling;
use tile_kernel_pretrained::Files;

/// How tokens are drawn, and which end an answer.
#[derive(Clone, Debug)]
pub struct Generation {
    /// The temperature and the cuts.
    pub sampling: Sampling,
    /// An answer ends with the first of these.
    pub stop_tokens: Vec<u32>,
}

#[derive(Deserialize)]
struct Saved {
    do_sample: Option<bool>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    eos_token_id: Option<Ids>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Several(Vec<u32>),
}

impl Generation {
    /// Takes the likeliest token each time, and never stops early.
    pub const GREEDY: Self = Self {
        sampling: Sampling { temperature: 0.0, top_k: None, top_p: 1.0 },
        stop_tokens: Vec::new(),
    };

    /// That of generation_config.json or, in a model without one, of config.json.
    pub fn read(files: &Files) -> Result<Self> {
        const OWN: &str = "generation_config.json";
        let saved: Saved = files.json(if files.has(OWN)? { OWN } else { "config.json" })?;
        let sampling = Sampling {
            temperature: match saved.do_sample {
                Some(true) => saved.temperature.unwrap_or(1.0),
                _ => 0.0,
            },
            top_k: saved.top_k.filter(|&k| k > 0),
            top_p: saved.top_p.unwrap_or(1.0),
        };
        let stop_tokens = match saved.eos_token_id {
            Some(Ids::One(id)) => vec![id],
            Some(Ids::Several(ids)) => ids,
            None => Vec::new(),
        };
        Ok(Self { sampling, stop_tokens })
    }
}
