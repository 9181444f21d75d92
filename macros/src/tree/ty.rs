//! Types as the checker sees them. Shapes are no part of them: those differ between variants.

use std::rc::Rc;

use tile_kernel_compiler::ir::{Domain, Element};

use super::Record;
use crate::declaration::Primitive;

#[derive(Clone, PartialEq)]
pub(crate) enum Ty {
    Scalar(Elem),
    Tile(Elem),
    Tuple(Rc<[Ty]>),
    Array(Rc<Ty>, Count),
    Option(Rc<Ty>),
    Record(Rc<Record>),
    View {
        element: Elem,
        rank: Count,
        writable: bool,
    },
    Place {
        element: Elem,
        is_scalar: bool,
        writable: bool,
    },
    /// A closure: its parameters, and then its result.
    Fn(Rc<[Ty]>),
    /// What `tile.shape()` gives: an array whose length only lowering knows.
    Shape,
    /// The type of an expression that jumps away.
    Never,
    /// What a `None` would hold, while that is being inferred.
    Variable(usize),
}

impl Ty {
    pub(crate) const BOOL: Self = Self::Scalar(Elem::BOOL);
    pub(crate) const USIZE: Self = Self::Scalar(Elem::USIZE);

    pub(crate) fn unit() -> Self {
        Self::Tuple(Rc::new([]))
    }

    pub(crate) fn is_unit(&self) -> bool {
        matches!(self, Self::Tuple(items) if items.is_empty())
    }

    pub(crate) fn is_tile(&self) -> bool {
        matches!(self, Self::Tile(_))
    }

    pub(crate) fn tile_if(is_tile: bool, element: Elem) -> Self {
        if is_tile { Self::Tile(element) } else { Self::Scalar(element) }
    }

    /// The element type of a scalar, a tile, a view or a place.
    pub(crate) fn element(&self) -> Option<Elem> {
        match *self {
            Self::Scalar(element)
            | Self::Tile(element)
            | Self::View { element, .. }
            | Self::Place { element, .. } => Some(element),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub(crate) fn parts(&self) -> &[Ty] {
        match self {
            Self::Tuple(items) | Self::Fn(items) => items,
            Self::Array(item, _) | Self::Option(item) => std::slice::from_ref(item),
            Self::Record(record) => &record.fields,
            _ => &[],
        }
    }

    pub(crate) fn record(&self) -> Option<&Rc<Record>> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    /// Which of its [`parts`](Self::parts) is this field of a tuple or a struct.
    pub(crate) fn position(&self, member: &syn::Member) -> Option<usize> {
        match (self, member) {
            (Self::Tuple(items), syn::Member::Unnamed(index)) => {
                Some(index.index as usize).filter(|&position| position < items.len())
            }
            (Self::Record(record), _) if !record.definition.is_enum => {
                record.definition.cases[0].position(member)
            }
            _ => None,
        }
    }

    pub(crate) fn has_record(&self) -> bool {
        self.contains(&|ty| ty.record().is_some())
    }

    pub(crate) fn has_view(&self) -> bool {
        self.contains(&|ty| matches!(ty, Self::View { .. }))
    }

    /// Whether this is an `Option` or holds one, other than as a record's field.
    pub(crate) fn has_bare_option(&self) -> bool {
        matches!(self, Self::Option(_))
            || self.record().is_none() && self.parts().iter().any(Self::has_bare_option)
    }

    /// How many arguments it takes at a launch, if it is all scalars: one for each of those, and a
    /// flag for each `Option` and each variant.
    pub(crate) fn width(&self) -> Option<usize> {
        let parts = self.parts().iter().map(Self::width).sum::<Option<usize>>()?;
        match self {
            Self::Scalar(_) | Self::Option(_) => Some(1 + parts),
            Self::Array(_, Count::Known(len)) => Some(len * parts),
            Self::Record(record) if record.definition.is_enum => {
                Some(record.definition.cases.len() + parts)
            }
            Self::Tuple(_) | Self::Record(_) => Some(parts),
            _ => None,
        }
    }

    /// Every element type in it, in order.
    pub(crate) fn elements(&self) -> Vec<Elem> {
        let mut elements = Vec::new();
        let mut note = |element| {
            elements.push(element);
            element
        };
        self.map(&mut note, &|count| count, &|_| None);
        elements
    }

    /// This type with these in place of its type parameters.
    pub(crate) fn substituted(&self, arguments: &[Elem]) -> Self {
        let mut element = |element| match element {
            Elem::Generic(position) => arguments.get(position).copied().unwrap_or(element),
            _ => element,
        };
        self.map(&mut element, &|count| count, &|_| None)
    }

    /// A closure's parameters and result.
    pub(crate) fn signature(&self) -> Option<(&[Ty], &Ty)> {
        let Self::Fn(parts) = self else { return None };
        parts.split_last().map(|(result, parameters)| (parameters, result))
    }

    /// Whether `test` holds for this type or for any inside it.
    pub(crate) fn contains(&self, test: &dyn Fn(&Ty) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.contains(test))
    }

    /// This type with each of its element types, counts and variables replaced.
    pub(crate) fn map(
        &self,
        element: &mut dyn FnMut(Elem) -> Elem,
        count: &dyn Fn(Count) -> Count,
        variable: &dyn Fn(usize) -> Option<Ty>,
    ) -> Self {
        let mut map = |ty: &Ty| ty.map(element, count, variable);
        match *self {
            Self::Tuple(ref items) => Self::Tuple(items.iter().map(map).collect()),
            Self::Fn(ref parts) => Self::Fn(parts.iter().map(map).collect()),
            Self::Array(ref item, len) => Self::Array(map(item).into(), count(len)),
            Self::Option(ref item) => Self::Option(map(item).into()),
            Self::Variable(id) => variable(id).map_or(Self::Variable(id), |ty| map(&ty)),
            Self::Record(ref old) => {
                match old.arguments.iter().map(|&at| element(at)).collect::<Vec<_>>() {
                    arguments if arguments == old.arguments => self.clone(),
                    arguments => Self::Record(Record::new(old.definition.clone(), arguments)),
                }
            }
            Self::Scalar(old) => Self::Scalar(element(old)),
            Self::Tile(old) => Self::Tile(element(old)),
            Self::View { element: old, rank, writable } => {
                Self::View { element: element(old), rank: count(rank), writable }
            }
            Self::Place { element: old, is_scalar, writable } => {
                Self::Place { element: element(old), is_scalar, writable }
            }
            Self::Shape | Self::Never => self.clone(),
        }
    }
}

/// An element type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Elem {
    Known(Primitive),
    /// The type parameter at this position among the generics.
    Generic(usize),
    /// Written `_`, or not written.
    Omitted,
    /// Being inferred.
    Variable(usize),
}

impl Elem {
    pub(crate) const BOOL: Self = Self::sized(Element::Bool);
    pub(crate) const USIZE: Self = Self::Known(Primitive::Usize);

    pub(crate) const fn sized(element: Element) -> Self {
        Self::Known(Primitive::Sized(element))
    }
}

/// A view's rank or an array's length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    Known(usize),
    /// The constant at this position among the generics.
    Generic(usize),
}

/// The strongest trait among a type parameter's bounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bound {
    Element,
    Num,
    Int,
    Float,
}

impl Bound {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Element, Self::Num, Self::Int, Self::Float].into_iter().find(|b| b.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        ["Element", "Num", "Int", "Float"][self as usize]
    }

    pub(crate) fn domain(self) -> Domain {
        [Domain::Any, Domain::Num, Domain::Int, Domain::Float][self as usize]
    }

    /// The weakest bound whose types are all in `domain`.
    pub(crate) fn needed_for(domain: Domain) -> Self {
        match domain {
            Domain::Any => Self::Element,
            Domain::Ordered | Domain::Num => Self::Num,
            Domain::Bits | Domain::Int => Self::Int,
            Domain::Float => Self::Float,
        }
    }

    pub(crate) fn implies(self, other: Self) -> bool {
        self == other || (other <= Self::Num && other < self)
    }
}
