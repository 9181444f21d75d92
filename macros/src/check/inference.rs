//! Unification. As in Rust, a literal takes its type from how it is used, later uses included.

use syn::Result;
use tile_kernel_compiler::ir::{Domain, Element};

use crate::declaration::Primitive;
use crate::tree::*;

pub(super) struct Inference<'a> {
    pub(super) generics: &'a [Generic],
    elements: Vec<Variable>,
    /// What each `None` would hold.
    payloads: Vec<(Option<Ty>, Site)>,
    duties: Vec<(Elem, Duty, Site)>,
}

#[derive(Clone, Copy)]
struct Variable {
    /// What it was found equal to.
    link: Option<Elem>,
    class: Class,
    site: Site,
    is_position: bool,
    is_negated: bool,
}

/// The types that a variable may become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Any,
    IntLiteral,
    FloatLiteral,
}

/// What must hold of an element type once it is known.
pub(super) enum Duty {
    /// With the name of what needs it.
    Within(Domain, String),
    Signed,
    /// It is the type to which `usize`s were converted.
    Offset,
    Holds(i128),
}

impl<'a> Inference<'a> {
    pub(super) fn new(generics: &'a [Generic]) -> Self {
        Self { generics, elements: Vec::new(), payloads: Vec::new(), duties: Vec::new() }
    }

    /// The type as written, or a new variable if it was omitted.
    pub(super) fn or_fresh(&mut self, written: Elem, class: Class, site: Site) -> Elem {
        if written != Elem::Omitted {
            return written;
        }
        let variable = Variable { link: None, class, site, is_position: false, is_negated: false };
        self.elements.push(variable);
        Elem::Variable(self.elements.len() - 1)
    }

    /// A written type, with a new variable for each `_`.
    pub(super) fn opened(&mut self, written: &Ty, site: Site) -> Ty {
        written.map(&mut |element| self.or_fresh(element, Class::Any, site), &|n| n, &|_| None)
    }

    pub(super) fn fresh_payload(&mut self, site: Site) -> Ty {
        self.payloads.push((None, site));
        Ty::Variable(self.payloads.len() - 1)
    }

    /// All that is known of an element type.
    pub(super) fn element(&self, mut element: Elem) -> Elem {
        while let Elem::Variable(id) = element
            && let Some(next) = self.elements[id].link
        {
            element = next;
        }
        element
    }

    /// All that is known of a type.
    pub(super) fn ty(&self, ty: &Ty) -> Ty {
        ty.map(&mut |element| self.element(element), &|n| n, &|id| self.payloads[id].0.clone())
    }

    pub(super) fn class(&self, element: Elem) -> Option<Class> {
        match self.element(element) {
            Elem::Variable(id) => Some(self.elements[id].class),
            _ => None,
        }
    }

    pub(super) fn bound(&self, position: usize) -> Bound {
        match self.generics[position].kind {
            GenericKind::Type(bound) => bound,
            _ => Bound::Element,
        }
    }

    pub(super) fn is_within(&self, element: Elem, domain: Domain) -> bool {
        match self.element(element) {
            Elem::Known(known) => domain.contains(known.element()),
            Elem::Generic(position) => self.bound(position).implies(Bound::needed_for(domain)),
            Elem::Variable(_) | Elem::Omitted => false,
        }
    }

    pub(super) fn equate(&mut self, site: Site, expected: &Ty, found: &Ty) -> Result<()> {
        if !self.unify(expected, found) {
            refuse!(site, "{}", self.mismatch(expected, found));
        }
        Ok(())
    }

    pub(super) fn unify(&mut self, a: &Ty, b: &Ty) -> bool {
        match (a, b) {
            (_, Ty::Never) | (Ty::Shape, Ty::Shape) => true,
            (&Ty::Variable(id), other) | (other, &Ty::Variable(id)) => self.bind(id, other),
            (&Ty::Scalar(a), &Ty::Scalar(b)) | (&Ty::Tile(a), &Ty::Tile(b)) => {
                self.unify_elements(a, b)
            }
            (Ty::Tuple(a), Ty::Tuple(b)) | (Ty::Fn(a), Ty::Fn(b)) => {
                a.len() == b.len() && a.iter().zip(&b[..]).all(|(a, b)| self.unify(a, b))
            }
            (Ty::Array(a, m), Ty::Array(b, n)) => m == n && self.unify(a, b),
            (Ty::Option(a), Ty::Option(b)) => self.unify(a, b),
            (Ty::Record(a), Ty::Record(b)) => {
                a.definition.id == b.definition.id
                    && a.arguments
                        .iter()
                        .zip(&b.arguments)
                        .all(|(&a, &b)| self.unify_elements(a, b))
            }
            (&Ty::View { element, rank, writable }, &Ty::View { element: other, .. }) => {
                *b == Ty::View { element: other, rank, writable }
                    && self.unify_elements(element, other)
            }
            (&Ty::Place { element, is_scalar, writable }, &Ty::Place { element: other, .. }) => {
                *b == Ty::Place { element: other, is_scalar, writable }
                    && self.unify_elements(element, other)
            }
            _ => false,
        }
    }

    /// A payload holds no `Option`, so no type can come to hold itself.
    fn bind(&mut self, id: usize, ty: &Ty) -> bool {
        match (self.ty(&Ty::Variable(id)), self.ty(ty)) {
            (Ty::Variable(a), Ty::Variable(b)) if a == b => true,
            (Ty::Variable(a), Ty::Variable(b)) => {
                self.payloads[a.max(b)].0 = Some(Ty::Variable(a.min(b)));
                true
            }
            (Ty::Variable(id), ty) | (ty, Ty::Variable(id)) => {
                let is_plain =
                    !ty.has_bare_option() && !ty.contains(&|ty| matches!(ty, Ty::Variable(_)));
                self.payloads[id].0 = is_plain.then_some(ty);
                is_plain
            }
            (a, b) => self.unify(&a, &b),
        }
    }

    pub(super) fn unify_elements(&mut self, a: Elem, b: Elem) -> bool {
        match (self.element(a), self.element(b)) {
            (a, b) if a == b => true,
            (Elem::Variable(a), Elem::Variable(b)) => {
                // Linking the newer to the older keeps chains short.
                let (newer, older) = (self.elements[a.max(b)], &mut self.elements[a.min(b)]);
                if older.class == Class::Any {
                    older.class = newer.class;
                } else if newer.class != Class::Any && newer.class != older.class {
                    return false;
                }
                older.is_position |= newer.is_position;
                older.is_negated |= newer.is_negated;
                self.elements[a.max(b)].link = Some(Elem::Variable(a.min(b)));
                true
            }
            (Elem::Variable(id), other) | (other, Elem::Variable(id)) => {
                let fits = match (self.elements[id].class, other) {
                    (Class::Any, _) => true,
                    (Class::IntLiteral, Elem::Generic(position)) => {
                        matches!(self.bound(position), Bound::Num | Bound::Int)
                    }
                    (Class::IntLiteral, _) => self.is_within(other, Domain::Int),
                    (Class::FloatLiteral, Elem::Known(known)) if known.element().is_fp8() => true,
                    (Class::FloatLiteral, _) => self.is_within(other, Domain::Float),
                };
                self.elements[id].link = fits.then_some(other);
                fits
            }
            _ => false,
        }
    }

    /// Makes a literal that nothing else constrains 64 bits wide, as indices are.
    pub(super) fn note_position(&mut self, element: Elem) {
        if let Elem::Variable(id) = self.element(element) {
            self.elements[id].is_position = true;
        }
    }

    /// Whether this is an integer that may be negative, and to which nothing has given a type.
    pub(super) fn is_offset(&self, element: Elem) -> bool {
        matches!(self.element(element), Elem::Variable(id)
            if self.elements[id].class == Class::IntLiteral && self.elements[id].is_negated)
    }

    pub(super) fn require(
        &mut self,
        site: Site,
        element: Elem,
        domain: Domain,
        user: &str,
    ) -> Result<()> {
        if self.is_within(element, domain) {
            return Ok(());
        }
        self.oblige(site, element, Duty::Within(domain, user.to_owned()))
    }

    pub(super) fn oblige(&mut self, site: Site, element: Elem, duty: Duty) -> Result<()> {
        let Elem::Variable(id) = self.element(element) else {
            return self.discharge(site, self.element(element), &duty);
        };
        self.elements[id].is_negated |= matches!(duty, Duty::Signed | Duty::Holds(..0));
        self.duties.push((element, duty, site));
        Ok(())
    }

    fn discharge(&self, site: Site, element: Elem, duty: &Duty) -> Result<()> {
        let integer = match element {
            Elem::Known(known) if known.element().is_int() => Some((known.name(), known.element())),
            _ => None,
        };
        match (duty, integer) {
            (Duty::Within(domain, user), _) if !self.is_within(element, *domain) => {
                refuse!(site, "{}", self.outside(element, *domain, user))
            }
            (Duty::Signed, Some((name, integer))) if !integer.is_signed() => {
                refuse!(site, "`{name}` has no sign; cast to a signed type first")
            }
            (Duty::Offset, _) if integer.is_none_or(|(_, integer)| integer != Element::I64) => {
                let name = self.element_name(element);
                refuse!(
                    site,
                    "a `usize` and a negative number give an `isize`, but this is used as `{name}`; \
                     convert the result with `.cast::<{name}>()`"
                )
            }
            (&Duty::Holds(value), Some((name, integer))) => {
                let (low, high) = integer.range();
                if value < 0 && low == 0 {
                    refuse!(
                        site,
                        "`{name}` has no sign; subtract instead, or cast to a signed type"
                    );
                } else if !(low..=high).contains(&value) {
                    refuse!(
                        site,
                        "{value} does not fit in `{name}`, which ends at {high}; use a wider type"
                    );
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Gives each open literal its default type, and checks what had to wait for that.
    pub(super) fn finish(&mut self) -> Result<()> {
        for variable in self.elements.iter_mut().filter(|variable| variable.link.is_none()) {
            variable.link =
                Some(match (variable.class, variable.is_position, variable.is_negated) {
                    (Class::IntLiteral, true, false) => Elem::USIZE,
                    (Class::IntLiteral, true, true) => Elem::Known(Primitive::Isize),
                    (Class::IntLiteral, false, _) => Elem::sized(Element::I32),
                    (Class::FloatLiteral, ..) => Elem::sized(Element::F64),
                    (Class::Any, ..) => refuse!(
                        variable.site,
                        "cannot infer the element type; give it after the name, as in `::<f32>`"
                    ),
                });
        }
        if let Some((_, site)) = self.payloads.iter().find(|payload| payload.0.is_none()) {
            refuse!(site, "cannot infer what this would hold; give the variable a type");
        }
        let mut duties = self.duties.iter();
        duties.try_for_each(|(element, duty, site)| {
            self.discharge(*site, self.element(*element), duty)
        })
    }
}
