//! Four changes to causal attention, each a few lines over the library's body.

use tile_kernel::prelude::*;
use tile_kernel_ops::bodies::{attend, causal};

/// `[batch, head, position, feature]`.
#[tile_type]
type Heads = Tensor<bf16, 4>;

#[tile_const]
const SIDES: [usize; 3] = [128, 128, 128];
#[tile_const]
const SCALE: f32 = 0.088_388_35;

/// Each head lowers a score in proportion to the key's distance.
#[tile_kernel(fast_math, min_arch = 90, warps = 8, stages = 2)]
fn alibi(q: &Heads, k: &Heads, v: &Heads, out: &mut Heads) {
    let slope = (-8.0 * (program_id(1) + 1) as f32 / q.dim(1) as f32).exp2();
    let bias = |distances: Tile<i32>| distances.cast::<f32>() * slope;
    attend(q, k, v, out, SIDES, |s, rows, cols| s * SCALE + bias(cols - rows), causal);
}

/// Scores stay within ±50.
#[tile_kernel(fast_math, min_arch = 90, warps = 8, stages = 2)]
fn cap(q: &Heads, k: &Heads, v: &Heads, out: &mut Heads) {
    attend(q, k, v, out, SIDES, |s, _, _| (s * (SCALE / 50.0)).tanh() * 50.0, causal);
}

/// A query sees `reach` keys, its own the last.
#[tile_kernel(fast_math, min_arch = 90, warps = 8, stages = 2)]
fn window(q: &Heads, k: &Heads, v: &Heads, out: &mut Heads, reach: i32) {
    attend(q, k, v, out, SIDES, |s, _, _| s * SCALE, |rows| (rows + 1 - reach, rows + 1));
}

/// A query sees only its own document. `starts` says where that starts, for each position.
#[tile_kernel(fast_math, min_arch = 90, warps = 8, stages = 2)]
fn documents(q: &Heads, k: &Heads, v: &Heads, out: &mut Heads, starts: &[i32]) {
    attend(q, k, v, out, SIDES, |s, _, _| s * SCALE, |rows| (starts.at(rows).load(), rows + 1));
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (q, k, v) = (problem.load("q")?, problem.load("k")?, problem.load("v")?);
        let (starts, reach) = (problem.load("starts")?, problem.scalar("reach")?);
        let (q, k, v, starts) = (q.view(), k.view(), v.view(), starts.view());
        let (mut out, id) = (problem.load("out")?, problem.id()?);
        let [batch, heads, len, _] = q.shape();
        let grid = (len.div_ceil(SIDES[0]), heads, batch);
        problem.run(|launcher| match (id, out.view_mut()) {
            ("flex_alibi", out) => launcher.launch(alibi(q, k, v, out), |_| grid),
            ("flex_soft_cap", out) => launcher.launch(cap(q, k, v, out), |_| grid),
            ("flex_window", out) => launcher.launch(window(q, k, v, out, reach), |_| grid),
            (_, out) => launcher.launch(documents(q, k, v, out, starts), |_| grid),
        })?;
        problem.save(&out)
    })
}
