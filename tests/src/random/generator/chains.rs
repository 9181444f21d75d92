//! What a [`Nest`] computes in a round: products that feed one another, sums, and memory.
//!
//! Every value is a whole number below 2²⁴, and no sum is a negative zero.

use super::Generator;
use super::loops::Nest;
use super::products::sum_type;
use super::program::Role;
use super::values::{Value, len};

impl Generator {
    pub(super) fn chain(&mut self, nest: &mut Nest) {
        let links = if self.is_wide { 1 } else { self.dice.pick(&[1, 1, 2, 2, 2, 3, 3, 4]) };
        let links = links.max(1 + usize::from(nest.overlaps));
        let mut last: Option<Value> = None;
        for left in (0..links).rev() {
            if let Some(other) = last.take_if(|_| self.dice.percent(15)) {
                self.consume(nest, &other.name, &other);
            }
            let is_fed = last.is_some();
            let (text, like) = match self.has_products {
                true => self.link(nest, last.take()),
                false => self.row(nest, last.take()),
            };
            let ends = if nest.overlaps { is_fed } else { self.dice.percent(35) };
            if left == 0 || ends {
                self.consume(nest, &text, &like);
                continue;
            }
            let mut result = self.bind(text, like.ty, &like.shape);
            for _ in 0..self.dice.below(3) {
                result = self.adjust(nest, result);
            }
            if self.dice.percent(12) {
                self.consume(nest, &result.name, &result);
            }
            last = Some(result);
        }
    }

    /// What an outer loop does before its inner one.
    pub(super) fn outer_work(&mut self, nest: &mut Nest) {
        if self.has_products && self.dice.percent(60) {
            let operand =
                self.stream(nest, self.operand_type, [nest.sides[0], nest.sides[1]], false);
            nest.operands.push(operand);
        } else {
            self.chain(nest);
        }
    }

    /// In place of a product: a loaded tile, with `last`. Gives its text, and its type and shape.
    fn row(&mut self, nest: &mut Nest, last: Option<Value>) -> (String, Value) {
        let (ty, [rows, _, columns]) = (self.dice.pick(&["f32", "bf16", "f16", "i8"]), nest.sides);
        let loaded = self.stream(nest, ty, [rows, columns], false);
        let tile = self.cast(loaded, sum_type(self.operand_type));
        match last.map(|last| self.tame(last, tile.ty)) {
            Some(last) => (format!("({tile} * {last})"), tile),
            None => (tile.name.clone(), tile),
        }
    }

    /// A product, which has `last` as an operand. Gives its text, and its type and shape.
    fn link(&mut self, nest: &mut Nest, last: Option<Value>) -> (String, Value) {
        let [rows, depth, columns] = nest.sides;
        let state = nest.sums.iter().find(|sum| sum.shape.len() == 2 && !self.is_wide).cloned();
        let made = last.or(state.filter(|_| !nest.overlaps && self.dice.percent(25)));
        let made = made.map(|made| self.as_operand(nest, made));
        let (a, b) = match made {
            Some(b) if self.dice.percent(15) => (self.loaded(nest, [rows, b.shape[0]], true), b),
            made => {
                let a = made.unwrap_or_else(|| self.loaded(nest, [rows, depth], true));
                let width = if a.shape[1] == depth { columns } else { depth };
                let b = self.loaded(nest, [a.shape[1], width], false);
                (a, b)
            }
        };
        let (ty, shape) = (sum_type(self.operand_type), vec![a.shape[0], b.shape[1]]);
        let like = Value { name: String::new(), ty, shape, is_small: false };
        (format!("{}({a}, {b})", self.dot()), like)
    }

    fn as_operand(&mut self, nest: &mut Nest, value: Value) -> Value {
        let ty = self.operand_type;
        let is_first = nest.sums.is_empty() && !nest.has_grown && ty.ends_with("f16");
        let operand = if is_first && self.dice.percent(30) {
            nest.has_grown = true;
            self.cast(value, ty)
        } else {
            self.tame(value, ty)
        };
        nest.operands.extend(Some(operand.clone()).filter(|operand| operand.is_small));
        let [rows, columns] = [operand.shape[0], operand.shape[1]];
        match self.dice.percent(if columns < 64 { 5 } else { 30 }) {
            true => self.bind(format!("{operand}.t()"), ty, &[columns, rows]),
            false => operand,
        }
    }

    /// An operand that is shared with another product, loaded before the loop, or loaded in it.
    fn loaded(&mut self, nest: &mut Nest, shape: [usize; 2], is_left: bool) -> Value {
        let (ty, [rows, columns]) = (self.operand_type, shape);
        for known in nest.operands.iter().rev() {
            if known.shape == shape && self.dice.percent(25) {
                return known.clone();
            } else if known.shape == [columns, rows] && self.dice.percent(25) {
                return self.bind(format!("{known}.t()"), ty, &shape);
            }
        }
        // `wgmma` reads other types than halves only along K.
        let is_transposed = if ty.ends_with("f16") { self.dice.percent(35) } else { !is_left };
        let operand = match self.dice.below(20) {
            0..=4 if is_left => self.hoist(nest, |this| this.resident(shape, is_transposed)),
            0 => self.hoist(nest, |this| this.resident(shape, is_transposed)),
            5 => {
                let bytes = self.stream(nest, "i8", shape, is_transposed);
                self.cast(bytes, ty)
            }
            6 => {
                let bytes = self.stream(nest, "i8", shape, is_transposed);
                let wide = self.cast(bytes, "f32");
                let text = format!("{wide} + {}", self.factor_for(nest, &wide));
                let shifted = self.bind(text, "f32", &shape);
                self.tame(shifted, ty)
            }
            _ => self.stream(nest, ty, shape, is_transposed),
        };
        if self.dice.percent(5) {
            self.add_along(nest, operand.clone());
        }
        nest.operands.push(operand.clone());
        operand
    }

    fn resident(&mut self, shape: [usize; 2], is_transposed: bool) -> Value {
        let ([rows, columns], suffix) =
            if is_transposed { ([shape[1], shape[0]], ".t()") } else { (shape, "") };
        let view = self.input(self.operand_type, &[2 * rows, columns], true, 20);
        let text = format!("{view}.tile([id % 2 * {rows}, 0], [{rows}, {columns}]).load(){suffix}");
        Value { is_small: true, ..self.bind(text, self.operand_type, &shape) }
    }

    /// The maths between two products.
    fn adjust(&mut self, nest: &mut Nest, value: Value) -> Value {
        let Value { ty, ref shape, .. } = value;
        let text = match self.dice.below(9) {
            0 => format!("{value} * {}", self.factor_for(nest, &value)),
            1 | 2 => format!("{value} - {}", self.factor_for(nest, &value)),
            3 => {
                let other = self.stream(nest, "bf16", [shape[0], shape[1]], false);
                format!("{other}.cast::<{ty}>() - {value}")
            }
            4 => {
                let [down, across] = [0, 1].map(|axis| self.coordinate(shape, axis));
                let masked =
                    format!("({across} + {} <= {down}).select({value}, 1{ty})", nest.round);
                format!("if {} {{ {masked} }} else {{ {value} }}", self.round_condition(nest))
            }
            5 => return self.add_along(nest, value),
            6 => return self.delayed(nest, value),
            _ => {
                let peak = self.fresh_name();
                let start = format!("let mut {peak} = full([{}], -9{ty});", shape[0]);
                self.hoist(nest, |this| this.program.push(start));
                let raised = self.bind(format!("{peak}.max({value}.max_axis(1))"), ty, &shape[..1]);
                if !std::mem::replace(&mut nest.has_grown, true) {
                    let like = Value { shape: vec![shape[0], nest.sides[1]], ..value.clone() };
                    let decay = format!("({raised} > {peak}).select(2{ty}, 1{ty}).insert_axis(1)");
                    let sum = self.sum_for(nest, &like);
                    self.program.push(format!("{sum} *= {decay};"));
                }
                self.program.push(format!("{peak} = {raised};"));
                format!("{value} - {raised}.insert_axis(1)")
            }
        };
        self.bind(text, ty, shape)
    }

    /// Adds `text`, of the type and shape of `like`, to a sum or to memory, or stores it.
    pub(super) fn consume(&mut self, nest: &mut Nest, text: &str, like: &Value) {
        let is_plain = like.shape.len() != 2 || nest.overlaps && self.dice.percent(85);
        let choice = if is_plain { 19 } else { self.dice.below(20) };
        if choice < 4 {
            let value = self.bind(text.to_owned(), like.ty, &like.shape);
            let row = if self.dice.percent(85) { nest.position(like.shape[0]) } else { "0".into() };
            return match choice {
                0 | 1 => self.store_block(value, &row),
                _ => self.add_atomically(value, &row),
            };
        }
        let sum = self.sum_for(nest, like);
        let line = match choice {
            4..=6 if !nest.has_grown => {
                format!("{sum} += {text} * {};", self.factor_for(nest, like))
            }
            7 => format!("if {} {{ {sum} += {text}; }}", self.round_condition(nest)),
            8 => format!("{sum} = {text} + {sum};"),
            9 => format!("{sum} -= {text};"),
            10 if !std::mem::replace(&mut nest.has_grown, true) => {
                let factor = self.factor_for(nest, like);
                format!("{sum} = {sum} * ({factor}.max(1{0}).min(2{0})) + {text};", like.ty)
            }
            11 if self.dice.percent(50) => {
                let place = self.own_tile(like);
                format!("{place}.store({place}.load() + {text});")
            }
            _ => format!("{sum} += {text};"),
        };
        self.program.push(line);
        if self.dice.percent(6) && like.shape.len() == 2 && len(&like.shape) <= 8192 {
            self.store_block(sum, &nest.position(like.shape[0]));
        }
    }

    /// Adds the rows or the columns of `value` to a sum, and gives it as small numbers.
    fn add_along(&mut self, nest: &mut Nest, value: Value) -> Value {
        let (ty, axis) = (sum_type(self.operand_type), usize::from(self.dice.percent(80)));
        let small = self.tame(value, ty);
        let like = Value { shape: vec![small.shape[1 - axis]], ..small.clone() };
        let total = self.sum_for(nest, &like);
        self.program.push(format!("{total} += {small}.sum_axis({axis});"));
        small
    }

    fn sum_for(&mut self, nest: &mut Nest, like: &Value) -> Value {
        let Value { ty, ref shape, .. } = *like;
        let known = nest.sums.iter().rfind(|sum| sum.shape == *shape);
        if let Some(sum) = known.filter(|_| self.is_wide || self.dice.percent(70)) {
            return sum.clone();
        }
        let sum = Value { name: self.fresh_name(), is_small: false, ..like.clone() };
        let start = match self.dice.below(8) {
            0 if shape.len() == 2 => self.own_tile(like) + ".load()",
            1 => format!("full({shape:?}, 7{ty})"),
            _ => format!("zeros::<{ty}>({shape:?})"),
        };
        self.hoist(nest, |this| this.program.push(format!("let mut {sum} = {start};")));
        nest.sums.push(sum.clone());
        sum
    }

    fn store_block(&mut self, value: Value, row: &str) {
        let value = self.cast(value.clone(), self.dice.pick(&[value.ty, "f16", "bf16"]));
        let mut view =
            self.new_layer_of(value.ty, &[3 * value.shape[0], value.shape[1]], Role::Layers);
        if self.dice.percent(20) {
            view =
                format!("{view}.slice_axis(0, {view}.dim(0).min(id)..{view}.dim(0).min(m + 70))");
        }
        self.program.push(format!("{view}.tile([{row}, 0], {:?}).store({value});", value.shape));
    }

    /// Every program adds to the same tiles.
    pub(super) fn add_atomically(&mut self, value: Value, row: &str) {
        let value = if self.dice.percent(20) { self.tame(value, "f16") } else { value };
        let extent = [if row == "0" { 1 } else { 3 } * value.shape[0], value.shape[1]];
        let position = self.argument(value.ty, &extent, Role::Totals("add"));
        let (view, shape) = (&self.program.memory[position].name, &value.shape);
        let order = if self.dice.percent(80) { ".relaxed()" } else { "" };
        self.program
            .push(format!("{view}.tile([{row}, 0], {shape:?}){order}.atomic_add({value});"));
    }
}
