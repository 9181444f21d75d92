//! Built-in functions and methods, which become operations.

use tile_kernel_compiler::ir::{Element, ElementOp, Fault, Precision};

use super::flow::{Flow, Merge, Stop};
use super::value::{Kind, Operand, Value};
use super::{Lowerer, constant};
use crate::tree::*;

impl<'a> Lowerer<'a> {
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
