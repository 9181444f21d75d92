//! Requests that join and leave a batch get what they get alone.

use anyhow::Result;
use tile_kernel::Device;
use tile_kernel_llm::{Engine, Finish, Generation, Limits, Output, Request};
use tile_kernel_ops::Sampling;

use crate::reference::{Loaded, data};

fn requests() -> Vec<Request> {
    let sizes = [(3, 9), (60, 7), (1, 1), (5, 2), (7, 12), (2, 8)];
    let request = |(seed, (tokens, max_tokens))| {
        let prompt = (0..tokens).map(|at| (at * 7 + seed as u32) % 48).collect();
        Request { prompt, max_tokens, seed }
    };
    (0..).zip(sizes).map(request).collect()
}

/// Submits a request before each step, and gives all outputs in the order that they came.
fn serve(mut engine: Engine<f32>, requests: &[Request]) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for request in requests {
        engine.submit(request.clone())?;
        outputs.extend(engine.step()?);
    }
    while engine.is_busy() {
        outputs.extend(engine.step()?);
    }
    Ok(outputs)
}

fn check(device: &Device) -> Result<()> {
    let (Loaded { config, model }, requests) =
        (Loaded::<f32>::new(device, &data("qwen3"), None)?, requests());
    let sampling = Sampling { temperature: 0.8, ..Default::default() };
    let mut generation = Generation { sampling, stop_tokens: Vec::new() };
    let mut engine = Engine::new(&model, Limits::fitting(&requests, 1, &config), &generation)?;
    for request in &requests {
        engine.submit(request.clone())?;
    }
    let alone = engine.finish()?;
    assert!(alone.iter().map(Vec::len).eq(requests.iter().map(|request| request.max_tokens)));

    // One answer stops midway, one at its first token, and one a token before its limit.
    generation.stop_tokens = vec![alone[0][4], alone[3][0], alone[1][5]];
    let roomy = Limits::fitting(&requests, 3, &config);
    for limits in [roomy, Limits { batch: 6, cache: 192, ..roomy }] {
        let outputs = serve(Engine::new(&model, limits, &generation)?, &requests)?;
        assert!(!outputs.is_sorted_by_key(|output| output.request), "no two ran together");
        for (request, tokens) in alone.iter().enumerate() {
            let stop = tokens.iter().position(|token| generation.stop_tokens.contains(token));
            let (last, why) =
                stop.map_or((tokens.len() - 1, Finish::Length), |at| (at, Finish::Stop));
            let expected = (0..=last).map(|at| Output {
                request,
                token: tokens[at],
                finish: (at == last).then_some(why),
            });
            let own = outputs.iter().copied().filter(|output| output.request == request);
            assert_eq!(Vec::from_iter(own), Vec::from_iter(expected), "{limits:?}");
        }
    }
    Ok(())
}

#[test]
fn on_the_cpu() -> Result<()> {
    check(&Device::cpu())
}

#[test]
fn on_a_gpu() {
    tile_kernel_tests::devices::on_gpu(check);
}

#[test]
fn a_request_that_could_never_run_is_refused() -> Result<()> {
    let Loaded { model, .. } = Loaded::<f32>::new(&Device::cpu(), &data("llama"), None)?;
    let limits = Limits { batch: 1, context: 100, cache: 64, chunk: 16 };
    let mut engine = Engine::new(&model, limits, &Generation::GREEDY)?;
    for (prompt, max_tokens, reason) in [
        (vec![], 1, "has no tokens"),
        (vec![1], 0, "raise --max-tokens"),
        (vec![1, 48], 1, "token 48, but the model has only 48"),
        (vec![1; 100], 1, "do not fit the context of 100"),
        (vec![1], usize::MAX, "do not fit the context of 100"),
        (vec![1; 60], 5, "do not fit the cache of 64"),
    ] {
        let error = engine.submit(Request { prompt, max_tokens, seed: 0 }).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
    assert!(!engine.is_busy());
    for limits in [Limits { batch: 0, ..limits }, Limits { context: 513, ..limits }] {
        assert!(Engine::new(&model, limits, &Generation::GREEDY).is_err(), "{limits:?}");
    }
    Ok(())
}
