//! Kernels that are one or two loops over memory, of the kinds that the back end pipelines.
//! `streams` writes their loads, and `chains` what they compute.

use super::Generator;
use super::program::{Role, nesting, words};
use super::values::Value;

/// Counts of at most five rounds. `T` is a number below 4 from memory.
#[rustfmt::skip]
const COUNTS: &[&str] =
    &["n", "n + 1", "(n + id) % 5", "(n + id) % 5", "(id * 3 + m) % 6", "id % 3 * 2", "4usize", "T", "T + id % 2"];

/// Tests of the round `R`. Some change once, which lets the back end cut a loop there, and some never.
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "(R + id) % 3 == 1", "R == 1", "T == 2", "T == 2", "R + 1 >= n", "R > id % 3", "R * 3 + id < m % 9",
    "m % 4 <= R", "id % 4 >= R * 2", "flag", "id % 2 == 0",
];

/// The loop that is being written, with those round it.
#[derive(Default)]
pub(super) struct Nest {
    /// The position of the outermost loop's first line.
    head: usize,
    /// The sides of the first product, or of the tiles that a loop without products reads.
    pub(super) sides: [usize; 3],
    /// How many rounds the innermost loop has.
    pub(super) count: String,
    /// A number below 16 that stands for the iteration.
    pub(super) round: String,
    /// The counter and its step, if it counts elements.
    pub(super) elements: Option<(String, usize)>,
    /// What the loops carry.
    pub(super) sums: Vec<Value>,
    /// The operands in scope, which another product may share.
    pub(super) operands: Vec<Value>,
    /// Doubling a sum, or feeding a product with large numbers, is exact only once.
    pub(super) has_grown: bool,
    /// It has several products and little that keeps the first from starting an iteration early.
    pub(super) overlaps: bool,
}

impl Generator {
    pub(super) fn loops(&mut self) {
        let overlaps = self.has_products && !self.is_wide && self.dice.percent(35);
        let sides = self.shortened_product(self.loop_sides());
        let mut nest = Nest { sides, overlaps, ..Nest::default() };
        if self.dice.percent(20) {
            let condition = self.dice.pick(&["id % 3 == 1", "id > n", "T == 1"]);
            let condition = self.with_table(condition, "id");
            self.program.push(format!("if {condition} {{ return; }}"));
        }
        let mut depths = vec![if self.dice.percent(25) { 2 } else { 1 }];
        if self.dice.percent(35) {
            depths.insert(self.dice.below(2), self.dice.below(2));
        }
        for levels in depths {
            (nest.head, nest.round) = (self.program.lines.len(), String::new());
            if levels == 0 {
                (nest.count, nest.round, nest.elements) = ("n".into(), "(id % 3)".into(), None);
                self.chain(&mut nest);
            } else {
                self.level(&mut nest, levels);
            }
        }
        for sum in nest.sums {
            self.epilogue(sum);
        }
    }

    fn loop_sides(&self) -> [usize; 3] {
        let warps = self.warps.unwrap_or(4);
        if !self.has_products {
            let rows = self.dice.pick(&[1, 1, 4, 16, 32]);
            let columns = (warps * self.dice.pick(&[32, 128, 256, 512]) / rows).min(2048);
            return [rows, columns, columns];
        }
        let least = if self.operand_type.contains('8') { 32 } else { 16 };
        if self.is_wide {
            let rows = self.dice.pick(&[16, 32]);
            return [warps * rows, least, 4096 / rows];
        }
        let rows = if self.dice.percent(80) { warps * 16 } else { self.dice.pick(&[64, 128]) };
        let [depth, columns] = [(); 2].map(|()| self.dice.pick(&[least, 32, 32, 64, 64]));
        [rows, if self.dice.percent(6) { 128 } else { depth }, columns]
    }

    /// Has `write` add lines before the loops.
    pub(super) fn hoist<T>(&mut self, nest: &mut Nest, write: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.program.lines.len();
        let written = write(self);
        let added = self.program.lines.len() - start;
        self.program.lines[nest.head..].rotate_right(added);
        nest.head += added;
        written
    }

    /// What `value` was in the last round.
    pub(super) fn delayed(&mut self, nest: &mut Nest, value: Value) -> Value {
        let (Value { ty, shape, .. }, last) = (&value, self.fresh_name());
        let start = format!("let mut {last} = zeros::<{ty}>({shape:?});");
        self.hoist(nest, |this| this.program.push(start));
        let old = self.bind(last.clone(), ty, shape);
        self.program.push(format!("{last} = {value};"));
        Value { is_small: value.is_small, ..old }
    }

    /// Replaces `T` with a number below 4, loaded from `position` of a table.
    pub(super) fn with_table(&mut self, text: &str, position: &str) -> String {
        if !text.contains('T') {
            return text.to_owned();
        }
        let table = self.input("u32", &[32], true, 0);
        let entry = match self.dice.percent(50) {
            true => format!("({table}[{position}] as usize)"),
            false => format!("({table}.at({position}).clip().load() as usize)"),
        };
        text.replace('T', &entry)
    }

    /// A loop with `levels - 1` others inside it.
    fn level(&mut self, nest: &mut Nest, levels: usize) {
        let (around, known) = (nest.round.clone(), nest.operands.len());
        let [count, i] = [(); 2].map(|()| self.fresh_name());
        let mut text = self.with_table(self.dice.pick(COUNTS), "id");
        if levels > 1 || !around.is_empty() {
            text = format!("({text}).min(3)");
        }
        self.hoist(nest, |this| this.program.push(format!("let {count}: usize = {text};")));
        let step = nest.sides[if self.has_products { 1 + self.dice.below(2) } else { 0 }];
        let (mut round, mut elements) = (i.clone(), None);
        let head = match self.dice.below(16) {
            0 | 1 | 10 => {
                let next = self.fresh_name();
                self.program.push(format!("let mut {next} = 0usize;"));
                let stride = self.dice.pick(&["1", "1", "1 + id % 2", "1 + T % 2"]);
                let stride = self.with_table(stride, &next);
                let head = self.dice.pick(&["while N < C", "while N < C", "for _ in 0..C"]);
                let head = head.replace('N', &next).replace('C', &count);
                format!("{head} {{ let {i} = {next}; {next} += {stride};")
            }
            13 => {
                let (next, ty) = (self.fresh_name(), self.dice.pick(&["i32", "u32", "i64", "i8"]));
                let (test, stride) = (self.dice.pick(&["<", "<="]), self.dice.pick(&[1, 2]));
                self.program.push(format!("let mut {next} = (id % 2) as {ty};"));
                format!(
                    "while {next} {test} {count} as {ty} {{ let {i} = {next} as usize; {next} += {stride};"
                )
            }
            11 | 12 => {
                round = format!("({i} / (m % 3 + 1) * 2 + {i} % (m % 3 + 1))");
                format!("for {i} in 0..{count} {{")
            }
            2 => format!("for {i} in (0..{count}).rev() {{"),
            3 => format!("for {i} in (id % 2..{count} + 1).step_by(programs.min(2)) {{"),
            4 if !around.is_empty() => format!("for {i} in {around}..{count} {{"),
            4..=9 if around.is_empty() => {
                (round, elements) = (format!("({i} / {step})"), Some((i.clone(), step)));
                let start = self.dice.pick(&["0", "0", "id % 2"]);
                format!("for {i} in ({start} * {step}..{count} * {step}).step_by({step}) {{")
            }
            _ => format!("for {i} in 0..{count} {{"),
        };
        self.program.push(format!("'l{}: {head}", self.counters.len()));
        if !around.is_empty() {
            round = format!("({around} * 2 + {round})");
        }
        let outer = self.open_loop(round.clone());
        let enter = |nest: &mut Nest| {
            (nest.count, nest.round) = (count.clone(), round.clone());
            nest.elements = elements.clone();
        };
        enter(nest);
        if self.dice.percent(15) {
            // The test is of the counter itself, which may count elements.
            let (test, scale) = (self.dice.pick(&["<", "<=", ">", ">="]), elements.as_ref());
            let limit = format!("(id + m) % 4 * {}", scale.map_or(1, |&(_, step)| step * 3 / 4));
            let exit = self.dice.pick(&["break", "continue"]);
            self.program.push(format!("if {i} {test} {limit} {{ {exit}; }}"));
        }
        let body = self.program.lines.len() - nest.head;
        if levels > 1 {
            if self.dice.percent(40) {
                self.outer_work(nest);
            }
            if self.dice.percent(50) {
                // The inner loop has sums of its own.
                let (head, sums) = (nest.head, std::mem::take(&mut nest.sums));
                nest.head = self.program.lines.len();
                self.level(nest, levels - 1);
                nest.head = head;
                enter(nest);
                for sum in std::mem::replace(&mut nest.sums, sums) {
                    self.consume(nest, &sum.name, &sum);
                }
            } else {
                self.level(nest, levels - 1);
                enter(nest);
            }
        }
        if !nest.overlaps && self.dice.percent(10) {
            let (condition, known) = (self.round_condition(nest), nest.operands.len());
            self.program.push(format!("if {condition} {{"));
            self.chain(nest);
            self.program.push("}".to_owned());
            nest.operands.truncate(known);
        } else if levels == 1 || self.dice.percent(30) {
            self.chain(nest);
        }
        if !nest.overlaps && self.dice.percent(20) {
            let condition = self.round_condition(nest);
            let exit = self.dice.pick(&["break", "continue", "break 'l0", "return"]);
            self.program.push(format!("if {condition} {{ {exit}; }}"));
        }
        self.shuffle(nest.head + body);
        self.close_loop(outer);
        nest.operands.truncate(known);
    }

    /// A condition that a producer can evaluate.
    pub(super) fn round_condition(&mut self, nest: &Nest) -> String {
        let text = self.dice.pick(CONDITIONS);
        self.with_table(text, &nest.round).replace('R', &nest.round)
    }

    /// Moves some of the lines from `first` on upwards, as far as their variables exist.
    fn shuffle(&mut self, first: usize) {
        let (lines, chance) = (&mut self.program.lines[first..], self.dice.pick(&[0, 50, 90]));
        let is_whole = |text: &str| nesting(text) == 0;
        for line in 1..lines.len() {
            for at in (1..=line).rev().take_while(|_| self.dice.percent(chance)) {
                let (upper, lower) = (&lines[at - 1].text, &lines[at].text);
                let defined = upper.strip_prefix("let ").map(|rest| rest.replace("mut ", ""));
                let name = defined.as_deref().and_then(|rest| words(rest).next());
                if !is_whole(upper) || !is_whole(lower) || words(lower).any(|w| Some(w) == name) {
                    break;
                }
                lines.swap(at - 1, at);
            }
        }
    }

    /// A tile of small numbers that only this program reads and writes.
    pub(super) fn own_tile(&mut self, like: &Value) -> String {
        let view = self.new_layer_of(like.ty, &like.shape, Role::SmallLayers);
        format!("{view}.tile([0, 0], {:?})", like.shape)
    }

    fn epilogue(&mut self, sum: Value) {
        match self.dice.below(if self.is_wide { 4 } else { 10 }) {
            _ if sum.shape.len() != 2 => self.observe(&sum),
            0 | 1 => {
                let place = self.own_tile(&sum);
                let old = self.bind(format!("{place}.load()"), sum.ty, &sum.shape);
                let text = self.dice.pick(&["O + S", "S * 2T + O", "S - O * 2T"]);
                let text = text.replace('O', &old.name).replace('S', &sum.name);
                self.program.push(format!("{place}.store({});", text.replace('T', sum.ty)));
            }
            2 => self.add_atomically(sum, "0"),
            3..=5 => {
                let narrow = self.cast(sum, self.dice.pick(&["f16", "bf16"]));
                self.observe(&narrow);
            }
            _ => self.observe(&sum),
        }
    }
}
