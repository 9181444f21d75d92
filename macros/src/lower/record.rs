//! Structs and enums. A struct is the list of its fields. An enum is a list with an `Option` for
//! each variant, of which one is `Some`, so both flow through branches and loops as those do.

use tile_kernel_compiler::ir;

use super::Lowerer;
use super::flow::Flow;
use super::value::{Kind, Operand, Value};
use crate::tree::*;

impl<'a> Lowerer<'a> {
    pub(super) fn record_literal(
        &mut self,
        expr: &Expr,
        literal: &'a RecordLiteral,
    ) -> Flow<Value> {
        let (Fields { case, items, .. }, ty) = (&literal.fields, self.frame.checked.ty(expr));
        let record = ty.record().unwrap_or(&literal.fields.record);
        let mut given = Vec::new();
        for (position, _, value) in items {
            given.push((*position, self.expr(value)?));
        }
        let mut fields = match &literal.base {
            Some(base) => self.expr(base)?.items().to_vec(),
            None => vec![Value::unit(); given.len()],
        };
        given.into_iter().for_each(|(position, value)| fields[position] = value);
        let fields = Value::group(Kind::List, fields);
        self.size += record.fields.len();
        if !record.definition.is_enum {
            return Ok(fields);
        }
        let cases = (0..record.definition.cases.len()).map(|other| match other == *case {
            true => Value::group(Kind::Option, [Operand::TRUE.into(), fields.clone()]),
            false => self.absent_case(record, other),
        });
        Ok(Value::group(Kind::List, cases))
    }

    /// Gives a struct's values the names of its fields, for readers of the CUDA C.
    pub(super) fn name_fields(&mut self, record: &Record, value: &Value) {
        for (member, field) in record.definition.cases[0].members.iter().zip(value.items()) {
            if let (syn::Member::Named(_), &Value::One(Operand::Ir(field))) = (member, field) {
                self.ir.name(field, &member_name(member));
            }
        }
    }

    fn absent_case(&mut self, record: &Record, case: usize) -> Value {
        let payload = self.all_zeroed(record.fields_of(case));
        Value::group(Kind::Option, std::iter::once(Operand::FALSE.into()).chain(payload))
    }

    /// A value of a type that is all scalars.
    pub(super) fn zeroed(&mut self, ty: &Ty) -> Option<Value> {
        Some(match ty {
            &Ty::Scalar(element) => self.zero(self.frame.element(element)).into(),
            Ty::Array(item, len) => {
                Value::group(Kind::List, vec![self.zeroed(item)?; self.frame.count(*len)])
            }
            Ty::Option(payload) => {
                Value::group(Kind::Option, [Operand::FALSE.into(), self.zeroed(payload)?])
            }
            Ty::Record(record) if record.definition.is_enum => {
                let cases = 0..record.definition.cases.len();
                Value::group(Kind::List, cases.map(|case| self.absent_case(record, case)))
            }
            Ty::Tuple(_) | Ty::Record(_) => self.all_zeroed(ty.parts())?,
            Ty::Tile(_) | Ty::View { .. } | Ty::Place { .. } | Ty::Shape => return None,
            Ty::Fn(_) | Ty::Never | Ty::Variable(_) => return None,
        })
    }

    fn all_zeroed(&mut self, types: &[Ty]) -> Option<Value> {
        let items = types.iter().map(|ty| self.zeroed(ty)).collect::<Option<Vec<_>>>()?;
        Some(Value::group(Kind::List, items))
    }

    /// A kernel's parameter, from the next arguments. One that holds a record is spread over
    /// several, in the order of `host::spread`.
    pub(super) fn parameter(
        &mut self,
        ty: &Ty,
        arguments: &mut dyn Iterator<Item = (usize, &ir::Argument)>,
    ) -> Value {
        let mut values = arguments.map(|(position, argument)| self.argument(position, argument));
        let mut next = || values.next().unwrap_or_else(Value::unit);
        if ty.has_record() { gather(ty, &mut next) } else { next() }
    }
}

fn gather(ty: &Ty, next: &mut dyn FnMut() -> Value) -> Value {
    let all = |types: &[Ty], next: &mut dyn FnMut() -> Value| {
        Value::group(Kind::List, types.iter().map(|ty| gather(ty, next)))
    };
    match ty {
        Ty::Array(item, Count::Known(len)) => all(&vec![Ty::clone(item); *len], next),
        Ty::Option(payload) => Value::group(Kind::Option, [next(), gather(payload, next)]),
        Ty::Record(record) if record.definition.is_enum => {
            let case =
                |case| Value::group(Kind::Option, [next(), all(record.fields_of(case), next)]);
            Value::group(Kind::List, (0..record.definition.cases.len()).map(case))
        }
        Ty::Tuple(_) | Ty::Record(_) => all(ty.parts(), next),
        _ => next(),
    }
}

/// Whether `value` is of the pattern's case, and the fields of that case if it can be.
pub(super) fn opened<'v>(
    pattern: &RecordPattern,
    value: &'v Value,
) -> (Operand, Option<&'v Value>) {
    if !pattern.record.definition.is_enum {
        return (Operand::TRUE, Some(value));
    }
    let parts = value.items()[pattern.case].items();
    (parts[0].operand(), parts.get(1))
}
