//! Branches, loops, and the variables that they carry.

use super::Generator;
use super::values::{Value, Variable, is_integer};

/// `A` and `B` are values of one type and shape, and `C` is a condition.
const CHOICES: &[&str] = &[
    "if C { A } else { B }",
    "match (n, C) { (0 | 4, _) => A, (k, true) if k > id => B, (_, true) => A, _ => B }",
    "'found: { if C { break 'found A; } B }",
    "(if C { Some(A) } else { None }).unwrap_or(B)",
    "if let (Some(k), true) = (optional, C) { if k > 3 { A } else { B } } else { B }",
    "{ let mut two = [A, B]; for _ in 0..n { if C { two = [two[1], two[0]]; } } two[0] }",
    "{ let mut k = id; loop { k += 1; if k > n { break A; } if C { break B; } } }",
    "{ let mut last = None; for each in [A, B] { if last.is_none() || C { last = Some(each); } } last.unwrap() }",
];

impl Generator {
    /// Stores the variables after the first `outer` that nothing has used, and forgets them all.
    pub(super) fn leave_scope(&mut self, outer: usize) {
        while self.scope.len() > outer {
            if let Some(Variable { value, is_used: false, .. }) = self.scope.pop() {
                self.observe(&value);
            }
        }
    }

    /// The statements between a pair of braces, after those that `first` adds.
    fn block(&mut self, first: &dyn Fn(&mut Self)) {
        let outer = self.scope.len();
        self.depth += 1;
        first(self);
        for _ in 0..self.dice.below(3) {
            self.step();
        }
        self.assign();
        if self.dice.percent(25) {
            self.exit();
            self.assign();
        }
        self.leave_scope(outer);
        self.depth -= 1;
    }

    fn declare_mutable(&mut self) {
        let value = match self.dice.below(5) {
            0 => self.index(&self.narrowed(&self.any_shape())),
            _ => self.any_value(),
        };
        let name = self.fresh_name();
        self.program.push(format!("let mut {name} = {value};"));
        let value = Value { name, is_small: false, ..value };
        self.scope.push(Variable { value, is_used: false, is_mutable: true });
    }

    fn assign(&mut self) {
        let mutable = self.scope.iter().filter(|variable| variable.is_mutable);
        let mutable: Vec<Value> = mutable.map(|variable| variable.value.clone()).collect();
        for target in mutable.iter().rev().take(2) {
            let Value { ty, ref shape, .. } = *target;
            let twin = |other: &&Value| (other.ty, &other.shape) == (ty, shape);
            let twin = mutable.iter().filter(twin).find(|other| other.name != target.name);
            let line = match (self.dice.below(8), twin) {
                (0, _) => continue,
                (1 | 2, Some(twin)) => format!("({target}, {twin}) = ({twin}, {target});"),
                (1, _) => format!("{target} = {};", self.exact(ty, shape)),
                (2 | 3, _) if is_integer(ty) => {
                    format!("{target} += {}.cast::<{ty}>();", self.offset())
                }
                (4, _) => format!("{target} = {}.cast::<{ty}>();", self.transformed(target)),
                _ if ty == "bool" => format!("{target} ^= {};", self.exact(ty, shape)),
                _ => format!("{target} += {};", self.exact(ty, shape)),
            };
            self.program.push(line);
        }
    }

    pub(super) fn branch(&mut self, first: &dyn Fn(&mut Self)) {
        self.declare_mutable();
        let heads = match self.dice.below(6) {
            0 => vec!["match n + id { 0 | 3 => {".into(), "} 1..3 => {".into(), "} _ => {".into()],
            1 | 2 => vec![format!("if {} {{", self.condition()), "} else {".into()],
            _ => vec![format!("if {} {{", self.condition())],
        };
        let end = if heads.len() == 3 { "} }" } else { "}" };
        for (arm, head) in heads.into_iter().enumerate() {
            self.program.push(head);
            self.block(if arm == 0 { first } else { &|_| {} });
        }
        self.program.push(end.to_owned());
    }

    /// An expression that gives one of several values, by way of tuples, arrays and options.
    pub(super) fn choice(&mut self) {
        let first = self.any_value();
        let Value { ty, ref shape, .. } = first;
        let (second, condition) = (self.exact(ty, shape), self.condition());
        let text = self.dice.pick(CHOICES).replace('A', &first.name).replace('B', &second.name);
        self.define(text.replace('C', &format!("({condition})")), ty, shape);
    }

    /// A loop that carries a view, and moves its start on.
    pub(super) fn walk(&mut self) {
        let (ty, shape) = (self.dice.pick(&["i32", "f32", "bf16", "u8"]), self.any_shape());
        let (axis, mut extent) = (self.dice.below(shape.len()), shape.clone());
        extent[axis] *= 3;
        let step = self.dice.pick(&[shape[axis], shape[axis], 1, 8]);
        let (whole, total) = (self.input(ty, &extent, false, 20), self.exact(ty, &shape));
        let [view, sum, i] = [(); 3].map(|()| self.fresh_name());
        self.program.push(format!("let (mut {view}, mut {sum}) = ({whole}, {total});"));
        self.program.push(format!("for {i} in 0..n {{"));
        self.program
            .push(format!("{sum} += {view}.tile({:?}, {shape:?}).load();", vec![0; shape.len()]));
        let rest = format!("{view} = {view}.slice_axis({axis}, {view}.dim({axis}).min({step})..);");
        self.program.push(if self.dice.percent(30) {
            format!("if {i} != 1 {{ {rest} }}")
        } else {
            rest
        });
        self.program.push("}".to_owned());
        self.offer(Value { name: sum, ty, shape: shape.clone(), is_small: false });
    }

    /// A loop of at most six rounds.
    pub(super) fn repeat(&mut self, first: &dyn Fn(&mut Self)) {
        for _ in 0..1 + self.dice.below(2) {
            self.declare_mutable();
        }
        let (i, label) = (self.fresh_name(), format!("'l{}:", self.counters.len()));
        let (head, counter) = match self.dice.below(10) {
            0 => (format!("#[unroll] {label} for {i} in 0..2usize {{"), i),
            1 => (format!("{label} for {i} in (id % 2..n + 1).rev() {{"), i),
            2 => (format!("{label} for {i} in (n..m).step_by(16) {{"), i),
            3 => (format!("{label} for {i} in 0..3usize {{"), i),
            4 => {
                let range = self.dice.pick(&[
                    "(w..w.saturating_add(7)).step_by(3)",
                    "((w as i32).saturating_sub(2)..=w as i32).rev()",
                    "(250u8..=255).step_by(n + 1)",
                    "(-100i8..m as i8).step_by(50).rev()",
                ]);
                (format!("{label} for {i} in {range} {{"), format!("({i} as usize)"))
            }
            5 | 6 => {
                self.program.push(format!("let mut {i} = id % 2;"));
                let head = match self.dice.below(2) {
                    0 => format!("{label} while {i} < n {{ {i} += 1;"),
                    _ => format!("{label} loop {{ {i} += 1; if {i} > n {{ break; }}"),
                };
                (head, i)
            }
            _ => (format!("{label} for {i} in 0..n {{"), i),
        };
        self.program.push(head);
        let outer = self.open_loop(counter);
        self.depth -= 1;
        self.block(first);
        self.depth += 1;
        self.close_loop(outer);
    }

    pub(super) fn open_loop(&mut self, counter: String) -> usize {
        self.counters.push(counter);
        self.depth += 1;
        self.scope.len()
    }

    pub(super) fn close_loop(&mut self, outer: usize) {
        self.leave_scope(outer);
        self.counters.pop();
        self.depth -= 1;
        self.program.push("}".to_owned());
    }

    /// Leaves a loop or the program, on some condition.
    pub(super) fn exit(&mut self) {
        let condition = self.condition();
        let line = if self.may_fault && self.dice.percent(30) {
            format!("assert!(n != 2 || {condition});")
        } else if self.counters.is_empty() || self.dice.percent(15) {
            format!("if id == 1 && ({condition}) {{ return; }}")
        } else {
            let keyword = self.dice.pick(&["break", "continue"]);
            format!("if {condition} {{ {keyword} 'l{}; }}", self.dice.below(self.counters.len()))
        };
        self.program.push(line);
    }
}
