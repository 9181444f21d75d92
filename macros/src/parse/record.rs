//! The literals and patterns of structs and enums.

use std::rc::Rc;

use syn::{Ident, Member, Result};

use super::{Meaning, Parser, advice, check_attributes, is_constant_name, parent, path_text};
use crate::tree::*;

/// What a path that goes by way of a type leads to.
pub(super) enum Inside {
    /// The type is wanted.
    Pending,
    Case(Rc<Record>, usize),
    /// No variant, and so a function if anything.
    Other(Rc<Record>, Ident),
}

/// Paths.
impl Parser {
    /// Reads `Struct`, `Enum::Variant` or `Record::function`; `None` for any other path.
    pub(super) fn inside(&mut self, path: &syn::Path) -> Result<Option<Inside>> {
        let (owner, Some(last)) = (parent(path), path.segments.last()) else { return Ok(None) };
        if self.may_name_type(&owner) && self.element_named(&owner).is_none() {
            let Some(record) = self.record(&owner)? else { return Ok(Some(Inside::Pending)) };
            let Definition { is_enum, cases, .. } = &*record.definition;
            return Ok(Some(
                match cases.iter().position(|case| *is_enum && case.name == last.ident) {
                    Some(_) if !last.arguments.is_none() => {
                        refuse!(Site::of(&last.arguments), "write these after the enum's name")
                    }
                    Some(case) => Inside::Case(record, case),
                    None => Inside::Other(record, last.ident.clone()),
                },
            ));
        }
        let name = last.ident.to_string();
        let is_struct = match self.meaning(path) {
            Some(meaning) => matches!(meaning, Meaning::Type(_)),
            None => !is_constant_name(&name) && name != "Some" && name != "None",
        };
        if is_struct && self.may_name_type(path) {
            self.whole_struct(path).map(Some)
        } else {
            Ok(None)
        }
    }

    fn whole_struct(&mut self, path: &syn::Path) -> Result<Inside> {
        let Some(record) = self.record(path)? else { return Ok(Inside::Pending) };
        if let Definition { is_enum: true, cases, .. } = &*record.definition {
            let (name, first) = (path_text(path), &cases[0].name);
            refuse!(Site::of(path), "`{name}` is an enum; name a variant, as in `{name}::{first}`");
        }
        Ok(Inside::Case(record, 0))
    }

    fn record(&mut self, path: &syn::Path) -> Result<Option<Rc<Record>>> {
        match self.named_type(path)? {
            None => Ok(None),
            Some(Ty::Record(record)) => Ok(Some(record)),
            Some(_) => refuse!(
                Site::of(path),
                "`{}` is an alias of a type with no fields or functions of its own; write the value \
                 as that type's",
                path_text(path)
            ),
        }
    }

    /// The case at `path`, or `None` while its type is wanted.
    fn case(&mut self, path: &syn::Path) -> Result<Option<(Rc<Record>, usize)>> {
        match self.inside(path)?.map_or_else(|| self.whole_struct(path), Ok)? {
            Inside::Pending => Ok(None),
            Inside::Case(record, case) => Ok(Some((record, case))),
            Inside::Other(record, name) => Err(advice::unknown_variant(&record.definition, &name)),
        }
    }
}

/// Literals.
impl Parser {
    /// `Name { field: value, ..base }`.
    pub(super) fn braced_literal(&mut self, written: &syn::ExprStruct) -> Result<Expr> {
        let site = Site::of(&written.path).ending(Site::at(written.brace_token.span.close()));
        let mut items = Vec::new();
        for field in &written.fields {
            check_attributes(&field.attrs)?;
            items.push((field.member.clone(), self.expr(&field.expr)?));
        }
        let base = written.rest.as_deref().map(|base| self.expr(base)).transpose()?;
        self.literal_of(&written.path, site, items, base)
    }

    /// `Name` or `Enum::Variant`, with nothing after it.
    pub(super) fn bare_case(
        &mut self,
        path: &syn::Path,
        site: Site,
        inside: Inside,
    ) -> Result<Expr> {
        match inside {
            Inside::Other(record, name) => Err(advice::unknown_variant(&record.definition, &name)),
            Inside::Pending | Inside::Case(..) => self.literal_of(path, site, Vec::new(), None),
        }
    }

    /// `Name(a, b)`.
    pub(super) fn positional_literal(
        &mut self,
        path: &syn::Path,
        site: Site,
        values: Vec<Expr>,
    ) -> Result<Expr> {
        let items =
            values.into_iter().enumerate().map(|(at, value)| (numbered(at, value.site), value));
        self.literal_of(path, site, items.collect(), None)
    }

    fn literal_of(
        &mut self,
        path: &syn::Path,
        site: Site,
        items: Vec<(Member, Expr)>,
        base: Option<Expr>,
    ) -> Result<Expr> {
        let Some((record, case)) = self.case(path)? else { return Ok(self.pending(site)) };
        if let Some(base) = base.as_ref().filter(|_| record.definition.is_enum) {
            refuse!(base.site, "only a struct takes its other fields from `..`; write each out");
        }
        let fields = fields(path, record, case, items, base.is_some())?;
        Ok(self.node(site, ExprKind::Record(Box::new(RecordLiteral { fields, base }))))
    }
}

/// Patterns.
impl Parser {
    pub(super) fn braced_pattern(&mut self, written: &syn::PatStruct) -> Result<PatternKind> {
        let mut items = Vec::new();
        for field in &written.fields {
            check_attributes(&field.attrs)?;
            items.push((field.member.clone(), self.pattern(&field.pat)?));
        }
        let case = self.case(&written.path)?;
        pattern_of(&written.path, case, items, written.rest.is_some())
    }

    pub(super) fn positional_pattern(
        &mut self,
        path: &syn::Path,
        written: &[&syn::Pat],
    ) -> Result<PatternKind> {
        let case = self.case(path)?;
        let count = case.as_ref().map_or(0, |(record, case)| record.fields_of(*case).len());
        let rest = written.iter().position(|item| matches!(item, syn::Pat::Rest(_)));
        let mut items = Vec::new();
        for (at, item) in written.iter().enumerate().filter(|&(at, _)| Some(at) != rest) {
            let is_after_rest = rest.is_some_and(|rest| rest < at);
            let at = if is_after_rest {
                (at - 1).max((count + at).saturating_sub(written.len()))
            } else {
                at
            };
            items.push((numbered(at, Site::of(item)), self.pattern(item)?));
        }
        pattern_of(path, case, items, rest.is_some())
    }
}

fn pattern_of(
    path: &syn::Path,
    case: Option<(Rc<Record>, usize)>,
    items: Vec<(Member, Pattern)>,
    has_rest: bool,
) -> Result<PatternKind> {
    let Some((record, case)) = case else { return Ok(PatternKind::Wild) };
    Ok(PatternKind::Record(Box::new(fields(path, record, case, items, has_rest)?)))
}

fn numbered(position: usize, site: Site) -> Member {
    Member::Unnamed(syn::Index { index: position as u32, span: site.focus })
}

/// Finds each item's field, and checks that every field has one unless there is a `..`.
fn fields<T>(
    path: &syn::Path,
    record: Rc<Record>,
    case: usize,
    written: Vec<(Member, T)>,
    has_rest: bool,
) -> Result<Fields<T>> {
    let (declared, name) = (&record.definition.cases[case], path_text(path));
    let mut items: Vec<(usize, Member, T)> = Vec::new();
    for (member, item) in written {
        let Some(position) = declared.position(&member) else {
            refuse!(Site::of(&member), "{}", advice::unknown_member(&name, declared, &member));
        };
        if items.iter().any(|earlier| earlier.0 == position) {
            refuse!(Site::of(&member), "`{}` is given twice; remove one", member_name(&member));
        }
        items.push((position, member, item));
    }
    let lacking = (0..declared.members.len()).find(|&at| items.iter().all(|item| item.0 != at));
    if let Some(position) = lacking.filter(|_| !has_rest) {
        refuse!(
            Site::of(path),
            "this lacks the field `{}`; write `{}`",
            member_name(&declared.members[position]),
            advice::form(&name, declared)
        );
    }
    Ok(Fields { record, case, items })
}
