//! Where something is in the source.

use std::fmt::Display;

use proc_macro2::{Span, TokenTree};
use quote::{ToTokens, quote_spanned};

/// A run of tokens. Stable Rust cannot join spans, so both ends are kept.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    first: Span,
    /// The token that stands for the whole: an operator, a keyword or a method's name.
    pub(crate) focus: Span,
    last: Span,
}

impl Site {
    pub(crate) fn at(span: Span) -> Self {
        Self { first: span, focus: span, last: span }
    }

    /// Takes time in proportion to the tokens.
    pub(crate) fn of(tokens: &dyn ToTokens) -> Self {
        let mut spans = tokens.to_token_stream().into_iter().map(|token: TokenTree| token.span());
        let first = spans.next().unwrap_or_else(Span::call_site);
        Self { first, focus: first, last: spans.last().unwrap_or(first) }
    }

    pub(crate) fn starting(self, start: Self) -> Self {
        Self { first: start.first, ..self }
    }

    pub(crate) fn ending(self, end: Self) -> Self {
        Self { last: end.last, ..self }
    }

    pub(crate) fn narrowed(self) -> Self {
        Self::at(self.focus)
    }

    pub(crate) fn error(self, message: impl Display) -> syn::Error {
        let mut ends = quote_spanned!(self.first=> _);
        ends.extend(quote_spanned!(self.last=> _));
        syn::Error::new_spanned(ends, message)
    }
}

/// Returns a formatted error at a [`Site`].
macro_rules! refuse {
    ($site:expr, $($message:tt)+) => {
        return Err($site.error(format_args!($($message)+)).into())
    };
}
pub(crate) use refuse;
