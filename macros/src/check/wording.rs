//! Types in words, and what to do about a wrong one.

use tile_kernel_compiler::ir::{Domain, Element};

use super::inference::{Class, Inference};
use crate::tree::*;

impl Inference<'_> {
    pub(super) fn element_name(&self, element: Elem) -> String {
        match (self.element(element), self.class(element)) {
            (Elem::Known(known), _) => known.name().to_owned(),
            (Elem::Generic(position), _) => self.generics[position].name.to_string(),
            (_, Some(Class::IntLiteral)) => "{integer}".to_owned(),
            (_, Some(Class::FloatLiteral)) => "{float}".to_owned(),
            _ => "_".to_owned(),
        }
    }

    pub(super) fn count_name(&self, count: Count) -> String {
        match count {
            Count::Known(count) => count.to_string(),
            Count::Generic(position) => self.generics[position].name.to_string(),
        }
    }

    /// The type as Rust would write it.
    pub(super) fn name(&self, ty: &Ty) -> String {
        let element = ty.element().map(|element| self.element_name(element)).unwrap_or_default();
        let parts: Vec<String> = ty.parts().iter().map(|part| self.name(&self.ty(part))).collect();
        let list = parts.join(", ");
        match *ty {
            Ty::Scalar(_) => element,
            Ty::Tile(_) => format!("Tile<{element}>"),
            Ty::Tuple(_) => format!("({list}{})", if parts.len() == 1 { "," } else { "" }),
            Ty::Array(_, len) => format!("[{list}; {}]", self.count_name(len)),
            Ty::Option(_) => format!("Option<{list}>"),
            Ty::Record(ref record) if record.arguments.is_empty() => {
                record.definition.name.to_string()
            }
            Ty::Record(ref record) => {
                let arguments: Vec<_> =
                    record.arguments.iter().map(|&at| self.element_name(at)).collect();
                format!("{}<{}>", record.definition.name, arguments.join(", "))
            }
            Ty::View { rank, writable, .. } => {
                let borrow = if writable { "&mut " } else { "&" };
                match rank {
                    Count::Known(1) => format!("{borrow}[{element}]"),
                    _ => format!("{borrow}Tensor<{element}, {}>", self.count_name(rank)),
                }
            }
            Ty::Fn(_) => {
                let (result, parameters) = parts.split_last().expect("a closure has a result");
                format!("impl Fn({}) -> {result}", parameters.join(", "))
            }
            Ty::Place { .. } => format!("Place<{element}>"),
            Ty::Shape => "[usize; _]".to_owned(),
            Ty::Never => "!".to_owned(),
            Ty::Variable(_) => "_".to_owned(),
        }
    }

    /// The type as a phrase.
    pub(super) fn describe(&self, ty: &Ty) -> String {
        match (ty, ty.element().and_then(|element| self.class(element))) {
            (Ty::Scalar(_), Some(Class::IntLiteral)) => "an integer".to_owned(),
            (Ty::Scalar(_), Some(Class::FloatLiteral)) => "a float".to_owned(),
            (Ty::Scalar(_), Some(Class::Any)) => "a scalar".to_owned(),
            (Ty::Tile(_), Some(Class::Any)) => "a tile".to_owned(),
            (Ty::Place { is_scalar: true, .. }, _) => "the place of one element".to_owned(),
            (Ty::Place { .. }, _) => "a place".to_owned(),
            (Ty::Shape, _) => "a tile's `shape()`".to_owned(),
            (Ty::Variable(_), _) => "a value whose type is not known yet".to_owned(),
            (Ty::Never, _) => "a jump".to_owned(),
            _ if ty.is_unit() => "no value".to_owned(),
            _ => format!("`{}`", self.name(ty)),
        }
    }

    pub(super) fn mismatch(&self, expected: &Ty, found: &Ty) -> String {
        let (expected, found) = (&self.ty(expected), &self.ty(found));
        let advice = match (expected, found) {
            (&Ty::Scalar(to), &Ty::Scalar(from)) | (&Ty::Tile(to), &Ty::Tile(from)) => {
                self.conversion(to, from)
            }
            (Ty::Tile(_), Ty::Scalar(_)) => "make it a tile with `full(shape, value)`".to_owned(),
            (&Ty::Scalar(Elem::BOOL), Ty::Tile(_)) => {
                "reduce it with `any()` or `all()`".to_owned()
            }
            (Ty::Scalar(_), Ty::Tile(_)) => "reduce it, as with `reduce_sum()`".to_owned(),
            (Ty::View { writable: true, .. }, Ty::View { writable: false, .. }) => {
                "declare the argument that it comes from `&mut`".to_owned()
            }
            (Ty::Array(..), Ty::Scalar(_) | Ty::Tuple(_)) => "write an array, in `[..]`".to_owned(),
            (Ty::Option(_), other) if !matches!(other, Ty::Option(_)) => {
                "wrap it in `Some(..)`".to_owned()
            }
            (Ty::Scalar(_) | Ty::Tile(_), _) | (Ty::View { .. }, Ty::Option(_)) => {
                return format!(
                    "expected {}, found {}",
                    self.describe(expected),
                    self.stray(found)
                );
            }
            _ if expected.is_unit() => "add a `;` to drop it".to_owned(),
            _ => "make them the same type".to_owned(),
        };
        format!("expected {}, found {}; {advice}", self.describe(expected), self.describe(found))
    }

    /// Describes what stands where a scalar or a tile should, and how to get one from it.
    pub(super) fn stray(&self, found: &Ty) -> String {
        let advice = match found {
            Ty::View { .. } => {
                "read it with `.tile(origin, shape).load()` or `.at(positions).load()`"
            }
            Ty::Place { .. } => "read it with `.load()`",
            Ty::Option(_) => "open it with `if let Some(value) = ..`",
            Ty::Record(record) if record.definition.is_enum => "test it with `match` or `matches!`",
            Ty::Record(_) => "use one of its fields",
            Ty::Variable(_) => "give its `Option` a type, as in `let mut best: Option<f32> = None`",
            Ty::Never => "make it a statement of its own",
            _ if found.is_unit() => "end it with a value, with no `;` after that",
            _ => "use one of its items",
        };
        format!("{}; {advice}", self.describe(found))
    }

    /// How to turn `from` into `to`.
    pub(super) fn conversion(&self, to: Elem, from: Elem) -> String {
        let name = self.element_name(to);
        let is_float = self.is_within(to, Domain::Float);
        match (self.class(from), self.class(to), self.element(to)) {
            (Some(Class::IntLiteral), class, _) if is_float || class.is_some() => {
                "write a float with a point, as in `2.0`, or convert with `as f32`".to_owned()
            }
            (_, _, Elem::BOOL) => "compare it, as in `x != 0`".to_owned(),
            (Some(_), None, Elem::Generic(_)) => {
                format!("write `{name}::ZERO`, or convert with `.cast::<{name}>()`")
            }
            (_, Some(Class::IntLiteral), _) if self.is_within(from, Domain::Float) => {
                "write the integer with a point, as in `2.0`".to_owned()
            }
            (_, Some(_), _) => "convert one of them with `.cast::<T>()`".to_owned(),
            _ => format!("convert it with `.cast::<{name}>()`"),
        }
    }

    /// What to do about a `dot` of two types. A cast to `f32` would leave the tensor cores.
    pub(super) fn mixed_factors(&self, factors: [Elem; 2]) -> String {
        let is_narrow_float = |element| match self.element(element) {
            Elem::Known(known) => known.element().is_half(),
            generic => self.is_within(generic, Domain::Float),
        };
        let is_f64 = |element| self.element(element) == Elem::sized(Element::F64);
        let names @ [first, second] = &factors.map(|element| self.element_name(element));
        let convert = |to: usize| {
            format!("convert the {} with `.cast::<{}>()`", ["second", "first"][to], names[to])
        };
        let (narrow, widest) = (factors.map(is_narrow_float), factors.map(is_f64));
        let advice = match [narrow, widest].map(|found| found.iter().position(|&is| is)) {
            [Some(to), _] => format!("{}, which keeps the product on tensor cores", convert(to)),
            [_, Some(to)] => convert(to),
            _ => "convert both to a type of the tensor cores, as with `.cast::<bf16>()`".to_owned(),
        };
        format!("`dot` takes tiles of one type, but these are `{first}` and `{second}`; {advice}")
    }

    /// Why `user` cannot take `element`.
    pub(super) fn outside(&self, element: Elem, domain: Domain, user: &str) -> String {
        let name = self.element_name(element);
        let (kinds, example) = match domain {
            Domain::Any | Domain::Ordered | Domain::Num => ("integers or floats", "f32"),
            Domain::Bits => ("integers or `bool`s", "i32"),
            Domain::Int => ("integers", "i32"),
            Domain::Float => ("floats", "f32"),
        };
        let advice = match element {
            Elem::Generic(_) => {
                format!("declare `{name}: {}`, or cast it", Bound::needed_for(domain).name())
            }
            _ if user == "`pow`" => "write `powi` or `powf`".to_owned(),
            _ if element == Elem::sized(Element::Bool) => {
                "convert with `.cast::<i32>()`".to_owned()
            }
            _ => format!("convert with `.cast::<{example}>()`"),
        };
        format!("{user} needs {kinds}, but this has `{name}`; {advice}")
    }
}
