//! Matrix products of small whole numbers, which are exact: alone, chained, and in loops.

use self::Side::{Left, Right};
use super::Generator;
use super::values::{Type, Value, len};

/// `wgmma` takes all but the first two.
pub(super) const OPERAND_TYPES: &[Type] =
    &["f64", "f32", "f16", "f16", "f16", "f16", "bf16", "bf16", "f32", "i8", "f8e4m3", "f8e5m2"];

/// Which operand of a product.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

pub(super) fn sum_type(ty: Type) -> Type {
    match ty {
        "i8" => "i32",
        "f64" => "f64",
        _ => "f32",
    }
}

impl Generator {
    /// `[M, K, N]`.
    fn product_sides(&self) -> [usize; 3] {
        self.shortened_product(self.whole_product_sides())
    }

    fn whole_product_sides(&self) -> [usize; 3] {
        let (warps, is_slow) = (self.warps.unwrap_or(4), self.operand_type == "f64");
        if self.is_wide {
            return [warps * 16, self.dice.pick(&[16, 32]), self.dice.pick(&[64, 128, 128])];
        }
        if self.suits_hopper {
            let rows = if self.dice.percent(75) { warps * 16 } else { self.dice.pick(&[64, 128]) };
            let [depth, columns] = [[32, 32, 64, 16, 128], [32, 32, 64, 16, 8]]
                .map(|sides| self.dice.pick(&sides).min(4096 / rows));
            let depth = depth.min(4096 / columns);
            return if self.dice.percent(10) {
                [columns, depth, rows]
            } else {
                [rows, depth, columns]
            };
        }
        let mut sides = match self.dice.below(10) {
            0..=5 => [0; 3].map(|_| self.dice.pick(&[16, 16, 32, 64])),
            _ => [0; 3].map(|_| 1 << self.dice.below(7)),
        };
        let most = if is_slow { 512 } else { (warps * 1024).min(4096) };
        while (0..3).any(|i| sides[i] * sides[(i + 1) % 3] > most) {
            *sides.iter_mut().max().expect("there are three") /= 2;
        }
        sides
    }

    pub(super) fn dot(&self) -> &'static str {
        if self.operand_type == "f32" && (self.suits_hopper || self.dice.percent(40)) {
            "dot_tf32"
        } else {
            "dot"
        }
    }

    /// A matrix from memory or from an earlier result.
    fn factor(&mut self, shape: &[usize], side: Side) -> Value {
        let ty = self.operand_type;
        let computed = if self.dice.percent(50) {
            self.find(|value| !value.shape.is_empty() && len(&value.shape) == len(shape))
        } else {
            None
        };
        let Some(value) = computed else {
            if shape.len() == 2 && self.has_odd_sides && self.dice.percent(25) {
                let (axis, mut whole) = (self.dice.below(2), [shape[0], shape[1]]);
                whole[axis] *= 2;
                let block = self.block_of(whole, side, 0, "0", 1).0;
                return self.half_of(&block, axis);
            }
            if shape.len() == 2 && self.dice.percent(if self.suits_hopper { 90 } else { 60 }) {
                return self.block_of([shape[0], shape[1]], side, 0, "0", 1).0;
            }
            return self.load(ty, shape, true);
        };
        let value = self.tame(value, ty);
        self.rearranged(&value, format!("{value}.reshape({shape:?})"), shape)
    }

    /// Loads the block at `position` along `axis` of a matrix of `blocks`, which may be stored
    /// transposed. Also gives the matrix's length on that axis.
    fn block_of(
        &mut self,
        mut shape: [usize; 2],
        side: Side,
        mut axis: usize,
        position: &str,
        blocks: usize,
    ) -> (Value, String) {
        let (ty, result) = (self.operand_type, shape);
        // `wgmma` reads other types than halves only along K.
        let is_along_k = self.suits_hopper && !ty.ends_with("f16") && self.dice.percent(85);
        let is_turned = if is_along_k { side == Right } else { self.dice.percent(35) };
        let is_plain = self.suits_hopper && self.dice.percent(80);
        if is_turned {
            (shape, axis) = ([shape[1], shape[0]], 1 - axis);
        }
        let (mut extent, mut origin) = (shape, [position.to_owned(), position.to_owned()]);
        extent[axis] *= blocks;
        origin[1 - axis] = match self.dice.below(10) {
            0 if !is_plain => self.offset(),
            1..=3 => {
                extent[1 - axis] *= 2;
                format!("id % 2 * {}", shape[1 - axis])
            }
            _ => "0".to_owned(),
        };
        let view = self.input(ty, &extent, true, if is_plain { 5 } else { 30 });
        let [row, column] = origin;
        let mut text = if self.dice.percent(80) {
            format!("{view}.tile([{row}, {column}], {shape:?})")
        } else {
            let [down, across] = [0, 1].map(|axis| self.coordinate(&shape, axis));
            format!("{view}.at(({row} + {down}, {column} + {across})).clip()")
        };
        text += &match self.dice.below(20) {
            _ if is_plain => ".load()".to_owned(),
            0 | 1 => format!(".mask({} < m).load()", self.coordinate(&shape, self.dice.below(2))),
            2 => format!(".load_or(1u8.cast::<{ty}>())"),
            _ => ".load()".to_owned(),
        };
        text += if is_turned { ".t()" } else { "" };
        (Value { is_small: true, ..self.bind(text, ty, &result) }, format!("{view}.dim({axis})"))
    }

    pub(super) fn product(&mut self) {
        let [m, k, n] = self.product_sides();
        let is_batched = (m * k).max(k * n).max(m * n) <= 512 && self.dice.percent(30);
        let batch = if is_batched { vec![self.dice.pick(&[1, 2, 4])] } else { Vec::new() };
        let shape = |rows, columns| [&batch[..], &[rows, columns]].concat();
        let ty = sum_type(self.operand_type);
        let (a, b) = (self.factor(&shape(m, k), Left), self.factor(&shape(k, n), Right));
        let mut text = format!("{}({a}, {b})", self.dot());
        if self.dice.percent(25) {
            let narrowed = self.narrowed(&shape(m, n));
            text = format!("{} + {text}", self.load(ty, &narrowed, true));
        }
        let result = self.bind(text, ty, &shape(m, n));
        if !self.dice.percent(35) {
            return self.offer(result);
        }
        let first = self.tame(result, self.operand_type);
        let dot = self.dot();
        if self.dice.percent(70) {
            let other = self.factor(&shape(n, k), Right);
            self.define(format!("{dot}({first}, {other})"), ty, &shape(m, k));
        } else {
            let other = self.factor(&shape(k, m), Left);
            self.define(format!("{dot}({other}, {first})"), ty, &shape(k, n));
        }
    }

    /// A loop of products as in a matmul or in attention, with other statements among them.
    pub(super) fn product_loop(&mut self) {
        let [m, k, n] = self.product_sides();
        let (operand, ty) = (self.operand_type, sum_type(self.operand_type));
        let attends = self.dice.percent(35);
        let resident = (attends || self.dice.percent(15)).then(|| self.factor(&[m, k], Left));
        let (shape, step) = if attends { ([m, k], n) } else { ([m, n], k) };
        let [sum, peak, total, at] = [(); 4].map(|()| self.fresh_name());
        let start = self.dice.pick(&[0, 0, 0, 7]);
        self.program.push(format!("let mut {sum} = full({shape:?}, {start}{ty});"));
        if attends {
            self.program.push(format!("let mut {peak} = full([{m}], -900{ty});"));
            self.program.push(format!("let mut {total} = zeros::<{ty}>([{m}]);"));
        }

        // The loop's end may be a side of an operand, which is not chosen yet.
        let head = self.program.push(String::new());
        let outer = self.open_loop(format!("({at} / {step})"));
        self.interlude();
        let (blocks, dot) = (self.dice.pick(&[2, 3, 5, 7]), self.dot());
        let a = resident.unwrap_or_else(|| self.block_of([m, k], Left, 1, &at, blocks).0);
        let (b, depth) = self.block_of([k, n], Right, usize::from(attends), &at, blocks);
        if attends {
            let [scores, raised] = [(); 2].map(|()| self.fresh_name());
            self.program.push(format!("let mut {scores} = {dot}({a}, {b});"));
            if self.dice.percent(60) {
                let (condition, mask) = (self.condition(), self.mask(&[m, n]));
                self.program.push(format!(
                    "if {condition} {{ {scores} = {mask}.select({scores}, -99{ty}); }}"
                ));
            }
            self.program.push(format!("let {raised} = {peak}.max({scores}.max_axis(1));"));
            let text = format!("({scores} - {raised}.insert_axis(1)).cast::<i32>() % 4");
            let weights = self.bind(format!("({text}).cast::<{ty}>()"), ty, &[m, n]);
            // A decay of 1 or 2 is exact, and makes no negative zero.
            let text = format!("({raised} > {peak}).select(2{ty}, 1{ty})");
            let decay = self.fresh_name();
            self.program.push(format!("let {decay} = {text};"));
            self.program.push(format!("{total} = {total} * {decay} + {weights}.sum_axis(1);"));
            self.program.push(format!("{sum} *= {decay}.insert_axis(1);"));
            let values = self.block_of([n, k], Right, 0, &at, blocks).0;
            self.program.push(format!("{sum} += {dot}({weights}.cast::<{operand}>(), {values});"));
            self.program.push(format!("{peak} = {raised};"));
        } else if self.dice.percent(10) {
            let condition = self.condition();
            self.program.push(format!("if {condition} {{ {sum} += {dot}({a}, {b}); }}"));
        } else {
            self.program.push(format!("{sum} += {dot}({a}, {b});"));
        }
        if self.dice.percent(8) {
            self.offer(Value { name: sum.clone(), ty, shape: shape.to_vec(), is_small: false });
        }
        self.interlude();
        self.close_loop(outer);
        let range = match self.dice.below(8) {
            0 => format!("(0..{}).step_by({step})", step * blocks),
            1 => format!("(id % 2 * {step}..(n + 2) * {step}).step_by({step})"),
            2 => format!("(0..{depth}.min({})).step_by({step}).rev()", step * 8),
            _ => format!("(0..{depth}.min({})).step_by({step})", step * 8),
        };
        self.program.replace(head, format!("'l{}: for {at} in {range} {{", self.counters.len()));

        self.offer(Value { name: sum, ty, shape: shape.to_vec(), is_small: false });
        if attends {
            self.offer(Value { name: total, ty, shape: vec![m], is_small: false });
        }
    }

    fn interlude(&mut self) {
        match self.dice.below(12) {
            0 => self.exit(),
            1 if !self.is_wide => self.step(),
            _ => {}
        }
    }
}
