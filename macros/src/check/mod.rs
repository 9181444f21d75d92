//! Infers and checks a function's types, once for all its variants.

mod call;
mod closure;
mod control;
mod expr;
mod inference;
mod memory;
mod method;
mod part;
mod record;
mod wording;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use syn::Result;

use crate::limits::HELPER_DEPTH;
use crate::tree::*;
use inference::Inference;

/// A function with the type of everything in it.
pub(crate) struct Checked {
    pub(crate) function: Function,
    /// One for each of [`Function::callees`].
    pub(crate) callees: Vec<Rc<Checked>>,
    /// By expression id.
    types: Vec<Ty>,
    pub(crate) locals: Vec<Ty>,
    pub(crate) closures: Vec<Ty>,
    /// For each call by its id, what the callee's generics stand for.
    pub(crate) instances: HashMap<usize, Vec<Instance>>,
    /// The ids of the writable views, or `Option`s of them, that are used as shared ones.
    pub(crate) shared: HashSet<usize>,
    /// The longest chain of calls that starts here.
    height: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Instance {
    Type(Elem),
    Count(Count),
    /// The call's own [`GenericArgument::Value`].
    Value,
}

impl Checked {
    pub(crate) fn ty(&self, expr: &Expr) -> &Ty {
        &self.types[expr.id]
    }

    /// The element type of an expression that has one.
    pub(crate) fn element(&self, expr: &Expr) -> Elem {
        self.ty(expr).element().unwrap_or(Elem::BOOL)
    }
}

pub(crate) fn check(
    function: Function,
    callees: Vec<Rc<Checked>>,
) -> std::result::Result<Checked, Halt> {
    let height = callees.iter().map(|callee| callee.height + 1).max().unwrap_or(0);
    if height > HELPER_DEPTH {
        refuse!(
            Site::of(&function.name),
            "helpers may call helpers {HELPER_DEPTH} deep; merge some"
        );
    }
    let mut checker = Checker {
        function: &function,
        callees: &callees,
        inference: Inference::new(&function.generics),
        types: vec![Ty::Never; function.spans.len()],
        locals: vec![Ty::Never; function.locals.len()],
        closures: vec![None; function.closures.len()],
        depth: 0,
        targets: vec![None; function.targets.len()],
        instances: HashMap::new(),
        shared: HashSet::new(),
        receivers: function.receivers.iter().map(|receiver| receiver.expr).zip(0..).collect(),
        mistaken: None,
    };
    let outcome = checker.body();
    if let Some((position, owner)) = checker.mistaken.take() {
        return Err(Halt::Receiver(position, owner));
    }
    outcome?;
    checker.check_all_known()?;
    let Checker { mut inference, types, locals, closures, mut instances, shared, .. } = checker;
    inference.finish()?;
    let [types, locals, closures] = [types, locals, closures.into_iter().flatten().collect()]
        .map(|all| all.iter().map(|ty| inference.ty(ty)).collect());
    for instance in instances.values_mut().flatten() {
        if let Instance::Type(element) = instance {
            *element = inference.element(*element);
        }
    }
    Ok(Checked { function, callees, types, locals, closures, instances, shared, height })
}

struct Checker<'a> {
    function: &'a Function,
    callees: &'a [Rc<Checked>],
    inference: Inference<'a>,
    types: Vec<Ty>,
    locals: Vec<Ty>,
    /// Each one's type, once it has been checked.
    closures: Vec<Option<Ty>>,
    /// How deep expressions nest here.
    depth: usize,
    /// What a `break` to each target gives, once that is known.
    targets: Vec<Option<Ty>>,
    instances: HashMap<usize, Vec<Instance>>,
    shared: HashSet<usize>,
    /// The position of each of [`Function::receivers`], by the id of its expression.
    receivers: HashMap<usize, usize>,
    /// One of those that has turned out to be a record, to the parser's surprise.
    mistaken: Option<(usize, Rc<Definition>)>,
}

impl Checker<'_> {
    fn body(&mut self) -> Result<()> {
        let function = self.function;
        for generic in &function.generics {
            match generic.kind {
                GenericKind::Type(_) => {}
                GenericKind::Value(local, element) => self.locals[local] = Ty::Scalar(element),
                GenericKind::Count(local) => self.locals[local] = Ty::USIZE,
            }
        }
        for (pattern, ty) in &function.parameters {
            self.pattern(pattern, ty)?;
        }
        for axis in &function.axes {
            self.locals[axis.local] = Ty::USIZE;
        }
        self.targets[BODY] = Some(function.result.clone());
        let ty = self.expr(&function.body)?;
        self.result(&function.body, &ty)
    }

    /// A variable that waits for its type must have met it.
    fn check_all_known(&self) -> Result<()> {
        for (Local { name, kind, is_deferred, .. }, ty) in
            self.function.locals.iter().zip(&self.locals)
        {
            if matches!(*kind, LocalKind::Closure(id) if self.closures[id].is_none()) {
                refuse!(
                    Site::of(name),
                    "`{name}` is never used, so its parameters have no types; write them, or remove it"
                );
            } else if *is_deferred && *ty == Ty::Never {
                refuse!(
                    Site::of(name),
                    "`{name}` is never assigned; give it a value, or remove it"
                );
            }
        }
        Ok(())
    }

    /// Checks what the function ends with, or what it returns.
    fn result(&mut self, value: &Expr, ty: &Ty) -> Result<()> {
        let Function { name, role, result, .. } = self.function;
        let site = control::value_site(value);
        if result.is_unit() && !ty.is_unit() && *ty != Ty::Never {
            if *role == Role::Kernel {
                refuse!(site, "a kernel returns nothing; store this in a `&mut` argument");
            }
            refuse!(site, "`{name}` declares no result; add `-> {}`", self.inference.name(ty));
        } else if ty.is_unit() && !result.is_unit() {
            let result = self.inference.name(result);
            refuse!(site, "`{name}` must end with a `{result}`, with no `;` after it");
        }
        self.coerce(value, ty, result)
    }

    /// Checks an expression that must be of a given type.
    fn expect(&mut self, expr: &Expr, expected: &Ty) -> Result<()> {
        let found = self.expr(expr)?;
        self.coerce(expr, &found, expected)
    }

    /// As in Rust, a writable view serves as a shared one.
    fn coerce(&mut self, expr: &Expr, found: &Ty, expected: &Ty) -> Result<()> {
        let lent = |found: &Ty, expected: &Ty| match (found, expected) {
            (&Ty::View { element, rank, writable: true }, Ty::View { writable: false, .. }) => {
                Some(Ty::View { element, rank, writable: false })
            }
            _ => None,
        };
        let lent = match (found, expected) {
            (Ty::Option(found), Ty::Option(expected)) => {
                lent(&self.inference.ty(found), expected).map(|view| Ty::Option(view.into()))
            }
            _ => lent(found, expected),
        };
        if lent.is_some() {
            self.shared.insert(expr.id);
        }
        self.inference.equate(control::value_site(expr), expected, lent.as_ref().unwrap_or(found))
    }
}
