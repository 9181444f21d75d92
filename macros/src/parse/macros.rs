//! The standard macros that a kernel may use.

use quote::ToTokens;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Result, Token};
use tile_kernel_compiler::ir::{ElementOp, Piece};

use super::ty::last_name;
use super::{Parser, bare};
use crate::tree::*;

impl Parser {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Result<Expr> {
        let name = last_name(&call.path);
        let site = Site::of(&call.path).ending(Site::at(call.delimiter.span().close()));
        let arguments = || -> Result<Vec<syn::Expr>> {
            let list = call.parse_body_with(Punctuated::<_, Token![,]>::parse_terminated)?;
            Ok(list.into_iter().collect())
        };
        let kind = match name.as_str() {
            "assert" => self.assertion(site, None, &arguments()?)?,
            "assert_eq" => self.assertion(site, Some(ElementOp::Eq), &arguments()?)?,
            "assert_ne" => self.assertion(site, Some(ElementOp::Ne), &arguments()?)?,
            "panic" | "unreachable" | "todo" | "unimplemented" => ExprKind::Assert {
                condition: None,
                message: message(&arguments()?)?.unwrap_or(format!("reached `{name}!()`")),
                at_compile_time: self.context.is_const,
            },
            "print" | "println" => self.print(&arguments()?, name == "println")?,
            "matches" => return self.matches(site, call),
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => refuse!(
                Site::of(&call.path),
                "a kernel is the same in every build profile; write `{}!`",
                name.trim_start_matches("debug_")
            ),
            "eprint" | "eprintln" | "dbg" => {
                refuse!(Site::of(&call.path), "a kernel prints only to stdout; write `println!`")
            }
            "vec" => refuse!(
                Site::of(&call.path),
                "a kernel cannot allocate; make a tile with `zeros::<T>([N])` or `full([N], value)`"
            ),
            "cfg" => refuse!(
                Site::of(&call.path),
                "a kernel cannot see `cfg!`; write `#[cfg(..)] #[tile_const] const ON: bool = true;` \
                 and its opposite in the module, or pass `cfg!(..)` as a `bool` argument"
            ),
            "column" | "concat" | "env" | "file" | "format" | "format_args" | "include"
            | "include_bytes" | "include_str" | "line" | "module_path" | "option_env"
            | "stringify" | "write" | "writeln" => refuse!(
                Site::of(&call.path),
                "`{name}!` works only on the host; compute the value there, and pass it as an \
                 argument"
            ),
            _ => refuse!(
                Site::of(&call.path),
                "`{name}!` cannot be expanded inside a kernel; write its code here, or as a \
                 `#[tile_fn]` in place of the macro"
            ),
        };
        Ok(self.node(site, kind))
    }

    fn assertion(
        &mut self,
        site: Site,
        comparison: Option<ElementOp>,
        arguments: &[syn::Expr],
    ) -> Result<ExprKind> {
        let text = |expr: &syn::Expr| expr.to_token_stream().to_string();
        let (condition, text, rest) = match (comparison, arguments) {
            (None, [condition, rest @ ..]) => (self.expr(condition)?, text(condition), rest),
            (Some(op), [left, right, rest @ ..]) => {
                let kind = ExprKind::Map(op, vec![self.expr(left)?, self.expr(right)?]);
                let text = format!("{} {} {}", text(left), op.signature().name, text(right));
                (self.node(site, kind), text, rest)
            }
            _ => refuse!(
                site,
                "this has nothing to test; write `assert!(a < b)` or `assert_eq!(a, b)`"
            ),
        };
        Ok(ExprKind::Assert {
            condition: Some(Box::new(condition)),
            message: message(rest)?.unwrap_or(text),
            at_compile_time: self.context.is_const,
        })
    }

    fn matches(&mut self, site: Site, call: &syn::Macro) -> Result<Expr> {
        let (subject, pattern, guard) = matches_arguments(call)?;
        let answer = |value: bool| {
            move |this: &mut Self| {
                Ok(this.node(site, ExprKind::Literal(Literal::Bool(value), Elem::BOOL)))
            }
        };
        self.test(site, &subject, &pattern, guard.as_ref(), [&answer(true), &answer(false)])
    }

    fn print(&mut self, arguments: &[syn::Expr], ends_line: bool) -> Result<ExprKind> {
        let (mut pieces, mut values, mut names) = (Vec::new(), Vec::new(), Vec::new());
        if let [format, arguments @ ..] = arguments {
            let format = string(format)?;
            let site = Site::of(format);
            for argument in arguments {
                let (name, value) = match argument {
                    syn::Expr::Assign(named) => {
                        (named.left.to_token_stream().to_string(), &*named.right)
                    }
                    _ => (String::new(), argument),
                };
                names.push(name);
                values.push(self.expr(value)?);
            }
            let mut unnamed = 0..;
            for (piece, name) in format_pieces(format)? {
                let position = if matches!(piece, Piece::Text(_)) {
                    usize::MAX
                } else if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
                    let position = if name.is_empty() { unnamed.next() } else { name.parse().ok() };
                    position.filter(|&position| position < arguments.len()).ok_or_else(|| {
                        site.error("this has more `{}` than there are values after it")
                    })?
                } else if let Some(position) = names.iter().position(|other| *other == name) {
                    position
                } else {
                    let Ok(mut variable) = syn::parse_str::<syn::Ident>(&name) else {
                        refuse!(
                            site,
                            "`{name}` is not a name; write `{{}}` and pass it after the text"
                        );
                    };
                    variable.set_span(format.span());
                    values.push(self.expr(&syn::parse_quote!(#variable))?);
                    values.len() - 1
                };
                pieces.push((piece, position));
            }
            if let Some(unused) = (0..values.len()).find(|&n| pieces.iter().all(|p| p.1 != n)) {
                refuse!(values[unused].site, "this is not printed; add `{{}}` for it to the text");
            }
        }
        if ends_line {
            pieces.push((Piece::Text("\n".to_owned()), usize::MAX));
        }
        Ok(ExprKind::Print(pieces, values))
    }
}

/// The subject, pattern and guard of a `matches!`.
pub(crate) fn matches_arguments(
    call: &syn::Macro,
) -> Result<(syn::Expr, syn::Pat, Option<syn::Expr>)> {
    call.parse_body_with(|input: ParseStream| {
        let subject = input.parse()?;
        input.parse::<Token![,]>()?;
        let pattern = syn::Pat::parse_multi_with_leading_vert(input)?;
        let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((subject, pattern, guard))
    })
}

fn string(expr: &syn::Expr) -> Result<&syn::LitStr> {
    match bare(expr) {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => Ok(text),
        _ => refuse!(Site::of(expr), "expected text in quotes"),
    }
}

/// The text of a fault.
fn message(arguments: &[syn::Expr]) -> Result<Option<String>> {
    let Some(format) = arguments.first().map(string).transpose()? else { return Ok(None) };
    match &format_pieces(format)?[..] {
        [] if arguments.len() == 1 => Ok(None),
        [(Piece::Text(text), _)] if arguments.len() == 1 => Ok(Some(text.clone())),
        _ => refuse!(
            Site::of(format),
            "a fault's message is fixed text; to see values, `println!` them first"
        ),
    }
}

/// Splits a format string. Each value comes with what stands before its `:`.
fn format_pieces(format: &syn::LitStr) -> Result<Vec<(Piece, String)>> {
    let (site, format) = (Site::of(format), format.value());
    let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), format.as_str());
    let text_piece =
        |text: String| (!text.is_empty()).then_some((Piece::Text(text), String::new()));
    while let Some(brace) = rest.find(['{', '}']) {
        text += &rest[..brace];
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text += &rest[..1];
            rest = &rest[2..];
            continue;
        }
        let Some((inside, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        else {
            refuse!(site, "a brace here has no partner; write `{{{{` or `}}}}` to print one");
        };
        let (name, style) = inside.split_once(':').unwrap_or((inside, ""));
        let style = style.strip_suffix('?').unwrap_or(style);
        let precision = style.strip_prefix('.').and_then(|digits| digits.parse::<u8>().ok());
        if !(style.is_empty() || style == "x" || precision.is_some()) {
            refuse!(
                site,
                "a kernel cannot print `{{:{style}}}`; use `{{}}`, `{{:.3}}` or `{{:x}}`"
            );
        }
        pieces.extend(text_piece(std::mem::take(&mut text)));
        let value =
            Piece::Value { precision: precision.map(u32::from), hex: style == "x", corner: None };
        pieces.push((value, name.trim().to_owned()));
        rest = after;
    }
    pieces.extend(text_piece(text + rest));
    Ok(pieces)
}
