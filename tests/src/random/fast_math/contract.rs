//! What the manual says must round as it does without `fast_math`. The compiler may keep more.

use crate::random::generator::floats::{Graph, Node, Op};

/// The rows of the manual's table of sums: what is then done with a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Softmax,
    Stored,
    Multiplied,
    Magnified,
}

/// The operations that `fast_math` leaves alone, each with those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kept {
    Nothing,
    Quotients,
    Products,
    Everything,
}

/// What is kept at each node.
pub(super) fn kept(graph: &Graph) -> Vec<Kept> {
    let signed = signed(graph);
    let mut needs = vec![(Use::Softmax, Kept::Nothing); graph.nodes.len()];
    graph.results.iter().for_each(|&id| needs[id].0 = Use::Stored);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        for (position, &operand) in node.operands.iter().enumerate() {
            let (usage, kept) = of_operand(graph, node, position, signed[id], needs[id]);
            needs[operand] = (needs[operand].0.max(usage), needs[operand].1.max(kept));
        }
    }
    needs.into_iter().map(|(_, kept)| kept).collect()
}

fn of_operand(
    graph: &Graph,
    node: &Node,
    position: usize,
    is_signed: bool,
    (usage, kept): (Use, Kept),
) -> (Use, Kept) {
    let has_constant = |operands: &[usize], suits: fn(f32) -> bool| {
        operands.iter().any(|&id| matches!(graph.nodes[id].op, Op::Constant(c) if suits(c)))
    };
    let of_terms = |addends: &[usize]| {
        kept.max(match usage {
            _ if !is_signed => Kept::Nothing,
            Use::Softmax => Kept::Nothing,
            Use::Stored => Kept::Quotients,
            Use::Multiplied if has_constant(addends, |c| c.abs() < 128.0) => Kept::Quotients,
            Use::Multiplied => Kept::Products,
            Use::Magnified => Kept::Everything,
        })
    };
    // Nothing is gained by an exact operand of a function that is approximated, or of a reduction.
    let all_or_nothing = if kept == Kept::Everything { kept } else { Kept::Nothing };
    let multiplied = usage.max(Use::Multiplied);
    match (node.op, position) {
        (Op::Map("+" | "-") | Op::Shift, _) => (usage, of_terms(&node.operands)),
        (Op::Map("mul_add"), 2) => (usage, of_terms(&node.operands[2..])),
        (Op::Map("mul_add"), _) => (multiplied, of_terms(&node.operands[2..])),
        (Op::Map("*") | Op::Narrow("f16"), _) | (Op::Map("/"), 0) => (multiplied, kept),
        (Op::Map("/" | "recip" | "sqrt" | "rsqrt"), _) => (Use::Magnified, kept),
        (Op::Weight(_), _) if kept < Kept::Everything => (Use::Softmax, Kept::Nothing),
        (Op::Map("exp" | "exp2" | "ln" | "log2") | Op::Weight(_), _) => {
            (Use::Magnified, all_or_nothing)
        }
        (Op::Reduce("sum") | Op::Dot, _) if usage == Use::Magnified && is_signed => {
            (usage, Kept::Everything)
        }
        (Op::Map("tanh" | "sigmoid" | "erf"), _) => (multiplied, all_or_nothing),
        (Op::Dot, _) => (Use::Multiplied, all_or_nothing),
        (Op::Reduce("sum"), _) => (usage, all_or_nothing),
        (Op::Map("<" | "=="), _) if has_constant(&node.operands, f32::is_infinite) => {
            (Use::Softmax, Kept::Nothing)
        }
        (Op::Map("<" | "=="), _) if has_constant(&node.operands, |c| c == 0.0) => {
            (Use::Magnified, Kept::Nothing)
        }
        (Op::Map("<" | "==" | "floor"), _) => (Use::Magnified, Kept::Everything),
        _ => (usage, kept),
    }
}

/// Whether each node may be negative.
fn signed(graph: &Graph) -> Vec<bool> {
    let mut signed: Vec<bool> = Vec::new();
    for Node { op, operands, .. } in &graph.nodes {
        signed.push(match *op {
            Op::Load(..) | Op::Shift | Op::Map("-" | "neg" | "ln" | "log2") => true,
            Op::Constant(number) => number < 0.0,
            Op::Map("abs" | "sqrt" | "rsqrt" | "exp" | "exp2" | "sigmoid" | "<" | "==") => false,
            Op::Weight(_) => false,
            Op::Map("*") if operands[0] == operands[1] => false,
            Op::Map("max" | "maximum") => operands.iter().all(|&id| signed[id]),
            _ => operands.iter().any(|&id| signed[id]),
        });
    }
    signed
}
