//! Patterns.

use syn::Result;
use syn::punctuated::Punctuated;

use super::Parser;
use super::ty::last_name;
use crate::tree::*;

impl Parser {
    /// Declares the names that the pattern binds.
    pub(super) fn pattern(&mut self, pattern: &syn::Pat) -> Result<Pattern> {
        let site = Site::of(pattern);
        let kind = match pattern {
            syn::Pat::Paren(inner) => return self.pattern(&inner.pat),
            syn::Pat::Wild(_) => PatternKind::Wild,
            syn::Pat::Ident(name) if name.ident == "None" => PatternKind::Option(None),
            syn::Pat::Ident(syn::PatIdent {
                by_ref: None,
                subpat: None,
                mutability,
                ident,
                ..
            }) => {
                let hidden = self.local(ident).map(|id| self.locals[id].kind);
                if matches!(hidden, Some(LocalKind::Constant | LocalKind::Count(_))) {
                    refuse!(
                        site,
                        "`{ident}` is a constant, so it cannot be a pattern; compare with `==`, or \
                         choose another name"
                    );
                }
                let kind = mutability.map_or(LocalKind::Immutable, |_| LocalKind::Mutable);
                PatternKind::Bind(self.declare(ident, kind))
            }
            syn::Pat::Tuple(tuple) => PatternKind::Tuple(self.patterns(&tuple.elems)?),
            syn::Pat::Slice(array) => PatternKind::Array(self.patterns(&array.elems)?),
            syn::Pat::TupleStruct(some)
                if last_name(&some.path) == "Some" && some.elems.len() == 1 =>
            {
                PatternKind::Option(Some(Box::new(self.pattern(&some.elems[0])?)))
            }
            syn::Pat::Struct(record) => self.braced_pattern(record)?,
            syn::Pat::TupleStruct(record) if last_name(&record.path) != "Some" => {
                self.positional_pattern(&record.path, &record.elems.iter().collect::<Vec<_>>())?
            }
            syn::Pat::Path(path)
                if self.owner(path)?.is_none() && self.inside(&path.path)?.is_some() =>
            {
                self.positional_pattern(&path.path, &[])?
            }
            syn::Pat::Lit(literal) => PatternKind::Equal(self.fixed(&literal.clone().into())?),
            syn::Pat::Path(path) => PatternKind::Equal(self.fixed(&path.clone().into())?),
            syn::Pat::Range(range) => PatternKind::Range {
                start: range.start.as_deref().map(|start| self.fixed(start)).transpose()?,
                end: range.end.as_deref().map(|end| self.fixed(end)).transpose()?,
                inclusive: matches!(range.limits, syn::RangeLimits::Closed(_)),
            },
            syn::Pat::Or(choices) => {
                let before = self.locals.len();
                let choices = self.patterns(&choices.cases)?;
                if self.locals.len() > before {
                    refuse!(
                        site,
                        "patterns joined by `|` cannot bind names; give each its own arm"
                    );
                }
                PatternKind::Or(choices)
            }
            syn::Pat::Rest(_) => refuse!(site, "`..` is not supported; write `_` for each item"),
            _ => refuse!(
                site,
                "this pattern is not supported in a kernel; use names, `_`, numbers, ranges, \
                 tuples, arrays, structs and variants"
            ),
        };
        Ok(Pattern { site, kind })
    }

    /// A pattern that may fail to match, where a name in capitals is meant as a constant.
    pub(super) fn refutable_pattern(&mut self, pattern: &syn::Pat) -> Result<Pattern> {
        let before = self.locals.len();
        let pattern = self.pattern(pattern)?;
        for Local { name, .. } in &self.locals[before..] {
            if name.to_string().starts_with(char::is_uppercase) {
                refuse!(
                    Site::of(name),
                    "`{name}` alone cannot be a pattern in a kernel; write `n if n == {name}` for a \
                     constant, or a variant with its enum's name"
                );
            }
        }
        Ok(pattern)
    }

    /// A pattern and any type after it.
    pub(super) fn typed_pattern(&mut self, pattern: &syn::Pat) -> Result<(Pattern, Option<Ty>)> {
        match pattern {
            syn::Pat::Type(typed) => Ok((self.pattern(&typed.pat)?, Some(self.ty(&typed.ty)?))),
            _ => Ok((self.pattern(pattern)?, None)),
        }
    }

    fn patterns<P>(&mut self, patterns: &Punctuated<syn::Pat, P>) -> Result<Vec<Pattern>> {
        patterns.iter().map(|pattern| self.pattern(pattern)).collect()
    }

    /// A value in a pattern.
    fn fixed(&mut self, value: &syn::Expr) -> Result<Box<Expr>> {
        let value = self.expr(value)?;
        match value.kind {
            ExprKind::Literal(Literal::Bool(_) | Literal::Int(_), _)
            | ExprKind::Associated(Elem::Known(_), Associated::Min | Associated::Max) => {
                Ok(Box::new(value))
            }
            // It may be an alias's `MAX`.
            _ if !self.wants.is_empty() => Ok(Box::new(value)),
            _ => refuse!(
                value.site,
                "a pattern's value must be an integer or `bool` literal; compare with `==` in a \
                 guard or an `if`"
            ),
        }
    }
}
