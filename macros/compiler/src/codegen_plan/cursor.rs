//! Names one element of a tile in terms of the generated code's loop counters and thread number.

use crate::ir::Shape;
use crate::layout::{Layout, mask_of};

/// A variable of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Var {
    pub(crate) name: &'static str,
    /// Every value that it takes fits in these.
    pub(crate) bits: u32,
}

pub(crate) const THREAD: &str = "tid";
/// Counts the elements of one vector.
pub(crate) const WITHIN: &str = "j";
/// Counts the words of a dot's fragment.
pub(crate) const WORD: &str = "w";

/// Counts the parts of a tile that is made in strips.
pub(crate) const STRIP: Var = Var { name: "strip", bits: Layout::MAX_STRIP_BITS };

impl Var {
    pub(crate) fn new(name: &'static str, bits: usize) -> Self {
        Self { name, bits: bits as u32 }
    }

    pub(crate) fn count(self) -> u32 {
        1 << self.bits
    }

    pub(crate) fn bit(self, bit: u32) -> Bit {
        Bit { source: Some((self, bit)), is_inverted: false }
    }

    pub(crate) fn all(self) -> Vec<Bit> {
        (0..self.bits).map(|bit| self.bit(bit)).collect()
    }
}

/// One bit of a variable, or a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bit {
    pub(crate) source: Option<(Var, u32)>,
    pub(crate) is_inverted: bool,
}

impl Bit {
    pub(crate) const ZERO: Self = Self { source: None, is_inverted: false };
    pub(crate) const ONE: Self = Self { source: None, is_inverted: true };

    pub(crate) fn is_of(self, name: &str) -> bool {
        self.source.is_some_and(|(var, _)| var.name == name)
    }
}

/// Where each bit of an element's number comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cursor(pub(crate) Vec<Bit>);

impl Cursor {
    /// The one element of a scalar.
    pub(crate) const SCALAR: Self = Self(Vec::new());

    /// This thread's first element.
    pub(crate) fn first(layout: Layout, bits: u32, thread: Var) -> Self {
        let source = |from: u32| match from.checked_sub(thread.bits) {
            Some(from) => STRIP.bit(from),
            None => thread.bit(from),
        };
        Self((0..bits).map(|bit| layout.thread_bit(bit).map_or(Bit::ZERO, source)).collect())
    }

    /// Lets a new variable count through `bits`.
    pub(crate) fn count(&mut self, name: &'static str, bits: &[u32]) -> Var {
        let var = Var::new(name, bits.len());
        bits.iter().zip(0..).for_each(|(&bit, from)| self.0[bit as usize] = var.bit(from));
        var
    }

    /// With `value` in place of the variable `name`.
    pub(crate) fn fix(&self, name: &str, value: u32) -> Self {
        self.map(|bit| match bit.source {
            Some((var, from)) if var.name == name => {
                Bit { source: None, is_inverted: bit.is_inverted ^ (value >> from & 1 != 0) }
            }
            _ => bit,
        })
    }

    pub(crate) fn map(&self, change: impl FnMut(Bit) -> Bit) -> Self {
        Self(self.0.iter().copied().map(change).collect())
    }

    /// What the variable `name` contributes, and what all else does.
    pub(crate) fn split(&self, name: &str) -> (Self, Self) {
        let part = |own: bool| self.map(|bit| if bit.is_of(name) == own { bit } else { Bit::ZERO });
        (part(true), part(false))
    }

    /// The element whose number differs in the bits of `mask`.
    pub(crate) fn flip(&self, mask: u32) -> Self {
        Self(
            self.0
                .iter()
                .zip(0..)
                .map(|(&bit, at)| Bit {
                    is_inverted: bit.is_inverted ^ (mask >> at & 1 != 0),
                    ..bit
                })
                .collect(),
        )
    }

    pub(crate) fn pick(&self, bits: &[u32]) -> Self {
        Self(bits.iter().map(|&bit| self.0[bit as usize]).collect())
    }

    /// The element bit that each bit of `var` sets, if each sets one and none is inverted.
    pub(crate) fn bits_of(&self, var: Var) -> Option<Vec<u32>> {
        var.all()
            .into_iter()
            .map(|wanted| self.0.iter().position(|&bit| bit == wanted).map(|at| at as u32))
            .collect()
    }

    /// The element bits that come from the variable `name`.
    pub(crate) fn mask_of(&self, name: &str) -> u32 {
        mask_of((0..).zip(&self.0).filter(|(_, bit)| bit.is_of(name)).map(|(at, _)| at))
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.0.iter().all(|&bit| bit == Bit::ZERO)
    }
}

/// A loop over a thread's elements, a vector at a time.
#[derive(Clone)]
pub(crate) struct Sweep {
    pub(crate) cursor: Cursor,
    /// Counts the vectors.
    pub(crate) i: Var,
    /// Counts within one.
    pub(crate) j: Var,
    /// The element bits that `j` and then `i` set.
    pub(crate) order: Vec<u32>,
}

impl Sweep {
    pub(crate) fn new(layout: Layout, shape: Shape, vector: &[u32], thread: Var) -> Self {
        let mut cursor = Cursor::first(layout, shape.bits(), thread);
        let order = layout.registers(shape.bits(), vector);
        let (j, i) = (cursor.count(WITHIN, vector), cursor.count("i", &order[vector.len()..]));
        Self { cursor, i, j, order }
    }

    /// The vector's first element.
    pub(crate) fn head(&self) -> Cursor {
        self.cursor.fix(WITHIN, 0)
    }
}
