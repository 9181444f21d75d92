//! Splits 64-bit index tiles into a scalar and 32-bit offsets, and compares them in 32 bits.

use super::rewriter::Rewriter;
use crate::ir::ElementOp::*;
use crate::ir::*;

/// Offsets stay in this range, so that their sums and differences fit an `i32`.
pub(super) const NARROW: Interval = Interval { min: 0, max: (1 << 29) - 1 };
/// Scalars in this range can be subtracted as `i64`.
const MODEST: Interval = Interval { min: 0, max: 1 << 61 };

/// A `U64` value as `base + narrow + wide`, modulo 2⁶⁴.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// A `U64` scalar.
    pub(super) base: Value,
    /// An `I32` tile within [`NARROW`].
    pub(super) narrow: Option<Value>,
    /// A `U64` tile.
    pub(super) wide: Option<Value>,
}

/// The parts of each `U64` tile seen so far. Those that nothing needs are dead code.
#[derive(Default)]
pub(super) struct Indices(ValueMap<Parts>);

impl Indices {
    pub(super) fn parts(&self, r: &mut Rewriter, value: Value) -> Parts {
        let value = r.unrepeated(value);
        match self.0.get(value) {
            Some(&parts) => parts,
            None if r.values.is_tile(value) => {
                Parts { base: r.int(Element::U64, 0), narrow: None, wide: Some(value) }
            }
            None => Parts { base: value, narrow: None, wide: None },
        }
    }

    /// Splits a tile that was just defined.
    pub(super) fn split(&mut self, r: &mut Rewriter, value: Value) {
        let is_index = r.ty(value).element == Element::U64 && r.values.is_tile(value);
        if let Some(parts) = is_index.then(|| self.derive(r, value)).flatten() {
            self.0.insert(value, parts);
        }
    }

    fn derive(&self, r: &mut Rewriter, value: Value) -> Option<Parts> {
        let expression = r.expression(value)?;
        let (kind, operands, ty) = (&expression.kind, &expression.operands, expression.ty);
        let narrow_ty = ty.with_element(Element::I32);
        let narrow = match *kind {
            _ if kind.is_view() => {
                let parts = self.parts(r, operands[0]);
                let narrow = parts.narrow.map(|narrow| r.make(kind.clone(), &[narrow], narrow_ty));
                let wide = parts.wide.map(|wide| r.make(kind.clone(), &[wide], ty));
                return Some(Parts { narrow, wide, ..parts });
            }
            OpKind::Map(op @ (Add | Sub)) => {
                let (a, b) = (self.parts(r, operands[0]), self.parts(r, operands[1]));
                let b = if op == Sub { negate(r, b) } else { b };
                return Some(add(r, a, b));
            }
            OpKind::Map(op @ (Mul | Shl)) if !r.values.is_tile(operands[1]) => {
                let one = r.int(Element::U64, 1);
                let (parts, factor) = (self.parts(r, operands[0]), r.map(op, &[one, operands[1]]));
                return Some(scale(r, parts, factor));
            }
            OpKind::Map(op @ (Shr | And))
                if let Some(parts) = self.without_carry(r, op, operands) =>
            {
                return Some(parts);
            }
            _ if !r.interval(value).is_within(NARROW) => return None,
            OpKind::Arange => r.make(OpKind::Arange, &[], narrow_ty),
            OpKind::Cast if r.ty(operands[0]).element.is_int() => r.cast(operands[0], Element::I32),
            OpKind::Map(op @ (Mul | Div | Rem | And | Or | Xor | Shr | Min | Max))
                if op != Shr || r.interval(operands[1]).max < 32 =>
            {
                let operands = [self.as_i32(r, operands[0])?, self.as_i32(r, operands[1])?];
                r.map(op, &operands)
            }
            _ => return None,
        };
        let is_narrow = r.interval(narrow).is_within(NARROW);
        is_narrow.then(|| Parts { base: r.int(Element::U64, 0), narrow: Some(narrow), wide: None })
    }

    /// The quotient or the remainder by a power of two that divides the base, as that of each part.
    fn without_carry(&self, r: &mut Rewriter, op: ElementOp, operands: &[Value]) -> Option<Parts> {
        let (parts, constant) = (self.parts(r, operands[0]), r.constant(operands[1])?);
        let power = if op == Shr { constant } else { (constant + 1).trailing_zeros().into() };
        let narrow = parts.narrow.filter(|_| parts.wide.is_none() && !can_wrap(r, parts))?;
        if power > r.zeros(parts.base).min(28).into() || op == And && constant + 1 != 1 << power {
            return None;
        }
        let base =
            if op == Shr { r.map_int(Shr, parts.base, power) } else { r.int(Element::U64, 0) };
        Some(Parts { base, narrow: Some(r.map_int(op, narrow, constant)), wide: None })
    }

    /// The same numbers as `I32`, if they are narrow.
    fn as_i32(&self, r: &mut Rewriter, value: Value) -> Option<Value> {
        let parts = self.parts(r, value);
        (parts.wide.is_none() && r.interval(parts.base).is_within(NARROW)).then(|| {
            let base = r.cast(parts.base, Element::I32);
            parts.narrow.map_or(base, |narrow| r.map(Add, &[narrow, base]))
        })
    }

    /// The comparison of two `U64`s as one of offsets with a scalar that is saturated once.
    pub(super) fn compare(
        &self,
        r: &mut Rewriter,
        op: ElementOp,
        a: Value,
        b: Value,
    ) -> Option<Value> {
        let (a, b, or_equal) = match op {
            Lt | Le => (a, b, op == Le),
            Gt | Ge => (b, a, op == Ge),
            _ => return None,
        };
        let (left, right) = (self.parts(r, a), self.parts(r, b));
        let Some(narrow) = left.narrow else {
            right.narrow?;
            let opposite = self.compare(r, if or_equal { Lt } else { Le }, b, a)?;
            return Some(r.map(Not, &[opposite]));
        };
        if let (None, Some(other)) = (left.wide.or(right.wide), right.narrow)
            && !(is_modest(r, left.base) && is_modest(r, right.base))
        {
            let (bases, offsets) = (compress(r, [left.base, right.base]), [narrow, other]);
            let sides = [0, 1].map(|side| {
                let offset = r.cast(offsets[side], Element::U32);
                r.map(Add, &[offset, bases[side]])
            });
            return Some(r.map(if or_equal { Le } else { Lt }, &sides));
        }
        if left.wide.or(right.wide).or(right.narrow).is_none()
            && !or_equal
            && !is_modest(r, left.base)
            && !can_wrap(r, left)
        {
            let room = r.map(SaturatingSub, &[right.base, left.base]);
            let room = r.map_int(Min, room, NARROW.max + 1);
            let room = r.cast(room, Element::I32);
            return Some(is_below(r, narrow, room));
        }
        if left.wide.or(right.wide).is_some() || !is_modest(r, left.base) {
            return None;
        }
        let offset = right.narrow.map_or(narrow, |other| r.map(Sub, &[narrow, other]));
        // Places at small origins, as in an unrolled loop, share one narrowing of the limit.
        let is_near = r.interval(left.base).is_within(Interval::new(1, 1 << 28))
            && r.interval(offset).max < 1 << 28;
        let (far, element) =
            if is_near { (1 << 30, Element::I32) } else { (2 * MODEST.max, Element::I64) };
        let limit = r.map_int(Min, right.base, far);
        let (limit, base) = (r.cast(limit, element), r.cast(left.base, element));
        let room = r.map(Sub, &[limit, base]);
        let room = r.map_int(Add, room, or_equal.into());
        Some(is_below(r, offset, room))
    }

    /// Whether `position < len`, where `len` is the length of an axis.
    pub(super) fn is_inside(&self, r: &mut Rewriter, position: Value, len: Value) -> Value {
        if let Some(inside) = self.compare(r, Lt, position, len) {
            return inside;
        }
        let Parts { base, narrow: Some(narrow), wide: None } = self.parts(r, position) else {
            return r.map(Lt, &[position, len]);
        };
        // The base may have wrapped below zero, as a halo's origin does.
        let (base, len) = (r.cast(base, Element::I64), r.cast(len, Element::I64));
        let base = r.map_int(Max, base, -MODEST.max);
        let (room, skipped) = (r.map(Sub, &[len, base]), r.map(Neg, &[base]));
        let (before_end, before_start) = (is_below(r, narrow, room), is_below(r, narrow, skipped));
        let after_start = r.map(Not, &[before_start]);
        r.map(And, &[before_end, after_start])
    }
}

fn is_modest(r: &Rewriter, value: Value) -> bool {
    r.interval(value).is_within(MODEST)
}

/// Whether the narrow offsets could carry the base past 2⁶⁴. They cannot if it is a multiple of
/// more than they reach.
fn can_wrap(r: &Rewriter, Parts { base, narrow, .. }: Parts) -> bool {
    let reach = narrow.map_or(0, |narrow| r.interval(narrow).max);
    !is_modest(r, base) && reach >> r.zeros(base) != 0
}

/// Two `U32`s that compare as these `U64`s do when narrow offsets are added to each, wrapping
/// included. Only short distances matter: between the two, and from each to where numbers wrap.
fn compress(r: &mut Rewriter, bases: [Value; 2]) -> [Value; 2] {
    const FAR: i128 = NARROW.max + 1;
    let (low, high) = (r.map(Min, &bases), r.map(Max, &bases));
    let can_wrap = r.map_int(Ge, high, -FAR);
    bases.map(|base| {
        let (below, above) = (r.map(Sub, &[high, base]), r.map(Sub, &[base, low]));
        let (is_high, from_zero, from_low) =
            (r.map_int(Lt, below, FAR), r.map_int(Min, base, FAR), r.map_int(Min, above, FAR));
        let near_the_top = r.map(Select, &[is_high, base, from_zero]);
        let chosen = r.map(Select, &[can_wrap, near_the_top, from_low]);
        r.cast(chosen, Element::U32)
    })
}

/// `offset < limit`, for an `I32` tile and a signed scalar.
fn is_below(r: &mut Rewriter, offset: Value, limit: Value) -> Value {
    // Round bounds keep what is known of the limit's divisibility.
    let Interval { min, max } = r.interval(offset);
    let limit = r.map_int(Max, limit, min & !15);
    let limit = r.map_int(Min, limit, (max | 15) + 1);
    let limit = r.cast(limit, Element::I32);
    r.values.suggest_name(limit, "room");
    r.map(Lt, &[offset, limit])
}

/// The sum of the parts that are tiles, as `U64`.
pub(super) fn offset(r: &mut Rewriter, parts: Parts) -> Option<Value> {
    let narrow = parts.narrow.map(|narrow| r.cast(narrow, Element::U64));
    sum(r, parts.wide, narrow)
}

fn sum(r: &mut Rewriter, a: Option<Value>, b: Option<Value>) -> Option<Value> {
    match (a, b) {
        (Some(a), Some(b)) => Some(r.map(Add, &[a, b])),
        _ => a.or(b),
    }
}

fn add(r: &mut Rewriter, a: Parts, b: Parts) -> Parts {
    let (base, narrow) = (r.map(Add, &[a.base, b.base]), sum(r, a.narrow, b.narrow));
    let parts = Parts { base, narrow, wide: sum(r, a.wide, b.wide) };
    match narrow {
        Some(narrow) if !r.interval(narrow).is_within(NARROW) => {
            Parts { base, narrow: None, wide: offset(r, parts) }
        }
        _ => parts,
    }
}

fn negate(r: &mut Rewriter, parts: Parts) -> Parts {
    let greatest = parts.narrow.map_or(0, |narrow| r.interval(narrow).max);
    let (top, base) = (r.int(Element::I32, greatest), r.map_int(Add, parts.base, greatest));
    Parts {
        base: r.map(Neg, &[base]),
        narrow: parts.narrow.map(|narrow| r.map(Sub, &[top, narrow])),
        wide: parts.wide.map(|wide| r.map(Neg, &[wide])),
    }
}

fn scale(r: &mut Rewriter, parts: Parts, factor: Value) -> Parts {
    let base = r.map(Mul, &[parts.base, factor]);
    let fits =
        |&narrow: &Value| r.interval(narrow).max.max(1) * r.interval(factor).max <= NARROW.max;
    let narrow = parts.narrow.filter(fits);
    let wide = if narrow.is_some() { parts.wide } else { offset(r, parts) };
    let small_factor = r.cast(factor, Element::I32);
    Parts {
        base,
        narrow: narrow.map(|narrow| r.map(Mul, &[narrow, small_factor])),
        wide: wide.map(|wide| r.map(Mul, &[wide, factor])),
    }
}
