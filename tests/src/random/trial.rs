//! The arguments of one launch. They depend only on the seed, so each device gets the same.

use tile_kernel::{Buffer, Device, Element, Error, View, ViewMut};

use super::generator::{Dice, is_pipelined};

/// Elements before and after each view, which no launch may change. It keeps any alignment.
const GUARD: usize = 16;

#[rustfmt::skip]
const EXTREME_INTEGERS: &[i64] = &[
    -1, 127, -128, 255, 32_767, -32_768, 65_535, (1 << 31) - 1, -1 << 31, 1 << 31, (1 << 31) - 40,
    1 << 32, (1 << 32) - 8, (1 << 32) + 8, -1 << 32, 1 << 61, 1 << 62, i64::MAX, i64::MAX - 15,
    i64::MIN, i64::MIN + 8,
];
#[rustfmt::skip]
const EXTREME_FLOATS: &[f64] = &[
    f64::NAN, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, 6e-8, -1e-40, 5e-324, 65_504.0,
    3e38, -1e300, 2_147_483_648.0, -9.3e18,
];

/// How the views of a launch lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// As large as the kernel expects, with aligned rows.
    Whole,
    /// With aligned rows, but sides that end within a tile.
    Ragged,
    /// Ragged, with odd strides and starts, and axes in any order.
    Odd,
    /// Each argument is any of those, or transposed, broadcast or empty.
    Mixed,
}

/// What an argument's first axis is.
#[derive(Clone, Copy, Debug)]
pub enum FirstAxis {
    /// The first of its extent.
    Plain,
    /// That, repeated for each program.
    Bands,
    /// One more, of this length.
    Layers(usize),
    /// One more, of this length for each program.
    LayersEach(usize),
}

/// What a kernel expects of a memory argument.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// What its first axis is.
    pub first: FirstAxis,
    /// The sides that its accesses were written for.
    pub extent: &'static [usize],
    /// It holds whole numbers from −3 to 3.
    pub is_small: bool,
    /// It has no stride.
    pub is_slice: bool,
    /// It is only read, so its elements may overlap.
    pub is_shared: bool,
}

/// What a launch left in a `&mut` argument, its guards and its gaps.
#[derive(Debug)]
pub(super) struct Output {
    pub(super) description: String,
    /// Each element's bits, with one pattern for every NaN.
    pub(super) words: Vec<u64>,
    pub(super) show: fn(u64) -> String,
}

/// One launch on one device.
#[derive(Debug)]
pub struct Trial {
    pub(super) device: Device,
    pub(super) seed: u64,
    pub(super) number: usize,
    pub(super) storage: Storage,
    pub(super) outputs: Vec<Output>,
}

/// A memory argument.
#[derive(Debug)]
pub struct Operand<T: Element> {
    name: &'static str,
    buffer: Buffer<T>,
    placement: Placement,
}

#[derive(Debug)]
struct Placement {
    start: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Trial {
    fn dice(&self, topic: &str) -> Dice {
        Dice::new(self.seed, &format!("{} {topic}", self.number))
    }

    /// Where to launch.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// One to four programs, or six where a resident block may run one after another.
    pub fn grid(&self) -> (usize, usize) {
        if is_pipelined(self.seed) {
            return self.dice("grid").pick(&[(1, 1), (2, 1), (3, 1), (2, 2), (5, 1), (2, 3)]);
        }
        self.dice("grid").pick(&[(1, 1), (2, 1), (2, 1), (3, 1), (1, 2), (2, 2)])
    }

    /// A count of rounds.
    pub fn n(&self) -> usize {
        self.dice("n").pick(&[0, 1, 2, 2, 3, 3, 4])
    }

    /// A length or an offset.
    pub fn m(&self) -> usize {
        let dice = self.dice("m");
        if self.storage == Storage::Whole { 8 * dice.below(5) } else { dice.below(70) }
    }

    /// A number that is often at the edge of an integer type.
    pub fn w(&self) -> i64 {
        let dice = self.dice("w");
        if dice.percent(35) { dice.below(24) as i64 - 8 } else { dice.pick(EXTREME_INTEGERS) }
    }

    /// A flag. All of a kernel's launches get the same, since each value costs a compilation.
    pub fn flag(&self) -> bool {
        Dice::new(self.seed, "flag").percent(50)
    }

    /// An option, which like the flag is always or never there.
    pub fn optional(&self) -> Option<usize> {
        Dice::new(self.seed, "optional").percent(50).then(|| self.dice("optional").below(9))
    }

    /// Makes an argument.
    pub fn operand<T: Element>(&self, parameter: Parameter) -> Result<Operand<T>, Error> {
        let Parameter { name, is_small, .. } = parameter;
        let dice = self.dice(name);
        let (placement, len) = self.place(&dice, parameter, 16 / size_of::<T>());
        let extremes = if self.storage == Storage::Whole { 0 } else { dice.pick(&[0, 1, 10, 40]) };
        // Drawing is slow in a debug build, so the values repeat, with a period that no tile has.
        let period: Vec<T> =
            (0..len.min(1021)).map(|_| sample(&dice, is_small, extremes)).collect();
        let buffer = self.device.upload(&period.repeat(len.div_ceil(period.len()))[..len])?;
        Ok(Operand { name, buffer, placement })
    }

    /// Also gives the length of the buffer. `vector` is the number of elements in 16 bytes.
    fn place(&self, dice: &Dice, parameter: Parameter, vector: usize) -> (Placement, usize) {
        use Storage::{Mixed, Odd, Ragged, Whole};
        let Parameter { first, extent, is_slice, is_shared, .. } = parameter;
        let is_mixed = self.storage == Mixed;
        let storage =
            if is_mixed { dice.pick(&[Whole, Ragged, Ragged, Odd]) } else { self.storage };
        let programs = self.grid().0 * self.grid().1;
        let mut shape = extent.to_vec();
        if let FirstAxis::Bands = first {
            shape[0] *= programs;
        }
        for side in shape.iter_mut().filter(|_| storage != Whole) {
            *side = match dice.below(12) {
                0 if is_mixed => 0,
                0..=2 => *side,
                3 | 4 => *side + 1 + dice.below(2),
                5 | 6 => (*side - dice.below(side.div_ceil(2))).next_multiple_of(vector),
                _ => *side - dice.below(side.div_ceil(2)),
            };
        }
        match first {
            FirstAxis::Layers(layers) => shape.insert(0, layers),
            FirstAxis::LayersEach(layers) => shape.insert(0, layers * programs),
            FirstAxis::Plain | FirstAxis::Bands => {}
        }

        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if storage == Odd && dice.percent(40) {
            order = dice.permutation(shape.len());
        } else if is_mixed && extent.len() > 1 && dice.percent(30) {
            order.swap(0, 1);
        }
        let mut stride = if storage == Odd && !is_slice { dice.pick(&[1, 1, 1, 2, 3]) } else { 1 };
        let mut strides = vec![0; shape.len()];
        for axis in order {
            strides[axis] = stride;
            stride *= shape[axis].max(1);
            stride = if storage == Odd { stride | 1 } else { stride.next_multiple_of(vector) };
        }
        if is_mixed && is_shared && !is_slice && dice.percent(15) {
            strides[dice.below(shape.len())] = 0;
        }
        let start = GUARD + if storage == Odd { dice.pick(&[0, 1, 1, 2, 3]) } else { 0 };
        (Placement { start, shape, strides }, start + stride + GUARD)
    }

    /// Reads an argument back, to be compared.
    pub fn record<T: Element>(&mut self, operand: Operand<T>) -> Result<(), Error> {
        #[expect(clippy::eq_op)]
        let word = |x: T| if x == x { x.to_word() } else { f64::NAN.cast::<T>().to_word() };
        self.outputs.push(Output {
            description: format!("`{}` ({:?})", operand.name, operand.placement),
            words: operand.buffer.to_vec()?.into_iter().map(word).collect(),
            show: |word| format!("{:?}", T::from_word(word)),
        });
        Ok(())
    }
}

/// `extremes` is a percentage.
fn sample<T: Element>(dice: &Dice, is_small: bool, extremes: usize) -> T {
    let is_float = T::NAME.contains('f');
    let around_zero = |limit: usize| dice.below(2 * limit + 1) as i64 - limit as i64;
    match dice.below(4) {
        _ if T::NAME == "bool" => dice.percent(60).cast(),
        _ if is_small && T::NAME.starts_with('u') => dice.below(4).cast(),
        _ if is_small => around_zero(3).cast(),
        _ if dice.percent(extremes) && is_float => dice.pick(EXTREME_FLOATS).cast(),
        _ if dice.percent(extremes) && !is_float => dice.pick(EXTREME_INTEGERS).cast(),
        0 => around_zero(3).cast(),
        _ if is_float => (around_zero(9999) as f64 / dice.pick(&[8.0, 100.0, 999.0])).cast(),
        1 => dice.word().cast(),
        _ => around_zero(100).cast(),
    }
}

impl Placement {
    fn axes<const RANK: usize>(&self) -> [[usize; RANK]; 2] {
        [&self.shape, &self.strides].map(|list| list[..].try_into().expect("the rank is right"))
    }
}

impl<T: Element> Operand<T> {
    /// The view for a `&` parameter.
    pub fn view<const RANK: usize>(&self) -> Result<View<'_, T, RANK>, Error> {
        let [shape, strides] = self.placement.axes();
        self.buffer.slice(self.placement.start..)?.strided(shape, strides)
    }

    /// The view for a `&mut` parameter.
    pub fn view_mut<const RANK: usize>(&mut self) -> Result<ViewMut<'_, T, RANK>, Error> {
        let [shape, strides] = self.placement.axes();
        self.buffer.slice_mut(self.placement.start..)?.strided(shape, strides)
    }
}
