//! Causal attention in which each block of queries has a list of key blocks, as in MInference.
//!
//! q, k, v, out: [batch, head, position, feature]; counts: [batch, head, block];
//! lists: [batch, head, block, entry].

mod online_softmax;

use online_softmax::softmax_step;
use tile_kernel::prelude::*;

/// Flash attention over the first `count` blocks of a list, none of which lies after the queries.
#[tile_kernel(D = 128, BLOCK = 64, fast_math, min_arch = 90, configs = [
    (warps = 4, stages = 2),
    (warps = 4, stages = 3),
    (warps = 4, stages = 4),
    (warps = 8, stages = 3),
])]
fn block_sparse<const D: usize, const BLOCK: usize>(
    q: &Tensor<bf16, 4>,
    k: &Tensor<bf16, 4>,
    v: &Tensor<bf16, 4>,
    counts: &Tensor<i32, 3>,
    lists: &Tensor<i32, 4>,
    out: &mut Tensor<bf16, 4>,
    scale: f32,
) {
    let (block, head, batch) = (program_id(0), program_id(1), program_id(2));
    let start = block * BLOCK;
    let query = q.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BLOCK, D]).load();
    let k = k.index_axis(0, batch).index_axis(0, head);
    let v = v.index_axis(0, batch).index_axis(0, head);
    let rows = (start + arange(BLOCK)).insert_axis(1);
    let (mut peak, mut total, mut acc) =
        (full([BLOCK], f32::NEG_INFINITY), zeros::<f32>([BLOCK]), zeros::<f32>([BLOCK, D]));
    for entry in 0..counts[[batch, head, block]] as usize {
        let at = lists[[batch, head, block, entry]] as usize * BLOCK;
        let scores = dot(query, k.tile([at, 0], [BLOCK, D]).load().t()) * scale;
        let scores = (at + arange(BLOCK) <= rows).select(scores, f32::NEG_INFINITY);
        (peak, total, acc) =
            softmax_step(scores, v.tile([at, 0], [BLOCK, D]).load(), peak, total, acc);
    }
    let result = (acc / total.insert_axis(1)).cast::<bf16>();
    out.index_axis(0, batch).index_axis(0, head).tile([start, 0], [BLOCK, D]).store(result);
}

fn main() -> harness::Result {
    harness::main(|problem| {
        let (q, k, v) = (problem.load("q")?, problem.load("k")?, problem.load("v")?);
        let (counts, lists) = (problem.load("counts")?, problem.load("lists")?);
        let (q, k, v, counts, lists) = (q.view(), k.view(), v.view(), counts.view(), lists.view());
        let mut out = problem.load("out")?;
        let ([batch, heads, blocks], scale) = (counts.shape(), problem.scalar("scale")?);
        problem.run(|launcher| {
            let call = block_sparse(q, k, v, counts, lists, out.view_mut(), scale);
            launcher.launch(call, |_| (blocks, heads, batch))
        })?;
        problem.save(&out)
    })
}
