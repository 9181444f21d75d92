//! Finds the constant by which two run-time integers differ, as do the ends of `i * 8..(i + 1) * 8`.

use super::{Builder, ElementOp, Op, OpKind, Value, Values};

/// How many operations deep the search goes.
const MAX_DEPTH: u32 = 8;

/// A constant, and multiples of values that the search does not see into.
#[derive(Default)]
struct Sum {
    constant: i128,
    terms: Vec<(Value, i128)>,
}

impl Builder {
    /// `end - start` as their type wraps it, if that is the same at every launch. They are integer
    /// scalars of one type.
    pub fn distance(&self, start: Value, end: Value) -> Option<i128> {
        let definition = &|value| self.definition(value);
        Distances { values: &self.kernel.values, definition }.between(start, end)
    }
}

pub(crate) struct Distances<'a, 'f> {
    pub(crate) values: &'a Values,
    pub(crate) definition: &'f dyn Fn(Value) -> Option<&'a Op>,
}

impl Distances<'_, '_> {
    /// As [`Builder::distance`]. Of tiles, it compares the first elements.
    pub(crate) fn between(&self, start: Value, end: Value) -> Option<i128> {
        let (mut sum, element) = (Sum::default(), self.values.ty(end).element);
        self.add_to(&mut sum, end, 1, MAX_DEPTH);
        self.add_to(&mut sum, start, -1, MAX_DEPTH);
        let cancels = sum.terms.iter().all(|&(_, factor)| element.wrap(factor) == 0);
        cancels.then(|| element.wrap(sum.constant))
    }

    fn add_to(&self, sum: &mut Sum, value: Value, factor: i128, depth: u32) {
        use ElementOp::{Add, Mul, Sub};
        let op = (self.definition)(value).filter(|_| depth > 0);
        match op.map(|op| (&op.kind, &op.operands[..])) {
            _ if let Some(number) = self.number(value) => {
                sum.constant = sum.constant.wrapping_add(number.wrapping_mul(factor))
            }
            Some((OpKind::Arange, _)) => {}
            Some((view, &[source])) if view.is_view() => {
                self.add_to(sum, source, factor, depth - 1)
            }
            Some((&OpKind::Map(map @ (Add | Sub)), &[a, b])) => {
                self.add_to(sum, a, factor, depth - 1);
                self.add_to(
                    sum,
                    b,
                    if map == Add { factor } else { factor.wrapping_neg() },
                    depth - 1,
                );
            }
            Some((OpKind::Map(Mul), &[scaled, by] | &[by, scaled]))
                if let Some(by) = self.number(by) =>
            {
                self.add_to(sum, scaled, factor.wrapping_mul(by), depth - 1)
            }
            _ => match sum.terms.iter_mut().find(|term| self.are_equal(term.0, value, MAX_DEPTH)) {
                Some(term) => term.1 = term.1.wrapping_add(factor),
                None => sum.terms.push((value, factor)),
            },
        }
    }

    fn number(&self, value: Value) -> Option<i128> {
        let OpKind::Constant(bits) = (self.definition)(value)?.kind else { return None };
        Some(bits.into())
    }

    /// Whether they are one expression, written twice.
    fn are_equal(&self, a: Value, b: Value, depth: u32) -> bool {
        if a == b {
            return true;
        }
        let [Some(first), Some(second)] = [a, b].map(self.definition) else {
            return false;
        };
        let mut operands = first.operands.iter().zip(&second.operands);
        (depth > 0 && first.kind.is_pointwise())
            && (first.kind == second.kind && self.values.ty(a) == self.values.ty(b))
            && operands.all(|(&a, &b)| self.are_equal(a, b, depth - 1))
    }
}
