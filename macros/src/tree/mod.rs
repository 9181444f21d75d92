//! A kernel, helper or constant as a small tree: only what the language has, with names resolved.

mod builtin;
mod expr;
mod halt;
mod method;
mod record;
mod site;
mod ty;

pub(crate) use builtin::{Associated, Builtin, Method, Reducer};
pub(crate) use expr::*;
pub(crate) use halt::{Halt, Want, Wanted};
pub(crate) use method::{Header, Passing, Receiver, Reference};
pub(crate) use record::*;
pub(crate) use site::{Site, refuse};
pub(crate) use ty::{Bound, Count, Elem, Ty};

use std::rc::Rc;

use proc_macro2::Span;
use syn::Ident;

/// A position in [`Function::locals`].
pub(crate) type LocalId = usize;
/// A position in [`Function::closures`].
pub(crate) type ClosureId = usize;
/// A position in [`Function::targets`].
pub(crate) type TargetId = usize;
/// The target of `return`.
pub(crate) const BODY: TargetId = 0;

/// The texts of the assertions that the language makes itself, on every device.
pub(crate) const ZERO_STEP: &str = "the step of `step_by` is not 0";
pub(crate) const UNWRAPPED_NONE: &str = "the `Option` given to `unwrap` is `Some`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Kernel,
    /// A `#[tile_fn]`, or a function of a `#[tile_impl]`.
    Helper,
    /// A `#[tile_const]`, which is a helper without parameters.
    Constant,
}

pub(crate) struct Function {
    pub(crate) name: Ident,
    pub(crate) role: Role,
    pub(crate) header: Rc<Header>,
    /// `Self`, in a `#[tile_impl]`.
    pub(crate) owner: Option<Ty>,
    pub(crate) generics: Vec<Generic>,
    pub(crate) parameters: Vec<(Pattern, Ty)>,
    /// Its `&mut` parameters that are records, whose last values go back to the caller.
    pub(crate) lent: Vec<LocalId>,
    /// The names that a kernel's `#[shape]`s bind.
    pub(crate) axes: Vec<NamedAxis>,
    pub(crate) result: Ty,
    pub(crate) body: Expr,
    pub(crate) locals: Vec<Local>,
    pub(crate) closures: Vec<Closure>,
    pub(crate) targets: Vec<Target>,
    /// The helpers and constants that it names, each once.
    pub(crate) callees: Vec<Callee>,
    /// The language's types that it names, as written, so that rustc can confirm what they are.
    pub(crate) mentions: Vec<(syn::Path, Mention)>,
    /// The `#[tile_type]`s that it names, each by one of its paths.
    pub(crate) spellings: Vec<(syn::Path, Rc<TypeItem>)>,
    /// Those of its method calls, in the order written.
    pub(crate) receivers: Vec<Receiver>,
    /// Where each expression is, by its id.
    pub(crate) spans: Vec<Span>,
}

pub(crate) struct NamedAxis {
    pub(crate) local: LocalId,
    /// It is the longest of these, where an absent argument's axes are 0.
    pub(crate) sources: Vec<crate::shapes::Position>,
}

pub(crate) struct Generic {
    pub(crate) name: Ident,
    pub(crate) kind: GenericKind,
}

#[derive(Clone, Copy)]
pub(crate) enum GenericKind {
    Type(Bound),
    /// A constant that the CPU gets as a value.
    Value(LocalId, Elem),
    /// A constant that is a rank or a length in the signature, and so stays generic on the CPU.
    Count(LocalId),
}

pub(crate) struct Local {
    pub(crate) name: Ident,
    /// The name without any `r#`.
    pub(crate) text: String,
    pub(crate) kind: LocalKind,
    /// Whether its `let` has no value. rustc checks that it has one wherever it is read.
    pub(crate) is_deferred: bool,
    /// Set if Rust would give it a reference's type.
    pub(crate) reference: Option<Reference>,
}

impl Local {
    pub(crate) fn unassigned(&self) -> String {
        format!("`{}` may have no value yet; assign it on every path to here", self.name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LocalKind {
    Immutable,
    Mutable,
    /// What `let` calls this closure.
    Closure(ClosureId),
    /// A `const` item, or a [`GenericKind::Value`].
    Constant,
    /// The [`GenericKind::Count`] at this position among the generics.
    Count(usize),
}

/// Which jumps name a loop, a labelled block or the body.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target {
    pub(crate) is_broken: bool,
    pub(crate) is_continued: bool,
}

pub(crate) struct Callee {
    /// As written, less any generic arguments.
    pub(crate) path: syn::Path,
    /// The path as text.
    pub(crate) name: String,
    pub(crate) usage: Usage,
    /// For a function of a `#[tile_impl]`, the id of its record. The path is then its name alone.
    pub(crate) owner: Option<u64>,
}

impl Callee {
    pub(crate) fn new(path: syn::Path, usage: Usage) -> Self {
        Self { name: crate::parse::path_text(&path), path, usage, owner: None }
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.usage != Usage::Call
    }
}

/// How a [`Callee`] is first named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Call,
    Value,
    /// Alone as an axis of a `#[shape]`.
    Axis,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mention {
    Element(crate::declaration::Primitive),
    Tile,
    Tensor,
}
