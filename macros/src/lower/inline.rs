//! Calls of helpers and of records' functions, which are inlined.

use super::flow::{Destination, Flow, Merge, Stop};
use super::slot::Slot;
use super::value::{Operand, Value};
use super::{Frame, Lowerer};
use crate::check::Instance;
use crate::tree::*;

impl<'a> Lowerer<'a> {
    pub(super) fn call(&mut self, expr: &Expr, call: &'a Call) -> Flow<Value> {
        self.check_size(expr.site)?;
        let frame = self.frame_for(expr, call)?;
        let (arguments, lent) = self.lend(&call.arguments)?;
        let callee = &frame.checked.function;
        let caller = std::mem::replace(&mut self.frame, frame);
        for ((pattern, _), argument) in callee.parameters.iter().zip(&arguments) {
            self.bind(pattern, argument);
        }
        let merge = Merge { site: Site::at(callee.name.span()), assigned: &callee.lent };
        let result =
            self.scope_if_used(Destination::Break(BODY), merge, &|this| this.expr(&callee.body));
        let callee = std::mem::replace(&mut self.frame, caller);
        match result {
            Err(Stop::Error(error)) => Err(self.blame_call(error, call, &callee).into()),
            Err(stop) => Err(stop),
            Ok(value) => {
                for (slot, &id) in lent.iter().zip(&callee.checked.function.lent) {
                    if let Some(slot) = slot {
                        self.write_slot(expr.site, slot, callee.locals[id].clone())?;
                    }
                }
                Ok(value)
            }
        }
    }

    /// The arguments, and where each `&mut` one goes back to, unless it is a temporary. rustc sees
    /// to it that nothing else reads a slot during the call.
    fn lend(&mut self, written: &'a [Expr]) -> Flow<(Vec<Value>, Vec<Option<Slot>>)> {
        let (mut arguments, mut lent) = (Vec::new(), Vec::new());
        for argument in written {
            let mut slot = None;
            if let ExprKind::Lend { place, mutable: true } = &argument.kind {
                lent.push(place.variable().map(|_| self.slot(place)).transpose()?);
                slot = lent.last().and_then(Option::as_ref);
            }
            arguments.push(match slot {
                Some(slot) => self.read_slot(slot)?,
                None => self.expr(argument)?,
            });
        }
        Ok((arguments, lent))
    }

    fn frame_for(&mut self, expr: &Expr, call: &'a Call) -> Flow<Frame<'a>> {
        let caller = self.frame.checked;
        let mut frame = Frame::new(self.program, &caller.callees[call.callee]);
        self.size += frame.locals.len();
        let generics = frame.checked.function.generics.iter().zip(&caller.instances[&expr.id]);
        for (position, (generic, instance)) in generics.enumerate() {
            match (generic.kind, *instance, call.generics.get(position)) {
                (_, Instance::Type(element), _) => {
                    frame.elements[position] = self.frame.element(element)
                }
                (GenericKind::Count(local), Instance::Count(count), _) => {
                    frame.locals[local] = Operand::usize(self.frame.count(count)).into();
                }
                (GenericKind::Value(local, _), _, Some(GenericArgument::Value(value))) => {
                    frame.locals[local] = self.expr(value)?;
                    self.check_constant(value.site, &frame.locals[local])?;
                }
                _ => {}
            }
        }
        Ok(frame)
    }

    /// Leads from a mistake in a helper to the kernel's call. Another crate's helper is not the
    /// user's to change, so there the call takes the blame.
    fn blame_call(&mut self, error: syn::Error, call: &Call, callee: &Frame) -> syn::Error {
        let caller = self.frame.checked;
        if let Some(author) = self.at_fault {
            self.at_fault = Some(author).filter(|&author| !std::ptr::eq(author, caller));
            return error;
        }
        let name = &caller.function.callees[call.callee].name;
        let site = Site::of(&call.path);
        if self.program.origin(callee.checked).package != self.program.origin(caller).package {
            return site.error(format_args!("in `{name}`: {error}"));
        } else if caller.function.role != Role::Kernel {
            return error;
        }
        let line = crate::program::line_of(site.focus);
        Site::of(&error.to_compile_error())
            .error(format_args!("{error} (in the kernel's call of `{name}` on line {line})"))
    }
}
