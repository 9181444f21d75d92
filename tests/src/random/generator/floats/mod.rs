//! Writes one body of float maths for each seed, in a kernel with `fast_math` and in one without.

mod formulas;
mod graph;
mod softmax;

use super::Dice;
use formulas::{finish, formula, running_sum};
pub use graph::{Contents, Graph, Id, Node, Op, STEPS, Shape};
use graph::{PER_ROW, SCALAR, TILE};

/// The formulas of a kernel. They share no input, so that what one needs does not make another exact.
const FORMULAS: usize = 8;

fn side_and_warps(seed: u64) -> (usize, usize) {
    let dice = Dice::new(seed, "size");
    if dice.percent(5) { (64, 4) } else { dice.pick(&[(16, 1), (16, 1), (16, 2), (32, 4)]) }
}

/// The body of a seed.
pub fn generate(seed: u64) -> Graph {
    let (dice, mut graph) = (&Dice::new(seed, "floats"), Graph::default());
    graph.side = side_and_warps(seed).0;
    for _ in 0..FORMULAS {
        let shape = dice.pick(&[TILE, TILE, TILE, TILE, PER_ROW, SCALAR]);
        let value = formula(&mut graph, dice, shape, dice.pick(&[1, 2, 2, 3, 3, 4]));
        finish(&mut graph, dice, value);
    }
    let total = running_sum(&mut graph, dice);
    finish(&mut graph, dice, total);
    (0..2).for_each(|_| softmax::softmax(&mut graph, dice));
    graph
}

/// The contents of a module, whose `CASE` is a `tile_kernel_tests::random::Case`.
pub fn source(seed: u64, name: &str) -> String {
    let (body, warps) = (generate(seed).lines.join("\n    "), side_and_warps(seed).1);
    format!(
        "use tile_kernel::prelude::*;
use tile_kernel_tests::random::{{Case, Kernels}};

#[tile_fn]
fn body(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>, steps: usize) {{
    {body}
}}

#[tile_kernel(warps = {warps})]
fn exact(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>, steps: usize) {{
    body(x, out, steps);
}}

#[tile_kernel(warps = {warps}, fast_math)]
fn fast(x: &Tensor<f32, 2>, out: &mut Tensor<f32, 2>, steps: usize) {{
    body(x, out, steps);
}}

pub const CASE: Case = Case {{
    name: {name:?},
    seed: {seed},
    kernels: Kernels::ExactAndFast([
        |device, x, out| exact(x, out, {STEPS}).launch(device, (1,)),
        |device, x, out| fast(x, out, {STEPS}).launch(device, (1,)),
    ]),
}};
"
    )
}
