//! What `examples/peers/llm_reference.py` wrote, and the comparison with it.

use std::fs;

use anyhow::Result;
use serde::Deserialize;
use tile_kernel::{Device, ModelFloat};
use tile_kernel_llm::{Config, Engine, Generation, Limits, Model, Request};
use tile_kernel_ops::Quantisation;
use tile_kernel_pretrained::{Files, Tensors};

pub fn data(name: &str) -> String {
    format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[derive(Deserialize)]
pub struct Reference {
    /// Only one logit in this many was kept.
    stride: usize,
    pub cases: Vec<Case>,
}

#[derive(Deserialize)]
pub struct Case {
    #[serde(default)]
    pub message: String,
    pub prompt: Vec<u32>,
    pub answer: Vec<u32>,
    /// The logits behind the answer's first token, and behind its last.
    pub first: Vec<f32>,
    pub last: Vec<f32>,
}

impl Reference {
    pub fn read(name: &str) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(data(name))?)?)
    }

    /// The length of the difference, over that of the expected logits.
    pub fn error(&self, logits: &[f32], expected: &[f32]) -> f32 {
        assert_eq!(logits.len().div_ceil(self.stride), expected.len());
        let pairs = logits.iter().step_by(self.stride).zip(expected);
        let difference: f32 = pairs.map(|(a, b)| (a - b).powi(2)).sum();
        (difference / expected.iter().map(|b| b * b).sum::<f32>()).sqrt()
    }
}

pub struct Loaded<T> {
    pub config: Config,
    pub model: Model<T>,
}

/// An answer, and the logits behind its last token.
pub type Outcome = (Vec<u32>, Vec<f32>);

impl<T: ModelFloat> Loaded<T> {
    pub fn new(device: &Device, name: &str, quantisation: Option<Quantisation>) -> Result<Self> {
        let files = Files::open(name, "transformers")?;
        let config = Config::read(&files)?;
        Ok(Self {
            model: Model::load(device, &config, &Tensors::open(&files)?, quantisation)?,
            config,
        })
    }

    /// Answers the cases greedily, as one batch.
    pub fn run(&self, cases: &[Case], max_tokens: usize, chunk: usize) -> Result<Vec<Outcome>> {
        let request = |case: &Case| Request { prompt: case.prompt.clone(), max_tokens, seed: 0 };
        let requests = Vec::from_iter(cases.iter().map(request));
        let limits = Limits { chunk, ..Limits::fitting(&requests, cases.len(), &self.config) };
        let mut engine = Engine::new(&self.model, limits, &Generation::GREEDY)?;
        for request in requests {
            engine.submit(request)?;
        }
        Ok(engine.finish()?.into_iter().zip(engine.logits()?).collect())
    }

    /// The error of the logits that follow each prompt.
    pub fn first_errors(&self, reference: &Reference) -> Result<Vec<f32>> {
        let error = |case: &Case| {
            let outcomes = self.run(std::slice::from_ref(case), 1, 4096)?;
            Ok(reference.error(&outcomes[0].1, &case.first))
        };
        reference.cases.iter().map(error).collect()
    }

    /// Requires the cases' whole answers, which are of one length, and their last logits.
    pub fn check_answers(&self, reference: &Reference, cases: &[Case], chunk: usize) -> Result<()> {
        for (case, (answer, logits)) in
            cases.iter().zip(self.run(cases, cases[0].answer.len(), chunk)?)
        {
            let (tokens, error) = (case.prompt.len(), reference.error(&logits, &case.last));
            println!("after a prompt of {tokens} and its answer: error {error:e}");
            assert_eq!(answer, case.answer, "a prompt of {tokens}");
            assert!(error < 1e-4, "a prompt of {tokens}: error {error}");
        }
        Ok(())
    }
}

#[track_caller]
pub fn assert_below(errors: Vec<f32>, bound: f32, what: &str) {
    println!("{what}: errors {errors:?}");
    assert!(errors.iter().all(|&error| error < bound), "{what}: {errors:?} reach {bound}");
}
