//! The command line.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use tile_kernel::DType;
use tile_kernel_ops::{Quantisation, Sampling};
use tile_kernel_pretrained::decode_text;

pub const USAGE: &str = "\
usage: llm [OPTION...] PROMPT...

Answers the prompts as one batch, and prints the answers in their order.
  --model NAME       a folder, or owner/model[@revision] on Hugging Face;
                     by default HuggingFaceTB/SmolLM2-135M-Instruct
  --file PATH        one more prompt: the whole of this file
  --system TEXT      a system message before each prompt
  --raw              continues each prompt as it is, without the chat template
  --max-tokens N     the longest answer; by default 256
  --temperature T    0 takes the likeliest token; by default the model's own setting
  --top-k K          draws from the K likeliest tokens, or with 0 from all; likewise
  --top-p P          draws from the likeliest tokens that make up this share; likewise
  --seed N           of the draws; by default 0
  --dtype TYPE       computes in f32, f16 or bf16; by default in the weights' type
  --quantize FORMAT  rounds the weights to int4 or q8 as they are loaded
  --batch N          the most prompts that run at once; by default 32
  --cache TOKENS     the size of the cache; by default enough for any batch";

#[derive(Default)]
pub struct Options {
    pub model: String,
    pub prompts: Vec<String>,
    pub system: Option<String>,
    pub is_raw: bool,
    pub max_tokens: usize,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    pub seed: u64,
    pub dtype: Option<DType>,
    pub quantisation: Option<Quantisation>,
    pub batch: usize,
    pub cache: Option<usize>,
}

impl Options {
    /// None if help is wanted.
    pub fn parse() -> Result<Option<Self>> {
        let model = "HuggingFaceTB/SmolLM2-135M-Instruct".into();
        let mut options = Self { model, max_tokens: 256, batch: 32, ..Self::default() };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(prompt) => options.prompts.push(prompt.string()?),
                Long("help") | Short('h') => return Ok(None),
                Long("raw") => options.is_raw = true,
                Long(name) => {
                    let name = name.to_owned();
                    options.set(&name, &mut parser).with_context(|| format!("--{name}"))?;
                }
                other => bail!("{}; see --help", other.unexpected()),
            }
        }
        ensure!(!options.prompts.is_empty(), "there is no prompt; give one, or see --help");
        ensure!(
            !(options.is_raw && options.system.is_some()),
            "--system needs the chat template, which --raw leaves out; drop one of them"
        );
        options.sampling(Sampling::default()).check()?;
        Ok(Some(options))
    }

    /// The model's settings, with the user's in their place.
    pub fn sampling(&self, model: Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(model.temperature),
            top_k: self.top_k.or(model.top_k).filter(|&k| k > 0),
            top_p: self.top_p.unwrap_or(model.top_p),
        }
    }

    fn set(&mut self, name: &str, parser: &mut lexopt::Parser) -> Result<()> {
        let mut value = || parser.value();
        match name {
            "model" => self.model = value()?.string()?,
            "file" => self.prompts.push(read_prompt(value()?.as_ref())?),
            "system" => self.system = Some(value()?.string()?),
            "max-tokens" => self.max_tokens = value()?.parse()?,
            "temperature" => self.temperature = Some(value()?.parse()?),
            "top-k" => self.top_k = Some(value()?.parse()?),
            "top-p" => self.top_p = Some(value()?.parse()?),
            "seed" => self.seed = value()?.parse()?,
            "dtype" => match value()?.string()?.parse() {
                Ok(dtype @ (DType::F32 | DType::F16 | DType::BF16)) => self.dtype = Some(dtype),
                _ => bail!("choose f32, f16 or bf16"),
            },
            "quantize" => match value()?.string()?.as_str() {
                "int4" => self.quantisation = Some(Quantisation::Int4),
                "q8" => self.quantisation = Some(Quantisation::Q8),
                _ => bail!("choose int4 or q8"),
            },
            "batch" => self.batch = value()?.parse::<NonZeroUsize>()?.get(),
            "cache" => self.cache = Some(value()?.parse()?),
            _ => bail!("there is no such option; see --help"),
        }
        Ok(())
    }
}

/// The line ends that an editor leaves after the text are no part of the prompt.
fn read_prompt(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}; name a text file"))?;
    let text = decode_text(&bytes, &name)?;
    anyhow::ensure!(!text.trim().is_empty(), "{name} has no text; write the prompt in it");
    Ok(text.trim_end_matches('\n').into())
}
