//! Calls: helpers are inlined, and built-in functions and methods become operations.

use tile_kernel_compiler::ir::{Element, ElementOp, Fault, Precision};

use super::flow::{Destination, Flow, Merge, Stop};
use super::value::{Kind, Operand, Value};
use super::{Frame, Lowerer, constant};
use crate::check::Instance;
use crate::tree::*;

impl<'a> Lowerer<'a> {
    pub(super) fn call(&mut self, expr: &Expr, call: &'a Call) -> Flow<Value> {
        self.check_size(expr.site)?;
        let frame = self.frame_for(expr, call)?;
        let arguments = self.exprs(&call.arguments)?;
        let callee = &frame.checked.function;
        let caller = std::mem::replace(&mut self.frame, frame);
        for ((pattern, _), argument) in callee.parameters.iter().zip(&arguments) {
            self.bind(pattern, argument);
        }
        let merge = Merge { site: Site::at(callee.name.span()), assigned: &[] };
        let result =
            self.scope_if_used(Destination::Break(BODY), merge, &|this| this.expr(&callee.body));
        let callee = std::mem::replace(&mut self.frame, caller);
        match result {
            Err(Stop::Error(error)) => Err(self.blame_call(error, call, &callee).into()),
            result => result,
        }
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

    pub(super) fn builtin(
        &mut self,
        expr: &Expr,
        function: Builtin,
        written: &'a [Expr],
    ) -> Flow<Value> {
        let (arguments, first) = (self.exprs(written)?, written[0].site);
        Ok(match function {
            Builtin::ProgramId => {
                self.ir.program_id(Self::axis(first, &arguments[0], 3, "the grid")?).into()
            }
            Builtin::NumPrograms => {
                self.ir.num_programs(Self::axis(first, &arguments[0], 3, "the grid")?).into()
            }
            Builtin::Arange => self.ir.arange(Self::shape(&written[0], &arguments[0])?).into(),
            Builtin::Zeros | Builtin::Full => {
                let shape = Self::shape(&written[0], &arguments[0])?;
                let zero = Operand::Constant(self.frame.element_of(expr), 0);
                let value = self.emit(arguments.get(1).map_or(zero, Value::operand));
                self.ir.broadcast(value, shape).into()
            }
            Builtin::Dot | Builtin::DotTf32 | Builtin::DotFastAccum => {
                let factors = [&arguments[0], &arguments[1]].map(Value::operand);
                let precision = match function {
                    Builtin::DotTf32 => Precision::Tf32,
                    Builtin::DotFastAccum => Precision::FastAccum,
                    _ => Precision::Full,
                };
                self.dot(expr, factors, precision)?.into()
            }
        })
    }

    pub(super) fn method(&mut self, expr: &Expr, call: &'a MethodCall) -> Flow<Value> {
        let receiver = self.expr(&call.receiver)?;
        let arguments = self.exprs(&call.arguments)?;
        self.apply_method(expr, call, &receiver, &arguments)
    }

    fn apply_method(
        &mut self,
        expr: &Expr,
        call: &MethodCall,
        receiver: &Value,
        arguments: &[Value],
    ) -> Flow<Value> {
        let site = expr.site.narrowed();
        match (call.method, receiver) {
            (Method::Cast, _) => {
                Ok(self.cast(receiver.operand(), self.frame.element_of(expr)).into())
            }
            (Method::BitCast, _) => {
                self.bit_cast(site, receiver.operand(), self.frame.element_of(expr))
            }
            (_, Value::One(tile)) => {
                let tile = self.emit(*tile);
                self.tile_method(site, call, tile, arguments)
            }
            (_, Value::Group(Kind::View(_), _)) => {
                self.view_method(site, call, receiver, arguments)
            }
            (_, Value::Group(Kind::Place(..), _)) => {
                self.place_method(site, call, receiver, arguments)
            }
            (_, Value::Group(Kind::List | Kind::Deferred | Kind::Closure(_), items)) => {
                Ok(Operand::usize(items.len()).into())
            }
            (_, Value::Group(Kind::Option, parts)) => {
                self.option_method(site, call.method, parts, arguments)
            }
        }
    }

    fn bit_cast(&mut self, site: Site, operand: Operand, to: Element) -> Flow<Value> {
        let from = self.ty(operand).element;
        if from.bytes() != to.bytes() || from == Element::Bool || to == Element::Bool {
            refuse!(
                site,
                "`{}` and `{}` have different numbers of bits; choose a type of the same size, or \
                 convert the value with `cast`",
                from.name(),
                to.name()
            );
        }
        Ok(match operand {
            Operand::Constant(_, value) if to.is_int() => constant::wrapped(to, value).into(),
            _ => {
                let value = self.emit(operand);
                self.ir.bit_cast(value, to).into()
            }
        })
    }

    fn option_method(
        &mut self,
        site: Site,
        method: Method,
        parts: &[Value],
        arguments: &[Value],
    ) -> Flow<Value> {
        let is_some = parts[0].operand();
        let payload = |_: &mut Self| parts.get(1).cloned().ok_or(Stop::End);
        match method {
            Method::IsSome => Ok(is_some.into()),
            Method::IsNone => Ok(self.map(ElementOp::Not, &[is_some]).into()),
            Method::UnwrapOr => {
                let merge = Merge { site, assigned: &[] };
                self.branch(is_some, merge, [&payload, &|_| Ok(arguments[0].clone())])
            }
            _ => {
                self.assert(is_some, Fault::Assertion(UNWRAPPED_NONE.to_owned()));
                payload(self)
            }
        }
    }

    pub(super) fn ptx(&mut self, expr: &Expr, ptx: &'a Ptx) -> Flow<Value> {
        let operands = self.expr(&ptx.receiver)?.operands();
        self.common_shape(ptx.receiver.site, &operands)?;
        let result = self.frame.element_of(expr);
        let mut elements = operands.iter().map(|&operand| self.ty(operand).element).chain([result]);
        if let Some(narrow) = elements.find(|element| element.bytes() == 1) {
            refuse!(
                expr.site.narrowed(),
                "PTX has no registers for `{}`; cast to a wider type",
                narrow.name()
            );
        }
        let text = ptx.text.value();
        for after in text.replace("%%", "").split('%').skip(1) {
            let digits = after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            if !digits.is_empty() && !digits.parse().is_ok_and(|n: usize| n <= operands.len()) {
                refuse!(
                    Site::of(&ptx.text),
                    "there is no `%{digits}`; `%0` is the result, and the last tile is `%{}`",
                    operands.len()
                );
            }
        }
        let operands: Vec<_> = operands.into_iter().map(|operand| self.emit(operand)).collect();
        Ok(self.ir.inline_ptx(&text, &operands, result).into())
    }
}
