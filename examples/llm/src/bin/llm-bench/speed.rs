//! Times the engine on models of the real shapes.

use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use tile_kernel::{Device, bf16};
use tile_kernel_llm::{Config, Engine, Generation, Limits, Llama3Scaling, Model, Request, Rope};
use tile_kernel_ops::Quantisation::{self, Int4};

use crate::random::RandomWeights;

const CONTEXT: usize = 1024;
/// The first steps compile, tune and record the graph.
const WARM_STEPS: usize = 4;
const TIMED_STEPS: usize = 61;
const TIMED_PROMPTS: usize = 5;

const LLAMA_3_8B: Config = Config {
    vocabulary: 128_256,
    width: 4096,
    inner_width: 14_336,
    layers: 32,
    heads: 32,
    key_heads: 8,
    head_width: 128,
    context: 8192,
    epsilon: 1e-5,
    rope: Rope { theta: 500_000.0, scaling: None },
    has_head_norms: false,
    ties_embeddings: false,
};

const LLAMA_3_2_1B: Config = Config {
    width: 2048,
    inner_width: 8192,
    layers: 16,
    head_width: 64,
    context: 131_072,
    rope: Rope {
        theta: 500_000.0,
        scaling: Some(Llama3Scaling {
            factor: 32.0,
            low_freq_factor: 1.0,
            high_freq_factor: 4.0,
            original_max_position_embeddings: 8192.0,
        }),
    },
    ties_embeddings: true,
    ..LLAMA_3_8B
};

#[derive(Clone, Copy)]
enum Work {
    /// A step of this many sequences.
    Decode(usize),
    /// A prompt of this many tokens, up to the first token of its answer.
    Prefill(usize),
}

pub struct Case {
    pub name: &'static str,
    model: (Config, Option<Quantisation>),
    work: Work,
}

/// Neighbours with the same model share it.
pub static CASES: [Case; 5] = [
    Case { name: "1b", model: (LLAMA_3_2_1B, None), work: Work::Decode(1) },
    Case { name: "8b", model: (LLAMA_3_8B, None), work: Work::Decode(1) },
    Case { name: "8b-batch32", model: (LLAMA_3_8B, None), work: Work::Decode(32) },
    Case { name: "8b-prompt4096", model: (LLAMA_3_8B, None), work: Work::Prefill(4096) },
    Case { name: "8b-int4", model: (LLAMA_3_8B, Some(Int4)), work: Work::Decode(1) },
];

/// Times are by the host's clock, from one token's arrival to the next, or from a prompt's submission.
#[derive(Serialize)]
pub struct Timing {
    case: &'static str,
    median_ms: f64,
    min_ms: f64,
    max_ms: f64,
    tokens_a_second: f64,
}

/// Prints a row of the table as each case ends. `is_tiny` shrinks the models, for a trial with no GPU.
pub fn run(device: &Device, cases: &[&Case], is_tiny: bool) -> Result<Vec<Timing>> {
    println!("| {} | median ms | least | most | tokens a second |", device.name());
    println!("| --- | ---: | ---: | ---: | ---: |");
    let (started, mut timings) = (Instant::now(), Vec::new());
    for sharers in cases.chunk_by(|a, b| a.model == b.model) {
        let (mut config, quantisation) = sharers[0].model.clone();
        if is_tiny {
            let (vocabulary, width, inner_width) = (256, 128, 128);
            config = Config {
                vocabulary,
                width,
                inner_width,
                layers: 1,
                heads: 1,
                key_heads: 1,
                ..config
            };
        }
        let weights = RandomWeights::new(device, &config, quantisation.is_some())?;
        let model = Model::load(device, &config, &weights, quantisation)?;
        eprintln!("at {:.1?}: made the weights of {}", started.elapsed(), sharers[0].name);
        for &&Case { name: case, work, .. } in sharers {
            let (tokens, mut times) = match work {
                Work::Decode(batch) => (batch, time_steps(&model, &config, batch)?),
                Work::Prefill(tokens) => (tokens, time_prompts(&model, &config, tokens)?),
            };
            times.sort_by(f64::total_cmp);
            let [min_ms, median_ms, max_ms] =
                [0, times.len() / 2, times.len() - 1].map(|at| times[at] * 1e3);
            let tokens_a_second = tokens as f64 * 1e3 / median_ms;
            println!(
                "| {case} | {median_ms:.3} | {min_ms:.3} | {max_ms:.3} | {tokens_a_second:.0} |"
            );
            timings.push(Timing { case, median_ms, min_ms, max_ms, tokens_a_second });
        }
    }
    eprintln!("at {:.1?}: done", started.elapsed());
    Ok(timings)
}

fn time_steps(model: &Model<bf16>, config: &Config, batch: usize) -> Result<Vec<f64>> {
    // Two more tokens, so that the last timed step still has one queued behind it.
    let max_tokens = WARM_STEPS + TIMED_STEPS + 2;
    let requests = Vec::from_iter((0..batch).map(|row| request(config, row, CONTEXT, max_tokens)));
    let mut engine =
        Engine::new(model, Limits::fitting(&requests, batch, config), &Generation::GREEDY)?;
    for request in requests {
        engine.submit(request)?;
    }
    for _ in 0..batch + WARM_STEPS {
        engine.step()?;
    }
    (0..TIMED_STEPS).map(|_| seconds(|| engine.step())).collect()
}

fn time_prompts(model: &Model<bf16>, config: &Config, tokens: usize) -> Result<Vec<f64>> {
    let request = request(config, 0, tokens, 1);
    let limits = Limits::fitting(std::slice::from_ref(&request), 1, config);
    let mut engine = Engine::new(model, limits, &Generation::GREEDY)?;
    let mut answer = || engine.submit(request.clone()).and_then(|_| engine.finish());
    answer()?;
    (0..TIMED_PROMPTS).map(|_| seconds(&mut answer)).collect()
}

fn request(config: &Config, row: usize, tokens: usize, max_tokens: usize) -> Request {
    let ids = (row * tokens..).map(|at| (at * 7919 % config.vocabulary) as u32);
    Request { prompt: ids.take(tokens).collect(), max_tokens, seed: 0 }
}

fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work().map(|_| started.elapsed().as_secs_f64())
}
