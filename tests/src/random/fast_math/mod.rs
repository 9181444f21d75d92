//! Runs one body with `fast_math` and without, on one device, and holds it to the manual.

mod allowance;
mod contract;
mod inputs;
mod range;

use std::collections::BTreeSet;
use std::fmt::Write;

use tile_kernel::{Device, Error, View, ViewMut};

use super::generator::Dice;
use super::generator::floats::{Contents, Graph, Id, Op, generate};
use allowance::{Allowance, Allowances};
use contract::Kept;

/// For each launch, the percentage of inputs that are not near 1.
const EXTREMES: [usize; 8] = [0, 15, 30, 30, 50, 50, 80, 100];

/// Launches a kernel on its input and its output.
pub type Launch = fn(&Device, View<'_, f32, 2>, ViewMut<'_, f32, 2>) -> Result<(), Error>;

/// Gives the number of launches compared, or describes the first breach.
pub(super) fn check(device: &Device, seed: u64, kernels: [Launch; 2]) -> Result<usize, String> {
    let graph = &generate(seed);
    let (kept, side) = (contract::kept(graph), graph.side);
    let mut bounded = 0;
    for (number, extremes) in EXTREMES.into_iter().enumerate() {
        let dice = Dice::new(seed, &format!("inputs {number}"));
        let (input, allowances) = prepare(graph, &kept, &dice, extremes);
        let [exact, fast] = kernels.map(|launch| {
            let (x, rows) = (device.upload(&input)?, graph.results.len() * side);
            let mut out = device.upload(&vec![f32::NAN; rows * side])?;
            launch(device, x.view([graph.inputs * side, side])?, out.view_mut([rows, side])?)?;
            out.to_vec()
        });
        let (exact, fast) = exact.and_then(|e| Ok((e, fast?))).map_err(|e| e.to_string())?;
        for (square, &id) in graph.results.iter().enumerate() {
            for at in positions(graph, id) {
                let (index, allowance) = (index(graph, square, at), allowances.at(id, at));
                let (exact, fast) = (exact[index], fast[index]);
                bounded += usize::from(exact.is_finite() && allowance.range.is_known());
                if let Some(breach) = breach(exact, fast, allowance) {
                    return Err(format!(
                        "launch {number}: {}{at:?} is {fast:e}, and {exact:e} without fast_math: \
                         {breach}{}",
                        graph.nodes[id].name,
                        history(&allowances, &kept, id, at),
                    ));
                }
            }
        }
    }
    if bounded == 0 { Err("no result had a bound".into()) } else { Ok(EXTREMES.len()) }
}

fn breach(exact: f32, fast: f32, allowance: Allowance) -> Option<&'static str> {
    let Allowance { range, is_same, may_overflow } = allowance;
    if is_same && fast != exact && !(fast.is_nan() && exact.is_nan()) {
        Some("they must be the same")
    } else if !exact.is_finite() {
        None
    } else if !fast.is_finite() {
        (!may_overflow).then_some("it must be finite")
    } else {
        (range.is_known() && !range.contains(fast.into())).then_some("it is out of bounds")
    }
}

/// Draws a launch's input, and works out what the fast kernel may make of it.
fn prepare<'a>(
    graph: &'a Graph,
    kept: &[Kept],
    dice: &Dice,
    extremes: usize,
) -> (Vec<f32>, Allowances<'a>) {
    let mut input = vec![0.0; graph.inputs * graph.side * graph.side];
    let mut allowances = Allowances { graph, nodes: Vec::new() };
    for (id, node) in graph.nodes.iter().enumerate() {
        let elements = match node.op {
            Op::Constant(number) => {
                positions(graph, id).map(|_| Allowance::exactly(number)).collect()
            }
            Op::Load(square, contents) => {
                let numbers = match contents {
                    Contents::Echo(other) => {
                        let ranges = allowances.nodes[other].iter().map(|element| element.range);
                        ranges.map(|range| range.0.midpoint(range.1) as f32).collect()
                    }
                    _ => inputs::draw(dice, contents, graph.sides(node.shape), extremes),
                };
                for (at, &number) in positions(graph, id).zip(&numbers) {
                    input[index(graph, square, at)] = number;
                }
                numbers.into_iter().map(Allowance::exactly).collect()
            }
            _ => positions(graph, id).map(|at| allowances.of(node, kept[id], at)).collect(),
        };
        allowances.nodes.push(elements);
    }
    (input, allowances)
}

fn positions(graph: &Graph, id: Id) -> impl Iterator<Item = [usize; 2]> {
    let [rows, columns] = graph.sides(graph.nodes[id].shape);
    (0..rows * columns).map(move |at| [at / columns, at % columns])
}

/// Where an element lies in the input or the output.
fn index(graph: &Graph, square: usize, [row, column]: [usize; 2]) -> usize {
    (square * graph.side + row) * graph.side + column
}

/// A line for each node that a result is made of, the last first, with its bounds at one position.
fn history(allowances: &Allowances<'_>, kept: &[Kept], result: Id, at: [usize; 2]) -> String {
    let nodes = &allowances.graph.nodes;
    let (mut text, mut pending) = (String::new(), BTreeSet::from([result]));
    while let Some(id) = pending.pop_last() {
        let (node, range) = (&nodes[id], allowances.at(id, at).range);
        let operands: Vec<&str> = node.operands.iter().map(|&id| &*nodes[id].name).collect();
        write!(text, "\n{} = {:?} {}", node.name, node.op, operands.join(" ")).unwrap();
        write!(text, ": {:.7e} to {:.7e}, keeps {:?}", range.0, range.1, kept[id]).unwrap();
        pending.extend(&node.operands);
    }
    text
}
