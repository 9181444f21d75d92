//! The loads of a [`Nest`]: a new block in each round, by every way that there is to name one.

use super::Generator;
use super::loops::Nest;
use super::values::{Type, Value};

/// How many blocks a matrix holds. Loops may run past them.
const BLOCKS: usize = 5;

impl Nest {
    /// Where this round's block of `side` elements starts.
    pub(super) fn position(&self, side: usize) -> String {
        match &self.elements {
            Some((counter, step)) if *step == side => counter.clone(),
            _ => format!("{} * {side}", self.round),
        }
    }
}

impl Generator {
    /// A matrix of small numbers, which may be stored transposed.
    pub(super) fn stream(
        &mut self,
        nest: &mut Nest,
        ty: Type,
        shape: [usize; 2],
        is_transposed: bool,
    ) -> Value {
        let mut text = self.load_block(nest, ty, shape, is_transposed);
        if self.dice.percent(12) {
            let other = match self.dice.below(4) {
                0 => format!("zeros::<{ty}>({shape:?})"),
                way => self.load_block(nest, ty, shape, is_transposed != (way == 1)),
            };
            text = format!("if {} {{ {other} }} else {{ {text} }}", self.round_condition(nest));
        }
        let block = Value { is_small: true, ..self.bind(text, ty, &shape) };
        if self.dice.percent(3) { self.delayed(nest, block) } else { block }
    }

    fn load_block(
        &mut self,
        nest: &mut Nest,
        ty: Type,
        shape: [usize; 2],
        is_transposed: bool,
    ) -> String {
        let stored = if is_transposed { [shape[1], shape[0]] } else { shape };
        let place = match self.dice.below(20) {
            0..=3 => self.sliced_block(nest, ty, stored),
            4 | 5 => self.page(nest, ty, stored),
            6..=8 => self.gather(nest, ty, stored),
            _ => self.plain_block(nest, ty, stored),
        };
        format!("{place}.load(){}", if is_transposed { ".t()" } else { "" })
    }

    fn plain_block(&mut self, nest: &Nest, ty: Type, shape: [usize; 2]) -> String {
        let (axis, mut extent) = (self.dice.below(2), shape);
        extent[axis] *= BLOCKS;
        let mut origin = [(); 2].map(|()| nest.position(shape[axis]));
        origin[1 - axis] = self.dice.pick(&["0", "0", "0", "0", "id % 2 * 16"]).to_owned();
        if self.dice.percent(10) {
            origin[self.dice.below(2)] += self.dice.pick(&[" + m % 8", " + 4", " + id - 1"]);
        }
        let view = self.input(ty, &extent, true, 20);
        let place = format!("{view}.tile([{}], {shape:?})", origin.join(", "));
        let [rows, columns] = [0, 1]
            .map(|at| format!("({} + arange({})).insert_axis({})", origin[at], shape[at], 1 - at));
        let end = self.dice.pick(&["C * S - m % 8", "m + id", "V.dim(0)", "V.dim(1) + 3"]);
        let end =
            end.replace('C', &nest.count).replace('S', &shape[0].to_string()).replace('V', &view);
        match self.dice.below(24) {
            0 | 1 => format!("{place}.mask({rows} < {end})"),
            2 => format!(
                "{place}.mask({} < {end})",
                self.dice.pick(&[&columns, &format!("{rows} + 1")])
            ),
            3 => format!(
                "{view}.at(({rows}, {columns})).mask(({rows} < {end}) & ({columns} < {view}.dim(1)))"
            ),
            _ => place,
        }
    }

    /// A block of a slice whose ends differ between programs.
    fn sliced_block(&mut self, nest: &mut Nest, ty: Type, shape: [usize; 2]) -> String {
        let (axis, mut extent) = (usize::from(self.dice.percent(25)), shape);
        extent[axis] *= BLOCKS;
        let (whole, side) = (self.input(ty, &extent, true, 20), shape[axis]);
        let start = self.dice.pick(&["0usize", "id * 16", "T * 16", "(m + id)", "T * 5"]);
        let start = self.with_table(start, "id + 1");
        let len = self.dice.pick(&["C * S", "(C * S).saturating_sub(m % S)", "m + id * 7"]);
        let len = len.replace('C', &nest.count).replace('S', &side.to_string());
        let [from, to, view] = [(); 3].map(|()| self.fresh_name());
        let slice = match self.dice.below(4) {
            0 | 1 if axis == 0 => format!("&{whole}[{from}..{to}]"),
            2 => format!("{whole}.slice_axis({axis}, ..{to})"),
            _ => format!("{whole}.slice_axis({axis}, {from}..{to})"),
        };
        self.hoist(nest, |Self { program, .. }| {
            program.push(format!("let {from} = ({start}).min({whole}.dim({axis}));"));
            program.push(format!("let {to} = ({from} + {len}).min({whole}.dim({axis}));"));
            program.push(format!("let {view} = {slice};"));
        });
        let mut origin = ["0".to_owned(), "0".to_owned()];
        origin[if self.dice.percent(85) { axis } else { 1 - axis }] = nest.position(side);
        format!("{view}.tile([{}], {shape:?})", origin.join(", "))
    }

    /// A block that a table chooses.
    fn page(&mut self, nest: &Nest, ty: Type, shape: [usize; 2]) -> String {
        let ([rows, columns], page) = (shape, self.with_table("T", &nest.round));
        if self.dice.percent(50) {
            let view = self.input(ty, &[4 * rows, columns], true, 20);
            return format!("{view}.tile([{page} * {rows}, 0], {shape:?})");
        }
        // A ragged axis keeps at least half its length.
        let view = self.input(ty, &[8, rows, columns], true, 0);
        format!("{view}.index_axis(0, {page}).tile([0, 0], {shape:?})")
    }

    /// Rows that a table or a formula chooses.
    fn gather(&mut self, nest: &Nest, ty: Type, [rows, columns]: [usize; 2]) -> String {
        let text = format!("{} + arange({rows})", nest.position(rows));
        let row = self.bind(text, "usize", &[rows]);
        let (page, across) = (self.dice.pick(&[1, 4, 16]), format!("arange({columns})"));
        let (extent, mut indices) = match self.dice.below(4) {
            0 => (vec![rows * BLOCKS, columns], vec![format!("({row} * 3 / 2 + id - 2)")]),
            kind => {
                let table = self.input("u32", &[(rows * BLOCKS).div_ceil(page)], true, 0);
                let text = format!("{table}.at({row} / {page}).clip().load()");
                let (entry, within) = (self.bind(text, "u32", &[rows]), format!("{row} % {page}"));
                match kind {
                    1 => {
                        let index = format!("({entry}.cast::<usize>() * {page} + {within})");
                        (vec![4 * page, columns], vec![index])
                    }
                    _ => (vec![4, page, columns], vec![entry.name, format!("({within})")]),
                }
            }
        };
        indices.iter_mut().for_each(|index| *index += ".insert_axis(1)");
        let view = self.input(ty, &extent, true, 10);
        let place = format!("{view}.at(({}, {across}))", indices.join(", "));
        let mask = format!(".mask(({row} < {} * {rows} - m % 8).insert_axis(1))", nest.count);
        match self.dice.below(10) {
            // It faults unless the view is whole.
            0 if extent.len() == 3 => place + &mask,
            0..=4 => place + ".clip()" + &mask,
            _ => place + ".clip()",
        }
    }

    /// This round's scalar, row or column of small numbers, which broadcasts to `like`.
    pub(super) fn factor_for(&mut self, nest: &Nest, like: &Value) -> Value {
        let (ty, round) = (self.dice.pick(&[like.ty, like.ty, "f16", "i8"]), &nest.round);
        let axis = self.dice.below(2);
        let (side, position) = (like.shape[axis], nest.position(like.shape[axis]));
        let shape = super::indices::along(&like.shape, axis);
        let (text, shape) = match self.dice.below(6) {
            0 => (format!("{}[{round}]", self.input(ty, &[32], true, 0)), Vec::new()),
            1 => {
                let view = self.input(ty, &[8, 16], true, 20);
                (format!("{view}.at((id, {round})).clip().load()"), Vec::new())
            }
            2 => {
                let view = self.input(ty, &[side, 16], true, 20);
                let column = format!("{view}.tile([0, {round}], [{side}, 1]).load()");
                (column + if axis == 0 { "" } else { ".t()" }, shape)
            }
            _ => {
                let view = self.input(ty, &[side * BLOCKS], true, 20);
                let row = format!("{view}.tile([{position}], [{side}]).load()");
                (format!("{row}.insert_axis({})", 1 - axis), shape)
            }
        };
        let loaded = Value { is_small: true, ..self.bind(text, ty, &shape) };
        self.cast(loaded, like.ty)
    }
}
