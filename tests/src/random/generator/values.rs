//! The variables in scope, and operands of any type and shape that are made from them.

use super::Generator;

/// An element type, by its name.
pub(super) type Type = &'static str;

pub(super) const INTEGERS: &[Type] =
    &["i8", "u8", "i16", "u16", "i32", "i32", "u32", "i64", "u64", "isize", "usize"];
pub(super) const FLOATS: &[Type] = &["f16", "bf16", "f32", "f32", "f64"];

pub(super) fn is_integer(ty: Type) -> bool {
    INTEGERS.contains(&ty)
}

pub(super) fn is_float(ty: Type) -> bool {
    FLOATS.contains(&ty)
}

pub(super) fn len(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// A variable. A scalar's shape is empty.
#[derive(Clone, Debug)]
pub(super) struct Value {
    pub(super) name: String,
    pub(super) ty: Type,
    pub(super) shape: Vec<usize>,
    /// It holds whole numbers from −3 to 3, so that its sums and products are exact in any order.
    pub(super) is_small: bool,
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// A variable in scope.
pub(super) struct Variable {
    pub(super) value: Value,
    pub(super) is_used: bool,
    pub(super) is_mutable: bool,
}

impl Generator {
    pub(super) fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    /// Writes a `let` whose value the caller goes on to use.
    pub(super) fn bind(&mut self, text: String, ty: Type, shape: &[usize]) -> Value {
        let name = self.fresh_name();
        let pattern = match shape {
            [] => format!("(id + {}).cast::<u8>()", self.names),
            _ => format!("(arange({}) * 7 / 3 + {}).reshape({shape:?})", len(shape), self.names),
        };
        self.program.push_replaceable(
            format!("let {name} = {text};"),
            format!("let {name} = ({pattern} % 3).cast::<{ty}>();"),
        );
        Value { name, ty, shape: shape.to_vec(), is_small: false }
    }

    /// Brings a value into scope. Unless something uses it, it is stored at the end of its block.
    pub(super) fn offer(&mut self, value: Value) {
        self.scope.push(Variable { value, is_used: false, is_mutable: false });
    }

    pub(super) fn define(&mut self, text: String, ty: Type, shape: &[usize]) {
        let value = self.bind(text, ty, shape);
        self.offer(value);
    }

    /// Uses a variable that is `wanted`, preferring those that nothing has used.
    pub(super) fn find(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        let mut found: Vec<usize> =
            (0..self.scope.len()).filter(|&i| wanted(&self.scope[i].value)).collect();
        if self.dice.percent(70) && found.iter().any(|&i| !self.scope[i].is_used) {
            found.retain(|&i| !self.scope[i].is_used);
        }
        if found.is_empty() {
            return None;
        }
        let variable = &mut self.scope[self.dice.pick(&found)];
        // Some are stored all the same, as a use may hide a wrong element.
        variable.is_used |= !variable.is_mutable && self.dice.percent(85);
        Some(variable.value.clone())
    }

    pub(super) fn any_value(&mut self) -> Value {
        self.find(|_| true).unwrap_or_else(|| self.any_tile())
    }

    pub(super) fn any_tile(&mut self) -> Value {
        self.find(|value| !value.shape.is_empty()).unwrap_or_else(|| {
            let (ty, shape) = (self.any_type(), self.any_shape());
            self.load(ty, &shape, false)
        })
    }

    pub(super) fn any_type(&self) -> Type {
        self.dice.pick(&self.types)
    }

    pub(super) fn any_shape(&self) -> Vec<usize> {
        let bits = self.size_bits - self.dice.pick(&[0, 0, 0, 1, 1, 2, 3, 5]).min(self.size_bits);
        self.shape_of(1 << bits).into_iter().map(|side| self.shortened(side)).collect()
    }

    /// A shape of that many elements.
    pub(super) fn shape_of(&self, len: usize) -> Vec<usize> {
        let mut shape = vec![1; self.dice.pick(&[1, 1, 2, 2, 2, 2, 3, 3, 4])];
        let favourite = self.dice.below(shape.len());
        let mut rest = len;
        while let Some(factor) = (2..=rest).find(|&factor| rest.is_multiple_of(factor)) {
            let axis = if self.dice.percent(30) { favourite } else { self.dice.below(shape.len()) };
            shape[axis] *= factor;
            rest /= factor;
        }
        shape
    }

    pub(super) fn literal(&self, ty: Type) -> String {
        let number = match ty {
            "bool" => return self.dice.percent(50).to_string(),
            _ if is_integer(ty) && self.dice.percent(12) => {
                return format!("{ty}::{}", self.dice.pick(&["MIN", "MAX"]));
            }
            _ if is_float(ty) && self.dice.percent(8) => {
                return format!("{ty}::{}", self.dice.pick(&["NAN", "INFINITY", "NEG_INFINITY"]));
            }
            _ if ty.starts_with('u') => self.dice.pick(&["0", "1", "2", "3", "8", "31", "100"]),
            _ if ty.starts_with('i') => self.dice.pick(&["0", "1", "2", "7", "64", "-1", "-4"]),
            _ => self.dice.pick(&["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.5", "0.1", "-37.25"]),
        };
        match ty {
            "f16" | "bf16" | "f8e4m3" | "f8e5m2" => format!("({number}f32).cast::<{ty}>()"),
            _ => format!("({number}{ty})"),
        }
    }

    pub(super) fn cast(&mut self, value: Value, ty: Type) -> Value {
        if value.ty == ty {
            return value;
        }
        let is_small = value.is_small && !ty.starts_with('u');
        Value { is_small, ..self.bind(format!("{value}.cast::<{ty}>()"), ty, &value.shape) }
    }

    /// Makes a value [small](Value::is_small), in a type that is not unsigned.
    pub(super) fn tame(&mut self, value: Value, ty: Type) -> Value {
        if value.is_small {
            return self.cast(value, ty);
        }
        let text = format!("({value}.cast::<i32>() % 4).cast::<{ty}>()");
        Value { is_small: true, ..self.bind(text, ty, &value.shape) }
    }

    /// A value of just this type and shape.
    pub(super) fn exact(&mut self, ty: Type, shape: &[usize]) -> Value {
        let fits = |value: &Value| {
            value.shape == shape
                || !shape.is_empty() && !value.shape.is_empty() && len(&value.shape) == len(shape)
        };
        let found = if self.dice.percent(75) { self.find(fits) } else { None };
        let value = match found {
            Some(value) if value.shape == shape => value,
            Some(value) => self.rearranged(&value, format!("{value}.reshape({shape:?})"), shape),
            None if self.dice.percent(25) => self.index(shape),
            None if ty == "bool" => self.mask(shape),
            None => self.load(ty, shape, false),
        };
        self.cast(value, ty)
    }

    /// A value of this type that broadcasts to `shape`.
    pub(super) fn operand(&mut self, ty: Type, shape: &[usize]) -> String {
        let broadcasts = |value: &Value| {
            value.shape.len() <= shape.len()
                && (value.shape.iter().rev().zip(shape.iter().rev()))
                    .all(|(a, b)| a == b || *a == 1)
        };
        match self.dice.below(10) {
            0 | 1 => return self.literal(ty),
            2..=6 => {
                if let Some(value) = self.find(broadcasts) {
                    return self.cast(value, ty).name;
                }
            }
            _ => {}
        }
        let narrowed = self.narrowed(shape);
        self.exact(ty, &narrowed).name
    }

    /// A shape that broadcasts to `shape`.
    pub(super) fn narrowed(&self, shape: &[usize]) -> Vec<usize> {
        let first = if self.dice.percent(25) { self.dice.below(shape.len() + 1) } else { 0 };
        shape[first..].iter().map(|&side| if self.dice.percent(25) { 1 } else { side }).collect()
    }
}
