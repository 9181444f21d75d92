//! Mamba-2's chunk scan: the outputs of the state space dual form, given each chunk's first state.
//!
//! x, out: [batch, time, head, P]; b, c: [batch, time, N]; states: [batch, chunk, head, P, N];
//! dt, a: [batch, head, time], where `a` sums the log decays from the start of its chunk.

use tile_kernel::prelude::*;

/// out[i] = exp(a[i]) c[i] · state + Σ (c[i] · b[j]) exp(a[i] - a[j]) dt[j] x[j], over the chunk's
/// j ≤ i.
#[tile_kernel(P = 64, N = 128, CHUNK = 256, fast_math, min_arch = 90, configs = [
    (BM = 128, BN = 64, warps = 8, stages = 2),
    (BM = 128, BN = 64, warps = 4, stages = 2),
    (BM = 64, BN = 64, warps = 4, stages = 2),
    (BM = 64, BN = 32, warps = 4, stages = 3),
])]
fn chunk_scan<
    const P: usize,
    const N: usize,
    const CHUNK: usize,
    const BM: usize,
    const BN: usize,
>(
    x: &Tensor<bf16, 4>,
    b: &Tensor<bf16, 3>,
    c: &Tensor<bf16, 3>,
    dt: &Tensor<f32, 3>,
    a: &Tensor<f32, 3>,
    states: &Tensor<bf16, 5>,
    out: &mut Tensor<bf16, 4>,
) {
    let (start, head, batch) = (program_id(0) * BM, program_id(1), program_id(2));
    let chunk = start / CHUNK;
    let x = x.index_axis(0, batch).index_axis(1, head);
    let b = b.index_axis(0, batch);
    let dt = dt.index_axis(0, batch).index_axis(0, head);
    let a = a.index_axis(0, batch).index_axis(0, head);
    let state = states.index_axis(0, batch).index_axis(0, chunk).index_axis(0, head);
    let c_rows = c.index_axis(0, batch).tile([start, 0], [BM, N]).load();
    let a_rows = a.tile([start], [BM]).load().insert_axis(1);
    let rows = (start + arange(BM)).insert_axis(1);
    let mut acc = dot(c_rows, state.tile([0, 0], [P, N]).load().t()) * a_rows.exp();
    for at in (chunk * CHUNK..start + BM).step_by(BN) {
        let scores = dot(c_rows, b.tile([at, 0], [BN, N]).load().t());
        let decay = (a_rows - a.tile([at], [BN]).load()).exp();
        let weights = scores * decay * dt.tile([at], [BN]).load();
        let weights = (at + arange(BN) <= rows).select(weights, 0.0);
        acc += dot(weights.cast::<bf16>(), x.tile([at, 0], [BN, P]).load());
    }
    let out = out.index_axis(0, batch).index_axis(1, head);
    out.tile([start, 0], [BM, P]).store(acc.cast::<bf16>());
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (x, b, c) = (problem.load("x")?, problem.load("b")?, problem.load("c")?);
        let (dt, a, states) = (problem.load("dt")?, problem.load("a")?, problem.load("states")?);
        let (x, b, c) = (x.view(), b.view(), c.view());
        let mut out = problem.load("out")?;
        let [batch, len, heads, _] = x.shape();
        problem.run(|launcher| {
            let call = chunk_scan(x, b, c, dt.view(), a.view(), states.view(), out.view_mut());
            launcher.launch(call, |meta| (len.div_ceil(meta.BM), heads, batch))
        })?;
        problem.save(&out)
    })
}
