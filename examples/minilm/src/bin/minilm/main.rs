//! Embeds sentences with all-MiniLM-L6-v2, checks that against sentence-transformers, or times it.

mod bench;
mod check;
mod input;

use std::fmt::Display;
use std::io::{self, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use lexopt::prelude::*;
use tile_kernel::Device;
use tile_kernel_minilm::Precision;
use tile_kernel_minilm::pretrained::Model;

const USAGE: &str = "\
usage: minilm [--model FOLDER_OR_NAME[@REVISION]] [--f16] [TEXT... | --check FILE | --bench FILE]

Prints the embedding of each TEXT, or else of each line of the input, as a line of JSON.
  --model  by default sentence-transformers/all-MiniLM-L6-v2
  --f16    computes in f16 rather than f32
  --check  compares with the embeddings that minilm_reference.py wrote to FILE
  --bench  times one sentence and a large batch on a GPU, and writes FILE for minilm.py";

struct Options {
    model: String,
    precision: Precision,
    task: Task,
}

enum Task {
    Embed(Vec<String>),
    Check(PathBuf),
    Bench(PathBuf),
    Help,
}

fn main() -> ExitCode {
    let outcome = parse_options().map_err(|error| anyhow::anyhow!("{error}\n{USAGE}"));
    if let Err(error) = outcome.and_then(run) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Writes a line. A reader that has seen enough, as `head` does, is no error.
fn say(line: impl Display) -> Result<()> {
    match writeln!(stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the output; check where it goes"),
    }
}

fn parse_options() -> Result<Options> {
    let mut options = Options {
        model: "sentence-transformers/all-MiniLM-L6-v2".into(),
        precision: Precision::F32,
        task: Task::Embed(Vec::new()),
    };
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        let is_undecided = matches!(&options.task, Task::Embed(texts) if texts.is_empty());
        match (argument, &mut options.task) {
            (Long("model"), _) => options.model = parser.value()?.string()?,
            (Long("f16"), _) => options.precision = Precision::F16,
            (Long("check"), task) if is_undecided => *task = Task::Check(parser.value()?.into()),
            (Long("bench"), task) if is_undecided => *task = Task::Bench(parser.value()?.into()),
            (Long("help") | Short('h'), task) => *task = Task::Help,
            (Value(text), Task::Embed(texts)) => texts.push(text.string()?),
            (other, _) => return Err(other.unexpected().into()),
        }
    }
    Ok(options)
}

fn run(Options { model, precision, task }: Options) -> Result<()> {
    let load = |device: &Device| Model::load(&model, device, precision);
    match task {
        Task::Help => say(USAGE),
        Task::Embed(texts) => embed(load(&Device::auto()?)?, texts),
        Task::Check(path) => {
            let device = Device::auto()?;
            check::run(&check::read(&path)?, load(&device)?, precision, &device)
        }
        Task::Bench(path) => {
            let device = Device::auto()?;
            ensure!(device.is_gpu(), "the benchmark needs a GPU, and this is the CPU device");
            let report = bench::run(load(&device)?, precision, &device)?;
            std::fs::write(&path, format!("{report}\n"))
                .with_context(|| format!("cannot write {}", path.display()))
        }
    }
}

fn embed(mut model: Model, mut texts: Vec<String>) -> Result<()> {
    if texts.is_empty() {
        texts = input::lines()?;
    }
    for embedding in model.embed(&texts)? {
        say(serde_json::to_string(&embedding)?)?;
    }
    Ok(())
}
