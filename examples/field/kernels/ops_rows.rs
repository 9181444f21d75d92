//! The library's norms, its gradients of rows, and its sampling.

use harness::{Problem, Result};
use tile_kernel::bf16;
use tile_kernel_ops::*;

const EPSILON: f32 = 1e-6;

fn main() -> Result {
    harness::main(|problem| match problem.id()?.split('_').nth(1) {
        Some("swiglu") => swiglu_gradients(problem),
        Some("sample") => sampling(problem),
        Some("add") => add_and_norm(problem),
        _ => norm_gradients(problem),
    })
}

fn norm_gradients(problem: &Problem) -> Result {
    let (x, weight, d_out) =
        (problem.load::<bf16, 2>("x")?, problem.load("weight")?, problem.load("d_out")?);
    let (mut dx, mut d_weight, mut d_bias) =
        (problem.load("dx")?, problem.load("d_weight")?, problem.load("d_bias").ok());
    let (x, weight, d_out) = (x.view(), weight.view(), d_out.view());
    problem.run(|launcher| {
        let (device, dx, d_weight) = (launcher.device(), dx.view_mut(), d_weight.view_mut());
        match d_bias.as_mut().map(harness::Array::view_mut) {
            None => rms_norm_backward(device, x, weight, d_out, dx, d_weight, EPSILON),
            d_bias => layer_norm_backward(device, x, weight, d_out, dx, d_weight, d_bias, EPSILON),
        }
    })?;
    problem.save(&dx)?;
    d_bias.iter().chain([&d_weight]).try_for_each(|vector| problem.save(vector))
}

fn add_and_norm(problem: &Problem) -> Result {
    let (x, weight) = (problem.load::<bf16, 2>("x")?, problem.load("weight")?);
    let (mut residual, mut out) = (problem.load("residual")?, problem.load("out")?);
    problem.run(|launcher| {
        add_rms_norm(
            launcher.device(),
            x.view(),
            residual.view_mut(),
            weight.view(),
            out.view_mut(),
            EPSILON,
        )
    })?;
    [residual, out].iter().try_for_each(|output| problem.save(output))
}

fn swiglu_gradients(problem: &Problem) -> Result {
    let (gate, up, d_out) =
        (problem.load::<bf16, 2>("gate")?, problem.load("up")?, problem.load("d_out")?);
    let (mut d_gate, mut d_up) = (problem.load("d_gate")?, problem.load("d_up")?);
    problem.run(|launcher| {
        swiglu_backward(
            launcher.device(),
            gate.view(),
            up.view(),
            d_out.view(),
            d_gate.view_mut(),
            d_up.view_mut(),
        )
    })?;
    [d_gate, d_up].iter().try_for_each(|gradient| problem.save(gradient))
}

fn sampling(problem: &Problem) -> Result {
    let (logits, mut tokens) = (problem.load::<bf16, 2>("logits")?, problem.load("tokens")?);
    let mut seeds = problem.scratch([logits.dim(0)])?;
    let top_k = problem.scalar("top_k").ok();
    let options = Sampling {
        temperature: problem.scalar("temperature")?,
        top_k,
        top_p: problem.scalar("top_p")?,
    };
    problem.run(|launcher| {
        sample(launcher.device(), logits.view(), tokens.view_mut(), seeds.view_mut(), options)
    })?;
    problem.save(&tokens)
}
