//! Offsets, index tiles and masks: what the compiler reasons about most.

use super::Generator;
use super::values::{INTEGERS, Type, Value, is_integer, len};

impl Generator {
    /// A `usize` scalar, which is often aligned, mostly small, and sometimes negative or huge.
    pub(super) fn offset(&mut self) -> String {
        let factor = self.dice.pick(&[1, 2, 3, 4, 8, 8, 16]);
        if !self.counters.is_empty() && self.dice.percent(45) {
            return format!("({} * {factor})", self.dice.pick(&self.counters));
        }
        match self.dice.below(20) {
            0..=5 => "0usize".to_owned(),
            6 | 7 => format!("{factor}usize"),
            8..=10 => format!("(id * {factor})"),
            11 => "m".to_owned(),
            12 => format!("(m / {factor} * {factor})"),
            13 => format!("(m % {factor})"),
            14 | 15 => format!("(n * {factor} - {})", self.dice.pick(&[1, 4, 8, 16])),
            16 => "(w as usize)".to_owned(),
            17 => format!("(w as usize * {factor} + n)"),
            _ => match self.find(|value| value.shape.is_empty() && is_integer(value.ty)) {
                Some(value) => format!("({value}.cast::<usize>() % 8 * {factor})"),
                None => "optional.unwrap_or(4)".to_owned(),
            },
        }
    }

    /// `arange` along one axis of `shape`.
    pub(super) fn coordinate(&self, shape: &[usize], axis: usize) -> String {
        let mut text = format!("arange({})", shape[axis]);
        if self.dice.percent(20) {
            return format!("{text}.reshape({:?})", along(shape, axis));
        }
        (0..axis).for_each(|_| text += ".insert_axis(0)");
        (axis + 1..shape.len()).for_each(|after| text += &format!(".insert_axis({after})"));
        text
    }

    /// An integer tile that varies along one axis.
    pub(super) fn axis_index(&mut self, shape: &[usize], axis: usize) -> Value {
        self.perturbed(self.coordinate(shape, axis), &along(shape, axis))
    }

    /// An integer value that varies along every axis.
    pub(super) fn index(&mut self, shape: &[usize]) -> Value {
        let text = if shape.is_empty() { self.offset() } else { self.flat_index(shape) };
        self.perturbed(text, shape)
    }

    /// A `usize` tile whose elements all differ.
    pub(super) fn flat_index(&mut self, shape: &[usize]) -> String {
        if self.dice.percent(25) {
            return format!("arange({}).reshape({shape:?})", len(shape));
        }
        let mut axes: Vec<usize> = (0..shape.len()).rev().collect();
        if self.dice.percent(25) {
            axes = self.dice.permutation(shape.len());
        }
        let (mut terms, mut stride, mut gap) = (Vec::new(), 1, "");
        for axis in axes {
            terms.push(format!("{} * ({stride}{gap})", self.coordinate(shape, axis)));
            stride *= shape[axis];
            // Only the outermost stride is widened, so the others cannot reach it.
            if terms.len() + 1 == shape.len() {
                gap = self.dice.pick(&["", "", " + 1", " + 8", " + n", " + n * 4"]);
            }
        }
        format!("({})", terms.join(" + "))
    }

    /// Does a little arithmetic on a `usize` value, in any integer types.
    fn perturbed(&mut self, mut text: String, shape: &[usize]) -> Value {
        let mut ty: Type = "usize";
        for _ in 0..self.dice.pick(&[0, 1, 1, 1, 2, 2, 3, 4]) {
            let constant = self.dice.pick(&[1, 2, 2, 3, 4, 5, 7, 8, 16, 32, 100]);
            let offset = self.offset();
            let offset = if ty == "usize" { offset } else { format!("({offset} as {ty})") };
            text = match self.dice.below(20) {
                0..=5 => format!("({text} + {offset})"),
                6 => format!("({text} - {offset})"),
                7 => format!("({offset} + {constant} - {text})"),
                8 => format!("({text} * {})", self.dice.pick(&[offset, constant.to_string()])),
                9..=12 => {
                    format!("({text} {} {constant})", self.dice.pick(&["/", "%", "&", "^", "|"]))
                }
                13 => format!("({text} {} {})", self.dice.pick(&["<<", ">>"]), constant % 33),
                14 => format!("({text} / {constant} * {constant})"),
                15 => format!("{text}.{}({offset})", self.dice.pick(&["min", "max"])),
                16 => format!("({text} {} ({offset} | 1))", self.dice.pick(&["/", "%"])),
                _ => {
                    ty = if self.dice.percent(50) { "i32" } else { self.dice.pick(INTEGERS) };
                    format!("{text}.cast::<{ty}>()")
                }
            };
        }
        self.bind(text, ty, shape)
    }

    /// Compares indices with a bound or with each other.
    pub(super) fn mask(&mut self, shape: &[usize]) -> Value {
        let comparison = self.dice.pick(&["<", "<", "<", "<=", "<=", ">", ">=", "==", "!=", "!="]);
        if shape.is_empty() {
            let text = format!("{} {comparison} {}", self.offset(), self.offset());
            return self.bind(text, "bool", shape);
        }
        let axis = (0..2).map(|_| self.dice.below(shape.len())).max_by_key(|&axis| shape[axis]);
        let axis = axis.unwrap_or(0);
        let left = self.axis_index(shape, axis);
        let right = match self.dice.below(4) {
            0 => self.axis_index(shape, self.dice.below(shape.len())).name,
            1 => format!("{}usize", shape[axis] - self.dice.below(2)),
            2 => "m".to_owned(),
            _ => format!("({} + {})", self.offset(), shape[axis] / 2),
        };
        let text = format!("({left} {comparison} {right}.cast::<{}>())", left.ty);
        self.bind(format!("{text}.broadcast({shape:?})"), "bool", shape)
    }

    /// A scalar `bool`.
    pub(super) fn condition(&mut self) -> String {
        match self.dice.below(8) {
            0 => self.dice.pick(&["flag", "!flag", "optional.is_some()"]).to_owned(),
            1 => format!("id % 2 == 0 {} {}", self.dice.pick(&["&&", "||"]), self.condition()),
            2 | 3 => match self.find(|value| value.shape.is_empty()) {
                Some(value) => format!("{value}.cast::<i32>() % 2 == 0"),
                None => format!("{}.cast::<i32>().reduce_xor() % 2 == 0", self.any_tile()),
            },
            4 | 5 if !self.counters.is_empty() => {
                format!("({} + id) % 3 == 1", self.dice.pick(&self.counters))
            }
            4 | 5 => format!("(n + id) % 3 != {}", self.dice.below(3)),
            _ => self.mask(&[]).name,
        }
    }
}

/// `shape`, with every other side 1.
pub(super) fn along(shape: &[usize], axis: usize) -> Vec<usize> {
    (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect()
}
