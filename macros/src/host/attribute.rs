//! The syntax of `#[tile_kernel(..)]`.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, Token, bracketed, parenthesized, token};

use super::refuse;

/// `name` or `name = value`.
pub(super) struct Entry {
    pub(super) name: Ident,
    pub(super) value: Value,
}

pub(super) enum Value {
    None,
    Expr(Box<Expr>),
    /// The rows of `configs`.
    Rows(Vec<Row>),
}

pub(super) struct Row {
    pub(super) parentheses: token::Paren,
    pub(super) entries: Vec<Entry>,
}

impl Entry {
    pub(super) fn expr(&self) -> syn::Result<&Expr> {
        match &self.value {
            Value::Expr(expr) => Ok(expr),
            _ => refuse(&self.name, format!("give `{0}` a value: `{0} = ..`", self.name)),
        }
    }
}

pub(super) fn parse(attribute: TokenStream) -> syn::Result<Vec<Entry>> {
    entries.parse2(attribute)
}

fn entries(input: ParseStream<'_>) -> syn::Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    while !input.is_empty() {
        if !input.peek(Ident::peek_any) {
            return Err(input.error("expected a name, as in `BLOCK = 1024`"));
        }
        let name = Ident::parse_any(input)?;
        if name != "requires" && entries.iter().any(|earlier| earlier.name == name) {
            return refuse(&name, format!("`{name}` is given twice; remove one"));
        }
        let value = if input.is_empty() || input.peek(Token![,]) {
            Value::None
        } else if input.parse::<Token![=]>().is_err() {
            return Err(input.error(format!("expected `=`, as in `{name} = ..`")));
        } else if name == "configs" {
            Value::Rows(rows(input)?)
        } else {
            Value::Expr(input.parse()?)
        };
        entries.push(Entry { name, value });
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(entries)
}

fn rows(input: ParseStream<'_>) -> syn::Result<Vec<Row>> {
    let usage = "`configs` is a list of rows: `[(BM = 128, BN = 64), (BM = 64, BN = 64)]`";
    if !input.peek(token::Bracket) {
        return Err(input.error(usage));
    }
    let list;
    bracketed!(list in input);
    let mut rows = Vec::new();
    while rows.is_empty() || !list.is_empty() {
        if !list.peek(token::Paren) {
            return Err(list.error(usage));
        }
        let row;
        let parentheses = parenthesized!(row in list);
        rows.push(Row { parentheses, entries: entries(&row)? });
        if !list.is_empty() {
            list.parse::<Token![,]>()?;
        }
    }
    Ok(rows)
}
