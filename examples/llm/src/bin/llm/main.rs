//! Answers prompts with a Llama or a Qwen3.

mod options;
mod transcript;

use std::io::ErrorKind::BrokenPipe;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use options::{Options, USAGE};
use tile_kernel::{Device, ModelFloat, bf16, f16, with_dtype};
use tile_kernel_llm::{Chat, Config, Engine, Finish, Generation, Limits, Model, Output, Request};
use tile_kernel_pretrained::{Files, Tensors};
use transcript::Transcript;

fn main() -> ExitCode {
    let outcome = Options::parse().and_then(|options| match options {
        Some(options) => run(&options),
        None => {
            println!("{USAGE}");
            Ok(())
        }
    });
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(options: &Options) -> Result<()> {
    let (device, files) = (Device::auto()?, Files::open(&options.model, "transformers")?);
    let unloadable = || format!("cannot load the model in {}", files.folder().display());
    let config = Config::read(&files).with_context(unloadable)?;
    let chat = Chat::read(&files).with_context(unloadable)?;
    let mut generation = Generation::read(&files).with_context(unloadable)?;
    generation.sampling = options.sampling(generation.sampling);
    generation.stop_tokens.extend(chat.end_token());

    // A prompt that does not fit is refused before the weights are downloaded.
    let requests = requests(options, &chat)?;
    let mut limits = Limits::fitting(&requests, options.batch, &config);
    limits.cache = options.cache.unwrap_or(limits.cache);
    for (number, request) in (1..).zip(&requests) {
        limits.check(request, &config).with_context(|| format!("prompt {number}"))?;
    }

    let tensors = Tensors::open(&files).with_context(unloadable)?;
    let stored = tile_kernel_llm::stored_dtype(&tensors, &config).with_context(unloadable)?;
    let (dtype, started) = (options.dtype.unwrap_or(stored), Instant::now());
    with_dtype!(dtype, T = [f32, f16, bf16] => {
        let model = Model::<T>::load(&device, &config, &tensors, options.quantisation);
        let model = model.with_context(unloadable)?;
        eprintln!("loaded in {:.1?}; computing in {dtype} on {}", started.elapsed(), device.name());
        answer(Engine::new(&model, limits, &generation)?, requests, &chat)
    })?
}

fn requests(options: &Options, chat: &Chat) -> Result<Vec<Request>> {
    let request = |text: &String| {
        let system = options.system.as_deref();
        let prompt = if options.is_raw { chat.raw(text) } else { chat.ask(system, text) }?;
        Ok(Request { prompt, max_tokens: options.max_tokens, seed: options.seed })
    };
    options.prompts.iter().map(request).collect()
}

/// Streams the answers, and then says how fast they came.
fn answer<T: ModelFloat>(mut engine: Engine<T>, requests: Vec<Request>, chat: &Chat) -> Result<()> {
    let mut transcript = Transcript::new(requests.len());
    let mut decoders = Vec::from_iter(requests.iter().map(|_| chat.decoder()));
    for request in requests {
        engine.submit(request)?;
    }
    let (started, mut first, mut tokens, mut cut) = (Instant::now(), None, 0, 0);
    while engine.is_busy() {
        for Output { request, token, finish } in engine.step()? {
            first.get_or_insert(started.elapsed());
            tokens += 1;
            cut += usize::from(finish == Some(Finish::Length));
            let is_text = finish != Some(Finish::Stop);
            let text = if is_text { decoders[request](token)? } else { String::new() };
            match transcript.add(request, &text, finish.is_some()) {
                // The reader has seen enough, as `head` does.
                Err(error) if error.kind() == BrokenPipe => return Ok(()),
                outcome => outcome.context("cannot write the output; check where it goes")?,
            }
        }
    }
    let (elapsed, first) = (started.elapsed(), first.unwrap_or_default());
    let rate = f64::from(tokens) / elapsed.as_secs_f64();
    eprintln!(
        "{tokens} tokens in {elapsed:.2?}, the first after {first:.2?}: {rate:.1} tokens a second"
    );
    if cut > 0 {
        eprintln!("{cut} of {} answers reached --max-tokens", decoders.len());
    }
    Ok(())
}
