//! What an expression lowers to: constants and IR values, in groups.

use std::rc::Rc;

use tile_kernel_compiler::ir::{self, Element, Eviction};

/// A scalar or a tile.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    /// An integer or a `bool` that is known now, within its type's range.
    Constant(Element, i128),
    Ir(ir::Value),
}

impl Operand {
    pub(super) const TRUE: Self = Self::bool(true);
    pub(super) const FALSE: Self = Self::bool(false);

    pub(super) const fn bool(value: bool) -> Self {
        Self::Constant(Element::Bool, value as i128)
    }

    pub(super) const fn usize(value: usize) -> Self {
        Self::Constant(Element::U64, value as i128)
    }
}

/// Everything is made of operands, so one piece of code carries any value through control flow.
#[derive(Clone)]
pub(super) enum Value {
    One(Operand),
    Group(Kind, Rc<[Value]>),
}

/// What a group is. This much of it is always known at compile time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A tuple or an array.
    List,
    /// Whether it is `Some`, then the payload. A `None` may lack that.
    Option,
    /// The value of a variable whose `let` had none, once it has one.
    Deferred,
    /// Its position among those made. It has no items, and never meets another.
    Closure(usize),
    /// The position, start and length on each axis of the argument, after any choice of that.
    View(Memory),
    /// The same, then the mask.
    Place(Memory, Hints),
}

impl Kind {
    /// The arguments of two views or two places that differ in nothing else.
    pub(super) fn rivals(self, other: Self) -> Option<[usize; 2]> {
        let (a, b) = match (self, other) {
            (Self::View(a), Self::View(b)) => (a, b),
            (Self::Place(a, hints), Self::Place(b, others)) if hints == others => (a, b),
            _ => return None,
        };
        let is_alike = (a.fixed, a.order) == (b.fixed, b.order) && a.argument != b.argument;
        is_alike.then_some([a.argument, b.argument])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Memory {
    /// The argument, or the first of its pool.
    pub(super) argument: usize,
    pub(super) is_chosen: bool,
    /// One bit for each axis of the argument that `index_axis` has removed.
    pub(super) fixed: u8,
    /// The argument's axes as `t` and `permute` have ordered them.
    pub(super) order: [u8; ir::MAX_RANK],
}

impl Memory {
    pub(super) fn whole(argument: usize) -> Self {
        Self { argument, is_chosen: false, fixed: 0, order: std::array::from_fn(|axis| axis as u8) }
    }
}

#[derive(Clone, Copy, PartialEq, Default)]
pub(super) struct Hints {
    pub(super) clips: bool,
    pub(super) relaxed: bool,
    pub(super) eviction: Eviction,
}

impl From<Operand> for Value {
    fn from(operand: Operand) -> Self {
        Self::One(operand)
    }
}

impl From<ir::Value> for Value {
    fn from(value: ir::Value) -> Self {
        Self::One(Operand::Ir(value))
    }
}

impl Value {
    pub(super) fn unit() -> Self {
        Self::Group(Kind::List, Rc::new([]))
    }

    pub(super) fn group(kind: Kind, items: impl IntoIterator<Item: Into<Value>>) -> Self {
        Self::Group(kind, items.into_iter().map(Into::into).collect())
    }

    /// The checker has seen to it that this is a scalar or a tile.
    pub(super) fn operand(&self) -> Operand {
        match self {
            Self::One(operand) => *operand,
            Self::Group(..) => Operand::FALSE,
        }
    }

    /// A group's items, or else the value alone.
    pub(super) fn items(&self) -> &[Value] {
        match self {
            Self::One(_) => std::slice::from_ref(self),
            Self::Group(_, items) => items,
        }
    }

    pub(super) fn for_each(&self, visit: &mut dyn FnMut(Operand)) {
        match self {
            Self::One(operand) => visit(*operand),
            Self::Group(_, items) => items.iter().for_each(|item| item.for_each(visit)),
        }
    }

    pub(super) fn operands(&self) -> Vec<Operand> {
        let mut operands = Vec::new();
        self.for_each(&mut |operand| operands.push(operand));
        operands
    }

    /// The same structure, with each operand replaced in order.
    pub(super) fn map(&self, replace: &mut dyn FnMut(Operand) -> Operand) -> Self {
        match self {
            Self::One(operand) => Self::One(replace(*operand)),
            Self::Group(kind, items) => {
                Self::Group(*kind, items.iter().map(|item| item.map(replace)).collect())
            }
        }
    }
}
