//! Blocks, patterns, `match` and `for`.

use tile_kernel_compiler::ir::{Element, ElementOp, Fault};

use super::Lowerer;
use super::flow::{Body, Destination, Flow, Merge, Stop};
use super::record::opened;
use super::value::{Kind, Operand, Value};
use crate::tree::*;

/// Blocks and patterns.
impl<'a> Lowerer<'a> {
    pub(super) fn block(&mut self, site: Site, block: &'a Block) -> Flow<Value> {
        let contents = |this: &mut Self| {
            for statement in &block.statements {
                match statement {
                    Statement::Let(binding) => this.binding(binding)?,
                    Statement::Declare(declared) => this.frame.locals[declared.locals.clone()]
                        .fill(Value::Group(Kind::Deferred, [].into())),
                    Statement::Expr(expr) => drop(this.expr(expr)?),
                }
            }
            block.tail.as_ref().map_or(Ok(Value::unit()), |tail| this.expr(tail))
        };
        match &block.label {
            Some((target, assigned)) => {
                self.scope_if_used(Destination::Break(*target), Merge { site, assigned }, &contents)
            }
            None => contents(self),
        }
    }

    pub(super) fn scope_if_used(
        &mut self,
        to: Destination,
        merge: Merge<'a>,
        body: Body<'a, '_>,
    ) -> Flow<Value> {
        let targets = &self.frame.checked.function.targets;
        let is_used = match to {
            Destination::Break(target) => targets[target].is_broken,
            Destination::Continue(target) => targets[target].is_continued,
        };
        if is_used { self.scope(to, merge, body) } else { body(self) }
    }

    fn binding(&mut self, Let { pattern, value: written, otherwise, .. }: &'a Let) -> Flow<()> {
        let value = self.expr(written)?;
        if let PatternKind::Bind(id) = pattern.kind
            && self.frame.checked.function.locals[id].kind == LocalKind::Constant
        {
            self.check_constant(written.site, &value)?;
        }
        let matches = self.matches(pattern, &value)?;
        if let Some((otherwise, assigned)) = otherwise {
            let merge = Merge { site: pattern.site, assigned };
            self.branch(matches, merge, [&|_| Ok(Value::unit()), &|this| this.expr(otherwise)])?;
        } else if matches == Operand::FALSE {
            refuse!(pattern.site, "this pattern does not match; write `if let`, or add an `else`");
        }
        self.bind(pattern, &value);
        Ok(())
    }

    /// Floats are left to the back end, since no shape or branch can depend on them here.
    pub(super) fn check_constant(&self, site: Site, value: &Value) -> Flow<()> {
        let is_late = |operand: &Operand| {
            let element = self.ty(*operand).element;
            matches!(operand, Operand::Ir(_)) && element.is_int_or_bool()
        };
        if value.operands().iter().any(is_late) {
            refuse!(site, "this is not known at compile time; use `let`, or an ordinary argument");
        }
        Ok(())
    }

    pub(super) fn set(&mut self, id: LocalId, value: Value) {
        if let Value::One(Operand::Ir(operand)) = value {
            self.ir.name(operand, &self.frame.checked.function.locals[id].text);
        } else if let Some(record) = self.frame.checked.locals[id].record() {
            self.name_fields(record, &value);
        }
        self.frame.locals[id] = value;
    }

    pub(super) fn bind(&mut self, pattern: &Pattern, value: &Value) {
        match &pattern.kind {
            &PatternKind::Bind(id) => self.set(id, value.clone()),
            PatternKind::Tuple(items) | PatternKind::Array(items) => {
                items.iter().zip(value.items()).for_each(|(item, value)| self.bind(item, value));
            }
            PatternKind::Option(Some(item)) => {
                value.items().iter().skip(1).for_each(|payload| self.bind(item, payload));
            }
            PatternKind::Record(record) => {
                if let (_, Some(fields)) = opened(record, value) {
                    record
                        .items
                        .iter()
                        .for_each(|(at, _, item)| self.bind(item, &fields.items()[*at]));
                }
            }
            _ => {}
        }
    }

    fn matches(&mut self, pattern: &'a Pattern, value: &Value) -> Flow<Operand> {
        let mut tests = Vec::new();
        match &pattern.kind {
            PatternKind::Wild | PatternKind::Bind(_) => {}
            PatternKind::Tuple(items) | PatternKind::Array(items) => {
                for (item, value) in items.iter().zip(value.items()) {
                    tests.push(self.matches(item, value)?);
                }
            }
            PatternKind::Option(None) => {
                tests.push(self.map(ElementOp::Not, &[value.items()[0].operand()]))
            }
            PatternKind::Option(Some(item)) => match value.items() {
                [is_some, payload] => {
                    tests.extend([is_some.operand(), self.matches(item, payload)?])
                }
                _ => tests.push(Operand::FALSE),
            },
            PatternKind::Record(record) => match opened(record, value) {
                (is_case, Some(fields)) => {
                    tests.push(is_case);
                    for (position, _, item) in &record.items {
                        tests.push(self.matches(item, &fields.items()[*position])?);
                    }
                }
                (_, None) => tests.push(Operand::FALSE),
            },
            PatternKind::Equal(other) => tests.push(self.compare(value, ElementOp::Eq, other)?),
            PatternKind::Range { start, end, inclusive } => {
                let below = if *inclusive { ElementOp::Le } else { ElementOp::Lt };
                for (op, bound) in [(ElementOp::Ge, start), (below, end)] {
                    tests.extend(
                        bound.as_ref().map(|bound| self.compare(value, op, bound)).transpose()?,
                    );
                }
            }
            PatternKind::Or(choices) => {
                let mut any = Operand::FALSE;
                for choice in choices {
                    let test = self.matches(choice, value)?;
                    any = self.logical(ElementOp::Or, any, test);
                }
                tests.push(any);
            }
        }
        Ok(tests
            .into_iter()
            .fold(Operand::TRUE, |all, test| self.logical(ElementOp::And, all, test)))
    }

    fn compare(&mut self, value: &Value, op: ElementOp, other: &'a Expr) -> Flow<Operand> {
        let other = self.operand(other)?;
        Ok(self.map(op, &[value.operand(), other]))
    }

    /// rustc checks that the arms cover every value, so the last needs no test.
    pub(super) fn arms(&mut self, subject: &Value, arms: &'a [Arm], merge: Merge) -> Flow<Value> {
        let [arm, rest @ ..] = arms else { return Err(Stop::End) };
        let mut matches = self.matches(&arm.pattern, subject)?;
        self.bind(&arm.pattern, subject);
        if let Some(guard) = &arm.guard {
            let fails = |_: &mut Self| Ok(Operand::FALSE.into());
            matches = self.branch(matches, merge, [&|this| this.expr(guard), &fails])?.operand();
        } else if rest.is_empty() && matches != Operand::FALSE {
            matches = Operand::TRUE;
        }
        self.deeper(arm.pattern.site, |this| {
            this.branch(
                matches,
                merge,
                [&|this| this.expr(&arm.body), &|this| this.arms(subject, rest, merge)],
            )
        })
    }
}

/// A range as `count` numbers from `first`, `step` apart, in wrapping `u64` arithmetic.
#[derive(Clone, Copy)]
struct Progression {
    first: Operand,
    step: Operand,
    count: Operand,
    direction: ElementOp,
    element: Element,
}

/// `for` loops.
impl<'a> Lowerer<'a> {
    pub(super) fn for_loop(&mut self, expr: &'a Expr, repeat: &'a For) -> Flow<Value> {
        let merge = Merge { site: expr.site, assigned: &repeat.assigned };
        let range = match &repeat.source {
            Source::Range(range) => range,
            Source::Array(array) => {
                let array = self.expr(array)?;
                let items = array.items();
                return self.unroll(repeat, merge, items.len(), &|_, index| items[index].clone());
            }
        };
        let (start, end) = (self.operand(&range.start)?, self.operand(&range.end)?);
        let step = self.step(range.step.as_ref())?;
        self.locate(expr);
        let element = self.ty(start).element;
        let iteration = |this: &mut Self, item: Operand| {
            this.bind(&repeat.pattern, &item.into());
            this.expr(&repeat.body)
        };
        if !(repeat.unroll || element.is_signed() || range.inclusive)
            && range.order == Order::Forward
        {
            let bounds = [self.cast(start, Element::U64), self.cast(end, Element::U64), step];
            return self.repeat(repeat.target, Some(bounds), merge, &|this, counter| {
                let item = this.cast(Operand::Ir(counter[0]), element);
                iteration(this, item)
            });
        }
        let numbers = self.progression(range, [start, end, step]);
        if !repeat.unroll {
            let bounds = [Operand::usize(0), numbers.count, Operand::usize(1)];
            return self.repeat(repeat.target, Some(bounds), merge, &|this, counter| {
                let item = this.nth(numbers, Operand::Ir(counter[0]));
                let item = this.between(item, [start, end]);
                iteration(this, item)
            });
        }
        let Operand::Constant(_, count) = numbers.count else {
            refuse!(
                range.start.site.ending(range.end.site),
                "an unrolled loop's range must be known at compile time; use constants, or remove `#[unroll]`"
            );
        };
        self.unroll(repeat, merge, count as usize, &|this, index| {
            this.nth(numbers, Operand::usize(index)).into()
        })
    }

    fn step(&mut self, written: Option<&'a Expr>) -> Flow<Operand> {
        let Some(written) = written else { return Ok(Operand::usize(1)) };
        let step = self.operand(written)?;
        if step == Operand::usize(0) {
            refuse!(
                written.site,
                "this step is 0, so the loop would never end; make it at least 1"
            );
        }
        self.locate(written);
        let moves = self.map(ElementOp::Ne, &[step, Operand::usize(0)]);
        self.assert(moves, Fault::Assertion(ZERO_STEP.to_owned()));
        Ok(step)
    }

    fn progression(&mut self, range: &Range, [start, end, step]: [Operand; 3]) -> Progression {
        use ElementOp::*;
        let (element, one) = (self.ty(start).element, Operand::usize(1));
        let is_filled = self.map(if range.inclusive { Le } else { Lt }, &[start, end]);
        let [start, end] = [start, end].map(|bound| self.cast(bound, Element::U64));
        let last = if range.inclusive { end } else { self.map(Sub, &[end, one]) };
        let span = self.map(Sub, &[last, start]);
        let steps = self.map(Div, &[span, step]);
        let count = self.map(SaturatingAdd, &[steps, one]);
        let count = self.map(Select, &[is_filled, count, Operand::usize(0)]);
        let upwards = Progression { first: start, step, count, direction: Add, element };
        match range.order {
            Order::Forward => upwards,
            Order::FromEnd => Progression { first: last, direction: Sub, ..upwards },
            Order::ToStart => {
                let first = self.nth(Progression { element: Element::U64, ..upwards }, steps);
                Progression { first, direction: Sub, ..upwards }
            }
        }
    }

    fn nth(&mut self, numbers: Progression, index: Operand) -> Operand {
        let offset = self.map(ElementOp::Mul, &[index, numbers.step]);
        let number = self.map(numbers.direction, &[numbers.first, offset]);
        self.cast(number, numbers.element)
    }

    fn unroll(
        &mut self,
        repeat: &'a For,
        merge: Merge<'a>,
        count: usize,
        item: &dyn Fn(&mut Self, usize) -> Value,
    ) -> Flow<Value> {
        self.scope_if_used(Destination::Break(repeat.target), merge, &|this| {
            for index in 0..count {
                this.check_size(merge.site)?;
                let item = item(this, index);
                this.bind(&repeat.pattern, &item);
                let next = Destination::Continue(repeat.target);
                this.scope_if_used(next, merge, &|this| this.expr(&repeat.body))?;
            }
            Ok(Value::unit())
        })
    }
}
