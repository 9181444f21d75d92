//! Times the encoder from token ids on the host to embeddings on the host.
//!
//! The report holds the inputs, the results and the method's counts, so that `peers/minilm.py`
//! can time the same work in the same way, and check it.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tile_kernel::Device;
use tile_kernel_minilm::pretrained::Model;
use tile_kernel_minilm::{Encoder, Precision};

use crate::say;

const SENTENCE: &str = "The quick brown fox jumps over the lazy dog, and then takes a nap.";
const WARMUP: usize = 10;
const SAMPLES: usize = 101;

pub fn run(mut model: Model, precision: Precision, device: &Device) -> Result<Value> {
    let sentence = model.tokenizer.tokenize(SENTENCE)?;
    // Each row repeats the sentence's tokens in an order of its own.
    let token = |row: usize, at: usize| sentence[(row + at * (1 + row / 16)) % sentence.len()];
    let batch = Vec::from_iter((0..256).map(|row| (0..128).map(|at| token(row, at)).collect()));
    let workloads =
        [measure(&mut model.encoder, &[sentence])?, measure(&mut model.encoder, &batch)?];
    Ok(json!({
        "device": device.name(),
        "precision": format!("{precision:?}"),
        "warmup": WARMUP,
        "samples": SAMPLES,
        "workloads": workloads,
    }))
}

fn measure(encoder: &mut Encoder, ids: &[Vec<u32>]) -> Result<Value> {
    let (mut times, mut embeddings) = (Vec::new(), Vec::new());
    for _ in 0..WARMUP + SAMPLES {
        let start = Instant::now();
        embeddings = encoder.encode(ids)?;
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    times[WARMUP..].sort_by(f64::total_cmp);
    let (id, median) = (format!("{}x{}", ids.len(), ids[0].len()), times[WARMUP + SAMPLES / 2]);
    say(format_args!(
        "{id:>8} tokens  {median:8.1} us; the first call took {:.2} s",
        times[0] / 1e6
    ))?;
    Ok(json!({ "id": id, "median_us": median, "ids": ids, "embeddings": embeddings }))
}
