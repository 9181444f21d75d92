//! Keeps the precedence of what `macro_rules!` has substituted.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// Turns the invisible brackets round an operator into parentheses. rustc ignores them in a macro's
/// output, so the user's `$size * 2` would come back from `1 + 1` as 3.
pub(crate) fn parenthesize(tokens: TokenStream) -> TokenStream {
    let visible = tokens.into_iter().map(|token| {
        let TokenTree::Group(group) = token else { return token };
        let stream = parenthesize(group.stream());
        let is_operator = || {
            use syn::Expr::{Binary, Cast, Unary};
            matches!(syn::parse2(stream.clone()), Ok(Binary(_) | Cast(_) | Unary(_)))
        };
        if group.delimiter() == Delimiter::None && is_operator() {
            return Group::new(Delimiter::Parenthesis, stream).into();
        }
        let mut rebuilt = Group::new(group.delimiter(), stream);
        rebuilt.set_span(group.span());
        rebuilt.into()
    });
    visible.collect()
}

/// Looks through parentheses, and through the invisible ones of `macro_rules!`.
pub(crate) fn bare_ty(mut ty: &syn::Type) -> &syn::Type {
    while let syn::Type::Paren(syn::TypeParen { elem: inner, .. })
    | syn::Type::Group(syn::TypeGroup { elem: inner, .. }) = ty
    {
        ty = inner;
    }
    ty
}
