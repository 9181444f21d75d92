//! How an expansion gets the source of the helpers and constants that its item names.
//!
//! A macro sees only its own item. So each item also defines a `macro_rules!` under its own name,
//! which rustc resolves like the item itself, through any import. That macro appends the item's
//! source, and the source of all that the item uses, to its input, and passes this on:
//!
//! ```text
//! first! { [second] [resume] {request} }
//! second! { [resume] {request} {first's units} }
//! resume! { {request} {first's units} {second's units} }
//! ```

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Result, braced, bracketed, parenthesized};

use crate::tree::{Role, Site};

/// The source of one kernel, helper or constant.
#[derive(Clone)]
pub(crate) struct Unit {
    pub(crate) id: u64,
    pub(crate) role: Role,
    /// The crate that it is in.
    pub(crate) package: String,
    /// The id of each of its [`Callee`]s.
    pub(crate) callees: Vec<u64>,
    pub(crate) attribute: TokenStream,
    pub(crate) item: TokenStream,
}

impl Unit {
    pub(crate) fn new(role: Role, attribute: TokenStream, item: TokenStream) -> Self {
        // One `macro_rules!` may write the very same item into several modules.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (package, mut hasher) = (package(), DefaultHasher::new());
        (&package, COUNT.fetch_add(1, Ordering::Relaxed), item.to_string()).hash(&mut hasher);
        Self { id: hasher.finish(), role, package, callees: Vec::new(), attribute, item }
    }

    /// The same source as if it were written at `place`, so that an error in it is not followed by
    /// notes on the macros that brought it here.
    pub(crate) fn resolved_at(self, place: Span) -> Self {
        Self { attribute: resolve(self.attribute, place), item: resolve(self.item, place), ..self }
    }
}

fn package() -> String {
    let variable = |name| std::env::var(name).unwrap_or_default();
    format!("{} {}", variable("CARGO_PKG_NAME"), variable("CARGO_CRATE_NAME"))
}

fn resolve(tokens: TokenStream, place: Span) -> TokenStream {
    let resolved = tokens.into_iter().map(|mut token| {
        let span = token.span().resolved_at(place);
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), resolve(group.stream(), place)).into();
        }
        token.set_span(span);
        token
    });
    resolved.collect()
}

impl ToTokens for Unit {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { id, package, callees, attribute, item, .. } = self;
        let role = self.role as u64;
        tokens.extend(quote!(#id #role #package [#(#callees)*] (#attribute) {#item}));
    }
}

impl Parse for Unit {
    fn parse(input: ParseStream) -> Result<Self> {
        let number = |input: ParseStream| input.parse::<syn::LitInt>()?.base10_parse::<u64>();
        let id = number(input)?;
        let role = [Role::Kernel, Role::Helper, Role::Constant][number(input)? as usize % 3];
        let package = input.parse::<syn::LitStr>()?.value();
        let (ids, attribute, item, mut callees);
        bracketed!(ids in input);
        callees = Vec::new();
        while !ids.is_empty() {
            callees.push(number(&ids)?);
        }
        parenthesized!(attribute in input);
        braced!(item in input);
        Ok(Self { id, role, package, callees, attribute: attribute.parse()?, item: item.parse()? })
    }
}

/// What `resume!` is given.
pub(crate) struct Fetched {
    pub(crate) request: TokenStream,
    /// Each unit once, after those that it uses.
    pub(crate) units: Vec<Unit>,
    /// The id of each unit that was asked for.
    pub(crate) ids: Vec<u64>,
}

impl Parse for Fetched {
    fn parse(input: ParseStream) -> Result<Self> {
        let request;
        braced!(request in input);
        let (mut units, mut ids, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while !input.is_empty() {
            let (bundle, mut last);
            braced!(bundle in input);
            last = None;
            while !bundle.is_empty() {
                let unit: Unit = bundle.parse()?;
                last = Some(unit.id);
                units.extend(seen.insert(unit.id).then_some(unit));
            }
            ids.extend(last);
        }
        Ok(Self { request: request.parse()?, units, ids })
    }
}

/// Has `resume!` called with `request` and the source of the items at the `wanted` paths, of which
/// there is at least one. Each comes with the error for when it is not marked.
pub(crate) fn fetch(request: TokenStream, wanted: &[(&syn::Path, String)]) -> TokenStream {
    // An editor resolves names in another order, and reports a missing macro well enough.
    let probed = if crate::host::in_rust_analyzer() { &[] } else { wanted };
    let probes = probed.iter().map(|(path, message)| probe(path, message));
    let mut paths = wanted.iter().map(|(path, _)| path);
    let first = paths.next();
    quote! {
        #(#probes)*
        #first! { #([#paths])* [::tile_kernel::__private::resume] {#request} }
    }
}

/// Says what to do when a name has no macro, before rustc says only that it cannot find one.
///
/// The item's macro defines another, `found`, which is imported over `compile_error`. A function of
/// that name lets the import succeed without it, and `no_implicit_prelude` keeps the import from
/// waiting for the rest of the crate. When expansion is stuck, rustc gives up on the macro at one
/// end of its queue, so the verdict stands on both sides: the one that is left reports.
fn probe(path: &syn::Path, message: &str) -> TokenStream {
    let span = Site::of(path).focus;
    let (found, verdict) = (quote!(__tile_kernel_found), Ident::new("__tile_kernel_verdict", span));
    let report = quote_spanned!(span=> #verdict! { #message });
    let report = quote!({
        use ::core::compile_error as #verdict;
        { use __tile_kernel_gate::found as #verdict; { #report } }
    });
    quote! {
        #[allow(unused, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            #report
            #path! { @define #found }
            #[no_implicit_prelude]
            mod __tile_kernel_gate {
                pub(super) const fn #found() {}
                pub(super) use #found as found;
            }
            #report
        };
    }
}

/// `expansion`, behind a macro that cannot be defined in an `impl` or a `trait`. There rustc then
/// refuses one item and shows the macro's name, and does not refuse each item of the expansion.
pub(crate) fn outside_impl(expansion: TokenStream) -> TokenStream {
    let name = quote!(move_this_out_of_its_impl_or_trait);
    quote! {
        macro_rules! #name {
            ($($item:tt)*) => { $($item)* };
        }
        #name! { #expansion }
    }
}

/// The macro that hands over `units`, whose last is the item `name`.
pub(crate) fn export(vis: &syn::Visibility, name: &Ident, units: &[Unit]) -> TokenStream {
    let hidden = format_ident!("__tile_kernel_{:016x}", units.last().map_or(0, |unit| unit.id));
    let export = matches!(vis, syn::Visibility::Public(_)).then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions)]
        #export
        macro_rules! #hidden {
            (@define $found:ident) => { macro_rules! $found { ($message:tt) => {}; } };
            ([$($next:tt)*] $($rest:tt)*) => { $($next)*! { $($rest)* {#(#units)*} } };
        }
        #[doc(hidden)]
        #[allow(unused_imports, unreachable_pub, clippy::all, clippy::pedantic, clippy::restriction)]
        #vis use #hidden as #name;
    }
}
