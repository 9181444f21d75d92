//! Closures, helpers, structs, enums and chosen views, which only the odd series has.

use super::Generator;
use super::values::{Value, Variable};

/// What a kernel declares if it mentions the name.
pub(super) const ITEMS: [(&str, &str); 3] =
    [("Pair", PAIR), ("Either", EITHER), ("iterated", ITERATED)];

const PAIR: &str = "
#[tile_type]
struct Pair<T: Element> {
    front: Tile<T>,
    back: Tile<T>,
    turns: usize,
}

#[tile_impl]
impl<T: Element> Pair<T> {
    fn new(front: Tile<T>, back: Tile<T>) -> Self {
        Self { back, turns: 0, front }
    }

    fn turn(&mut self, limit: usize) -> usize {
        self.turns += 1;
        if self.turns > limit {
            return limit;
        }
        *self = Self { front: self.back, back: self.front, ..*self };
        self.turns
    }

    fn update(&mut self, change: impl Fn(Tile<T>) -> Tile<T>) {
        self.back = change(self.shown());
    }

    fn shown(&self) -> Tile<T> {
        if self.turns % 3 == 2 { self.back } else { self.front }
    }
}
";

const EITHER: &str = "
#[tile_type]
enum Either<T: Element> {
    Neither,
    Left(Tile<T>),
    Right { value: Tile<T>, weight: usize },
}

#[tile_impl]
impl<T: Element> Either<T> {
    fn or(self, other: Tile<T>) -> Tile<T> {
        match self {
            Self::Left(value) => value,
            Self::Right { value, weight } if weight % 2 == 0 => value,
            Self::Neither | Self::Right { .. } => other,
        }
    }
}
";

const ITERATED: &str = "
#[tile_fn]
fn iterated<T: Element>(mut x: Tile<T>, rounds: usize, step: impl Fn(Tile<T>, usize) -> Tile<T>) -> Tile<T> {
    for round in 0..rounds {
        x = step(x, round);
    }
    x
}
";

/// `$a` and `$b` are tiles of one type and shape, `$c` is a condition, and `$k` is a `usize`.
const ENUMS: &[&str] = &[
    "(if $c { Either::Left($a) } else { Either::Neither }).or($b)",
    "(match n { 0 => Either::Neither, 1 | 3 => Either::Left($b), _ => Either::Right { weight: $k, value: $a } }).or($b)",
    "if let Either::Right { value, weight: 1..4 } = (if $c { Either::Right { value: $a, weight: n } } else { Either::Left($b) }) { value } else { $b }",
    "{ let mut last = Either::Neither; for round in 0..n { last = if round == id { Either::Right { value: $a, weight: round } } else { Either::Left(last.or($b)) }; } last.or($a) }",
    "{ let mut k = id; (loop { k += 1; if k > n { break Either::Neither; } if $c { break Either::Left($a); } }).or($b) }",
];

/// Statements on the pair `$p`.
const METHODS: &[&str] = &[
    "$p.turn(n);",
    "if $c { $p.turn($k % 3); } else { $p.front = $a; }",
    "for _ in 0..n { if $p.turn(2) == id { break; } }",
    "while $p.turns < n { $p.turns += $p.turn(id) % 2; }",
    "$p.update(|shown| if $c { shown } else { $b });",
    "$p = Pair { back: $a, ..$p };",
];

impl Generator {
    /// Fills in a template, with values like `like`.
    fn filled(&mut self, template: &str, like: &Value) -> String {
        let mut text = template.replace("$a", &like.name);
        if text.contains("$b") {
            text = text.replace("$b", &self.exact(like.ty, &like.shape).name);
        }
        if text.contains("$c") {
            text = text.replace("$c", &format!("({})", self.condition()));
        }
        text.replace("$k", &format!("({})", self.dice.pick(&["n", "id", "m", "n + id"])))
    }

    pub(super) fn enumerate(&mut self) {
        let tile = self.any_tile();
        let text = self.filled(self.dice.pick(ENUMS), &tile);
        self.define(text, tile.ty, &tile.shape);
    }

    /// A struct, whose fields later statements use and assign as they would variables.
    pub(super) fn pair(&mut self) {
        let (tile, pair) = (self.any_tile(), self.fresh_name());
        let start =
            self.dice.pick(&["Pair::new($a, $b)", "Pair { turns: id, front: $b, back: $a }"]);
        let start = self.filled(start, &tile);
        self.program.push(format!("let mut {pair} = {start};"));
        for _ in 0..1 + self.dice.below(3) {
            let statement = self.filled(self.dice.pick(METHODS), &tile);
            self.program.push(statement.replace("$p", &pair));
        }
        self.define(format!("{pair}.shown()"), tile.ty, &tile.shape);
        let value = Value { name: format!("{pair}.back"), is_small: false, ..tile };
        self.scope.push(Variable { value, is_used: false, is_mutable: true });
    }

    /// A closure that captures what is in scope and may load, called directly or by a helper's loop.
    pub(super) fn closure(&mut self) {
        let tile = self.any_tile();
        let [closure, name, round] = [(); 3].map(|()| self.fresh_name());
        let (ty, outer, first) = (tile.ty, self.scope.len(), self.program.lines.len());
        let mut value = Value { name: name.clone(), is_small: false, ..tile.clone() };
        for _ in 0..1 + self.dice.below(2) {
            value = self.transformed(&value);
        }
        self.scope.truncate(outer);
        // The shrinker drops whole lines, so the closure is one.
        let body: String = self.program.lines.drain(first..).map(|line| line.text + " ").collect();
        let capture = self.dice.pick(&["", "move "]);
        self.program.push(format!(
            "let {closure} = {capture}|{name}: Tile<{ty}>, {round}: usize| {{ \
             if {round} == 2 {{ return {name}; }} {body}{value}.cast::<{ty}>() }};"
        ));
        let call = self.dice.pick(&[
            "iterated($a, n, $f)",
            "$f($f($a, id), n)",
            "iterated($a, 2, |x, _| $f(x, id))",
        ]);
        self.define(call.replace("$a", &tile.name).replace("$f", &closure), ty, &tile.shape);
    }

    /// A load from one of two arguments, which a branch or a loop chooses.
    pub(super) fn chosen_load(&mut self) {
        let (ty, shape) = (self.any_type(), self.any_shape());
        // Small numbers come from an argument of their own.
        let [first, second] = [false, true].map(|is_small| self.input(ty, &shape, is_small, 0));
        let template = self.dice.pick(&[
            "(if $c { $a } else { $b })$t.load()",
            "(if $c { $a$t } else { $b$t }).load()",
            "{ let mut both = ($a, $b); for _ in 0..n + id { both = (both.1, both.0); } both.0$t.load() }",
        ]);
        let text = template.replace("$a", &first).replace("$b", &second);
        let text = text.replace("$t", &format!(".tile({:?}, {shape:?})", vec![0; shape.len()]));
        let text = text.replace("$c", &self.condition());
        self.define(text, ty, &shape);
    }
}
