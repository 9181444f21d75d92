//! A kernel's host expressions as functions of its struct, which a specialisation can call from
//! any module.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Expr, Ident};

use super::arithmetic::{constant_variable, guarded};
use super::conditions::Condition;
use super::host_expr::{HostExpr, Variable};
use super::launcher::{axis_length, host_value, local, meta_type};
use super::{Declaration, plain};
use crate::shapes::{Position, lone_name};

/// The functions that the struct does not inherit, but for its grid.
pub(super) fn emit(declaration: &Declaration) -> TokenStream {
    let space = &declaration.space;
    let mut functions = TokenStream::new();
    if declaration.original.is_none() {
        functions.extend(equal_axes(declaration));
    }
    for (position, condition) in space.conditions.iter().enumerate() {
        if !condition.expr.inherited {
            functions.extend(check(declaration, condition_function(position), condition));
        }
    }
    let (value, usize) = (local("value"), quote!(::core::primitive::usize));
    let found = quote!(return ::core::result::Result::Ok(#value));
    for (name, by) in space.selectors().filter(|(_, by)| !by.inherited) {
        let code = guarded(by, false);
        let body = evaluate(declaration, by, quote!(: #usize = #code), &found);
        functions.extend(function(declaration, size_function(name), by, &usize, body));
    }
    if let Some(key) = space.key.as_ref().filter(|key| !key.inherited) {
        let parts = match guarded(key, true) {
            Expr::Tuple(tuple) => tuple.elems.into_iter().collect(),
            part => vec![part],
        };
        let hash = quote!(= __tk::hash_key(&(#(&(#parts),)*)));
        let body = evaluate(declaration, key, hash, &found);
        functions.extend(function(declaration, format_ident!("__key"), key, &quote!(u64), body));
    }
    functions
}

/// The fields of the runtime's `Entry` that name those functions, for one choice of types.
pub(super) fn entry_fields(declaration: &Declaration, types: &[TokenStream]) -> TokenStream {
    let (space, inputs) = (&declaration.space, local("inputs"));
    let path = |name: Ident, expr: &HostExpr| {
        let owner = declaration.owner(expr.inherited);
        quote!(#owner::#name::<#(#types),*>)
    };
    let conditions = space.conditions.iter().map(|condition| &condition.expr);
    let calls: Vec<_> = conditions
        .clone()
        .enumerate()
        .map(|(at, expr)| path(condition_function(at), expr))
        .collect();
    // Conditions keep their order, so all from the first with a constant wait for the constants.
    let free = conditions.clone().take_while(|expr| expr.constants().next().is_none()).count();
    let (early, late) = calls.split_at(free);
    let is_tuned = conditions.flat_map(HostExpr::constants).any(|name| space.tunes(name));
    let sizes = space.selectors().map(|(name, by)| path(size_function(name), by));
    let key = option(space.key.as_ref().map(|key| path(format_ident!("__key"), key)));
    let (original, ok) = (declaration.owner(true), quote!(::core::result::Result::Ok(())));
    let (check, variants) = (quote!(|#inputs| { #(#late(#inputs)?;)* #ok }), local("variants"));
    let filter =
        option(is_tuned.then(|| quote!(|#inputs, #variants| #inputs.filter(#variants, #check))));
    quote! {
        check_arguments: |#inputs| { #original::__equal_axes(#inputs)?; #(#early(#inputs)?;)* #ok },
        sizes: &[#(#sizes),*],
        check_constants: #check,
        filter: #filter,
        key: #key,
    }
}

/// The struct's `grid` method and its `HasGrid`, if the attribute has a grid.
pub(super) fn grid(declaration: &Declaration) -> Option<TokenStream> {
    let Declaration { head, arguments, names, space, .. } = declaration;
    let grid = space.grid.as_ref()?;
    let Expr::Tuple(axes) = &grid.expr else { return None };
    let (name, inputs, usize) = (&head.name, local("inputs"), quote!(::core::primitive::usize));
    let sizes = axes.elems.iter().map(|_| &usize);
    let ty = quote!((#(#sizes,)*));

    // Another crate cannot build the struct, so the function takes its fields one by one.
    let function = (!grid.inherited).then(|| {
        let parameters = grid.variables.iter().map(|(token, variable)| {
            let ty = match *variable {
                Variable::Argument(position) => meta_type(&arguments[position]),
                _ => Some(usize.clone()),
            };
            let name = variable_name(token, *variable);
            quote!(#name: #ty)
        });
        let (code, value) = (guarded(grid, false), local("value"));
        let found = quote!(return ::core::result::Result::Ok(#value));
        let (head, body) = (hidden(), evaluate(declaration, grid, quote!(: #ty = #code), &found));
        let result = outcome(&ty);
        quote!(#head __grid(#inputs: &__tk::Inputs<'_>, #(#parameters),*) -> #result { #body })
    });
    let fields = grid.variables.iter().map(|&(_, variable)| match variable {
        Variable::Constant(position) => &space.constants[position],
        Variable::Argument(position) => &arguments[position].name,
        Variable::Name(position) => &names[position].ident,
    });
    let (owner, why) = (declaration.owner(grid.inherited), local("why"));
    let doc = format!("`{}`, or an error if that overflows or divides by zero.", grid.text());
    Some(quote! {
        impl #name {
            #[doc = #doc]
            #[inline]
            pub fn grid(&self) -> ::core::result::Result<#ty, ::tile_kernel::Error> {
                let #inputs = __tk::Inputs::of_grid(&__TILE_KERNEL);
                #owner::__grid(&#inputs, #(self.#fields),*)
                    .map_err(|#why| #inputs.error(::tile_kernel::ErrorKind::InvalidGrid, #why))
            }
            #function
        }
        impl ::tile_kernel::HasGrid for #name {
            #[inline]
            fn __programs(&self) -> ::core::result::Result<[#usize; 3], ::tile_kernel::Error> {
                ::tile_kernel::Grid::programs(&self.grid()?)
            }
        }
    })
}

/// Compares the axes that share a name.
fn equal_axes(Declaration { names, arguments: declared, .. }: &Declaration) -> TokenStream {
    let (inputs, arguments) = (local("inputs"), local("arguments"));
    let mut checks = Vec::new();
    for name in names {
        let (text, sources) = (plain(&name.ident), name.sources(|at| declared[at].optional));
        for (count, &source) in sources.iter().enumerate() {
            let others = name.uses.iter().filter(|other| !sources[..=count].contains(other));
            for pair in others.map(|&other| [source, other]) {
                let optional = pair.iter().map(|at| at.argument).filter(|&a| declared[a].optional);
                let [(a, i), (b, j)] = pair.map(|at| (at.argument, at.axis));
                checks.push(quote! {
                    if #(#arguments[#optional].is_some() &&)*
                        #arguments[#a].dim(#i) != #arguments[#b].dim(#j)
                    {
                        return ::core::result::Result::Err(
                            #inputs.mismatch(#text, [(#a, #i), (#b, #j)]),
                        );
                    }
                });
            }
        }
    }
    let (head, result) = (hidden(), outcome(&quote!(())));
    quote! {
        #head __equal_axes(#inputs: &__tk::Inputs<'_>) -> #result {
            let #arguments = #inputs.arguments;
            #(#checks)*
            ::core::result::Result::Ok(())
        }
    }
}

fn check(declaration: &Declaration, name: Ident, condition: &Condition) -> TokenStream {
    let Condition { expr, axis } = condition;
    let (value, guard, arguments) = (local("value"), local("guard"), local("arguments"));
    let (code, pass) = (guarded(expr, false), quote!(return ::core::result::Result::Ok(())));
    let body = match *axis {
        None => {
            let verdict = quote!(if #value { #pass } else { __tk::Failure::Unmet });
            evaluate(declaration, expr, quote!(: ::core::primitive::bool = #code), &verdict)
        }
        Some(Position { argument, axis }) => {
            // An integer argument of any type may stand alone as an axis.
            let code = match (lone_name(&expr.expr), &expr.variables[..]) {
                (Some(_), [(_, Variable::Argument(_))]) => quote!(#guard.cast(#code)),
                _ => code.into_token_stream(),
            };
            let verdict = quote! {
                if #arguments[#argument].dim(#axis) == #value {
                    #pass
                } else {
                    __tk::Failure::Axis((#argument, #axis), #value)
                }
            };
            let absent = (declaration.arguments[argument].optional)
                .then(|| quote!(if !#arguments[#argument].is_some() { #pass }));
            let length = quote!(: ::core::primitive::usize = #code);
            let body = evaluate(declaration, expr, length, &verdict);
            quote!(#absent #body)
        }
    };
    function(declaration, name, expr, &quote!(()), body)
}

/// Binds `value` by `definition`. If the arithmetic held, `verdict` then returns or is a `Failure`.
fn evaluate(
    declaration: &Declaration,
    expr: &HostExpr,
    definition: TokenStream,
    verdict: &TokenStream,
) -> TokenStream {
    let [inputs, guard, value, failure] = ["inputs", "guard", "value", "failure"].map(local);
    let variables = expr.variables.iter().map(|(token, variable)| {
        let origin = match *variable {
            Variable::Name(position) => declaration.names[position].origin(&declaration.arguments),
            _ => String::new(),
        };
        let (text, name) = (plain(token), variable_name(token, *variable));
        // A copy, so that the variable itself needs no address on the path that succeeds.
        quote!((#text, &{ #name }, #origin))
    });
    let items = expr.items.iter().map(|item| {
        let text = plain(item);
        quote!((#text, &#item, ""))
    });
    let text = expr.text();
    quote! {
        let #guard = <__tk::Guard as ::core::default::Default>::default();
        let #value #definition;
        let #failure = match #guard.failure() {
            ::core::option::Option::Some(#failure) => #failure,
            ::core::option::Option::None => #verdict,
        };
        ::core::result::Result::Err(#inputs.explain(#failure, #text, &[#(#variables,)* #(#items,)*]))
    }
}

/// One of the runtime's `HostFunction`s, with the variables of `expr` bound for `body`.
fn function(
    Declaration { arguments: declared, names, generics, .. }: &Declaration,
    name: Ident,
    expr: &HostExpr,
    output: &TokenStream,
    body: TokenStream,
) -> TokenStream {
    let (inputs, arguments) = (local("inputs"), local("arguments"));
    let bindings = expr.variables.iter().map(|(token, variable)| {
        let value = match *variable {
            Variable::Constant(position) => quote!(#inputs.constants[#position]),
            Variable::Argument(position) => host_value(&declared[position], position),
            Variable::Name(position) => axis_length(&names[position], declared),
        };
        let name = variable_name(token, *variable);
        quote!(let #name = #value;)
    });
    let (types, clause) = (generics.type_params(), &generics.where_clause);
    let (head, result) = (hidden(), outcome(output));
    quote! {
        #head #name<#(#types),*>(#inputs: &__tk::Inputs<'_>) -> #result #clause {
            let #arguments = #inputs.arguments;
            #(#bindings)*
            #body
        }
    }
}

fn variable_name(token: &Ident, variable: Variable) -> Ident {
    match variable {
        Variable::Constant(_) => constant_variable(token),
        _ => token.clone(),
    }
}

/// What comes before a function's name.
fn hidden() -> TokenStream {
    quote! {
        #[doc(hidden)]
        #[inline]
        #[allow(unused_parens, unused_braces, clippy::all, clippy::pedantic, clippy::nursery)]
        pub fn
    }
}

fn option(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

fn outcome(output: &TokenStream) -> TokenStream {
    quote!(::core::result::Result<#output, ::std::string::String>)
}

fn condition_function(position: usize) -> Ident {
    format_ident!("__condition_{position}")
}

fn size_function(constant: &Ident) -> Ident {
    format_ident!("__size_{}", constant, span = Span::call_site())
}
