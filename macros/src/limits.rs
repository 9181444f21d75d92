//! The front end's limits. They keep it quick and within its stack, whatever it is given.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::tree::{Count, Site, Ty, refuse};

/// How deep expressions may nest in one function. A `match` arm counts as inside the one before.
pub(crate) const EXPRESSION_DEPTH: usize = 200;
/// The same, once helpers are inlined.
pub(crate) const INLINED_DEPTH: usize = 400;
/// How deep branches and loops may nest, once helpers are inlined.
pub(crate) const BLOCK_DEPTH: usize = 100;
/// How deep helpers may call helpers.
pub(crate) const HELPER_DEPTH: usize = 32;
/// How many helpers, constants and types one function may name. Each takes one of the 128 levels of
/// expansion that rustc allows.
pub(crate) const CALLEES: usize = 100;
/// How often a function may be parsed again, for the checker to find that a receiver is a record.
pub(crate) const RECEIVERS: usize = 400;
/// How many values a tuple, an array or a record may hold, with those inside them.
pub(crate) const AGGREGATE_SIZE: usize = 1024;
/// How many arguments a kernel may have. The runtime keeps their addresses on the stack.
pub(crate) const ARGUMENTS: usize = 256;
/// How deep tuples, arrays and records may nest.
const AGGREGATE_DEPTH: usize = 8;
/// How often lowering may start again, with what it has learnt of views and payloads that meet.
pub(crate) const ATTEMPTS: usize = 100;
/// How many expressions a variant may have, once helpers are inlined and loops unrolled.
pub(crate) const UNROLLED_SIZE: usize = 200_000;

/// The tokens of a statement, and of the statements round it, bound how deep syn recurses.
const TOKEN_DEPTH: usize = 700;
/// What a pair of brackets counts for among those.
const BRACKETS: usize = 8;

/// Refuses, without recursing, what could overflow the stack of a recursive parser.
pub(crate) fn check_nesting(tokens: &TokenStream) -> syn::Result<()> {
    let mut groups = vec![(tokens.clone(), 0)];
    while let Some((tokens, outer)) = groups.pop() {
        let (mut depth, mut angles, mut has_bar, mut previous) = (outer, 0_usize, false, ' ');
        for token in tokens {
            let symbol = match &token {
                TokenTree::Punct(punct) => punct.as_char(),
                TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => '}',
                _ => ' ',
            };
            // The commas in `A<B, C<..>>` and `|a, b| ..` do not end what they are in.
            match (previous, symbol) {
                (_, '<') => angles += 1,
                ('-' | '=', '>') => {}
                (_, '>') => angles = angles.saturating_sub(1),
                _ => has_bar |= symbol == '|',
            }
            let ends_run = match (previous, symbol, &token) {
                (_, ';', _) | ('=', '>', _) | ('}', '#', _) | ('}', _, TokenTree::Literal(_)) => {
                    true
                }
                ('}', _, TokenTree::Ident(word)) => word != "else" && word != "as" && word != "in",
                (_, ',', _) => angles == 0 && !has_bar,
                _ => false,
            };
            if let TokenTree::Group(group) = &token {
                groups.push((group.stream(), depth + BRACKETS));
            }
            if ends_run {
                (depth, angles, has_bar) = (outer, 0, false);
            }
            depth += 1;
            if depth > TOKEN_DEPTH {
                refuse!(Site::at(token.span()), "{TOO_DEEP}");
            }
            previous = symbol;
        }
    }
    Ok(())
}

pub(crate) fn check_aggregate(site: Site, ty: &Ty) -> syn::Result<()> {
    fn size(ty: &Ty) -> usize {
        let parts = ty.parts().iter().map(size).fold(0, usize::saturating_add);
        match ty {
            Ty::Array(_, Count::Known(len)) => parts.saturating_mul(*len.max(&1)),
            _ => parts.max(1),
        }
    }
    fn depth(ty: &Ty) -> usize {
        ty.parts().iter().map(|part| depth(part) + 1).max().unwrap_or(0)
    }
    if size(ty) > AGGREGATE_SIZE || depth(ty) > AGGREGATE_DEPTH {
        refuse!(
            site,
            "a tuple, array or struct holds at most {AGGREGATE_SIZE} values, {AGGREGATE_DEPTH} \
             deep; use a tile"
        );
    }
    Ok(())
}

pub(crate) const TOO_DEEP: &str =
    "this is nested too deeply for a kernel; split it up with `let`, or into fewer branches";
