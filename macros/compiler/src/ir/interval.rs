//! The range of an integer, and how operations change it.

use super::{Element, ElementOp};

/// The integers from `min` to `max`, both included. A `bool` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) min: i128,
    pub(crate) max: i128,
}

impl Interval {
    pub(crate) fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    /// Every value of a type.
    pub(crate) fn of(element: Element) -> Self {
        let (min, max) = element.range();
        Self { min, max }
    }

    pub(crate) fn only(self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    pub(crate) fn is_within(self, outer: Self) -> bool {
        outer.min <= self.min && self.max <= outer.max
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    /// What becomes of these numbers when they wrap to `element`.
    pub(crate) fn wrapped(self, element: Element) -> Self {
        match self.only() {
            Some(number) => Self::exactly(element.wrap(number)),
            None if self.is_within(Self::of(element)) => self,
            None => Self::of(element),
        }
    }

    pub(crate) fn exactly(number: i128) -> Self {
        Self::new(number, number)
    }

    /// The results of `op` on integers or `bool`s of type `element`, before they wrap.
    /// It is exact when the operands are, which is how constants fold.
    pub(crate) fn apply(op: ElementOp, operands: &[Self], element: Element) -> Option<Self> {
        use ElementOp::*;
        let (a, b) = (operands[0], *operands.get(1).unwrap_or(&operands[0]));
        let width = i128::from(8 * element.bytes());
        if let (Some(a), Some(b), 1 | 2) = (a.only(), b.only(), operands.len()) {
            return op.evaluate([a, b, 0], element).map(Self::exactly);
        }
        let natural = a.min >= 0 && b.min >= 0;
        let decided = |always: bool, never: bool| Self::new(always.into(), (!never).into());
        let apart = a.max < b.min || b.max < a.min;
        let shift = b.only().filter(|by| (0..width).contains(by));
        Some(match op {
            Add => Self::new(a.min + b.min, a.max + b.max),
            Sub => Self::new(a.min - b.max, a.max - b.min),
            Neg => Self::new(-a.max, -a.min),
            Mul if natural => Self::new(a.min.checked_mul(b.min)?, a.max.checked_mul(b.max)?),
            Div if natural && b.min > 0 => Self::new(a.min / b.max, a.max / b.min),
            // A divisor of zero, once reported, counts as 1.
            Div if natural => Self::new(0, a.max),
            DivCeil if natural => Self::new(0, (a.max + b.min.max(1) - 1) / b.min.max(1)),
            NextMultipleOf if natural => Self::new(0, a.max + b.max),
            Rem | RemEuclid if natural => Self::new(0, a.max.min((b.max - 1).max(0))),
            SaturatingSub if natural && !element.is_signed() => Self::new(0, a.max),
            Shl if natural => Self::new(a.min << shift?, a.max << shift?),
            Shr if natural => {
                shift.map_or(Self::new(0, a.max), |by| Self::new(a.min >> by, a.max >> by))
            }
            And if natural => Self::new(0, a.max.min(b.max)),
            And if b.min >= 0 => Self::new(0, b.max),
            Or | Xor if natural => {
                Self::new(0, (a.max.max(b.max) as u128 + 1).next_power_of_two() as i128 - 1)
            }
            Min => Self::new(a.min.min(b.min), a.max.min(b.max)),
            Max => Self::new(a.min.max(b.min), a.max.max(b.max)),
            Clamp => b.union(operands[2]),
            Select => b.union(operands[2]),
            Lt => decided(a.max < b.min, a.min >= b.max),
            Le => decided(a.max <= b.min, a.min > b.max),
            Gt => decided(a.min > b.max, a.max <= b.min),
            Ge => decided(a.min >= b.max, a.max < b.min),
            Eq => decided(false, apart),
            Ne => decided(apart, false),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_hold_every_exact_result() {
        let edges = [-128, -7, -1, 0, 1, 2, 7, 8, 127];
        let intervals: Vec<Interval> = (edges.iter())
            .flat_map(|&min| {
                edges.iter().filter(move |&&max| min < max).map(move |&max| Interval::new(min, max))
            })
            .collect();
        let within = |interval: Interval| {
            edges.into_iter().filter(move |&n| Interval::exactly(n).is_within(interval))
        };
        for &op in ElementOp::ALL.iter().filter(|op| op.signature().operands.len() == 2) {
            for (&a, &b) in intervals.iter().flat_map(|a| intervals.iter().map(move |b| (a, b))) {
                let Some(bound) = Interval::apply(op, &[a, b], Element::I8) else { continue };
                for result in within(a).flat_map(|x| {
                    within(b).filter_map(move |y| op.evaluate([x, y, 0], Element::I8))
                }) {
                    assert!(Interval::exactly(result).is_within(bound), "{op:?} {a:?} {b:?}");
                }
            }
        }
    }
}
