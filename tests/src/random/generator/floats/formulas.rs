//! Formulas, and running sums of them, with many sums that cancel.

use super::Dice;
use super::graph::{Contents, Graph, Id, Op, PER_COLUMN, PER_ROW, SCALAR, Shape, TILE};

const FUNCTIONS: &[&str] =
    &["recip", "sqrt", "rsqrt", "exp", "exp2", "ln", "log2", "tanh", "sigmoid", "erf"];
const CONSTANTS: &[f32] = &[0.0, 1.0, 1.0, -1.0, 0.5, 3.0, 0.044715, 1e-5, 1000.0, 1e-30, 1e30];

/// A value of `shape`, about `depth` operations deep.
pub(super) fn formula(graph: &mut Graph, dice: &Dice, shape: Shape, depth: usize) -> Id {
    let Some(depth) = depth.checked_sub(1) else { return graph.load(shape, Contents::Any) };
    let choice = dice.below(24);
    if choice < 3 && shape != TILE {
        let tile = formula(graph, dice, TILE, depth);
        return graph.reduce(dice.pick(&["sum", "sum", "max"]), tile, shape);
    }
    let first = formula(graph, dice, shape, depth);
    let other = |graph: &mut Graph| operand(graph, dice, shape, dice.below(depth + 1));
    match choice {
        0..=5 => {
            let mut operands = [first, if dice.percent(10) { first } else { other(graph) }];
            operands.rotate_left(usize::from(dice.percent(25)));
            graph.map(dice.pick(&["+", "-", "*", "*", "/"]), &operands)
        }
        6..=8 => (0..1 + dice.below(2)).fold(first, |scaled, _| {
            let shape = if dice.percent(75) { SCALAR } else { [shape[0], false] };
            let factor = operand(graph, dice, shape, 0);
            graph.map(dice.pick(&["*", "*", "/"]), &[scaled, factor])
        }),
        9..=12 => {
            let difference = cancel(graph, dice, first);
            if dice.percent(50) { consume(graph, dice, difference) } else { difference }
        }
        13..=17 => graph.map(dice.pick(FUNCTIONS), &[first]),
        18 => {
            let operands = [first, other(graph), other(graph)];
            graph.map("mul_add", &operands)
        }
        19 => {
            let operands = [first, other(graph)];
            graph.map(dice.pick(&["min", "max", "maximum"]), &operands)
        }
        20 => graph.map(dice.pick(&["neg", "abs"]), &[first]),
        21 if shape == TILE => {
            let second = graph.load(TILE, Contents::Any);
            product(graph, dice, [first, second])
        }
        22 if shape == TILE => centre(graph, dice, first),
        _ => consume(graph, dice, first),
    }
}

/// A value that broadcasts to `shape`.
fn operand(graph: &mut Graph, dice: &Dice, shape: Shape, depth: usize) -> Id {
    let part = dice.pick(&[TILE, TILE, TILE, PER_ROW, PER_COLUMN, SCALAR]);
    match dice.percent(20) {
        true => graph.constant(SCALAR, dice.pick(CONSTANTS)),
        false => formula(graph, dice, [0, 1].map(|axis| shape[axis] && part[axis]), depth),
    }
}

/// Something that equals `value`, or nearly.
fn equal(graph: &mut Graph, dice: &Dice, value: Id) -> Id {
    let shape = graph.nodes[value].shape;
    let is_short =
        graph.nodes[value].operands.iter().all(|&id| graph.nodes[id].operands.is_empty());
    match is_short && dice.percent(40) {
        true => graph.twin(value),
        false => graph.load(shape, Contents::Echo(value)),
    }
}

fn cancel(graph: &mut Graph, dice: &Dice, value: Id) -> Id {
    let mut terms = [value, equal(graph, dice, value)];
    terms.rotate_left(dice.below(2));
    if dice.percent(70) {
        return graph.map("-", &terms);
    }
    terms[1] = graph.map("neg", &terms[1..]);
    graph.map("+", &terms)
}

/// Does something that would magnify an error in `value`.
fn consume(graph: &mut Graph, dice: &Dice, value: Id) -> Id {
    let shape = graph.nodes[value].shape;
    match dice.below(8) {
        0 => graph.map("floor", &[value]),
        1 | 2 => {
            let bound = match dice.percent(50) {
                true => graph.constant(SCALAR, 0.0),
                false => equal(graph, dice, value),
            };
            let mask = graph.map(dice.pick(&["<", "=="]), &[value, bound]);
            let other = graph.load(shape, Contents::Any);
            graph.map("select", &[mask, value, other])
        }
        3 => {
            let half = dice.pick(&["f16", "bf16"]);
            let mut narrow = graph.apply(Op::Narrow(half), &[value]);
            if dice.percent(60) {
                narrow = graph.map(dice.pick(FUNCTIONS), &[narrow]);
            }
            graph.apply(Op::Widen(half), &[narrow])
        }
        4 | 5 => {
            let factor = graph.load(shape, Contents::Any);
            graph.map(dice.pick(&["*", "*", "/"]), &[factor, value])
        }
        _ => graph.map(dice.pick(FUNCTIONS), &[value]),
    }
}

/// Sometimes goes on from a result, as a caller of a helper would.
pub(super) fn finish(graph: &mut Graph, dice: &Dice, mut value: Id) {
    if dice.percent(15) {
        value = cancel(graph, dice, value);
    }
    if dice.percent(25) {
        value = consume(graph, dice, value);
    }
    graph.store(value);
}

pub(super) fn product(graph: &mut Graph, dice: &Dice, mut operands: [Id; 2]) -> Id {
    if dice.percent(75) {
        operands = operands.map(|operand| graph.apply(Op::Narrow("bf16"), &[operand]));
    }
    graph.apply(Op::Dot, &operands)
}

/// A layer norm, with its variance in one pass or in two.
fn centre(graph: &mut Graph, dice: &Dice, tile: Id) -> Id {
    let count = graph.constant(SCALAR, graph.side as f32);
    let count = graph.load(SCALAR, Contents::Echo(count));
    let mean = |graph: &mut Graph, tile: Id| {
        let sum = graph.reduce("sum", tile, PER_ROW);
        graph.map("/", &[sum, count])
    };
    let middle = mean(graph, tile);
    let centred = graph.map("-", &[tile, middle]);
    let squared = dice.pick(&[centred, tile]);
    let squares = graph.map("*", &[squared, squared]);
    let mut variance = mean(graph, squares);
    if squared == tile {
        let excess = graph.map("*", &[middle, middle]);
        variance = graph.map("-", &[variance, excess]);
    }
    let epsilon = graph.constant(SCALAR, 1e-5);
    let padded = graph.map("+", &[variance, epsilon]);
    let scale = graph.map("rsqrt", &[padded]);
    graph.map("*", &[centred, scale])
}

/// `total = total * decay + ..`, or without the decay.
pub(super) fn running_sum(graph: &mut Graph, dice: &Dice) -> Id {
    let (shape, seed) = (dice.pick(&[TILE, PER_ROW, PER_ROW, SCALAR]), dice.word());
    let zero = graph.constant(shape, 0.0);
    let [total] = graph.repeat([zero], |graph, [mut total]| {
        let dice = &Dice::new(seed, "step");
        let sign = dice.pick(&["abs", "abs", "neg"]);
        let terms = formula(graph, dice, TILE, dice.below(3));
        let mut terms = graph.map(sign, &[terms]);
        if shape != TILE {
            terms = graph.reduce("sum", terms, shape);
        }
        if dice.percent(70) {
            let decay = graph.load([shape[0], false], Contents::Scale);
            let decay = graph.map(sign, &[decay]);
            total = graph.map("*", &[total, decay]);
        }
        [graph.map("+", &[total, terms])]
    });
    total
}
