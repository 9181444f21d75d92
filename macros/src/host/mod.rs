//! The host side of a kernel: its attribute and signature in, its launcher out.

mod archive;
mod arithmetic;
mod attribute;
mod conditions;
mod constants;
mod entries;
mod fallback;
mod functions;
mod host_expr;
mod launcher;
mod list;
mod memo;
mod signature;
mod space;
mod spread;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod variants;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use tile_kernel_compiler::ir;

use crate::declaration::{Argument, Variant};
use crate::shapes::{Name, Shapes, Written};
pub(crate) use constants::{Constants, named_constants};
pub(crate) use fallback::fallback;
use space::Space;

/// How a launcher is named and documented.
#[derive(Clone)]
pub(crate) struct Head {
    pub(crate) attrs: Vec<syn::Attribute>,
    pub(crate) vis: syn::Visibility,
    pub(crate) name: Ident,
}

/// A kernel's attribute and signature, checked against each other.
pub(crate) struct Declaration {
    pub(crate) arguments: Vec<Argument>,
    parameters: Vec<signature::Parameter>,
    /// Types vary slowest, then what the arguments choose, then what the tuner chooses.
    pub(crate) variants: Vec<Variant>,
    /// What its `#[shape]`s bind.
    names: Vec<Name>,
    shapes: Vec<Written>,
    head: Head,
    generics: syn::Generics,
    space: Space,
    /// The kernel that this one specialises.
    original: Option<syn::Path>,
}

impl Declaration {
    pub(crate) fn parse(
        attribute: TokenStream,
        item: &syn::ItemFn,
        constants: &Constants<'_>,
    ) -> syn::Result<Self> {
        let signature = signature::parse(&item.sig, constants)?;
        let mut space = Space::new(signature.types, signature.constants);
        let name = item.sig.ident.clone();
        let Shapes { names, written } = spread::shapes(&item.sig, &signature.parameters)?;
        let scope = space.scope(&signature.arguments, &names);
        let axes = conditions::of_axes(&written, &scope)?;
        space.apply(constants.resolve(attribute, &item.sig.generics)?, &scope)?;
        space.conditions.extend(axes);
        Ok(Self {
            variants: space.variants(&name)?,
            arguments: signature.arguments,
            parameters: signature.parameters,
            names,
            shapes: written,
            head: Head { attrs: item.attrs.clone(), vis: item.vis.clone(), name },
            generics: item.sig.generics.clone(),
            space,
            original: None,
        })
    }

    /// The kernel at `original` under a new name, with some entries of its attribute replaced.
    pub(crate) fn specialized(
        mut self,
        head: Head,
        original: syn::Path,
        overrides: TokenStream,
        constants: &Constants<'_>,
    ) -> syn::Result<Self> {
        self.space.inherit();
        let scope = self.space.scope(&self.arguments, &self.names);
        self.space.apply(constants.resolve(overrides, &self.generics)?, &scope)?;
        let variants = self.space.variants(&head.name)?;
        Ok(Self { variants, head, original: Some(original), ..self })
    }

    /// The struct that has a generated function: the original's, if the function is inherited.
    fn owner(&self, inherited: bool) -> TokenStream {
        match &self.original {
            Some(original) if inherited => original.to_token_stream(),
            _ => self.head.name.to_token_stream(),
        }
    }
}

/// The launcher with its compiled variants, or with none and one error. `spans` has the span of each
/// location in the IR.
pub(crate) fn expand(
    declaration: &Declaration,
    lower: &mut dyn FnMut(&Variant) -> syn::Result<ir::Kernel>,
    spans: &[Span],
    cpu_body: Option<TokenStream>,
) -> TokenStream {
    let variants = if in_rust_analyzer() {
        declaration
            .variants
            .iter()
            .take(1)
            .try_for_each(|v| lower(v).map(drop))
            .map(|()| variants::Variants::default())
    } else {
        variants::compile(declaration, lower, spans)
    };
    let error = variants.as_ref().err().map(syn::Error::to_compile_error);
    let table = table::emit(declaration, &variants.unwrap_or_default(), spans);
    let launcher = launcher::emit(declaration, table, cpu_body);
    quote!(#error #launcher)
}

/// An editor expands macros on every key stroke, and wants its errors but not its CUDA C.
pub(crate) fn in_rust_analyzer() -> bool {
    std::env::current_exe().is_ok_and(|path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("rust-analyzer"))
    })
}

fn refuse<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}

/// A name as the user thinks of it: `type` for `r#type`.
fn plain(name: &Ident) -> String {
    syn::ext::IdentExt::unraw(name).to_string()
}
