//! Calls of built-in functions and of helpers.

use syn::Result;
use tile_kernel_compiler::ir::Element;

use super::inference::Class;
use super::{Checker, Instance};
use crate::limits::AGGREGATE_SIZE;
use crate::tree::*;

impl Checker<'_> {
    pub(super) fn builtin(
        &mut self,
        site: Site,
        function: Builtin,
        written: Elem,
        arguments: &[Expr],
    ) -> Result<Ty> {
        match function {
            Builtin::ProgramId | Builtin::NumPrograms => {
                self.axis(&arguments[0]).map(|()| Ty::USIZE)
            }
            Builtin::Arange => {
                self.expect(&arguments[0], &Ty::USIZE).map(|()| Ty::Tile(Elem::USIZE))
            }
            Builtin::Zeros | Builtin::Full => {
                let element = self.inference.or_fresh(written, Class::Any, site.narrowed());
                self.sizes(&arguments[0])?;
                if let Some(value) = arguments.get(1)
                    && self.operand_of(value, element)?
                {
                    refuse!(
                        value.site,
                        "`full` repeats a scalar; for a tile, write `.broadcast(shape)`"
                    );
                }
                Ok(Ty::Tile(element))
            }
            Builtin::DotTf32 => {
                let tile = Ty::Tile(Elem::sized(Element::F32));
                arguments.iter().try_for_each(|factor| self.expect(factor, &tile)).map(|()| tile)
            }
            Builtin::Dot | Builtin::DotFastAccum => {
                let element = self.tile(&arguments[0])?;
                let second = self.tile(&arguments[1])?;
                if !self.inference.unify_elements(element, second) {
                    refuse!(site, "{}", self.inference.mixed_factors([element, second]));
                }
                self.accumulator(site, element).map(|total| Ty::Tile(Elem::sized(total)))
            }
        }
    }

    /// That of a type parameter is a guess, which lowering confirms for each variant.
    fn accumulator(&self, site: Site, element: Elem) -> Result<Element> {
        match self.inference.element(element) {
            Elem::Known(known) => known.element().accumulator().ok_or_else(|| {
                site.error(format_args!(
                    "`dot` takes floats or `i8`, not `{}`; cast both tiles",
                    known.name()
                ))
            }),
            Elem::Generic(position) if self.inference.bound(position) == Bound::Int => {
                Ok(Element::I32)
            }
            Elem::Generic(_) => Ok(Element::F32),
            _ => refuse!(
                site,
                "cannot infer the type of these tiles; give it, as in `full::<f32>(..)`"
            ),
        }
    }

    pub(super) fn call(&mut self, expr: &Expr, call: &Call) -> Result<Ty> {
        let (written, callee) =
            (&self.function.callees[call.callee], &self.callees[call.callee].function);
        let (name, at_name) = (&written.name, Site::of(&call.path));
        match (callee.role, written.is_constant()) {
            (Role::Helper, false) | (Role::Constant, true) => {}
            (Role::Kernel, _) => refuse!(
                at_name,
                "`{name}` is a kernel, which only the host can launch; move what you need of it \
                 into a `#[tile_fn]`"
            ),
            (Role::Helper, true) => {
                refuse!(at_name, "`{name}` is a function; call it with `{name}(..)`")
            }
            (Role::Constant, false) => {
                refuse!(at_name, "`{name}` is a constant; remove the `(..)`")
            }
        }
        let (expected, given) = (callee.parameters.len(), call.arguments.len());
        if expected != given {
            let plural = if expected == 1 { "" } else { "s" };
            refuse!(at_name, "`{name}` takes {expected} argument{plural}, not {given}");
        }
        // Closures come last, since the other arguments give their parameters' types.
        let (closures, values): (Vec<_>, Vec<_>) =
            (0..given).partition(|&at| matches!(callee.parameters[at].1, Ty::Fn(_)));
        let mut found = vec![Ty::Never; given];
        for &at in &values {
            found[at] = self.expr(&call.arguments[at])?;
        }
        let instances = self.instantiate(call, callee, &found)?;
        let instantiate = |ty: &Ty| {
            let mut element = |element| match (element, generic(element).map(|at| instances[at])) {
                (_, Some(Instance::Type(actual))) => actual,
                _ => element,
            };
            let count = |count| match count {
                Count::Generic(at) => match instances[at] {
                    Instance::Count(actual) => actual,
                    _ => count,
                },
                Count::Known(_) => count,
            };
            ty.map(&mut element, &count, &|_| None)
        };
        if let (Some(written), Some(owner)) = (&call.owner, &callee.owner) {
            let written = Ty::Record(self.opened(written, at_name)?);
            self.inference.equate(at_name, &instantiate(owner), &written)?;
        }
        for at in values.into_iter().chain(closures) {
            let (value, expected) = (&call.arguments[at], instantiate(&callee.parameters[at].1));
            if let Some((parameters, result)) = expected.signature() {
                found[at] = self.callable(value, parameters, Some(result))?;
            }
            self.coerce(value, &found[at], &expected)?;
        }
        for (generic, instance) in callee.generics.iter().zip(&instances) {
            if let (GenericKind::Type(bound), &Instance::Type(actual)) = (generic.kind, instance) {
                self.inference.require(at_name, actual, bound.domain(), &format!("`{name}`"))?;
            }
        }
        let result = self.limited(expr.site, instantiate(&callee.result))?;
        self.instances.insert(expr.id, instances);
        Ok(result)
    }

    /// What each of the callee's generics stands for, given the types of the call's arguments.
    fn instantiate(
        &mut self,
        call: &Call,
        callee: &Function,
        found: &[Ty],
    ) -> Result<Vec<Instance>> {
        let site = Site::of(&call.path);
        let usage = || {
            let own = callee.generics.iter().skip(callee.header.inherited);
            let names: Vec<String> = own.map(|generic| generic.name.to_string()).collect();
            let generics =
                if names.is_empty() { String::new() } else { format!("::<{}>", names.join(", ")) };
            format!("write `{}{generics}(..)`", callee.name)
        };
        if !call.generics.is_empty() && call.generics.len() != callee.generics.len() {
            refuse!(site, "wrong number of generic arguments; {}", usage());
        }
        let mut instances = Vec::new();
        for (position, Generic { name, kind }) in callee.generics.iter().enumerate() {
            let omitted = GenericArgument::Type(Elem::Omitted, site);
            instances.push(match (*kind, call.generics.get(position).unwrap_or(&omitted)) {
                (GenericKind::Type(_), &GenericArgument::Type(written, site)) => {
                    Instance::Type(self.inference.or_fresh(written, Class::Any, site))
                }
                (GenericKind::Value(_, element), GenericArgument::Value(value)) => {
                    self.expect(value, &Ty::Scalar(element)).map(|()| Instance::Value)?
                }
                (GenericKind::Count(_), GenericArgument::Value(value)) => {
                    Instance::Count(self.count(value)?)
                }
                (
                    GenericKind::Count(_) | GenericKind::Value(..),
                    GenericArgument::Type(Elem::Omitted, _),
                ) => {
                    let mut pairs = callee.parameters.iter().zip(found);
                    match pairs.find_map(|((_, ty), found)| {
                        find_count(position, ty, &self.inference.ty(found))
                    }) {
                        Some(count) => Instance::Count(count),
                        None => refuse!(site, "cannot infer the constant `{name}`; {}", usage()),
                    }
                }
                (GenericKind::Type(_), GenericArgument::Value(value)) => {
                    refuse!(value.site, "`{name}` is an element type; {}", usage())
                }
                (_, GenericArgument::Type(_, site)) => {
                    refuse!(site, "`{name}` is a constant; {}", usage())
                }
            });
        }
        Ok(instances)
    }

    fn count(&self, value: &Expr) -> Result<Count> {
        match value.kind {
            ExprKind::Literal(Literal::Int(count), _)
                if (0..=AGGREGATE_SIZE as i128).contains(&count) =>
            {
                return Ok(Count::Known(count as usize));
            }
            ExprKind::Local(id) => {
                if let LocalKind::Count(position) = self.function.locals[id].kind {
                    return Ok(Count::Generic(position));
                }
            }
            _ => {}
        }
        refuse!(
            value.site,
            "this is a rank or an array's length, so it must be a small number, or `_`"
        )
    }
}

fn generic(element: Elem) -> Option<usize> {
    match element {
        Elem::Generic(position) => Some(position),
        _ => None,
    }
}

/// What `found` has where `declared` has the generic count at `position`.
fn find_count(position: usize, declared: &Ty, found: &Ty) -> Option<Count> {
    match (declared, found) {
        (Ty::Array(_, generic), Ty::Array(_, count))
        | (Ty::View { rank: generic, .. }, Ty::View { rank: count, .. })
            if *generic == Count::Generic(position) =>
        {
            Some(*count)
        }
        _ => {
            declared.parts().iter().zip(found.parts()).find_map(|(a, b)| find_count(position, a, b))
        }
    }
}
