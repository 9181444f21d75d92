//! Element types, tile shapes, and the type of a value.

use std::fmt;

/// The most axes that a tile may have.
pub const MAX_RANK: usize = 8;
/// The most elements that a tile may have, with each side rounded up to a power of two.
pub const MAX_ELEMENTS: usize = 1 << 20;

/// The type of one element. `usize` is `U64` and `isize` is `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Element {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    E4M3,
    E5M2,
}

impl Element {
    /// Every element type.
    pub const ALL: [Self; 15] = {
        use Element::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, E4M3, E5M2]
    };

    /// The name in Rust, and in the generated CUDA C.
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 15] = [
            "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32",
            "f64", "f8e4m3", "f8e5m2",
        ];
        NAMES[self as usize]
    }

    /// The size in memory.
    pub fn bytes(self) -> u32 {
        use Element::*;
        match self {
            Bool | I8 | U8 | E4M3 | E5M2 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is a signed or unsigned integer.
    pub fn is_int(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether its values are whole numbers.
    pub fn is_int_or_bool(self) -> bool {
        self.is_int() || self == Self::Bool
    }

    /// The least and greatest values of an integer type or of `bool`.
    pub fn range(self) -> (i128, i128) {
        let count = if self == Self::Bool { 2 } else { 1i128 << (8 * self.bytes()) };
        let min = if self.is_signed() { -count / 2 } else { 0 };
        (min, min + count - 1)
    }

    /// The value of this type that equals `number` modulo the type's size.
    pub fn wrap(self, number: i128) -> i128 {
        let (min, max) = self.range();
        (number.wrapping_sub(min) & (max - min)) + min
    }

    /// Whether this is a float with arithmetic, which fp8 lacks.
    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is `f16` or `bf16`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is one of the 8-bit floats.
    pub fn is_fp8(self) -> bool {
        matches!(self, Self::E4M3 | Self::E5M2)
    }

    /// The type in which `dot` accumulates products of this type, if it takes them.
    pub fn accumulator(self) -> Option<Self> {
        match self {
            Self::I8 => Some(Self::I32),
            Self::F64 => Some(Self::F64),
            _ => (self.is_float() || self.is_fp8()).then_some(Self::F32),
        }
    }
}

/// The sides of a tile. A scalar has rank 0.
///
/// An *odd* side is no power of two, and has the bits of the next. None is left once
/// `passes::sides` has run.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Shape {
    rank: u8,
    side_bits: [u8; MAX_RANK],
    /// By how much each side falls short of its power of two, in that axis's bits.
    shortfalls: u32,
}

impl Shape {
    /// The shape of a scalar.
    pub const SCALAR: Self = Self { rank: 0, side_bits: [0; MAX_RANK], shortfalls: 0 };

    /// `None` if a side is 0, or the shape is past [`MAX_RANK`] or [`MAX_ELEMENTS`].
    pub fn new(sides: &[usize]) -> Option<Self> {
        if sides.len() > MAX_RANK || sides.iter().any(|&side| side == 0 || side > MAX_ELEMENTS) {
            return None;
        }
        let shape = Self::from_sides(sides);
        (shape.bits() <= MAX_ELEMENTS.ilog2()).then_some(shape)
    }

    /// For sides that are known to be within the limits.
    pub(crate) fn from_sides(sides: &[usize]) -> Self {
        let mut shape = Self::SCALAR;
        for &side in sides {
            let bits = usize::BITS - (side - 1).leading_zeros();
            shape.side_bits[shape.rank as usize] = bits as u8;
            shape.shortfalls = shape.shortfalls << bits | ((1 << bits) - side) as u32;
            shape.rank += 1;
        }
        shape
    }

    pub(crate) fn from_bits(side_bits: impl IntoIterator<Item = u32>) -> Self {
        let mut shape = Self::SCALAR;
        for bits in side_bits.into_iter().take(MAX_RANK) {
            shape.side_bits[shape.rank()] = bits as u8;
            shape.rank += 1;
        }
        shape
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.rank as usize
    }

    /// Whether the rank is 0.
    pub fn is_scalar(self) -> bool {
        self.rank == 0
    }

    /// Whether some side is no power of two.
    pub fn is_odd(self) -> bool {
        self.shortfalls != 0
    }

    /// The length of one axis.
    pub fn side(self, axis: usize) -> usize {
        let power = 1 << self.side_bits[axis];
        match self.shortfalls {
            0 => power,
            shortfalls => power - (shortfalls as usize >> self.axis_bits(axis).start) % power,
        }
    }

    /// The lengths of all axes.
    pub fn sides(self) -> Vec<usize> {
        (0..self.rank()).map(|axis| self.side(axis)).collect()
    }

    /// The number of elements.
    pub fn elements(self) -> usize {
        if self.shortfalls == 0 { 1 << self.bits() } else { self.sides().iter().product() }
    }

    /// The shape that both broadcast to by NumPy's rule; `None` if there is none within the limits.
    pub fn broadcast(self, other: Self) -> Option<Self> {
        let (mut long, short) = if self.rank >= other.rank { (self, other) } else { (other, self) };
        let skipped = long.rank() - short.rank();
        if long.shortfalls | short.shortfalls != 0 {
            let mut sides = long.sides();
            for (mine, theirs) in sides[skipped..].iter_mut().zip(short.sides()) {
                *mine = (*mine == theirs || theirs.min(*mine) == 1).then_some(theirs.max(*mine))?;
            }
            return Self::new(&sides);
        }
        for axis in 0..short.rank() {
            let (mine, theirs) = (&mut long.side_bits[skipped + axis], short.side_bits[axis]);
            if *mine == 0 {
                *mine = theirs;
            } else if theirs != 0 && theirs != *mine {
                return None;
            }
        }
        (long.bits() <= MAX_ELEMENTS.ilog2()).then_some(long)
    }

    /// This shape with one axis fewer.
    pub fn without(self, axis: usize) -> Self {
        self.pick((0..self.rank()).filter(|&kept| kept != axis))
    }

    /// This shape with another length on one axis, if that is within the limits.
    pub fn with_side(self, axis: usize, side: usize) -> Option<Self> {
        let mut sides = self.sides();
        sides[axis] = side;
        Self::new(&sides)
    }

    /// Axis `i` of the result is axis `axes[i]` of this shape.
    pub(crate) fn permuted(self, axes: &[usize]) -> Self {
        self.pick(axes.iter().copied())
    }

    fn pick(self, axes: impl Iterator<Item = usize>) -> Self {
        match self.shortfalls {
            0 => Self::from_bits(axes.map(|axis| self.side_bits(axis))),
            _ => Self::from_sides(&axes.map(|axis| self.side(axis)).collect::<Vec<_>>()),
        }
    }

    /// Whether each element has the same bits in `other`, which has as many elements.
    pub(crate) fn is_numbered_as(self, other: Self) -> bool {
        let long_sides = |shape: Self| shape.sides().into_iter().filter(|&side| side > 1);
        self.shortfalls | other.shortfalls == 0 || long_sides(self).eq(long_sides(other))
    }

    /// The bits in an element's row-major number.
    pub(crate) fn bits(self) -> u32 {
        u64::from_le_bytes(self.side_bits).wrapping_mul(0x0101_0101_0101_0101).to_be_bytes()[0]
            .into()
    }

    pub(crate) fn side_bits(self, axis: usize) -> u32 {
        self.side_bits[axis].into()
    }

    /// The bits of an element's row-major number that hold its coordinate on `axis`.
    pub(crate) fn axis_bits(self, axis: usize) -> std::ops::Range<u32> {
        let low = (axis + 1..self.rank()).map(|inner| self.side_bits(inner)).sum();
        low..low + self.side_bits(axis)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.sides())
    }
}

/// The type of a value: a scalar, or a tile of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Type {
    pub element: Element,
    pub shape: Shape,
}

impl Type {
    pub(crate) const FLAG: Self = Self::scalar(Element::Bool);
    pub(crate) const INDEX: Self = Self::scalar(Element::U64);
    /// The number of a ring's slot.
    pub(crate) const SLOT: Self = Self::scalar(Element::I32);
    /// A number of a tile's elements.
    pub(crate) const COUNT: Self = Self::scalar(Element::I32);

    /// A scalar of that type.
    pub const fn scalar(element: Element) -> Self {
        Self { element, shape: Shape::SCALAR }
    }

    pub(crate) fn with_element(self, element: Element) -> Self {
        Self { element, ..self }
    }

    pub(crate) fn with_shape(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub(crate) fn bytes(self) -> u32 {
        self.element.bytes() << self.shape.bits()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.element.name())?;
        if self.shape.is_scalar() { Ok(()) } else { write!(f, "{:?}", self.shape) }
    }
}
