//! The static data that describes a kernel's variants to the runtime.

use proc_macro2::{Literal, Span, TokenStream};
use quote::quote;
use tile_kernel_compiler::ir;

use super::host_expr::Variable;
use super::space::Rule;
use super::variants::{Compiled, Variants};
use super::{Declaration, plain};
use crate::declaration::ElementType;

/// Statics named `__TILE_KERNEL` and `__TILE_VARIANTS`, for a scope with `__private` as `__tk`.
pub(super) fn emit(
    declaration: &Declaration,
    Variants { groups, archive }: &Variants<'_>,
    spans: &[Span],
) -> TokenStream {
    let variants: Vec<_> = groups.iter().flatten().enumerate().map(variant).collect();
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
    let code = code(archive, spans);
    quote! {
        static __TILE_KERNEL: __tk::KernelTable = __tk::KernelTable {
            name: #name,
            arguments: &[#(#arguments),*],
            types: &[#(#types),*],
            constants: &[#(#constants),*],
            selectors: &[#(#selectors),*],
            flags: &[#(#flags),*],
            code: &__TILE_CODE,
            groups: &[0, #(#ends),*],
            variants: &__TILE_VARIANTS,
        };
        static __TILE_CODE: __tk::Code = #code;
        static __TILE_LOWERED: [__tk::Lowered; #count] = [const { __tk::Lowered::new() }; #count];
        static __TILE_VARIANTS: [::tile_kernel::Variant; #count] = [#(#variants),*];
    }
}

fn variant((position, compiled): (usize, &Compiled<'_>)) -> TokenStream {
    let Compiled { variant, stages, left_out } = compiled;
    let types = variant.types.iter().map(|(_, ty)| ty.name());
    let constants = variant.constants.iter().map(|(_, value)| value);
    let ir = stages.iter().map(|(name, text)| quote!((#name, #text)));
    let (warps, stages) = (variant.options.warps.unwrap_or(0), variant.options.stages.unwrap_or(0));
    let record = position + 1;
    quote! {
        ::tile_kernel::Variant {
            table: &__TILE_KERNEL,
            types: &[#(#types),*],
            constants: &[#(#constants),*],
            warps: #warps,
            stages: #stages,
            ir: &[#(#ir),*],
            left_out: &[#(#left_out),*],
            record: #record,
            lowered: &__TILE_LOWERED[#position],
        }
    }
}

/// Byte strings, since rustc is far slower over as many separate tokens.
fn code(archive: &[u8], spans: &[Span]) -> TokenStream {
    let (mut files, mut lines) = (Vec::new(), Vec::new());
    for span in spans.iter().filter(|_| proc_macro::is_available()).map(|span| span.unwrap()) {
        let file = span.file();
        let position = files.iter().position(|known| *known == file).unwrap_or_else(|| {
            files.push(file);
            files.len() - 1
        });
        lines.extend([span.line(), position].map(|word| (word as u32).to_le_bytes()));
    }
    let [archive, lines] = [archive, lines.as_flattened()].map(Literal::byte_string);
    quote!(__tk::Code::new(#archive, &[#(#files),*], #lines))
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
        let name = argument.part.clone().unwrap_or_else(|| plain(&argument.name));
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
