//! Gives a model's logits to `llm_logits.py`, which compares them with transformers'.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tile_kernel::{Device, ModelFloat, bf16, f16, with_dtype};
use tile_kernel_llm::{Config, Engine, Generation, Limits, Model, Request, stored_dtype};
use tile_kernel_pretrained::{Files, Tensors};

/// Prompts to answer greedily, as one batch.
#[derive(Deserialize)]
pub struct Question {
    prompts: Vec<Vec<u32>>,
    tokens: usize,
}

/// For each prompt, its answer and the logits from which the last token was drawn.
#[derive(Serialize)]
pub struct Reply {
    answers: Vec<Vec<u32>>,
    logits: Vec<Vec<f32>>,
}

pub fn run(device: &Device, model: &str, questions: &[Question]) -> Result<Vec<Reply>> {
    let files = Files::open(model, "transformers")?;
    let (config, tensors) = (Config::read(&files)?, Tensors::open(&files)?);
    with_dtype!(stored_dtype(&tensors, &config)?, T = [f32, f16, bf16] => {
        let model = Model::<T>::load(device, &config, &tensors, None)?;
        questions.iter().map(|question| reply(&model, &config, question)).collect()
    })?
}

fn reply<T: ModelFloat>(model: &Model<T>, config: &Config, question: &Question) -> Result<Reply> {
    ensure!(
        question.tokens > 1 || question.prompts.len() == 1,
        "answers of one token take turns in one row, which loses their logits; ask for each alone"
    );
    let request = |prompt: &Vec<u32>| Request {
        prompt: prompt.clone(),
        max_tokens: question.tokens,
        seed: 0,
    };
    let requests = Vec::from_iter(question.prompts.iter().map(request));
    let limits = Limits::fitting(&requests, requests.len(), config);
    let mut engine = Engine::new(model, limits, &Generation::GREEDY)?;
    for request in requests {
        engine.submit(request)?;
    }
    Ok(Reply { answers: engine.finish()?, logits: engine.logits()? })
}
