//! The front end's limits. They keep it quick and within its stack, whatever it is given.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::tree::{Site, refuse};

/// How deep expressions may nest in one function. A `match` arm counts as inside the one before.
pub(crate) const EXPRESSION_DEPTH: usize = 200;
/// The same, once helpers are inlined.
pub(crate) const INLINED_DEPTH: usize = 400;
/// How deep branches and loops may nest, once helpers are inlined.
pub(crate) const BLOCK_DEPTH: usize = 100;
/// How deep helpers may call helpers.
pub(crate) const HELPER_DEPTH: usize = 32;
/// How many helpers and constants one function may name. Each takes one of the 128 levels of
/// expansion that rustc allows.
pub(crate) const CALLEES: usize = 100;
/// How many values a tuple or an array may hold, with those inside them.
pub(crate) const AGGREGATE_SIZE: usize = 1024;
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
        let (mut depth, mut follows_block, mut has_bare_list) = (outer, false, false);
        for token in tokens {
            let ends_run = match &token {
                TokenTree::Punct(punct) => {
                    // The commas in `A<B, C<..>>` and `|a, b| ..` do not end what they are in.
                    has_bare_list |= matches!(punct.as_char(), '<' | '|');
                    matches!(punct.as_char(), ';' | '#')
                        && (follows_block || punct.as_char() == ';')
                        || punct.as_char() == ',' && !has_bare_list
                }
                TokenTree::Ident(word) => follows_block && word != "else" && word != "as",
                TokenTree::Literal(_) => follows_block,
                TokenTree::Group(group) => {
                    groups.push((group.stream(), depth + BRACKETS));
                    false
                }
            };
            if ends_run {
                (depth, has_bare_list) = (outer, false);
            }
            depth += 1;
            if depth > TOKEN_DEPTH {
                refuse!(Site::at(token.span()), "{TOO_DEEP}");
            }
            follows_block =
                matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        }
    }
    Ok(())
}

pub(crate) const TOO_DEEP: &str =
    "this is nested too deeply for a kernel; split it up with `let`, or into fewer branches";
