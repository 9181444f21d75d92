//! Closures are inlined where they are called, with their variables as they were when they were made.
//! rustc sees to it that a borrowed one has not changed since.

use super::flow::{Flow, Stop};
use super::value::{Kind, Value};
use super::{Frame, Lowerer};
use crate::tree::*;

impl<'a> Lowerer<'a> {
    pub(super) fn closure(&mut self, id: ClosureId) -> Value {
        self.size += self.frame.locals.len();
        self.closures.push((&self.frame.checked.function.closures[id], self.frame.copy()));
        Value::Group(Kind::Closure(self.closures.len() - 1), [].into())
    }

    pub(super) fn invoke(
        &mut self,
        site: Site,
        closure: &'a Expr,
        arguments: &'a [Expr],
    ) -> Flow<Value> {
        self.check_size(site)?;
        let Value::Group(Kind::Closure(number), _) = self.expr(closure)? else {
            return Err(Stop::End);
        };
        let arguments = self.exprs(arguments)?;
        let (closure, frame) = (self.closures[number].0, self.closures[number].1.copy());
        self.size += frame.locals.len();
        let caller = std::mem::replace(&mut self.frame, frame);
        for ((pattern, _), argument) in closure.parameters.iter().zip(&arguments) {
            self.bind(pattern, argument);
        }
        let result = self.expr(&closure.body);
        let author = std::mem::replace(&mut self.frame, caller).checked;
        if matches!(result, Err(Stop::Error(_))) && !std::ptr::eq(author, self.frame.checked) {
            self.at_fault.get_or_insert(author);
        }
        result
    }
}

impl Frame<'_> {
    /// With nothing open, since no jump leaves a closure.
    fn copy(&self) -> Self {
        Self {
            elements: self.elements.clone(),
            locals: self.locals.clone(),
            assignments: self.assignments.clone(),
            open: Vec::new(),
            ..*self
        }
    }
}
