//! Reductions and scans. Floats are summed only where that is exact.

use super::Generator;
use super::values::{Value, is_float, is_integer};

const COMMUTATIVE: &[&str] =
    &["p ^ q", "p + q + 1", "p + q + n.cast()", "if p > q { p } else { q }", "p * q + p + q"];
const ASSOCIATIVE: &[&str] = &["p + q", "if q % 4 == 0 { q } else { p }", "p", "p.min(q)"];

impl Generator {
    pub(super) fn reduce(&mut self) {
        let mut tile = self.any_tile();
        let ty = tile.ty;
        let name = match ty {
            "bool" => self.dice.pick(&["any", "all"]),
            _ if is_integer(ty) && self.dice.percent(35) => self.dice.pick(&["product", "", ""]),
            _ => self.dice.pick(&["sum", "sum", "sum", "max", "min", "argmax", "argmin"]),
        };
        if name == "sum" && is_float(ty) {
            tile = self.tame(tile, ty);
        }
        let result = if name.starts_with("arg") { "usize" } else { ty };
        let closure = format!("|p, q| {}", self.dice.pick(COMMUTATIVE));
        if tile.shape.len() == 1 || self.dice.percent(20) {
            let text = match name {
                "" => format!("{tile}.reduce({closure})"),
                "any" | "all" => format!("{tile}.{name}()"),
                _ => format!("{tile}.reduce_{name}()"),
            };
            return self.define(text, result, &[]);
        }
        let (axis, mut shape) = (self.dice.below(tile.shape.len()), tile.shape.clone());
        shape.remove(axis);
        let text = match name {
            "" => format!("{tile}.reduce_axis({axis}, {closure})"),
            _ => format!("{tile}.{name}_axis({axis})"),
        };
        let reduced = self.bind(text, result, &shape);
        if result == ty && ty != "bool" && self.dice.percent(40) {
            self.define(format!("{tile} - {reduced}.insert_axis({axis})"), ty, &tile.shape);
        } else {
            self.offer(reduced);
        }
    }

    /// A loop that adds up the sums of the tiles that it loads.
    pub(super) fn running_sum(&mut self) {
        let (ty, shape) = (self.dice.pick(&["i32", "f32", "f32", "i64", "i8"]), self.any_shape());
        let (axis, mut kept) = (self.dice.below(shape.len()), shape.clone());
        kept.remove(axis);
        let (start, fold) = match kept[..] {
            [] => (format!("0{ty}"), "reduce_sum()".to_owned()),
            _ => (format!("zeros::<{ty}>({kept:?})"), format!("sum_axis({axis})")),
        };
        let [total, i] = [(); 2].map(|()| self.fresh_name());
        self.program.push(format!("let mut {total} = {start};"));
        self.program.push(format!("'l{}: for {i} in 0..n {{", self.counters.len()));
        let outer = self.open_loop(i.clone());
        let tile = self.load(ty, &shape, true);
        let factor = match self.dice.below(4) {
            0 => format!(" * ({i} + 1).cast::<{ty}>()"),
            1 if !is_float(ty) => format!(" * {}", self.operand(ty, &kept)),
            _ => String::new(),
        };
        self.program.push(format!("{total} = {total}{factor} + {tile}.{fold};"));
        self.close_loop(outer);
        self.offer(Value { name: total, ty, shape: kept, is_small: false });
    }

    pub(super) fn scan(&mut self) {
        let tile = self.any_tile();
        let tile = if tile.ty == "bool" { self.cast(tile, "i32") } else { tile };
        let Value { ty, ref shape, .. } = tile;
        let (axis, method) = (self.dice.below(shape.len()), self.dice.pick(&["scan", "scan_rev"]));
        let text = match self.dice.below(6) {
            0 if is_float(ty) => format!("{tile}.{method}({axis}, |p, q| p.max(q))"),
            _ if is_float(ty) => format!("{}.cumsum({axis})", self.tame(tile.clone(), ty)),
            0 | 1 => format!("{tile}.cumsum({axis})"),
            2 => format!("({tile} | 1).cumprod({axis})"),
            3 => {
                let other = self.exact(ty, shape);
                let closure = "|(a, b), (c, d)| (a * c, b * c + d)";
                let text = format!("({tile} | 1, {other}).{method}({axis}, {closure})");
                return self.define_pair(text, &tile, shape);
            }
            _ => format!("{tile}.{method}({axis}, |p, q| {})", self.dice.pick(ASSOCIATIVE)),
        };
        self.define(text, ty, shape);
    }
}
