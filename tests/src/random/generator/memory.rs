//! Loads, stores and atomics. A program writes only where no other reads or writes, and no store
//! names an element twice, so every result is determined.

use super::Generator;
use super::indices::along;
use super::program::{Memory, Role};
use super::values::{Type, Value, is_float, len};

/// An argument serves several accesses while it has at most this many elements.
const SHARED_ELEMENTS: usize = 4096;

impl Generator {
    /// The position of an argument that holds at least `extent`.
    pub(super) fn argument(&mut self, ty: Type, extent: &[usize], role: Role) -> usize {
        let covering = |memory: &Memory| -> Vec<usize> {
            memory.extent.iter().zip(extent).map(|(a, b)| *a.max(b)).collect()
        };
        let all = &mut self.program.memory;
        let found = all.iter().position(|memory| {
            (memory.ty, memory.role, memory.extent.len()) == (ty, role, extent.len())
                && role != Role::Bands
                && len(&covering(memory)) <= SHARED_ELEMENTS
        });
        let position = found.unwrap_or_else(|| {
            let letter = if matches!(role, Role::Input { .. }) { 'x' } else { 'y' };
            let name = format!("{letter}{}", all.len());
            all.push(Memory { name, ty, role, extent: extent.to_vec(), layers: 0 });
            all.len() - 1
        });
        all[position].extent = covering(&all[position]);
        position
    }

    /// A view to read, which is a layer of its argument `layered` times in a hundred.
    pub(super) fn input(
        &mut self,
        ty: Type,
        extent: &[usize],
        is_small: bool,
        layered: usize,
    ) -> String {
        let is_layered = self.dice.percent(layered);
        let position = self.argument(ty, extent, Role::Input { is_small, is_layered });
        let name = &self.program.memory[position].name;
        if is_layered { format!("{name}.index_axis(0, id % 2)") } else { name.clone() }
    }

    /// This program's part of a layer of an output.
    fn layer(&self, position: usize, layer: usize) -> String {
        format!("{}.index_axis(0, {layer} * programs + id)", self.program.memory[position].name)
    }

    fn new_layer(&mut self, ty: Type, extent: &[usize]) -> String {
        self.new_layer_of(ty, extent, Role::Layers)
    }

    pub(super) fn new_layer_of(&mut self, ty: Type, extent: &[usize], role: Role) -> String {
        let position = self.argument(ty, extent, role);
        self.program.memory[position].layers += 1;
        self.layer(position, self.program.memory[position].layers - 1)
    }

    fn sliced(&mut self, view: String, rank: usize) -> String {
        if !self.dice.percent(12) {
            return view;
        }
        let axis = self.dice.below(rank);
        let (start, end) = (self.dice.pick(&["0", "1", "8", "n"]), format!("{view}.dim({axis})"));
        let end = if self.dice.percent(50) { format!("{end}.min(m + 8)") } else { end };
        format!("{view}.slice_axis({axis}, {end}.min({start})..{end})")
    }

    pub(super) fn load(&mut self, ty: Type, shape: &[usize], is_small: bool) -> Value {
        let mut extent: Vec<usize> = shape.to_vec();
        if shape.is_empty() || self.dice.percent(20) {
            extent = vec![len(shape) + 16];
        }
        let last = extent.len() - 1;
        extent[last] += self.dice.pick(&[0, 0, 8, 16]);
        let view = self.input(ty, &extent, is_small, 20);
        let place = self.any_place(view, extent.len(), shape);
        Value { is_small, ..self.read(place, ty, shape, is_small) }
    }

    fn read(&mut self, place: String, ty: Type, shape: &[usize], is_small: bool) -> Value {
        let text = match self.dice.percent(25) {
            true if is_small => format!("{place}.load_or(2u8.cast::<{ty}>())"),
            true => format!("{place}.load_or({})", self.operand(ty, shape)),
            false => format!("{place}.load()"),
        };
        self.bind(text, ty, shape)
    }

    /// A place that may name an element twice. `rank` is 1, or that of `shape`.
    fn any_place(&mut self, view: String, rank: usize, shape: &[usize]) -> String {
        let view = self.sliced(view, rank);
        if rank == shape.len() && self.dice.percent(55) {
            let origin: Vec<String> = shape.iter().map(|&side| self.origin(side)).collect();
            return self.masked(format!("{view}.tile([{}], {shape:?})", origin.join(", ")), shape);
        }
        let indices: Vec<Value> = if rank == 1 && self.dice.percent(15) {
            let data = self.exact("i32", shape);
            vec![self.bind(format!("{data} % 24"), "i32", shape)]
        } else if rank == 1 {
            vec![self.index(shape)]
        } else {
            // With arithmetic on every axis, few elements would be inside the view.
            let wild = self.dice.below(rank);
            let index = |axis| match axis == wild || self.dice.percent(15) {
                true => self.axis_index(shape, axis),
                false => self.bind(self.coordinate(shape, axis), "usize", &along(shape, axis)),
            };
            (0..rank).map(index).collect()
        };
        let place = self.guarded(&view, &indices);
        self.masked(place, shape)
    }

    fn origin(&mut self, side: usize) -> String {
        if self.dice.percent(if side < 8 { 90 } else { 30 }) {
            "0".to_owned()
        } else {
            self.offset()
        }
    }

    /// The place of `indices`, which rarely faults if they are outside the view.
    fn guarded(&mut self, view: &str, indices: &[Value]) -> String {
        let names: Vec<&str> = indices.iter().map(|index| index.name.as_str()).collect();
        let place = format!("{view}.at(({}))", names.join(", "));
        if self.may_fault && self.dice.percent(20) {
            return place;
        }
        if self.dice.percent(55) {
            return place + ".clip()";
        }
        let inside = |(axis, index)| format!("({index}.cast::<usize>() < {view}.dim({axis}))");
        let inside: Vec<String> = names.iter().enumerate().map(inside).collect();
        format!("{place}.mask({})", inside.join(" & "))
    }

    fn masked(&mut self, mut place: String, shape: &[usize]) -> String {
        if self.dice.percent(18) {
            let narrowed = self.narrowed(shape);
            place += &format!(".mask({})", self.exact("bool", &narrowed));
        }
        if self.dice.percent(6) {
            place += self.dice.pick(&[".evict_first()", ".evict_last()"]);
        }
        place
    }

    /// A place that names no element twice. `rank` is 1, or that of `shape`.
    fn distinct_place(&mut self, view: String, rank: usize, shape: &[usize]) -> String {
        let view = self.sliced(view, rank);
        if rank == shape.len() && self.dice.percent(50) {
            let origin: Vec<String> = shape.iter().map(|&side| self.origin(side)).collect();
            return self.masked(format!("{view}.tile([{}], {shape:?})", origin.join(", ")), shape);
        }
        let mut indices = Vec::new();
        for axis in 0..rank {
            let (index, side) = match shape {
                [] => ("n".to_owned(), 1),
                _ if rank == shape.len() => (self.coordinate(shape, axis), shape[axis]),
                _ => (self.flat_index(shape), len(shape)),
            };
            let text = match self.dice.below(8) {
                0 => format!("{} - {index}", side - 1),
                1 => format!("{index} ^ {}", self.dice.below(side)),
                2 => format!("{index} * {}", 2 + self.dice.below(2)),
                // A sum that wrapped would repeat positions, unless the side divides 2⁶⁴.
                3 if rank == shape.len() && !side.is_power_of_two() => {
                    format!("({index} + {} % {side}) % {side}", self.offset())
                }
                3 if rank == shape.len() => format!("({index} + {}) % {side}", self.offset()),
                _ => format!("{index} + {}", self.origin(side)),
            };
            // Shrinking must not replace it with indices that repeat.
            let name = self.fresh_name();
            self.program.push(format!("let {name} = {text};"));
            indices.push(Value { name, ty: "usize", shape: Vec::new(), is_small: false });
        }
        let place = self.guarded(&view, &indices);
        self.masked(place, shape)
    }

    /// Stores a value where the comparison sees it.
    pub(super) fn observe(&mut self, value: &Value) {
        let Value { ty, ref shape, .. } = *value;
        let origin = vec![0; shape.len()];
        let place = match self.dice.below(10) {
            _ if shape.is_empty() => format!("{}.at(0).clip()", self.new_layer(ty, &[8])),
            0..=2 => {
                let position = self.argument(ty, shape, Role::Bands);
                let name = &self.program.memory[position].name;
                let others = ", 0".repeat(shape.len() - 1);
                format!("{name}.tile([id * {}{others}], {shape:?})", shape[0])
            }
            3..=6 => format!("{}.tile({origin:?}, {shape:?})", self.new_layer(ty, shape)),
            7 => {
                let view = self.new_layer(ty, &[len(shape) + 16]);
                self.distinct_place(view, 1, shape)
            }
            _ => {
                let view = self.new_layer(ty, shape);
                self.distinct_place(view, shape.len(), shape)
            }
        };
        self.program.push(format!("{place}.store({value});"));
    }

    /// Reads and writes one view several times, in places that overlap.
    pub(super) fn update_in_place(&mut self) {
        let all = &self.program.memory;
        let mut known: Vec<usize> = (0..all.len()).collect();
        known.retain(|&i| all[i].role == Role::Layers);
        let (view, ty, extent) = if !known.is_empty() && self.dice.percent(60) {
            let position = self.dice.pick(&known);
            let Memory { ty, layers, ref extent, .. } = all[position];
            (self.layer(position, self.dice.below(layers)), ty, extent.clone())
        } else {
            let (ty, extent) = (self.any_type(), self.any_shape());
            (self.new_layer(ty, &extent), ty, extent)
        };
        for _ in 0..1 + self.dice.below(3) {
            let mut shape: Vec<usize> = extent.iter().map(|side| 1 << side.ilog2()).collect();
            while len(&shape) > 1 << self.size_bits || self.dice.percent(20) {
                let axis = self.dice.below(shape.len());
                shape[axis] = shape[axis].div_ceil(2);
            }
            shape.iter_mut().for_each(|side| *side = self.shortened(*side));
            if extent.len() == 1 && self.dice.percent(40) {
                shape = if self.dice.percent(50) { Vec::new() } else { self.shape_of(shape[0]) };
            }
            let action = self.dice.below(4);
            if action == 0 {
                let place = self.any_place(view.clone(), extent.len(), &shape);
                let value = self.read(place, ty, &shape, false);
                self.offer(value);
                continue;
            }
            let place = self.distinct_place(view.clone(), extent.len(), &shape);
            let operand = self.operand(ty, &shape);
            if action == 1 {
                self.program.push(format!("{place}.store({operand});"));
            } else if action == 2 && (is_float(ty) || has_integer_atomics(ty)) {
                let text = format!("{place}.{}", self.atomic(ty, &operand));
                self.define(text, ty, &shape);
            } else {
                let old = self.read(place.clone(), ty, &shape, false);
                let operator = if ty == "bool" { "^" } else { "+" };
                self.program.push(format!("{place}.store({old} {operator} {operand});"));
            }
        }
    }

    /// A loop that updates block after block of one view. The blocks may overlap.
    pub(super) fn sweep(&mut self) {
        let (ty, shape) = (self.dice.pick(&["i32", "f32", "u8", "f16"]), self.any_shape());
        let axis = self.dice.below(shape.len());
        let (side, mut extent) = (shape[axis], shape.clone());
        extent[axis] *= 4;
        let (view, i) = (self.new_layer(ty, &extent), self.fresh_name());
        let step = self.dice.pick(&[side, side, side - 1, side / 2]).max(1);
        let (range, start) = match self.dice.below(4) {
            0 => (format!("(n..{}).step_by({step})", step * 4), i.clone()),
            1 => (format!("(0..{}usize).step_by({step}).rev()", step * 4), i.clone()),
            2 => ("0..n".to_owned(), format!("{i} * {step}")),
            _ => ("0..3usize".to_owned(), format!("id + ({i} + {}) * {step}", self.dice.below(2))),
        };
        self.program.push(format!("'l{}: for {i} in {range} {{", self.counters.len()));
        let outer = self.open_loop(format!("({i} / {step})"));
        let mut origin = vec!["0".to_owned(); shape.len()];
        origin[axis] = start;
        let place = format!("{view}.tile([{}], {shape:?})", origin.join(", "));
        let old = self.read(place.clone(), ty, &shape, false);
        let new = self.transformed(&old);
        self.program.push(format!("{place}.store({old} + {new}.cast::<{ty}>());"));
        self.close_loop(outer);
    }

    fn atomic(&self, ty: Type, operand: &str) -> String {
        // A GPU may flush a float's subnormal sum, and a NaN's bits are unspecified.
        let choices = if is_float(ty) { 3 } else { 8 };
        match ["min", "max", "swap", "add", "and", "or", "xor", ""][self.dice.below(choices)] {
            "" => format!("atomic_compare_and_swap({}, {operand})", self.literal(ty)),
            name => format!("atomic_{name}({operand})"),
        }
    }

    /// Every program combines values into one argument, by an operation whose order is no matter.
    pub(super) fn accumulate(&mut self) {
        let value = self.any_value();
        let (ty, operation) = match self.dice.below(3) {
            0 => (self.dice.pick(&["f32", "f64"]), "add"),
            1 => (self.dice.pick(&["f16", "bf16", "f32", "i64"]), self.dice.pick(&["min", "max"])),
            _ => (self.dice.pick(&["i32", "u32", "u64"]), self.dice.pick(&["add", "add", "xor"])),
        };
        let is_sum = is_float(ty) && operation == "add";
        let value = if is_sum { self.tame(value, ty) } else { self.cast(value, ty) };
        let position = self.argument(ty, &[len(&value.shape).max(8)], Role::Totals(operation));
        let place = self.any_place(self.program.memory[position].name.clone(), 1, &value.shape);
        let order = self.dice.pick(&["", ".relaxed()"]);
        self.program.push(format!("{place}{order}.atomic_{operation}({value});"));
    }
}

fn has_integer_atomics(ty: Type) -> bool {
    ["i32", "u32", "i64", "u64", "isize", "usize"].contains(&ty)
}
