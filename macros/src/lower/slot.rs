//! What an assignment or a `&mut` changes: a variable, or a field or an item of one.

use super::Lowerer;
use super::flow::Flow;
use super::value::{Kind, Value};
use crate::tree::*;

pub(super) struct Slot {
    site: Site,
    variable: LocalId,
    /// The position in each group on the way to it.
    path: Vec<usize>,
}

impl<'a> Lowerer<'a> {
    /// Evaluates the target's indices, once.
    pub(super) fn slot(&mut self, target: &'a Expr) -> Flow<Slot> {
        let (site, checked) = (target.site, self.frame.checked);
        let (mut slot, position) = match &target.kind {
            &ExprKind::Local(variable) => return Ok(Slot { site, variable, path: Vec::new() }),
            ExprKind::Field(base, member) => {
                (self.slot(base)?, checked.ty(base).position(member).unwrap_or(0))
            }
            ExprKind::Index(base, index) if let &Ty::Array(_, len) = checked.ty(base) => {
                let (slot, value) = (self.slot(base)?, self.expr(index)?);
                (slot, Self::item_position(index.site, &value, self.frame.count(len))?)
            }
            _ => refuse!(site, "only variables and `x[i]` can be assigned"),
        };
        slot.path.push(position);
        Ok(Slot { site, ..slot })
    }

    pub(super) fn read_slot(&self, Slot { site, variable, path }: &Slot) -> Flow<Value> {
        let whole = self.variable(*site, *variable)?;
        Ok(path.iter().fold(&whole, |group, &position| &group.items()[position]).clone())
    }

    /// `site` is that of the assignment.
    pub(super) fn write_slot(&mut self, site: Site, slot: &Slot, new: Value) -> Flow<()> {
        let id = slot.variable;
        let whole = match &slot.path[..] {
            [] => new,
            path => replaced(&self.variable(slot.site, id)?, path, new),
        };
        self.frame.assignments[id] = Some(site);
        self.set(id, whole.clone());
        if self.frame.checked.function.locals[id].is_deferred {
            self.frame.locals[id] = Value::group(Kind::Deferred, [whole]);
        }
        Ok(())
    }
}

fn replaced(group: &Value, path: &[usize], new: Value) -> Value {
    let [position, rest @ ..] = path else { return new };
    let mut items = group.items().to_vec();
    items[*position] = replaced(&items[*position], rest, new);
    Value::group(Kind::List, items)
}
