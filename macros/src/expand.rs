//! What each macro expands to: requests for what its item uses until it has all, then the item itself.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, Result, Token};

use crate::grouping::parenthesize;
use crate::host::{self, Constants, Declaration, Head};
use crate::link::{self, Fetched, Mark, Unit};
use crate::program::{Program, line_of};
use crate::resolve::{Resolved, damaged};
use crate::tree::{Callee, Halt, Role, Site, Usage, Want, Wanted, refuse};
use crate::{cpu, limits, lower, parse};

/// Any of the attributes.
pub(crate) fn item(mark: Mark, attribute: TokenStream, item: TokenStream) -> Result<TokenStream> {
    limits::check_nesting(&attribute)?;
    limits::check_nesting(&item)?;
    let unit = Unit::new(mark, parenthesize(attribute), item);
    let syntax = unit.syntax();
    match syntax.as_ref().map_err(Clone::clone).and_then(|syntax| Item::new(syntax, mark)) {
        Ok(item) => Ok(link::outside_impl(advance(&item, vec![unit]))),
        Err(error) => Ok(TokenStream::from_iter([error.into_compile_error(), unit.item])),
    }
}

pub(crate) fn specialize(input: TokenStream) -> Result<TokenStream> {
    limits::check_nesting(&input)?;
    let specialization: Specialization = syn::parse2(input.clone())?;
    let (constants, original) = (specialization.constants(), &specialization.original);
    let name = parse::path_text(original);
    let message = format!("`{name}` is not a working `#[tile_kernel]`; give the path of one");
    // The kernel comes last, as the root of the program.
    let constants = constants.iter().map(|callee| (&callee.path, parse::not_marked(callee)));
    let want =
        |(path, missing): (&syn::Path, _)| Want { source: Wanted::Item(path.clone()), missing };
    let wanted: Vec<_> = constants.chain([(original, message)]).map(want).collect();
    Ok(link::outside_impl(link::fetch(quote!(specialize #input), &[], &wanted)))
}

/// Each later step of both.
pub(crate) fn resume(input: TokenStream) -> Result<TokenStream> {
    let Fetched { request, mut units, ids } = syn::parse2(input)?;
    let mut request = request.into_iter();
    if request.next().is_some_and(|step| step.to_string() == "specialize") {
        let specialization: Specialization = syn::parse2(request.collect())?;
        let place = specialization.head.name.span();
        let units: Vec<Unit> = units.into_iter().map(|unit| unit.resolved_at(place)).collect();
        return specialization.define(&units, &ids);
    }
    let own = units.iter().position(|unit| Some(&unit.id) == ids.first()).ok_or_else(damaged)?;
    let mut unit = units.remove(own);
    for (path, &id) in request.zip(&ids[1..]) {
        unit.names.push((syn::parse2::<syn::LitStr>(path.into())?.value(), id));
    }
    let syntax = unit.syntax()?;
    let item = Item::new(&syntax, unit.mark)?;
    let fetched = units.into_iter().map(|unit| unit.resolved_at(item.place()));
    Ok(advance(&item, fetched.chain([unit]).collect()))
}

enum Item<'a> {
    Function(Role, &'a syn::ItemFn),
    Constant(&'a syn::ItemConst),
    Type(&'a syn::Visibility, &'a Ident, &'a syn::Item),
    Impl(&'a syn::ItemImpl),
}

impl<'a> Item<'a> {
    fn new(syntax: &'a syn::Item, mark: Mark) -> Result<Self> {
        use syn::Item::{Const, Enum, Fn, Impl, Struct, Type};
        let (name, subject) = match mark {
            Mark::Function(Role::Kernel) => ("tile_kernel", "a function"),
            Mark::Function(Role::Helper) => {
                ("tile_fn", "a function; a `const` takes `#[tile_const]`")
            }
            Mark::Function(Role::Constant) => ("tile_const", "a `const`"),
            Mark::Type => {
                ("tile_type", "a `struct`, an `enum` or a `type`; an `impl` takes `#[tile_impl]`")
            }
            Mark::Impl => ("tile_impl", "an `impl`; its type takes `#[tile_type]`"),
        };
        Ok(match (syntax, mark) {
            (Fn(item), Mark::Function(role @ (Role::Kernel | Role::Helper))) => {
                Self::Function(role, item)
            }
            (Const(item), Mark::Function(Role::Constant)) => Self::Constant(item),
            (Struct(item), Mark::Type) => Self::Type(&item.vis, &item.ident, syntax),
            (Enum(item), Mark::Type) => Self::Type(&item.vis, &item.ident, syntax),
            (Type(item), Mark::Type) => Self::Type(&item.vis, &item.ident, syntax),
            (Impl(item), Mark::Impl) => Self::Impl(item),
            _ => refuse!(Site::at(Span::call_site()), "`#[{name}]` goes on {subject}"),
        })
    }

    fn place(&self) -> Span {
        match *self {
            Self::Function(_, function) => function.sig.ident.span(),
            Self::Constant(syn::ItemConst { ident, .. }) | Self::Type(_, ident, _) => ident.span(),
            Self::Impl(item) => Site::of(&item.self_ty).focus,
        }
    }
}

/// Defines `item`, which is the last unit, or else asks for more of what it uses.
fn advance(item: &Item, mut units: Vec<Unit>) -> TokenStream {
    define(item, &mut units).unwrap_or_else(|wanted| {
        let paths = wanted.iter().map(|want| match &want.source {
            Wanted::Item(path) => parse::path_text(path),
            Wanted::Methods(..) => String::new(),
        });
        link::fetch(quote!(item #(#paths)*), &units, &wanted)
    })
}

/// What a unit came to, unless it wants more.
type Settled<T> = std::result::Result<T, Vec<Want>>;

fn settled<T>(outcome: std::result::Result<T, Halt>) -> Settled<Result<T>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Halt::Error(error)) => Ok(Err(error)),
        Err(Halt::Receiver(..)) => Ok(Err(damaged())),
        Err(Halt::Wants(wanted)) => Err(wanted),
    }
}

/// An item with a mistake is still defined, so that its users add no errors: they meet the very same
/// one, which rustc shows once.
fn define(item: &Item, units: &mut [Unit]) -> Settled<TokenStream> {
    let last = units.len() - 1;
    let (definition, export) = match item {
        Item::Function(role, item) => {
            let program = settled(Program::new(units))?;
            let definition = match role {
                Role::Kernel => kernel(&units[last], item, program),
                Role::Helper | Role::Constant => helper(item, program),
            };
            (definition, link::export(&item.vis, &item.sig.ident, units))
        }
        Item::Constant(item) => (
            constant(item, settled(Program::new(units))?),
            link::export(&item.vis, &item.ident, units),
        ),
        Item::Type(vis, name, item) => {
            let definition = match settled(Resolved::new(units))? {
                Ok(all) => cpu::tile_type(item, all.types.get(&units[last].id).map(|ty| &**ty)),
                Err(error) => {
                    TokenStream::from_iter([error.into_compile_error(), cpu::tile_type(item, None)])
                }
            };
            units[last].root = quote_spanned!(name.span()=> $crate);
            (definition, link::export(vis, name, units))
        }
        Item::Impl(item) => tile_impl(item, units, settled(Resolved::new(units))?),
    };
    let Unit { mark, attribute, .. } = &units[last];
    let stray = (*mark != Mark::Function(Role::Kernel) && !attribute.is_empty()).then(|| {
        let message =
            "only `#[tile_kernel]` takes arguments; the kernel chooses the types and constants";
        Site::of(attribute).error(message).into_compile_error()
    });
    Ok(quote!(#stray #definition #export))
}

/// Its definition and its export.
fn tile_impl(
    item: &syn::ItemImpl,
    units: &[Unit],
    all: Result<Resolved>,
) -> (TokenStream, TokenStream) {
    let path = parse::implemented(item).ok();
    let record = path.and_then(|path| units.last()?.id_of(&parse::path_text(&path)));
    let definition = match all {
        Ok(all) => {
            cpu::tile_impl(item, record.and_then(|id| all.methods.get(&id)).map_or(&[], |all| all))
        }
        Err(error) => TokenStream::from_iter([error.into_compile_error(), cpu::outline(item)]),
    };
    (definition, record.map(|id| link::export_methods(id, units)).unwrap_or_default())
}

fn kernel(unit: &Unit, item: &syn::ItemFn, program: Result<Program>) -> TokenStream {
    let constants = Constants::of_root(&program);
    match Declaration::parse(unit.attribute.clone(), item, &constants) {
        Ok(declaration) => {
            let body = program
                .as_ref()
                .ok()
                .map(|program| cpu::kernel(&program.root, item, &unit.attribute));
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
    let unit = Unit::new(Mark::Function(role), TokenStream::new(), quote!(#signature { loop {} }));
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
        let Some(unit @ Unit { mark: Mark::Function(Role::Kernel), .. }) = units.last() else {
            refuse!(
                Site::of(&self.original),
                "only a kernel is specialised; a helper takes any types and constants"
            );
        };
        let (syntax, name) = (unit.syntax()?, self.head.name.clone());
        let syn::Item::Fn(item) = &*syntax else { return Err(damaged()) };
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
        let program = settled(Program::new(units)).unwrap_or_else(|_| Err(damaged()));
        let callees = self.constants();
        let constants = Constants::of_units(&program, &callees, ids);
        let checks = constants.checks(overrides, &item.sig.generics);
        let declaration =
            Declaration::parse(inherited.clone(), item, &Constants::of_root(&program)).and_then(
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
