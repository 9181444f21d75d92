//! What each macro expands to: first a request for what its item uses, then the item itself.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Result, Token};

use crate::grouping::parenthesize;
use crate::host::{self, Constants, Declaration, Head};
use crate::link::{self, Fetched, Unit};
use crate::program::{Program, line_of, parse_unit};
use crate::tree::{Callee, Role, Site, Usage, refuse};
use crate::{cpu, limits, lower, parse};

/// `#[tile_kernel]`, `#[tile_fn]` or `#[tile_const]`.
pub(crate) fn item(role: Role, attribute: TokenStream, item: TokenStream) -> Result<TokenStream> {
    limits::check_nesting(&attribute)?;
    limits::check_nesting(&item)?;
    let unit = Unit::new(role, parenthesize(attribute), item);
    if let Err(error) = Item::parse(&unit) {
        return Ok(TokenStream::from_iter([error.into_compile_error(), unit.item]));
    }
    // An item that does not parse names nothing, and reports that in its next step.
    let expansion = match parse_unit(&unit, &[]).map(|function| function.callees) {
        Ok(callees) if !callees.is_empty() => {
            let wanted: Vec<_> = callees.iter().map(wanted).collect();
            link::fetch(quote!(item #unit), &wanted)
        }
        _ => define(vec![unit])?,
    };
    Ok(link::outside_impl(expansion))
}

pub(crate) fn specialize(input: TokenStream) -> Result<TokenStream> {
    limits::check_nesting(&input)?;
    let specialization: Specialization = syn::parse2(input.clone())?;
    let (constants, original) = (specialization.constants(), &specialization.original);
    let name = parse::path_text(original);
    let message = format!("`{name}` is not a working `#[tile_kernel]`; give the path of one");
    // The kernel comes last, as the root of the program.
    let wanted: Vec<_> = constants.iter().map(wanted).chain([(original, message)]).collect();
    Ok(link::outside_impl(link::fetch(quote!(specialize #input), &wanted)))
}

fn wanted(callee: &Callee) -> (&syn::Path, String) {
    (&callee.path, parse::not_marked(callee))
}

/// The second step of both.
pub(crate) fn resume(input: TokenStream) -> Result<TokenStream> {
    let Fetched { request, units, ids } = syn::parse2(input)?;
    let resolved_at = |place: Span| units.iter().map(move |unit| unit.clone().resolved_at(place));
    let mut request = request.into_iter();
    if request.next().is_some_and(|step| step.to_string() == "specialize") {
        let specialization: Specialization = syn::parse2(request.collect())?;
        let units: Vec<Unit> = resolved_at(specialization.head.name.span()).collect();
        return specialization.define(&units, &ids);
    }
    let unit = Unit { callees: ids, ..syn::parse2(request.collect())? };
    let place = Item::parse(&unit)?.name().span();
    define(resolved_at(place).chain([unit]).collect())
}

enum Item {
    Function(syn::ItemFn),
    Constant(syn::ItemConst),
}

impl Item {
    fn parse(unit: &Unit) -> Result<Self> {
        let (name, subject) = match unit.role {
            Role::Kernel => ("tile_kernel", "a function"),
            Role::Helper => ("tile_fn", "a function; a `const` takes `#[tile_const]`"),
            Role::Constant => ("tile_const", "a `const`"),
        };
        match (syn::parse2(unit.item.clone())?, unit.role) {
            (syn::Item::Fn(function), Role::Kernel | Role::Helper) => Ok(Self::Function(function)),
            (syn::Item::Const(constant), Role::Constant) => Ok(Self::Constant(constant)),
            _ => refuse!(Site::at(Span::call_site()), "`#[{name}]` goes on {subject}"),
        }
    }

    fn name(&self) -> &Ident {
        match self {
            Self::Function(function) => &function.sig.ident,
            Self::Constant(constant) => &constant.ident,
        }
    }
}

/// Defines the last unit. One with a mistake is still defined, so that its users add no errors:
/// they meet the very same one, which rustc shows once.
fn define(units: Vec<Unit>) -> Result<TokenStream> {
    let unit = &units[units.len() - 1];
    let (item, program) = (Item::parse(unit)?, Program::new(&units));
    let (vis, definition) = match (&item, unit.role) {
        (Item::Function(function), Role::Kernel) => {
            (&function.vis, kernel(unit, function, program))
        }
        (Item::Function(function), _) => (&function.vis, helper(function, program)),
        (Item::Constant(item), _) => (&item.vis, constant(item, program)),
    };
    let stray = (unit.role != Role::Kernel && !unit.attribute.is_empty()).then(|| {
        let message =
            "only `#[tile_kernel]` takes arguments; the kernel chooses the types and constants";
        Site::of(&unit.attribute).error(message).into_compile_error()
    });
    let export = link::export(vis, item.name(), &units);
    Ok(quote!(#stray #definition #export))
}

fn kernel(unit: &Unit, item: &syn::ItemFn, program: Result<Program>) -> TokenStream {
    let constants = Constants::of_root(&program);
    match Declaration::parse(unit.attribute.clone(), item, &constants) {
        Ok(declaration) => {
            let body = program.as_ref().ok().map(|program| cpu::kernel(&program.root, item));
            let draft = program.is_err().then(|| draft(item, Role::Kernel)).flatten().into_iter();
            let launcher = launcher(&declaration, &item.sig.ident, &program, body, &|error| error);
            let checks = constants.checks(&unit.attribute, &item.sig.generics);
            quote!(#launcher #checks #(const _: () = { #draft };)*)
        }
        Err(error) => TokenStream::from_iter([
            error.into_compile_error(),
            host::fallback(&unit.attribute, item),
        ]),
    }
}

/// `blame` may move an error of lowering elsewhere.
fn launcher(
    declaration: &Declaration,
    name: &Ident,
    program: &Result<Program>,
    body: Option<TokenStream>,
    blame: &dyn Fn(syn::Error) -> syn::Error,
) -> TokenStream {
    let text = syn::ext::IdentExt::unraw(name).to_string();
    let mut lower = |variant: &_| {
        let program = program.as_ref().map_err(Clone::clone)?;
        lower::lower(program, &text, &declaration.arguments, variant).map_err(blame)
    };
    host::expand(declaration, &mut lower, program.as_ref().map_or(&[], Program::spans), body)
}

fn helper(item: &syn::ItemFn, program: Result<Program>) -> TokenStream {
    match program {
        Ok(program) => cpu::helper(&program.root, item),
        Err(error) => {
            draft(item, Role::Helper).into_iter().chain([error.into_compile_error()]).collect()
        }
    }
}

/// rustc computes the CPU's value and we the GPU's, so both must read the same constants.
fn constant(item: &syn::ItemConst, program: Result<Program>) -> TokenStream {
    let checks = program.map_or_else(syn::Error::into_compile_error, |Program { root, .. }| {
        let callees = root.function.callees.iter().zip(&root.callees);
        callees.map(|(callee, checked)| cpu::confirm_constant(&callee.path, checked)).collect()
    });
    TokenStream::from_iter([checks, cpu::constant(item)])
}

/// Only for an editor: rustc would add its own errors in the body to ours.
fn draft(item: &syn::ItemFn, role: Role) -> Option<TokenStream> {
    let signature = host::in_rust_analyzer().then_some(&item.sig)?;
    let unit = Unit::new(role, TokenStream::new(), quote!(#signature { loop {} }));
    Some(cpu::draft(&Program::new(&[unit]).ok()?.root, item))
}

/// The input of `specialize!`.
struct Specialization {
    head: Head,
    original: syn::Path,
    overrides: TokenStream,
}

impl Parse for Specialization {
    fn parse(input: ParseStream) -> Result<Self> {
        let parse = || -> Result<Self> {
            let attrs = input.call(syn::Attribute::parse_outer)?;
            let head = Head { attrs, vis: input.parse()?, name: input.parse()? };
            input.parse::<Token![=]>()?;
            let (original, overrides);
            original = input.call(syn::Path::parse_mod_style)?;
            syn::parenthesized!(overrides in input);
            Ok(Self { head, original, overrides: parenthesize(overrides.parse()?) })
        };
        let usage = "expected `specialize!(new_name = path::to::kernel(T = [f16], BLOCK = 64))`";
        parse().map_err(|error| syn::Error::new(error.span(), usage))
    }
}

impl Specialization {
    /// The `#[tile_const]`s that the new entries name.
    fn constants(&self) -> Vec<Callee> {
        let paths = host::named_constants(&self.overrides, &syn::Generics::default());
        paths.into_iter().map(|path| Callee::new(path, Usage::Value)).collect()
    }

    /// `ids` are those of the constants, and then of the original.
    fn define(self, units: &[Unit], ids: &[u64]) -> Result<TokenStream> {
        let Some(unit @ Unit { role: Role::Kernel, .. }) = units.last() else {
            refuse!(
                Site::of(&self.original),
                "only a kernel is specialised; a helper takes any types and constants"
            );
        };
        let (item, name): (syn::ItemFn, _) =
            (syn::parse2(unit.item.clone())?, self.head.name.clone());
        let stand_in = syn::ItemFn {
            vis: self.head.vis.clone(),
            sig: syn::Signature { ident: name.clone(), ..item.sig.clone() },
            ..item.clone()
        };
        // The original compiled, so the new values are what is wrong.
        let site = Site::of(&self.overrides);
        let blame = |error: syn::Error| {
            let line = line_of(error.span());
            site.error(format_args!("{error} (in `{}`, on line {line})", item.sig.ident))
        };
        let (inherited, overrides) = (&unit.attribute, &self.overrides);
        let entries = quote!(#inherited #overrides);
        let (program, callees) = (Program::new(units), self.constants());
        let constants = Constants::of_units(&program, &callees, ids);
        let checks = constants.checks(overrides, &item.sig.generics);
        let declaration =
            Declaration::parse(inherited.clone(), &item, &Constants::of_root(&program)).and_then(
                |original| {
                    original.specialized(self.head, self.original, self.overrides, &constants)
                },
            );
        Ok(match declaration {
            Ok(declaration) => {
                let launcher = launcher(&declaration, &name, &program, None, &blame);
                TokenStream::from_iter([launcher, checks])
            }
            Err(error) => [error.into_compile_error(), host::fallback(&entries, &stand_in)]
                .into_iter()
                .collect(),
        })
    }
}
