//! Structs and enums: their literals, fields and patterns, and the receivers of their methods.

use std::rc::Rc;

use syn::{Member, Result};

use super::Checker;
use super::inference::Class;
use crate::parse::{unknown_field, unknown_member};
use crate::tree::*;

impl Checker<'_> {
    /// A record as it is written, with a new variable for each type that is left out.
    pub(super) fn opened(&mut self, written: &Rc<Record>, site: Site) -> Result<Rc<Record>> {
        let arguments =
            written.arguments.iter().map(|&at| self.inference.or_fresh(at, Class::Any, site));
        let record = Record::new(written.definition.clone(), arguments.collect());
        let user = format!("`{}`", record.definition.name);
        for (&argument, bound) in record.arguments.iter().zip(&record.definition.bounds) {
            self.inference.require(site, argument, bound.domain(), &user)?;
        }
        Ok(record)
    }

    pub(super) fn record_literal(&mut self, site: Site, literal: &RecordLiteral) -> Result<Ty> {
        let Fields { record, case, items } = &literal.fields;
        let record = self.opened(record, site.narrowed())?;
        for (position, _, value) in items {
            self.expect(value, &record.fields_of(*case)[*position])?;
        }
        let ty = Ty::Record(record);
        literal.base.iter().try_for_each(|base| self.expect(base, &ty)).map(|()| ty)
    }

    pub(super) fn record_pattern(
        &mut self,
        site: Site,
        pattern: &RecordPattern,
        ty: &Ty,
    ) -> Result<()> {
        let record = self.opened(&pattern.record, site)?;
        if !self.inference.unify(&Ty::Record(record.clone()), ty) {
            let [own, found] = [&Ty::Record(record), ty].map(|ty| self.inference.describe(ty));
            refuse!(
                site,
                "this pattern is for {own}, but the value is {found}; give it the same type"
            );
        }
        let types = record.fields_of(pattern.case);
        pattern
            .items
            .iter()
            .try_for_each(|(position, _, item)| self.pattern(item, &types[*position]))
    }

    pub(super) fn field(&mut self, site: Site, base: &Expr, member: &Member) -> Result<Ty> {
        let ty = self.expr(base)?;
        if let Some(position) = ty.position(member) {
            return Ok(ty.parts()[position].clone());
        }
        let (at_name, found) = (site.narrowed(), self.inference.describe(&ty));
        match (ty.record().map(|record| &*record.definition), member) {
            (Some(Definition { is_enum: true, .. }), _) => {
                refuse!(at_name, "{found} is an enum; reach its fields with `match` or `if let`")
            }
            (Some(Definition { name, cases, .. }), _) => {
                refuse!(at_name, "{}", unknown_member(&name.to_string(), &cases[0], member))
            }
            (None, Member::Named(name)) => refuse!(at_name, "{}", unknown_field(name, &found)),
            (None, Member::Unnamed(index)) => {
                refuse!(site, "{found} has no field `{}`", index.index)
            }
        }
    }

    pub(super) fn lend(&mut self, place: &Expr, mutable: bool) -> Result<Ty> {
        let ty = self.value(place)?;
        match place.variable().map(|id| &self.function.locals[id]) {
            _ if !mutable || ty.record().is_none() => {}
            Some(Local {
                name,
                kind: LocalKind::Immutable,
                reference: None,
                is_deferred: false,
                ..
            }) => {
                refuse!(place.site, "this call changes `{name}`; declare it `mut {name}`")
            }
            Some(_) => self.check_assignable(place, false)?,
            None => {}
        }
        Ok(ty)
    }

    /// If `expr` is the receiver of a method, confirms what the parser took it for.
    pub(super) fn confirm_receiver(&mut self, expr: &Expr, ty: &Ty) -> Result<()> {
        let Some(&position) = self.receivers.get(&expr.id) else { return Ok(()) };
        let receiver = &self.function.receivers[position];
        if !receiver.was_taken_for(ty) {
            self.mistaken = ty.record().map(|record| (position, record.definition.clone()));
            let found = self.inference.describe(ty);
            refuse!(expr.site, "{found} has no method `{}`", receiver.method);
        }
        receiver.refusal.clone().map_or(Ok(()), Err)
    }
}
