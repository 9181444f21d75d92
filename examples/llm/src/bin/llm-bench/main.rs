//! Measures the engine's speed, or gives its logits for a comparison. It needs no network.

mod logits;
mod random;
mod speed;

use std::io::{self, stdin};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;
use serde_json::json;
use speed::{CASES, Case};
use tile_kernel::Device;

const USAGE: &str = "\
usage: llm-bench [--only CASE,...] [--json FILE] [--tiny]
       llm-bench --logits MODEL

Times Llama-3.2-1B and Llama-3-8B with seeded random weights, at a context of 1,024.
  --only    some of 1b, 8b, 8b-batch32, 8b-prompt4096 and 8b-int4
  --json    writes the figures to FILE too
  --tiny    shrinks the models, to try the benchmark with no GPU
  --logits  instead answers the JSON that llm_logits.py writes to the input";

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> Result<()> {
    let (mut cases, mut json, mut is_tiny) = (Vec::from_iter(&CASES), None, false);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("only") => {
                cases = parser.value()?.string()?.split(',').map(case).collect::<Result<_>>()?
            }
            Long("json") => json = Some(PathBuf::from(parser.value()?)),
            Long("tiny") => is_tiny = true,
            Long("logits") => return give_logits(&parser.value()?.string()?),
            Long("help") | Short('h') => {
                println!("{USAGE}");
                return Ok(());
            }
            other => bail!("{}\n{USAGE}", other.unexpected()),
        }
    }
    let device = Device::auto()?;
    ensure!(
        device.is_gpu() || is_tiny,
        "the benchmark needs a GPU; to try it on the CPU, pass --tiny"
    );
    let timings = speed::run(&device, &cases, is_tiny)?;
    let Some(path) = json else { return Ok(()) };
    let report = json!({ "device": device.name(), "tiny": is_tiny, "timings": timings });
    std::fs::write(&path, format!("{report:#}\n"))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn case(name: &str) -> Result<&'static Case> {
    CASES
        .iter()
        .find(|case| case.name == name)
        .with_context(|| format!("there is no case `{name}`; see --help"))
}

fn give_logits(model: &str) -> Result<()> {
    let questions: Vec<_> = serde_json::from_reader(stdin().lock())
        .context("the input is not what llm_logits.py writes; run that instead")?;
    let replies = logits::run(&Device::auto()?, model, &questions)?;
    Ok(serde_json::to_writer(io::BufWriter::new(io::stdout()), &replies)?)
}
