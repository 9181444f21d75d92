//! What the rest of a kernel would make of a rounding error in each value.
//!
//! A small relative error is harmless until a sum cancels, which can leave nothing but the error. A
//! root, a logarithm, a division or `exp` can then turn that into NaN or infinity, and a product
//! can scale it to any size. So the analysis runs backwards from those operations, and says how
//! much of the arithmetic before each sum must round as it is written.

use super::flows::flows;
use super::{Definitions, may_be_negative};
use crate::ir::ElementOp::*;
use crate::ir::{Element, ElementOp, Kernel, Op, OpKind, Value, ValueMap};

/// How far the search for a tile goes through the operations that make its maximum.
const MAX_BOUND_DEPTH: u32 = 8;

/// Floats of this size are so far apart that none has a subnormal weight beside another.
const SPARSE: f64 = (1u64 << 32) as f64;

/// The worst that happens to a value's error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    /// A softmax subtracts it from itself, or tensor cores round it again.
    #[default]
    Absorbed,
    Stored,
    Scaled,
    /// The value's sign, or whether it is zero, decides whether a result is finite.
    Amplified,
}

/// The operations that make a value, and must round as they do without `fast_math`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exact {
    #[default]
    Nothing,
    /// Divisions, roots and the order of factors.
    Quotients,
    /// Those, products that a sum could fuse with, `exp` and logarithms.
    Formulas,
    /// Those, bounded functions, and what goes into a reduction or a `dot`.
    Reductions,
    /// Those, and a softmax's weights.
    Everything,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sensitivity {
    pub(crate) fate: Fate,
    pub(crate) exact: Exact,
}

impl Sensitivity {
    const UTMOST: Self = Self { fate: Fate::Amplified, exact: Exact::Everything };

    fn at_least(self, fate: Fate) -> Self {
        Self { fate: self.fate.max(fate), ..self }
    }

    /// For the operands of an operation that is itself inexact below `level`.
    fn only_from(self, level: Exact) -> Self {
        if self.exact >= level { self } else { Self { exact: Exact::Nothing, ..self } }
    }
}

pub(crate) struct Sensitivities {
    known: Vec<Sensitivity>,
    softmax_parts: ValueMap<()>,
}

impl Sensitivities {
    pub(crate) fn new(kernel: &Kernel) -> Self {
        let definitions = Definitions::new(&kernel.body, &kernel.values);
        let (negative, softmax) = (may_be_negative(kernel), ValueMap::default());
        let mut rules = Rules { definitions, negative, softmax, has_one: ValueMap::default() };
        let mut sources = ValueMap::<Vec<Value>>::default();
        flows(kernel).into_iter().for_each(|(source, receiver)| sources.push(receiver, source));
        let mut pending = Vec::new();
        kernel.body.walk(&mut |op| {
            rules.find_softmax(op, &sources);
            pending.extend(rules.of_operands(op, Sensitivity::default()));
        });

        let mut known = vec![Sensitivity::default(); kernel.values.len()];
        while let Some((value, Sensitivity { fate, exact })) = pending.pop() {
            let old = known[value.index()];
            let new = Sensitivity { fate: old.fate.max(fate), exact: old.exact.max(exact) };
            if new != old && kernel.values.ty(value).element.is_float() {
                known[value.index()] = new;
                pending.extend(sources.get(value).into_iter().flatten().map(|&from| (from, new)));
                let op = rules.definitions.op(value);
                pending.extend(op.into_iter().flat_map(|op| rules.of_operands(op, new)));
            }
        }
        Self { known, softmax_parts: rules.softmax }
    }

    /// A value that was made after the analysis is left as it was made.
    pub(crate) fn of(&self, value: Value) -> Sensitivity {
        self.known.get(value.index()).copied().unwrap_or(Sensitivity::UTMOST)
    }

    /// Whether it is the difference or the power in `exp(tile - maximum)`, where the maximum is
    /// taken over that very tile, or over the memory that it is loaded from. However the tile was
    /// rounded, the powers lie between 0 and 1.
    pub(crate) fn is_of_softmax(&self, value: Value) -> bool {
        self.softmax_parts.contains(value)
    }
}

struct Rules<'a> {
    definitions: Definitions<'a>,
    negative: ValueMap<()>,
    softmax: ValueMap<()>,
    /// The weights of a softmax whose greatest is 1.
    has_one: ValueMap<()>,
}

impl Rules<'_> {
    /// What each operand's sensitivity is at least, if a result has `result`.
    fn of_operands(&self, op: &Op, result: Sensitivity) -> Vec<(Value, Sensitivity)> {
        let element = |value: Value| self.definitions.values.ty(value).element;
        let of_operand = |position: usize| match (&op.kind, op.element_op()) {
            (OpKind::Reduce { .. } | OpKind::Scan { .. }, Some(Add)) => self.of_terms(op, result),
            (_, Some(map)) => self.of_element_op(op, map, position, result),
            _ if op.has_flows() => Sensitivity::default(),
            (OpKind::Dot { .. }, _) if result.fate == Fate::Amplified => Sensitivity::UTMOST,
            (OpKind::Dot { .. }, _) if result.exact >= Exact::Reductions => Sensitivity::UTMOST,
            (OpKind::Dot { .. }, _) if position == 2 => Sensitivity::default(),
            (OpKind::Dot { .. }, _) => Sensitivity::default().at_least(Fate::Scaled),
            (OpKind::Cast, _) => match (element(op.operands[0]), element(op.results[0])) {
                (_, to) if to.is_int_or_bool() => Sensitivity::UTMOST,
                // A narrower range magnifies an error as a factor does.
                (Element::F64, _) | (_, Element::F16) => result.at_least(Fate::Scaled),
                _ => result,
            },
            (OpKind::Place(..) | OpKind::Print(_), _) => result.at_least(Fate::Stored),
            (
                OpKind::Split | OpKind::Join | OpKind::Gather { .. } | OpKind::Butterfly { .. },
                _,
            ) => result,
            (OpKind::Reflow | OpKind::Slice { .. } | OpKind::Concat { .. }, _) => result,
            (kind, _) if kind.is_view() => result,
            _ => Sensitivity::UTMOST,
        };
        let floats =
            op.operands.iter().enumerate().filter(|&(_, &value)| element(value).is_float());
        floats.map(|(position, &operand)| (operand, of_operand(position))).collect()
    }

    fn of_element_op(
        &self,
        op: &Op,
        map: ElementOp,
        position: usize,
        result: Sensitivity,
    ) -> Sensitivity {
        let constant = || op.operands.iter().find_map(|&operand| self.constant(operand));
        match (map, position) {
            (Neg | Abs | Min | Max | Minimum | Maximum | Clamp | Select, _) | (Copysign, 0) => {
                result
            }
            (Add | Sub, _) | (MulAdd, 2) => self.of_addends(op, result),
            (MulAdd, _) => self.of_addends(op, result).at_least(Fate::Scaled),
            (Mul | Hypot, _) | (Div, 0) => result.at_least(Fate::Scaled),
            (Div | Recip | Sqrt | Rsqrt, _) => result.at_least(Fate::Amplified),
            (Tanh | Sigmoid | Erf | Atan, _) => {
                result.only_from(Exact::Reductions).at_least(Fate::Scaled)
            }
            (Exp | Exp2, _) if self.absorbs(op.results[0], result) => Sensitivity::default(),
            (Exp | Exp2, _) => result.only_from(Exact::Formulas).at_least(Fate::Amplified),
            // Near 1, a logarithm cancels as a sum does.
            (Ln | Log2 | Log10, _) if result.fate < Fate::Scaled => {
                result.only_from(Exact::Formulas).at_least(Fate::Amplified)
            }
            // A softmax's total is near 1 only if its other weights are small, and their errors too.
            (Ln | Log2 | Log10, _) if result.fate == Fate::Scaled => {
                Sensitivity { fate: Fate::Amplified, exact: result.exact.max(Exact::Reductions) }
            }
            (IsNan | IsFinite | IsInfinite, _) => Sensitivity::default(),
            (Eq | Ne | Lt | Le | Gt | Ge, _) => match constant() {
                Some(0.0) => Sensitivity::default().at_least(Fate::Amplified),
                Some(bound) if bound.is_infinite() => Sensitivity::default(),
                _ => Sensitivity::UTMOST,
            },
            _ => Sensitivity::UTMOST,
        }
    }

    fn of_addends(&self, op: &Op, sum: Sensitivity) -> Sensitivity {
        let can_cancel = self.negative.contains(op.results[0]);
        let addends = &op.operands[if op.kind == OpKind::Map(MulAdd) { 2 } else { 0 }..];
        // What is left of an error beside a small constant is small too, as in a polynomial.
        let has_small_constant =
            || addends.iter().any(|&addend| self.constant(addend).is_some_and(|c| c.abs() < 128.0));
        let exact = match sum.fate {
            _ if !can_cancel => Exact::Nothing,
            Fate::Absorbed => Exact::Nothing,
            Fate::Stored => Exact::Quotients,
            Fate::Scaled if has_small_constant() => Exact::Quotients,
            Fate::Scaled => Exact::Formulas,
            Fate::Amplified => Exact::Everything,
        };
        Sensitivity { exact: exact.max(sum.exact), ..sum }
    }

    /// For the tile that a reduction or a scan sums.
    fn of_terms(&self, op: &Op, sum: Sensitivity) -> Sensitivity {
        let mut terms = self.definitions.root(op.operands[0]).0;
        while let Some(cast) = self.definitions.op(terms).filter(|op| op.kind == OpKind::Cast) {
            terms = self.definitions.root(cast.operands[0]).0;
        }
        match op.kind {
            OpKind::Reduce { .. } if self.absorbs(terms, sum) && self.has_one.contains(terms) => {
                Sensitivity::default()
            }
            _ if sum.fate == Fate::Amplified && self.negative.contains(op.operands[0]) => {
                Sensitivity::UTMOST
            }
            _ => sum.only_from(Exact::Reductions),
        }
    }

    /// Whether `power` is a softmax's weight, of which `user` does not need every bit.
    fn absorbs(&self, power: Value, user: Sensitivity) -> bool {
        self.softmax.contains(power) && user.exact < Exact::Everything
    }

    fn constant(&self, value: Value) -> Option<f64> {
        let op = self.definitions.op(self.definitions.behind_views(value))?;
        op.kind.float(self.definitions.values.ty(value).element)
    }

    /// Notes `exp(tile - maximum)`, and `exp((tile - maximum) * scalar)`.
    fn find_softmax(&mut self, op: &Op, sources: &ValueMap<Vec<Value>>) {
        let OpKind::Map(Exp | Exp2) = op.kind else { return };
        let exponent = match self.operands_of(op.operands[0], Mul) {
            Some([tile, factor]) if !self.definitions.values.is_tile(factor) => tile,
            _ => op.operands[0],
        };
        let Some([tile, maximum]) = self.operands_of(exponent, Sub) else { return };
        let is_bound =
            self.is_bound_of(maximum, self.definitions.behind_views(tile), MAX_BOUND_DEPTH);
        // The second pass of a softmax loads its tiles again.
        let is_reloaded = || {
            self.argument_of(tile)
                .is_some_and(|argument| self.is_peak_of(maximum, argument, sources))
        };
        if is_bound || is_reloaded() {
            self.softmax.insert(exponent, ());
            self.softmax.insert(op.results[0], ());
        }
        if is_bound && self.is_attained(maximum, sources) {
            self.has_one.insert(op.results[0], ());
        }
    }

    /// The argument from which `value` was loaded, if nothing but casts and views lie between.
    fn argument_of(&self, value: Value) -> Option<usize> {
        let op = self.definitions.op(self.definitions.behind_views(value))?;
        if op.kind == OpKind::Cast { self.argument_of(op.source()) } else { op.argument() }
    }

    /// Whether `maximum` is the greatest of constants and of tiles loaded from `argument`.
    fn is_peak_of(&self, maximum: Value, argument: usize, sources: &ValueMap<Vec<Value>>) -> bool {
        let mut is_reduced = false;
        let is_greatest = self.trace(maximum, sources, |value, maker, pending| {
            let Some((op, Max | Maximum)) = maker else {
                return self.constant(value).is_some() || self.argument_of(value) == Some(argument);
            };
            is_reduced |= matches!(op.kind, OpKind::Reduce { .. });
            pending.extend(&op.operands);
            true
        });
        is_greatest && is_reduced
    }

    /// Whether `maximum` is always an element of a tile. Beside a floor such as `max(0.0)`, every
    /// weight could be subnormal.
    fn is_attained(&self, maximum: Value, sources: &ValueMap<Vec<Value>>) -> bool {
        self.trace(maximum, sources, |value, maker, pending| {
            match maker {
                Some((op, Max | Maximum)) if matches!(op.kind, OpKind::Reduce { .. }) => {}
                Some((op, Max | Maximum)) => pending.extend(&op.operands),
                Some((op, Mul)) => pending.push(op.operands[0]),
                // A constant here stands in for −∞.
                Some((op, Select)) => {
                    pending.extend(op.operands[1..].iter().filter(|&&v| self.constant(v).is_none()))
                }
                _ => return self.constant(value).is_some_and(|c| c <= -SPARSE),
            }
            true
        })
    }

    /// Whether `accepts` holds for all that `start` comes from, through views and control flow. It
    /// gets a value and the element-wise operation or fold that makes it, and adds the operands to follow.
    fn trace(
        &self,
        start: Value,
        sources: &ValueMap<Vec<Value>>,
        mut accepts: impl FnMut(Value, Option<(&Op, ElementOp)>, &mut Vec<Value>) -> bool,
    ) -> bool {
        let (mut seen, mut pending) = (ValueMap::default(), vec![start]);
        while let Some(value) = pending.pop() {
            let value = self.definitions.behind_views(value);
            if seen.insert(value, ()).is_some() {
                continue;
            }
            let maker = self.definitions.op(value).and_then(|op| Some((op, op.element_op()?)));
            if let (None, Some(sources)) = (maker, sources.get(value)) {
                pending.extend(sources);
            } else if !accepts(value, maker, &mut pending) {
                return false;
            }
        }
        true
    }

    /// Whether `bound` is the greatest of `tile` and others, perhaps with a stand-in for −∞.
    fn is_bound_of(&self, bound: Value, tile: Value, depth: u32) -> bool {
        let bound = self.definitions.behind_views(bound);
        let Some(op) = self.definitions.op(bound).filter(|_| bound != tile && depth > 0) else {
            return bound == tile;
        };
        match (op.element_op(), &op.operands[..], self.operands_of(tile, Mul)) {
            (Some(Max | Maximum), choices, _) | (Some(Select), [_, choices @ ..], _) => {
                choices.iter().any(|&choice| self.is_bound_of(choice, tile, depth - 1))
            }
            (Some(Mul), &[unscaled, scale], Some([tile, same])) if scale == same => {
                self.is_bound_of(unscaled, self.definitions.behind_views(tile), depth - 1)
            }
            _ => false,
        }
    }

    fn operands_of(&self, value: Value, map: ElementOp) -> Option<[Value; 2]> {
        let op = self.definitions.op(value).filter(|op| op.kind == OpKind::Map(map))?;
        op.operands[..].try_into().ok()
    }
}
