//! Operations that move elements.

use super::Generator;
use super::values::{Value, len};

impl Generator {
    /// Binds `text`, which holds elements of `source`.
    pub(super) fn rearranged(&mut self, source: &Value, text: String, shape: &[usize]) -> Value {
        Value { is_small: source.is_small, ..self.bind(text, source.ty, shape) }
    }

    pub(super) fn rearrange(&mut self) {
        let tile = self.any_tile();
        let mut shape = tile.shape.clone();
        let (rank, axis) = (shape.len(), self.dice.below(shape.len()));
        let can_grow = len(&shape) < 1 << self.size_bits && rank < 5;
        let text = match self.dice.below(12) {
            0 | 1 if rank > 1 => {
                shape.swap(rank - 1, rank - 2);
                format!("{tile}.t()")
            }
            2 | 3 if rank > 1 => {
                let axes = self.dice.permutation(rank);
                shape = axes.iter().map(|&axis| tile.shape[axis]).collect();
                format!("{tile}.permute({axes:?})")
            }
            4 => format!("{tile}.flip({axis})"),
            5 | 6 if can_grow => {
                let axis = self.dice.below(rank + 1);
                shape.insert(
                    axis,
                    ((1 << self.size_bits) / len(&shape)).min(2 << self.dice.below(5)),
                );
                format!("{tile}.insert_axis({axis}).broadcast({shape:?})")
            }
            7 if can_grow => {
                let other = self.exact(tile.ty, &shape);
                shape.push(2);
                return self.define(format!("{tile}.join({other})"), tile.ty, &shape);
            }
            5..=8 if shape[rank - 1].is_multiple_of(2) => return self.split(&tile),
            9 | 10 => {
                if can_grow || shape[axis] > 1 && self.dice.percent(50) {
                    shape[axis] = if can_grow { shape[axis] * 2 } else { shape[axis] / 2 };
                }
                let ty = self.dice.pick(&["usize", "i32", "u32"]);
                let indices = self.exact(ty, &shape);
                let strays = self.may_fault && self.dice.percent(50);
                let shift = if strays { format!(" + (n == 3) as {ty}") } else { String::new() };
                let within = match tile.shape[axis] {
                    side if side.is_power_of_two() => format!("{indices} & {}", side - 1),
                    side => format!("{indices}.rem_euclid({side})"),
                };
                format!("{tile}.gather({axis}, ({within}){shift})")
            }
            _ => {
                shape = self.shape_of(len(&shape));
                format!("{tile}.reshape({shape:?})")
            }
        };
        let result = self.rearranged(&tile, text, &shape);
        self.offer(result);
    }

    fn split(&mut self, tile: &Value) {
        let mut shape = tile.shape.clone();
        shape[tile.shape.len() - 1] /= 2;
        let pairs = [&shape[..], &[2]].concat();
        self.define_pair(format!("{tile}.reshape({pairs:?}).split()"), tile, &shape);
    }

    /// Binds two tiles of the type of `like`.
    pub(super) fn define_pair(&mut self, text: String, like: &Value, shape: &[usize]) {
        let names = [self.fresh_name(), self.fresh_name()];
        self.program.push(format!("let ({}) = {text};", names.join(", ")));
        for name in names {
            self.offer(Value { name, ty: like.ty, shape: shape.to_vec(), is_small: false });
        }
    }

    /// Calls a helper: one of the kernel's own, or of the crate.
    pub(super) fn call(&mut self) {
        let tile = self.any_tile();
        let Value { ty, ref shape, .. } = tile;
        match self.dice.below(4) {
            0 if ty != "bool" && shape[shape.len() - 1] <= 8 => {
                self.define(format!("tile_kernel::sort::ascending({tile})"), ty, shape);
            }
            1 if len(shape) <= 256 => {
                let text = format!("tile_kernel::random::bits(w as u64, {tile}.cast::<usize>())");
                self.define(text, "u32", shape);
            }
            _ => {
                let other = self.exact(ty, shape);
                self.define_pair(format!("shuffled({tile}, {other}, n + id)"), &tile, shape);
            }
        }
    }
}
