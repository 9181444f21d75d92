//! Expressions, statements and patterns.

use std::rc::Rc;

use syn::{Ident, Member};
use tile_kernel_compiler::ir::{ElementOp, Piece, Slot};

use super::{Associated, Builtin, ClosureId, Count, Elem, LocalId, Method, Site, TargetId, Ty};
use super::{Record, RecordLiteral, RecordPattern};
use crate::declaration::Primitive;

pub(crate) struct Expr {
    /// Numbers a function's expressions from 0.
    pub(crate) id: usize,
    pub(crate) site: Site,
    pub(crate) kind: ExprKind,
}

impl Expr {
    /// The variable that this is, or of which it is a field or an item.
    pub(crate) fn variable(&self) -> Option<LocalId> {
        match &self.kind {
            &ExprKind::Local(id) => Some(id),
            ExprKind::Field(base, _) | ExprKind::Index(base, _) => base.variable(),
            _ => None,
        }
    }
}

/// The variables from outside a branch, loop or block that are assigned inside it.
pub(crate) type Assigned = Vec<LocalId>;

pub(crate) enum ExprKind {
    /// With its suffix's type.
    Literal(Literal, Elem),
    Associated(Elem, Associated),
    /// One of `std::f32::consts` or `std::f64::consts`.
    Mathematical(Primitive, Ident, f64),
    Local(LocalId),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    Repeat(Box<Expr>, Count),
    Option(Option<Box<Expr>>),
    Record(Box<RecordLiteral>),
    Field(Box<Expr>, Member),
    Index(Box<Expr>, Box<Expr>),
    /// `&view` or `&mut view`, which is the view.
    Borrow {
        view: Box<Expr>,
        writable: bool,
    },
    /// The argument for a [`Passing::Reference`](super::Passing::Reference).
    Lend {
        place: Box<Expr>,
        mutable: bool,
    },
    /// An operator, or a method of the element-wise table.
    Map(ElementOp, Vec<Expr>),
    /// `&&` or `||`, as [`ElementOp::And`] or [`ElementOp::Or`].
    Lazy(ElementOp, Box<[Expr; 2]>, Assigned),
    As(Box<Expr>, Elem),
    Builtin {
        function: Builtin,
        path: syn::Path,
        element: Elem,
        arguments: Vec<Expr>,
    },
    Method(Box<MethodCall>),
    Slice(Box<Slice>),
    Fold(Box<Fold>),
    Ptx(Box<Ptx>),
    Call(Box<Call>),
    Closure(ClosureId),
    /// A call of a closure.
    Invoke(Box<Expr>, Vec<Expr>),
    Assign {
        target: Box<Expr>,
        op: Option<ElementOp>,
        value: Box<Expr>,
    },
    Block(Box<Block>),
    If {
        condition: Box<Expr>,
        arms: Box<[Expr; 2]>,
        assigned: Assigned,
    },
    Match {
        subject: Box<Expr>,
        arms: Vec<Arm>,
        assigned: Assigned,
    },
    Loop {
        target: TargetId,
        body: Box<Expr>,
        assigned: Assigned,
    },
    For(Box<For>),
    /// `return` breaks out of [`BODY`](super::BODY).
    Break(TargetId, Option<Box<Expr>>),
    Continue(TargetId),
    /// Without a condition it is a `panic!`.
    Assert {
        condition: Option<Box<Expr>>,
        message: String,
        at_compile_time: bool,
    },
    /// Each [`Piece::Value`] comes with the position of its argument.
    Print(Vec<(Piece, usize)>, Vec<Expr>),
}

/// The positions of the operands that have one type, but for `usize`s that meet a signed offset.
pub(crate) fn peers(op: ElementOp) -> impl Iterator<Item = usize> + Clone {
    let is_shift = matches!(op, ElementOp::Shl | ElementOp::Shr);
    let slots = op.signature().operands.iter().enumerate();
    slots.filter(move |(_, slot)| matches!(slot, Slot::Subject) && !is_shift).map(|(at, _)| at)
}

pub(crate) enum Literal {
    Bool(bool),
    Int(i128),
    /// Rounded once to each type, as rustc does.
    Float(f32, f64),
}

pub(crate) struct MethodCall {
    pub(crate) method: Method,
    pub(crate) name: Ident,
    /// What `::<..>` gives.
    pub(crate) element: Elem,
    pub(crate) receiver: Expr,
    pub(crate) arguments: Vec<Expr>,
}

/// `view.slice_axis(axis, start..end)`, or `view[start..end]`.
pub(crate) struct Slice {
    pub(crate) view: Expr,
    pub(crate) axis: Expr,
    pub(crate) start: Option<Expr>,
    pub(crate) end: Option<Expr>,
    pub(crate) inclusive: bool,
}

/// A closure's parameter, with any written type.
pub(crate) type Parameter = (Pattern, Option<Ty>);

pub(crate) struct Closure {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) result: Option<Ty>,
    pub(crate) body: Expr,
    /// If it says `move`, the variables that it captures.
    pub(crate) moved: Option<Vec<LocalId>>,
}

/// A reduction or a scan with the user's closure.
pub(crate) struct Fold {
    pub(crate) kind: FoldKind,
    pub(crate) name: Ident,
    pub(crate) receiver: Expr,
    pub(crate) axis: Option<Expr>,
    /// There are two.
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) result: Option<Ty>,
    pub(crate) body: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FoldKind {
    Reduce,
    Scan { reverse: bool },
}

pub(crate) struct Ptx {
    pub(crate) receiver: Expr,
    pub(crate) text: syn::LitStr,
    /// Any Rust; only rustc reads it.
    pub(crate) closure: syn::ExprClosure,
    pub(crate) result: Elem,
}

/// A call of a helper or of a record's function, or a use of a `#[tile_const]`.
pub(crate) struct Call {
    /// A position in [`Function::callees`](super::Function::callees).
    pub(crate) callee: usize,
    pub(crate) path: syn::Path,
    /// The record in `Record::function(..)`, as written.
    pub(crate) owner: Option<Rc<Record>>,
    pub(crate) generics: Vec<GenericArgument>,
    pub(crate) arguments: Vec<Expr>,
}

pub(crate) enum GenericArgument {
    Type(Elem, Site),
    Value(Expr),
}

pub(crate) struct Block {
    pub(crate) statements: Vec<Statement>,
    pub(crate) tail: Option<Expr>,
    pub(crate) label: Option<(TargetId, Assigned)>,
    pub(crate) unsafety: Option<syn::Token![unsafe]>,
}

pub(crate) enum Statement {
    /// Also a `const` item.
    Let(Box<Let>),
    Declare(Box<Declare>),
    Expr(Expr),
}

pub(crate) struct Let {
    /// They set lint levels.
    pub(crate) attributes: Vec<syn::Attribute>,
    pub(crate) pattern: Pattern,
    pub(crate) ty: Option<Ty>,
    pub(crate) value: Expr,
    pub(crate) otherwise: Option<(Expr, Assigned)>,
}

/// A `let` with no value.
pub(crate) struct Declare {
    pub(crate) attributes: Vec<syn::Attribute>,
    pub(crate) pattern: Pattern,
    pub(crate) ty: Option<Ty>,
    pub(crate) locals: std::ops::Range<LocalId>,
}

pub(crate) struct Arm {
    pub(crate) pattern: Pattern,
    pub(crate) guard: Option<Expr>,
    pub(crate) body: Expr,
}

pub(crate) struct For {
    pub(crate) target: TargetId,
    pub(crate) pattern: Pattern,
    pub(crate) source: Source,
    pub(crate) unroll: bool,
    pub(crate) body: Expr,
    pub(crate) assigned: Assigned,
}

pub(crate) enum Source {
    Range(Box<Range>),
    Array(Expr),
}

pub(crate) struct Range {
    pub(crate) start: Expr,
    pub(crate) end: Expr,
    pub(crate) inclusive: bool,
    pub(crate) step: Option<Expr>,
    pub(crate) order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Forward,
    /// `.rev().step_by(..)`: down from the range's last number.
    FromEnd,
    /// `.step_by(..).rev()`: down to the range's first number.
    ToStart,
}

pub(crate) struct Pattern {
    pub(crate) site: Site,
    pub(crate) kind: PatternKind,
}

pub(crate) enum PatternKind {
    Wild,
    Bind(LocalId),
    Tuple(Vec<Pattern>),
    Array(Vec<Pattern>),
    Option(Option<Box<Pattern>>),
    Record(Box<RecordPattern>),
    /// A literal, or the like of `i32::MAX`.
    Equal(Box<Expr>),
    Range {
        start: Option<Box<Expr>>,
        end: Option<Box<Expr>>,
        inclusive: bool,
    },
    /// Binds no names.
    Or(Vec<Pattern>),
}
