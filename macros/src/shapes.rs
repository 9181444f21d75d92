//! The `#[shape(..)]`s of a kernel's arguments, which both its body and its launcher read.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, FnArg, Ident, Pat, Result, Token};

use crate::declaration::Argument;
use crate::parse::{bare, is_constant_name};
use crate::tree::{Site, refuse};

pub(crate) struct Shapes {
    /// In the order of their first use.
    pub(crate) names: Vec<Name>,
    pub(crate) written: Vec<Written>,
}

/// One `#[shape(..)]`.
pub(crate) struct Written {
    pub(crate) argument: usize,
    pub(crate) site: Site,
    /// What stands between its parentheses.
    pub(crate) tokens: TokenStream,
    /// `None` for `_` and for a name.
    pub(crate) axes: Vec<Option<Expr>>,
}

/// A name that stands alone as one or more axes.
pub(crate) struct Name {
    pub(crate) ident: Ident,
    pub(crate) uses: Vec<Position>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) argument: usize,
    pub(crate) axis: usize,
}

impl Shapes {
    pub(crate) fn parse(signature: &syn::Signature) -> Result<Self> {
        let inputs = signature.inputs.iter().enumerate().filter_map(|(position, input)| {
            let FnArg::Typed(input) = input else { return None };
            Some((position, input))
        });
        let arguments = inputs.clone().filter_map(|(_, input)| match &*input.pat {
            Pat::Ident(pattern) => Some(&pattern.ident),
            _ => None,
        });
        let constants = signature.generics.const_params().map(|constant| &constant.ident);
        let taken: Vec<Ident> = arguments.chain(constants).map(Ident::unraw).collect();

        let mut shapes = Self { names: Vec::new(), written: Vec::new() };
        for (argument, input) in inputs {
            let mut attributes = input.attrs.iter().filter(|attribute| is_shape(attribute));
            if let Some(attribute) = attributes.next() {
                shapes.add(argument, attribute, &taken)?;
            }
            if let Some(second) = attributes.next() {
                refuse!(Site::of(second), "this argument has a `#[shape]` already; remove one");
            }
        }
        Ok(shapes)
    }

    fn add(&mut self, argument: usize, attribute: &Attribute, taken: &[Ident]) -> Result<()> {
        let usage =
            "write a name, an expression or `_` for each axis, as in `#[shape(m, k / 2, _)]`";
        let list = (attribute.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated))
            .map_err(|error| syn::Error::new(error.span(), usage))?;
        let (mut axes, tokens) = (Vec::new(), list.to_token_stream());
        for (axis, expr) in list.into_iter().enumerate() {
            let name = lone_name(&expr).filter(|name| {
                !taken.contains(&name.unraw()) && !is_constant_name(&name.unraw().to_string())
            });
            axes.push(match (name, bare(&expr)) {
                (Some(name), _) => {
                    self.bind(name, Position { argument, axis });
                    None
                }
                (_, Expr::Infer(_)) => None,
                (_, Expr::Range(_) | Expr::Array(_) | Expr::Tuple(_)) => {
                    refuse!(Site::of(&expr), "{usage}")
                }
                _ => Some(expr),
            });
        }
        self.written.push(Written { argument, site: Site::of(&attribute.meta), tokens, axes });
        Ok(())
    }

    fn bind(&mut self, ident: &Ident, position: Position) {
        match self.names.iter_mut().find(|name| name.ident.unraw() == ident.unraw()) {
            Some(name) => name.uses.push(position),
            None => self.names.push(Name { ident: ident.clone(), uses: vec![position] }),
        }
    }
}

impl Name {
    /// The axes whose longest is the name's value: the first of an argument that is always there,
    /// or else all. Those of an absent argument are 0, and the launch has checked the rest equal.
    pub(crate) fn sources(&self, is_optional: impl Fn(usize) -> bool) -> Vec<Position> {
        match self.uses.iter().find(|position| !is_optional(position.argument)) {
            Some(&first) => vec![first],
            None => self.uses.clone(),
        }
    }

    /// Its [`sources`](Self::sources), for a message.
    pub(crate) fn origin(&self, arguments: &[Argument]) -> String {
        let sources = self.sources(|argument| arguments[argument].optional).into_iter();
        let axis =
            |at: Position| format!("axis {} of `{}`", at.axis, arguments[at.argument].name.unraw());
        sources.map(axis).collect::<Vec<_>>().join(" or ")
    }
}

/// The expression, if it is one name.
pub(crate) fn lone_name(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(syn::ExprPath { qself: None, path, .. }) => path.get_ident(),
        _ => None,
    }
}

/// An argument's other attributes.
pub(crate) fn without_shape(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| !is_shape(attribute)).cloned().collect()
}

fn is_shape(attribute: &Attribute) -> bool {
    attribute.path().is_ident("shape")
}
