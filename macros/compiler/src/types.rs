//! Element types, tile shapes, and the type of a value.

use std::fmt;

/// The most axes that a tile may have.
pub const MAX_RANK: usize = 8;
/// The most elements that a tile may have.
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

/// The sides of a tile, each a power of two. A scalar has rank 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Shape {
    rank: u8,
    side_bits: [u8; MAX_RANK],
}

impl Shape {
    /// The shape of a scalar.
    pub const SCALAR: Self = Self { rank: 0, side_bits: [0; MAX_RANK] };

    /// `None` if a side is no power of two, or the shape is past [`MAX_RANK`] or [`MAX_ELEMENTS`].
    pub fn new(sides: &[usize]) -> Option<Self> {
        if sides.len() > MAX_RANK || !sides.iter().all(|side| side.is_power_of_two()) {
            return None;
        }
        let shape = Self::from_bits(sides.iter().map(|side| side.ilog2()));
        (shape.bits() <= MAX_ELEMENTS.ilog2()).then_some(shape)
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

    /// The length of one axis.
    pub fn side(self, axis: usize) -> usize {
        1 << self.side_bits[axis]
    }

    /// The lengths of all axes.
    pub fn sides(self) -> Vec<usize> {
        (0..self.rank()).map(|axis| self.side(axis)).collect()
    }

    /// The number of elements.
    pub fn elements(self) -> usize {
        1 << self.bits()
    }

    /// The shape that both broadcast to by NumPy's rule; `None` if there is none within the limits.
    pub fn broadcast(self, other: Self) -> Option<Self> {
        let (mut long, short) = if self.rank >= other.rank { (self, other) } else { (other, self) };
        let skipped = long.rank() - short.rank();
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
        Self::from_bits((0..self.rank()).filter(|&a| a != axis).map(|a| self.side_bits(a)))
    }

    /// Axis `i` of the result is axis `axes[i]` of this shape.
    pub(crate) fn permuted(self, axes: &[usize]) -> Self {
        Self::from_bits(axes.iter().map(|&axis| self.side_bits(axis)))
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
