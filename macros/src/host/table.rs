//! The static data that describes a kernel's variants to the runtime.

use proc_macro2::TokenStream;
use quote::quote;
use tile_kernel_compiler::output::TensorMap;
use tile_kernel_compiler::{HEADERS, Lowering, Need, ir};

use super::host_expr::Variable;
use super::space::Rule;
use super::variants::Compiled;
use super::{Declaration, plain};
use crate::declaration::ElementType;

/// The runtime's copy of the headers that kernels share.
pub(crate) fn headers() -> TokenStream {
    let (names, texts) = (HEADERS.iter().map(|h| h.name), HEADERS.iter().map(|h| h.text));
    quote!(&[#(Header { name: #names, text: #texts }),*])
}

/// Statics named `__TILE_KERNEL` and `__TILE_VARIANTS`, for a scope with `__private` as `__tk`.
pub(super) fn emit(declaration: &Declaration, groups: &[Vec<Compiled<'_>>]) -> TokenStream {
    let mut faults = Vec::new();
    let variants: Vec<_> = groups.iter().flatten().map(|c| variant(c, &mut faults)).collect();
    let count = variants.len();
    let ends = groups.iter().scan(0, |end, group| {
        *end += group.len();
        Some(*end)
    });

    let space = &declaration.space;
    let name = plain(&declaration.head.name);
    let arguments = declaration.arguments.iter().map(|argument| plain(&argument.name));
    let types = space.types.iter().map(|(parameter, _)| plain(&parameter.name));
    let constants = space.constants.iter().map(plain);
    let selectors = space.rules.iter().filter_map(|(name, rule)| {
        let Rule::Selected { by, exact, values } = rule else { return None };
        let (name, text) = (plain(name), by.text());
        let origin = match &by.variables[..] {
            [(only, Variable::Name(position))] if *only == text => {
                declaration.names[*position].origin(&declaration.arguments)
            }
            _ => format!("`{text}`"),
        };
        Some(quote! {
            __tk::Selector {
                name: #name,
                text: #text,
                origin: #origin,
                exact: #exact,
                values: &[#(#values),*],
            }
        })
    });
    let flags = flags(declaration);
    let faults = faults.iter().map(|(fault, at)| fault_site(declaration, fault, at));
    quote! {
        static __TILE_KERNEL: __tk::KernelTable = __tk::KernelTable {
            name: #name,
            arguments: &[#(#arguments),*],
            types: &[#(#types),*],
            constants: &[#(#constants),*],
            selectors: &[#(#selectors),*],
            flags: &[#(#flags),*],
            faults: &[#(#faults),*],
            groups: &[0, #(#ends),*],
            variants: &__TILE_VARIANTS,
        };
        static __TILE_VARIANTS: [::tile_kernel::Variant; #count] = [#(#variants),*];
    }
}

/// The distinct faults of all variants.
type Faults<'a> = Vec<(&'a ir::Fault, Option<&'a ir::SourceLine>)>;

fn variant<'a>(compiled: &'a Compiled<'_>, faults: &mut Faults<'a>) -> TokenStream {
    let Compiled { variant, lines, output, left_out } = compiled;
    let types = variant.types.iter().map(|(_, ty)| ty.name());
    let constants = variant.constants.iter().map(|(_, value)| value);
    let (warps, stages) = (variant.options.warps.unwrap_or(0), variant.options.stages.unwrap_or(0));
    let ir = output.stages.iter().map(|(name, text)| quote!((#name, #text)));
    let lowerings = output.lowerings.iter().map(|each| lowering(each, lines, faults));
    quote! {
        ::tile_kernel::Variant {
            table: &__TILE_KERNEL,
            types: &[#(#types),*],
            constants: &[#(#constants),*],
            warps: #warps,
            stages: #stages,
            ir: &[#(#ir),*],
            left_out: &[#(#left_out),*],
            lowerings: &[#(#lowerings),*],
        }
    }
}

fn lowering<'a>(
    lowering: &'a Lowering,
    lines: &'a [ir::SourceLine],
    faults: &mut Faults<'a>,
) -> TokenStream {
    let Lowering { name, entry, cuda, headers, min_arch, arch_specific, .. } = lowering;
    let Lowering { threads, shared_bytes, shared_users, is_persistent, can_pair, remarks, .. } =
        lowering;
    let needs = lowering.needs.iter().map(|Need { argument, unit_axis, aligned, multiple }| {
        quote!(__tk::Need { argument: #argument, unit_axis: #unit_axis, aligned: #aligned, multiple: #multiple })
    });
    let tensor_maps = lowering.tensor_maps.iter().map(tensor_map);
    let faults = lowering.faults.iter().map(|(fault, at)| {
        let site = (fault, lines.get(at.0 as usize));
        let known = faults.iter().position(|known| *known == site);
        known.unwrap_or_else(|| {
            faults.push(site);
            faults.len() - 1
        }) as u32
    });
    quote! {
        ::tile_kernel::Lowering {
            table: &__TILE_KERNEL,
            name: #name,
            entry: #entry,
            cuda: #cuda,
            headers: &[#(#headers),*],
            needs: &[#(#needs),*],
            min_arch: #min_arch,
            arch_specific: #arch_specific,
            tensor_maps: &[#(#tensor_maps),*],
            is_persistent: #is_persistent,
            can_pair: #can_pair,
            remarks: &[#(#remarks),*],
            threads: #threads,
            shared_bytes: #shared_bytes,
            shared_users: #shared_users,
            faults: &[#(#faults),*],
        }
    }
}

fn tensor_map(map: &TensorMap) -> TokenStream {
    let TensorMap { argument, axes, sides, swizzle_bytes, rounds_to_tf32, is_for_stores } = map;
    quote! {
        __tk::TensorMap {
            argument: #argument,
            axes: &[#(#axes),*],
            sides: &[#(#sides),*],
            swizzle_bytes: #swizzle_bytes,
            rounds_to_tf32: #rounds_to_tf32,
            is_for_stores: #is_for_stores,
        }
    }
}

fn fault_site(
    declaration: &Declaration,
    fault: &ir::Fault,
    at: &Option<&ir::SourceLine>,
) -> TokenStream {
    let (kind, message) = match fault {
        ir::Fault::OutOfBounds(argument) => {
            let name = declaration.arguments.get(*argument).map(|argument| plain(&argument.name));
            let name = name.unwrap_or_default();
            (
                quote!(OutOfBounds),
                format!(
                    "out of bounds of `{name}`; mask the access, or check the grid and the shapes"
                ),
            )
        }
        ir::Fault::GatherOutOfBounds => {
            (quote!(OutOfBounds), "an index of `gather` is outside its tile".to_owned())
        }
        ir::Fault::DivisionByZero => (quote!(DivisionByZero), "division by zero".to_owned()),
        ir::Fault::Assertion(text) => (quote!(Assertion), text.clone()),
    };
    let (file, line) = at.map_or(("", 0), |at| (&at.file, at.line));
    quote! {
        __tk::FaultSite {
            kind: ::tile_kernel::ErrorKind::#kind,
            message: #message,
            file: #file,
            line: #line,
        }
    }
}

/// What NVRTC is told of the arguments: each `bool`'s value, and whether each `Option` is `Some`.
fn flags(declaration: &Declaration) -> Vec<TokenStream> {
    let mut flags = Vec::new();
    for (position, argument) in declaration.arguments.iter().enumerate() {
        let types = match &argument.element {
            ElementType::Known(primitive) => std::slice::from_ref(primitive),
            ElementType::Generic(name) => (declaration.space.types.iter())
                .find(|(parameter, _)| parameter.name == *name)
                .map_or(&[][..], |(_, types)| types),
        };
        let is_flag = argument.kind == ir::ArgumentKind::Scalar
            && types.iter().any(|ty| ty.element() == ir::Element::Bool);
        let name = plain(&argument.name);
        if argument.optional {
            flags.push(quote!(__tk::Flag { name: #name, argument: #position, presence: true }));
        }
        if is_flag {
            let name = if argument.optional { format!("*{name}") } else { name };
            flags.push(quote!(__tk::Flag { name: #name, argument: #position, presence: false }));
        }
    }
    flags
}
