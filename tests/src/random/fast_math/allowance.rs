//! Carries the manual's bounds through a kernel, for each element of one launch.

use tile_kernel::prelude::*;

use super::contract::Kept;
use super::range::{Range, TINY};
use crate::random::generator::floats::{Graph, Node, Op};

const EPSILON: f64 = f32::EPSILON as f64;
const GREATEST: f64 = f32::MAX as f64;

/// What the fast kernel may hold in one element of a node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub(super) range: Range,
    /// It must be what the exact kernel holds.
    pub(super) is_same: bool,
    /// It or something before it overflows or not, depending on an error that is allowed.
    pub(super) may_overflow: bool,
}

impl Allowance {
    pub(super) fn exactly(number: f32) -> Self {
        Self { range: Range::point(number.into()), is_same: true, may_overflow: false }
    }
}

/// The allowances of the nodes so far, in row-major order.
pub(super) struct Allowances<'a> {
    pub(super) graph: &'a Graph,
    pub(super) nodes: Vec<Vec<Allowance>>,
}

impl Allowances<'_> {
    /// An element of a node that is broadcast to a whole tile.
    pub(super) fn at(&self, id: usize, [row, column]: [usize; 2]) -> Allowance {
        let [rows, columns] = self.graph.sides(self.graph.nodes[id].shape);
        self.nodes[id][row % rows * columns + column % columns]
    }

    /// An element of a node that has operands.
    pub(super) fn of(&self, node: &Node, kept: Kept, [row, column]: [usize; 2]) -> Allowance {
        let (side, ids) = (self.graph.side, &node.operands);
        let operands: Vec<Allowance> = match (node.op, node.shape) {
            (Op::Dot, _) => (0..side)
                .flat_map(|k| [self.at(ids[0], [row, k]), self.at(ids[1], [k, column])])
                .collect(),
            (Op::Reduce(_), [true, _]) => (0..side).map(|k| self.at(ids[0], [row, k])).collect(),
            (Op::Reduce(_), [_, true]) => (0..side).map(|k| self.at(ids[0], [k, column])).collect(),
            (Op::Reduce(_), _) => self.nodes[ids[0]].clone(),
            _ => ids.iter().map(|&id| self.at(id, [row, column])).collect(),
        };
        let ranges: Vec<Range> = operands.iter().map(|operand| operand.range).collect();
        let error = self.rewrite_error(node, kept);
        let is_same = error.is_none() && operands.iter().all(|operand| operand.is_same);
        // A fused sum can break a tie by less than `f64` holds.
        let is_fused = !is_same && matches!(node.op, Op::Map("+" | "-") | Op::Shift);
        let least_error = if is_fused { f64::EPSILON } else { 0.0 };
        let unrounded = self.unrounded(node, &ranges).within(error.unwrap_or(least_error));
        let (range, greatest) = match node.op {
            Op::Narrow("f16") | Op::Widen("f16") => rounded_to(unrounded, f16::MAX),
            Op::Narrow(_) | Op::Widen(_) => rounded_to(unrounded, bf16::MAX),
            // A product that is fused or merged is not rounded, and cannot overflow by itself.
            Op::Map("*" | "/") if error.is_some() => {
                (unrounded.hull(unrounded.rounded()), GREATEST)
            }
            _ => (unrounded.rounded(), GREATEST),
        };
        let is_at_edge = match node.op {
            Op::Reduce("sum") | Op::Dot => overflows_in_some_order(&terms(node, &ranges)),
            // A product that overflows only if it is rounded may give NaN or ∞, and `max` skips NaN.
            _ if !unrounded.is_known() => ranges.iter().any(|range| {
                (GREATEST..f64::INFINITY).contains(&range.abs().0) && range.0 != range.1
            }),
            _ => unrounded.abs().contains(greatest) && unrounded.magnitude().is_finite(),
        };
        let may_overflow = operands.iter().any(|operand| operand.may_overflow);
        Allowance { range, is_same, may_overflow: !is_same && (is_at_edge || may_overflow) }
    }

    /// The error in the manual's table of rewrites, if one of them may apply.
    fn rewrite_error(&self, node: &Node, kept: Kept) -> Option<f64> {
        let operand = |position: usize| &self.graph.nodes[node.operands[position]];
        let is_shared = |position: usize| operand(position).shape != node.shape;
        let (error, unless) = match node.op {
            Op::Map("*") if kept == Kept::Nothing && (is_shared(0) || is_shared(1)) => {
                (1e-5, Kept::Quotients)
            }
            Op::Map("*") => (0.0, Kept::Products),
            Op::Map("/" | "recip" | "sqrt") => (1e-5, Kept::Quotients),
            Op::Map("exp" | "exp2") if operand(0).op == Op::Map("-") => (3e-5, Kept::Everything),
            Op::Weight(_) => (3e-5, Kept::Everything),
            Op::Map("exp" | "exp2" | "ln" | "log2" | "sigmoid" | "erf") => (1e-5, Kept::Everything),
            Op::Map("tanh") => (5e-4, Kept::Everything),
            _ => return None,
        };
        (kept < unless).then_some(error)
    }

    /// The true value, with the errors that a kernel has even without `fast_math`.
    fn unrounded(&self, node: &Node, operands: &[Range]) -> Range {
        let rounded = |x: Range, function: fn(f64) -> f64| x.map(function).within(5.0 * EPSILON);
        let is_sum = |&id: &usize| matches!(self.graph.nodes[id].op, Op::Dot | Op::Reduce("sum"));
        match (node.op, operands) {
            (Op::Reduce("sum") | Op::Dot, _) => sum(&terms(node, operands), operands.len()),
            (Op::Reduce(_) | Op::Map("max" | "maximum"), _) => {
                operands.iter().fold(operands[0], |a, &b| a.zip(b, f64::max))
            }
            // It may become one more term of that sum.
            (Op::Map("+"), _) if node.operands.iter().any(is_sum) => sum(operands, self.graph.side),
            (Op::Map("+"), &[a, b]) => a.plus(b),
            (Op::Map("-"), &[a, b]) => a.zip(b, |a, b| a - b),
            (Op::Shift, &[a, b]) => a.zip(b, |a, b| a - b).zip(Range::point(0.0), f64::min),
            (Op::Map("*"), &[a, _]) if node.operands[0] == node.operands[1] => {
                a.abs().map(|a| a * a)
            }
            (Op::Map("*"), &[a, b]) => a.times(b),
            (Op::Map("/"), &[a, b]) => a.over(b),
            (Op::Map("mul_add"), &[a, b, c]) => a.times(b).plus(c).within(f64::EPSILON),
            (Op::Map("min"), &[a, b]) => a.zip(b, f64::min),
            (Op::Map("<"), &[a, b]) => verdict(a.1 < b.0, a.0 >= b.1),
            (Op::Map("=="), &[a, b]) => verdict(a.0 == b.1 && a.1 == b.0, a.1 < b.0 || b.1 < a.0),
            (Op::Map("select"), &[Range(1.0, _), a, _] | &[Range(_, 0.0), _, a]) => a,
            (Op::Map("select"), &[_, a, b]) => a.hull(b),
            (Op::Narrow(_) | Op::Widen(_), &[x]) => x,
            (Op::Map(name) | Op::Weight(name), &[x]) => match name {
                "neg" => x.map(|x| -x),
                "abs" => x.abs(),
                "floor" => x.map(f64::floor),
                "sqrt" => x.map(f64::sqrt),
                "recip" => Range::point(1.0).over(x),
                "rsqrt" => Range::point(1.0).over(rounded(x, f64::sqrt)),
                "exp" | "exp2" => {
                    let power = rounded(x, if name == "exp" { f64::exp } else { f64::exp2 });
                    if node.op == Op::Weight(name) { power.or_flushed() } else { power }
                }
                "ln" => rounded(x, f64::ln),
                "log2" => rounded(x, f64::log2),
                "tanh" => rounded(x, f64::tanh),
                "erf" => rounded(x, Float::erf),
                // Even the exact one is 0 where `exp(-x)` overflows.
                "sigmoid" => rounded(x, |x| 1.0 / (1.0 + (-x).exp())).or_flushed(),
                _ => unreachable!("no bound is known for `{name}`"),
            },
            _ => unreachable!("no bound is known for {node:?}"),
        }
    }
}

/// Also gives `greatest` as an `f64`.
fn rounded_to<T: Float>(range: Range, greatest: T) -> (Range, f64) {
    (range.map(|end| end.cast::<T>().cast()), greatest.cast())
}

fn verdict(is_true: bool, is_false: bool) -> Range {
    Range(is_true.into(), (!is_false).into())
}

/// What a reduction or a `dot` adds up.
fn terms(node: &Node, operands: &[Range]) -> Vec<Range> {
    match node.op {
        Op::Dot => operands.chunks(2).map(|pair| pair[0].times(pair[1])).collect(),
        _ => operands.to_vec(),
    }
}

fn magnitude(terms: &[Range]) -> f64 {
    terms.iter().map(|term| term.magnitude()).sum()
}

fn overflows_in_some_order(terms: &[Range]) -> bool {
    let finite: Vec<Range> = terms.iter().copied().filter(|t| t.magnitude().is_finite()).collect();
    magnitude(&finite) * (1.0 + terms.len() as f64 * EPSILON) > GREATEST
}

/// A sum in any order, which rounds `steps` times.
fn sum(terms: &[Range], steps: usize) -> Range {
    let total = terms.iter().fold(Range::point(0.0), |total, &term| total.plus(term));
    let error = steps as f64 * EPSILON;
    match overflows_in_some_order(terms) {
        true => Range::UNKNOWN,
        false if terms.iter().all(|term| term.0 >= 0.0) => total.within(error),
        false => total.give_or_take(error * magnitude(terms).max(TINY)),
    }
}
