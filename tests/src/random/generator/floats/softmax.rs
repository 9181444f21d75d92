//! Softmax, in the ways that people write it.

use super::Dice;
use super::formulas::{finish, formula, product};
use super::graph::{Contents, Graph, Id, Op, PER_COLUMN, PER_ROW, SCALAR, TILE};

pub(super) fn softmax(graph: &mut Graph, dice: &Dice) {
    let power = dice.pick(&["exp", "exp", "exp2"]);
    let logarithm = if power == "exp" { "ln" } else { "log2" };
    if dice.percent(35) {
        return online(graph, dice, power, logarithm);
    }
    let scores = scores(graph, dice);
    let peak = graph.reduce("max", scores, dice.pick(&[PER_ROW, PER_ROW, PER_ROW, SCALAR]));
    let peak = stand_in(graph, dice, peak);
    let weights = match dice.below(10) {
        0 | 1 => second_pass(graph, scores, peak, power),
        2 => {
            let shifted = graph.apply(Op::Shift, &[scores, peak]);
            let scale = graph.load(SCALAR, Contents::Scale);
            let scaled = graph.map("*", &[shifted, scale]);
            graph.apply(Op::Weight(power), &[scaled])
        }
        _ => weigh(graph, scores, peak, power),
    };
    let total = graph.reduce("sum", weights, graph.nodes[peak].shape);
    let result = match dice.below(6) {
        0 => weights,
        1 | 2 => {
            let excess = graph.map(logarithm, &[total]);
            let mut sum = graph.map("+", &[peak, excess]);
            if dice.percent(60) {
                let saved = graph.load(graph.nodes[sum].shape, Contents::Echo(sum));
                graph.store(sum);
                sum = second_pass(graph, scores, saved, power);
            }
            sum
        }
        _ => graph.map("/", &[weights, total]),
    };
    finish(graph, dice, result);
}

fn online(graph: &mut Graph, dice: &Dice, power: &'static str, logarithm: &'static str) {
    let (least, seed) =
        (dice.pick(&[f32::NEG_INFINITY, f32::NEG_INFINITY, f32::MIN, 0.0]), dice.word());
    let starts = [(PER_ROW, least), (PER_ROW, 0.0), (TILE, 0.0)];
    let starts = starts.map(|(shape, number)| graph.constant(shape, number));
    let [peak, total, sums] = graph.repeat(starts, |graph, [peak, total, sums]| {
        let dice = &Dice::new(seed, "step");
        let scores = scores(graph, dice);
        let highest = graph.reduce("max", scores, PER_ROW);
        let raised = graph.map("max", &[peak, highest]);
        let shift = stand_in(graph, dice, raised);
        let [weights, decay] = [scores, peak].map(|x| weigh(graph, x, shift, power));
        let values = graph.load(TILE, Contents::Any);
        let fresh =
            [graph.reduce("sum", weights, PER_ROW), product(graph, dice, [weights, values])];
        let [total, sums] = [(total, fresh[0]), (sums, fresh[1])].map(|(old, fresh)| {
            let decayed = graph.map("*", &[old, decay]);
            graph.map("+", &[decayed, fresh])
        });
        [raised, total, sums]
    });
    let mean = graph.map("/", &[sums, total]);
    finish(graph, dice, mean);
    let excess = graph.map(logarithm, &[total]);
    let sum = graph.map("+", &[peak, excess]);
    graph.store(sum);
}

/// Perhaps a product, with a scale, a soft cap, a bias and a mask.
fn scores(graph: &mut Graph, dice: &Dice) -> Id {
    let mut scores = if dice.percent(70) {
        let operands = [(); 2].map(|()| graph.load(TILE, Contents::Any));
        product(graph, dice, operands)
    } else {
        formula(graph, dice, TILE, dice.below(2))
    };
    for _ in 0..dice.pick(&[0, 1, 1, 1, 2]) {
        let scale = graph.load(SCALAR, Contents::Scale);
        scores = graph.map(dice.pick(&["*", "*", "*", "/"]), &[scores, scale]);
    }
    if dice.percent(15) {
        let cap = graph.load(SCALAR, Contents::Scale);
        let ratio = graph.map("/", &[scores, cap]);
        let bounded = graph.map("tanh", &[ratio]);
        scores = graph.map("*", &[bounded, cap]);
    }
    if dice.percent(35) {
        let bias = graph.load(dice.pick(&[TILE, PER_COLUMN]), Contents::Mask);
        scores = graph.map("+", &[scores, bias]);
    }
    if dice.percent(35) {
        let positions = [PER_ROW, PER_COLUMN].map(|shape| graph.load(shape, Contents::Any));
        let mask = graph.map("<", &positions);
        let fill =
            graph.constant(SCALAR, dice.pick(&[f32::NEG_INFINITY, f32::NEG_INFINITY, -1e30]));
        scores = graph.map("select", &[mask, fill, scores]);
    }
    scores
}

/// Sometimes keeps −∞ out of a maximum, for rows that are wholly masked.
fn stand_in(graph: &mut Graph, dice: &Dice, peak: Id) -> Id {
    if dice.percent(50) {
        return peak;
    }
    if dice.percent(40) {
        let floor = graph.constant(SCALAR, dice.pick(&[f32::MIN, -1e30, 0.0]));
        return graph.map("max", &[peak, floor]);
    }
    let [least, zero] = [f32::NEG_INFINITY, 0.0].map(|number| graph.constant(SCALAR, number));
    let is_masked = graph.map("==", &[peak, least]);
    graph.map("select", &[is_masked, zero, peak])
}

fn weigh(graph: &mut Graph, scores: Id, peak: Id, power: &'static str) -> Id {
    let shifted = graph.apply(Op::Shift, &[scores, peak]);
    graph.apply(Op::Weight(power), &[shifted])
}

/// Computes the scores again, so that the compiler cannot see what bounds them.
fn second_pass(graph: &mut Graph, scores: Id, bound: Id, power: &'static str) -> Id {
    let again = graph.twin(scores);
    let shifted = graph.map("-", &[again, bound]);
    graph.map(power, &[shifted])
}
