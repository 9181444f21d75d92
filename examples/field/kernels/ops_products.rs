//! The library's products, with plain and with quantised weights, and its convolution.

use harness::{Problem, Result};
use tile_kernel::bf16;
use tile_kernel_ops::*;

fn main() -> Result {
    harness::main(|problem| match problem.id()?.split('_').nth(1) {
        Some("linear") => linear(problem),
        Some("conv") => convolution(problem),
        _ => quantised(problem),
    })
}

/// The launches take turns with copies of the weights, so that L2 does not hold them.
fn linear(problem: &Problem) -> Result {
    let (x, w, mut out) = (problem.load("x")?, problem.load::<bf16, 3>("w")?, problem.load("out")?);
    let (bias, mut copy) = (problem.load("bias").ok(), 0);
    let bias = bias.as_ref().map(harness::Array::view);
    let activation = if bias.is_some() { Activation::GeluTanh } else { Activation::Identity };
    problem.run(|launcher| {
        copy = (copy + 1) % w.dim(0);
        let options = MatmulOptions { bias, activation, accumulate: false };
        matmul(
            launcher.device(),
            x.view(),
            w.view().index_axis(0, copy)?.t(),
            out.view_mut(),
            options,
        )
    })?;
    problem.save(&out)
}

fn quantised(problem: &Problem) -> Result {
    let (x, mut out) = (problem.load::<bf16, 2>("x")?, problem.load("out")?);
    let (device, shape) = (problem.device(), [out.dim(1), x.dim(1)]);
    let kinds = [GgufType::Q8_0, GgufType::Q4_0, GgufType::Q4_K, GgufType::Q6_K];
    let load = || -> Result<QuantisedMatrix> {
        let id = problem.id()?;
        if let Some(&kind) =
            kinds.iter().find(|kind| id.contains(&format!("{kind:?}").to_lowercase()))
        {
            return Ok(QuantisedMatrix::from_gguf(device, kind, &problem.values("bytes")?, shape)?);
        }
        let weights = Int4Weights::<bf16> {
            qweight: &problem.values("qweight")?,
            qzeros: &problem.values("qzeros")?,
            scales: &problem.values("scales")?,
            group_size: 128,
            layout: Int4Layout::Gptq { g_idx: None, is_v2: true },
        };
        Ok(QuantisedMatrix::from_int4(device, weights, shape)?)
    };
    let copies =
        (0..problem.scalar("copies")?).map(|_: usize| load()).collect::<Result<Vec<_>>>()?;
    let mut copy = 0;
    problem.run(|launcher| {
        copy = (copy + 1) % copies.len();
        matmul_quantised(
            launcher.device(),
            x.view(),
            &copies[copy],
            out.view_mut(),
            Default::default(),
        )
    })?;
    problem.save(&out)
}

fn convolution(problem: &Problem) -> Result {
    let (x, w, mut out) = (problem.load::<bf16, 4>("x")?, problem.load("w")?, problem.load("out")?);
    let (scale, bias) = (problem.load("scale")?, problem.load("bias")?);
    let options = ConvOptions {
        stride: [problem.scalar("stride")?; 2],
        padding: [w.dim(1) / 2; 2],
        scale: Some(scale.view()),
        bias: Some(bias.view()),
        relu: true,
    };
    problem
        .run(|launcher| conv2d(launcher.device(), x.view(), w.view(), out.view_mut(), options))?;
    problem.save(&out)
}
