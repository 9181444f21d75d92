//! How an expansion gets the source of the helpers, constants and types that its item names.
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
//!
//! A type's name has room for one macro only. So its `#[tile_impl]` exports another from the root of
//! the crate, named by the type's id, which an item fetches once it turns out to call a method.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Result, braced, bracketed, parenthesized};

use crate::tree::{Definition, Role, Site, Want, Wanted};

/// The attribute that an item has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    Function(Role),
    Type,
    Impl,
}

impl Mark {
    const ALL: [Self; 5] = [
        Self::Function(Role::Kernel),
        Self::Function(Role::Helper),
        Self::Function(Role::Constant),
        Self::Type,
        Self::Impl,
    ];
}

/// The source of one marked item.
#[derive(Clone)]
pub(crate) struct Unit {
    pub(crate) id: u64,
    pub(crate) mark: Mark,
    /// The crate that it is in.
    pub(crate) package: String,
    /// For a type, the `$crate` that leads to its `#[tile_impl]`.
    pub(crate) root: TokenStream,
    /// The id of the unit at each path that it names.
    pub(crate) names: Vec<(String, u64)>,
    pub(crate) attribute: TokenStream,
    pub(crate) item: TokenStream,
    syntax: OnceCell<Result<Rc<syn::Item>>>,
}

impl Unit {
    pub(crate) fn new(mark: Mark, attribute: TokenStream, item: TokenStream) -> Self {
        // One `macro_rules!` may write the very same item into several modules.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (package, mut hasher) = (package(), DefaultHasher::new());
        (&package, COUNT.fetch_add(1, Ordering::Relaxed), item.to_string()).hash(&mut hasher);
        let (root, names, syntax) = Default::default();
        Self { id: hasher.finish(), mark, package, root, names, attribute, item, syntax }
    }

    /// Its item, which is parsed only once: syn runs unoptimised.
    pub(crate) fn syntax(&self) -> Result<Rc<syn::Item>> {
        self.syntax.get_or_init(|| syn::parse2(self.item.clone()).map(Rc::new)).clone()
    }

    pub(crate) fn id_of(&self, path: &str) -> Option<u64> {
        self.names.iter().find(|(name, _)| name == path).map(|&(_, id)| id)
    }

    /// The same source as if it were written at `place`, so that an error in it is not followed by
    /// notes on the macros that brought it here.
    pub(crate) fn resolved_at(self, place: Span) -> Self {
        let (attribute, item) = (resolve(self.attribute, place), resolve(self.item, place));
        Self { attribute, item, syntax: OnceCell::new(), ..self }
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
        let Self { id, package, root, attribute, item, .. } = self;
        let mark = Mark::ALL.iter().take_while(|&&mark| mark != self.mark).count();
        let names = self.names.iter().map(|(name, id)| quote!(#name #id));
        tokens.extend(quote!(#id #mark #package [#root] [#(#names)*] (#attribute) {#item}));
    }
}

impl Parse for Unit {
    fn parse(input: ParseStream) -> Result<Self> {
        let number = |input: ParseStream| input.parse::<syn::LitInt>()?.base10_parse::<u64>();
        let text = |input: ParseStream| input.parse::<syn::LitStr>().map(|text| text.value());
        let id = number(input)?;
        let mark = Mark::ALL[number(input)? as usize % Mark::ALL.len()];
        let (package, mut names) = (text(input)?, Vec::new());
        let (root, pairs, attribute, item);
        bracketed!(root in input);
        bracketed!(pairs in input);
        while !pairs.is_empty() {
            names.push((text(&pairs)?, number(&pairs)?));
        }
        parenthesized!(attribute in input);
        braced!(item in input);
        let (root, attribute, item) = (root.parse()?, attribute.parse()?, item.parse()?);
        Ok(Self { id, mark, package, root, names, attribute, item, syntax: OnceCell::new() })
    }
}

/// What `resume!` is given.
pub(crate) struct Fetched {
    pub(crate) request: TokenStream,
    /// Each unit once: those that were known, and then the new ones, each after those that it uses.
    pub(crate) units: Vec<Unit>,
    /// The id of the last unit that was known, if any, and of each that was asked for.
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

/// Has `resume!` called with `request`, the `known` units, and the source of what is `wanted`, of
/// which there is at least one.
pub(crate) fn fetch(request: TokenStream, known: &[Unit], wanted: &[Want]) -> TokenStream {
    let (mut before, mut paths) = (TokenStream::new(), Vec::new());
    for Want { source, missing } in wanted {
        let (path, stand_in) = match source {
            Wanted::Item(path) => (path.to_token_stream(), None),
            Wanted::Methods(record, site) => {
                (gate(record, site.focus, known, &mut before), Some(stand_in(record.id)))
            }
        };
        // An editor resolves names in another order, and reports a missing macro well enough.
        before.extend((!crate::host::in_rust_analyzer()).then(|| probe(&path, missing, stand_in)));
        paths.push(path);
    }
    let mut paths = paths.into_iter();
    let first = paths.next();
    quote! {
        #before
        #first! { #([#paths])* [::tile_kernel::__private::resume] {#request} {#(#known)*} }
    }
}

/// The path of the macro of a record's `#[tile_impl]`, through a module that is added to `items`.
/// In its own crate rustc lets only a glob reach a macro that another has exported.
/// rustc waits for a name to appear only in a module with a macro left to expand, so the module
/// calls this one too. Its second glob finds any [`stand_in`].
fn gate(record: &Definition, span: Span, known: &[Unit], items: &mut TokenStream) -> TokenStream {
    let root = known.iter().find(|unit| unit.id == record.id).map(|unit| &unit.root);
    let user = known.last().map_or(0, |unit| unit.id);
    let module = format_ident!("__tile_kernel_{user:016x}_{:016x}", record.id, span = span);
    let name = methods_macro(record.id, span);
    items.extend(quote! {
        #[allow(unused, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        mod #module {
            pub(super) use #root::*;
            pub(super) use crate::*;
            self::#name! { @define unused }
        }
    });
    quote_spanned!(span=> #module::#name)
}

/// Takes the place of a `#[tile_impl]` that is missing, so that rustc adds no errors to ours.
fn stand_in(record: u64) -> TokenStream {
    let name = methods_macro(record, Span::call_site());
    quote! {
        #[allow(non_local_definitions)]
        #[macro_export]
        macro_rules! #name {
            (@define $found:ident) => { macro_rules! $found { ($failure:tt) => {}; } };
            ($($request:tt)*) => {};
        }
    }
}

/// rustc shows the name if a type has two.
fn methods_macro(record: u64, span: Span) -> Ident {
    format_ident!("the_one_tile_impl_of_type_{record:016x}", span = span)
}

/// Says what to do when a name has no macro, before rustc says only that it cannot find one.
///
/// The item's macro defines another, `found`, which is imported over `missing`. A function of
/// that name lets the import succeed without it, and `no_implicit_prelude` keeps the import from
/// waiting for the rest of the crate. When expansion is stuck, rustc gives up on the macro at one
/// end of its queue, so the verdict stands on both sides: the one that is left reports.
fn probe(path: &TokenStream, message: &str, stand_in: Option<TokenStream>) -> TokenStream {
    let span = Site::of(path).focus;
    let (found, verdict) = (quote!(__tile_kernel_found), Ident::new("__tile_kernel_verdict", span));
    let report =
        quote_spanned!(span=> #verdict! { { ::core::compile_error! { #message } #stand_in } });
    let report = quote!({
        use __tile_kernel_missing as #verdict;
        { use __tile_kernel_gate::found as #verdict; { #report } }
    });
    quote! {
        #[allow(unused, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            macro_rules! __tile_kernel_missing { ({ $($failure:tt)* }) => { $($failure)* }; }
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
    let definition = handover(&hidden, matches!(vis, syn::Visibility::Public(_)), units);
    quote! {
        #definition
        #[doc(hidden)]
        #[allow(unused_imports, unreachable_pub, clippy::all, clippy::pedantic, clippy::restriction)]
        #vis use #hidden as #name;
    }
}

/// The same, where the last is the `#[tile_impl]` of the record with this id.
pub(crate) fn export_methods(record: u64, units: &[Unit]) -> TokenStream {
    handover(&methods_macro(record, Span::call_site()), true, units)
}

fn handover(name: &Ident, is_exported: bool, units: &[Unit]) -> TokenStream {
    let export = is_exported.then(|| quote!(#[macro_export]));
    quote! {
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions)]
        #export
        macro_rules! #name {
            (@define $found:ident) => { macro_rules! $found { ($failure:tt) => {}; } };
            ([$($next:tt)*] $($rest:tt)*) => { $($next)*! { $($rest)* {#(#units)*} } };
        }
    }
}
