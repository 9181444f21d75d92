//! What an attempt to lower a kernel has learnt for the next.
//!
//! The state of a loop or a scope takes its form from the first value to reach it. A later one may
//! need more: a view of another argument, or a tile where the first had `None`. Lowering then notes
//! that, and starts again.

use std::collections::BTreeMap;

use tile_kernel_compiler::ir;

use super::Lowerer;
use super::choice::Pools;
use super::value::{Kind, Operand, Value};

pub(super) struct Hindsight {
    pub(super) pools: Pools,
    /// By the order in which the destinations of jumps are opened.
    forms: BTreeMap<usize, Form>,
}

pub(super) enum Lesson {
    /// The views of these pools meet.
    Rivals([usize; 2]),
    /// The state of the destination with this number has these payloads.
    Payloads(usize, Form),
}

/// A [`Value`] with only the types of its operands, which outlast an attempt.
pub(super) enum Form {
    One(ir::Type),
    Group(Kind, Vec<Form>),
}

impl Hindsight {
    pub(super) fn new(arguments: usize) -> Self {
        Self { pools: Pools::new(arguments), forms: BTreeMap::new() }
    }

    pub(super) fn learn(&mut self, lesson: Lesson) {
        match lesson {
            // A view's form names its pool.
            Lesson::Rivals(pair) => {
                self.pools.join(pair);
                self.forms.clear();
            }
            // Arms that need the payloads are lowered from now on, which renumbers what follows.
            Lesson::Payloads(number, form) => {
                self.forms.split_off(&number);
                self.forms.insert(number, form);
            }
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn form(&self, value: &Value) -> Form {
        match value {
            Value::One(operand) => Form::One(self.ty(*operand)),
            Value::Group(kind, items) => {
                Form::Group(*kind, items.iter().map(|item| self.form(item)).collect())
            }
        }
    }

    /// The first state of the destination with this number, with zeros for the payloads to come.
    pub(super) fn foreseen(&mut self, number: usize, state: Value) -> Value {
        match self.hindsight.forms.get(&number) {
            Some(form) => self.padded(&state, form),
            None => state,
        }
    }

    fn padded(&mut self, value: &Value, form: &Form) -> Value {
        match (value, form) {
            (Value::Group(kind, items), Form::Group(other, forms)) if kind == other => {
                let mut items = items.to_vec();
                for (position, form) in forms.iter().enumerate() {
                    match items.get_mut(position) {
                        Some(item) => *item = self.padded(item, form),
                        None if *kind == Kind::Option => items.push(self.zeros(form)),
                        None => {}
                    }
                }
                Value::group(*kind, items)
            }
            _ => value.clone(),
        }
    }

    fn zeros(&mut self, form: &Form) -> Value {
        match form {
            Form::One(ty) => {
                let zero = self.emit(Operand::Constant(ty.element, 0));
                self.ir.broadcast(zero, ty.shape).into()
            }
            Form::Group(kind, forms) => {
                Value::group(*kind, forms.iter().map(|form| self.zeros(form)))
            }
        }
    }
}
