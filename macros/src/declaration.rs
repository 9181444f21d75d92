//! What a kernel's signature and attribute declare: the meeting point of its body and its launcher.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;
use syn::Ident;
use tile_kernel_compiler::ir;

/// An element type by its Rust name, which tells `usize` from `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    Usize,
    Isize,
    Sized(ir::Element),
}

impl Primitive {
    /// The type's name in generated code.
    pub(crate) fn path(self, span: Span) -> TokenStream {
        let (element, name) = (self.element(), Ident::new(self.name(), span));
        if element.is_half() || element.is_fp8() {
            quote_spanned!(span=> ::tile_kernel::#name)
        } else {
            quote_spanned!(span=> ::core::primitive::#name)
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "usize" => Some(Self::Usize),
            "isize" => Some(Self::Isize),
            _ => ir::Element::ALL.into_iter().find(|e| e.name() == name).map(Self::Sized),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Usize => "usize",
            Self::Isize => "isize",
            Self::Sized(element) => element.name(),
        }
    }

    pub(crate) fn element(self) -> ir::Element {
        match self {
            Self::Usize => ir::Element::U64,
            Self::Isize => ir::Element::I64,
            Self::Sized(element) => element,
        }
    }
}

/// An element type as a signature writes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ElementType {
    Known(Primitive),
    Generic(Ident),
}

/// One argument of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Argument {
    pub(crate) name: Ident,
    pub(crate) element: ElementType,
    pub(crate) kind: ir::ArgumentKind,
    pub(crate) optional: bool,
    /// For a scalar or a flag of a record, how the user names it, as in `affine.scale`.
    pub(crate) part: Option<String>,
}

/// One choice of a value for each of a kernel's generic parameters, in their declared order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variant {
    pub(crate) types: Vec<(Ident, Primitive)>,
    pub(crate) constants: Vec<(Ident, usize)>,
    pub(crate) options: ir::Options,
    /// The same for variants among which the tuner chooses, which are neighbours.
    pub(crate) group: usize,
}
