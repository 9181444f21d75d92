//! Compares tokens and embeddings with those of sentence-transformers.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tile_kernel::Device;
use tile_kernel_minilm::Precision;
use tile_kernel_minilm::pretrained::Model;

use crate::say;

/// A line of what `minilm_reference.py` writes.
#[derive(Deserialize)]
pub struct Case {
    text: String,
    ids: Vec<u32>,
    embedding: Vec<f64>,
}

#[derive(Deserialize)]
struct Reference {
    cases: Vec<Case>,
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let remedy = || format!("cannot read {}; make it with minilm_reference.py", path.display());
    let json = fs::read(path).with_context(remedy)?;
    let Reference { cases } = serde_json::from_slice(&json).with_context(remedy)?;
    ensure!(!cases.is_empty(), remedy());
    Ok(cases)
}

/// The texts go in together, so those of similar lengths share a padded batch.
pub fn run(cases: &[Case], mut model: Model, precision: Precision, device: &Device) -> Result<()> {
    const REMEDY: &str = "check that the file was made from this model";
    let least = match precision {
        Precision::F32 => 0.9999,
        Precision::F16 => 0.999,
    };
    for Case { text, ids, .. } in cases {
        let ours = model.tokenizer.tokenize(text)?;
        ensure!(ours == *ids, "{text:?} has the tokens {ours:?}, not {ids:?}; {REMEDY}");
    }

    say(format_args!("{precision:?} on {device}\ntokens      cosine  length ratio"))?;
    let embeddings = model.embed(&Vec::from_iter(cases.iter().map(|case| &case.text)))?;
    let mut wrong = 0;
    for (case, ours) in cases.iter().zip(embeddings) {
        let (ours, theirs) = (Vec::from_iter(ours.into_iter().map(f64::from)), &case.embedding);
        let lengths = [&ours, theirs].map(|vector| inner_product(vector, vector).sqrt());
        let cosine = inner_product(&ours, theirs) / (lengths[0] * lengths[1]);
        let ratio = lengths[0] / lengths[1];
        say(format_args!("{:6}  {cosine:.8}  {ratio:12.6}", case.ids.len()))?;
        wrong += usize::from(!(cosine >= least && (ratio - 1.0).abs() < 0.01));
    }
    ensure!(
        wrong == 0,
        "{wrong} of {} embeddings miss a cosine of {least} or their length; {REMEDY}",
        cases.len()
    );
    Ok(())
}

fn inner_product(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
