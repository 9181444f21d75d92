//! Writes a valid kernel for each seed, whose every result is determined to the bit.
//!
//! It uses only `std`, since the build script includes it too.

mod abstractions;
mod chains;
mod control;
mod dice;
mod element_wise;
pub mod floats;
mod folds;
mod indices;
mod loops;
mod memory;
mod parts;
mod products;
mod program;
mod shapes;
mod shrink;
mod streams;
mod values;

pub use dice::Dice;
pub use program::Program;
use values::{FLOATS, INTEGERS, Type, Variable};

/// How deep branches and loops nest.
const MAX_DEPTH: usize = 3;

/// A family of kernels, with seeds of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Series {
    /// Sides are powers of two.
    Plain,
    /// Sides have any length, and tiles are sliced and concatenated. It has closures and structs too.
    Odd,
    /// Float maths, with `fast_math` and without.
    FastMath,
}

impl Series {
    /// What the names of its kernels start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Plain => "seed_",
            Self::Odd => "odd_",
            Self::FastMath => "fast_",
        }
    }
}

/// The name and the contents of a seed's module.
pub fn module(seed: u64, series: Series) -> (String, String) {
    let name = format!("{}{seed}", series.prefix());
    let source = match series {
        Series::Plain | Series::Odd => generate(seed, series).source(&name),
        Series::FastMath => floats::source(seed, &name),
    };
    (name, source)
}

/// Whether a seed's kernel is only loops, of the kinds that the back end pipelines.
pub fn is_pipelined(seed: u64) -> bool {
    seed % 6 == 3
}

/// The kernel of a seed, in a series whose results are exact.
pub fn generate(seed: u64, series: Series) -> Program {
    let mut generator = Generator::new(seed, series == Series::Odd);
    if is_pipelined(seed) {
        generator.loops();
        return generator.program;
    }
    if generator.has_products {
        match generator.dice.below(8) {
            0 if !generator.is_wide => generator.repeat(&Generator::multiply),
            1 if !generator.is_wide => generator.branch(&Generator::multiply),
            _ => generator.multiply(),
        }
    }
    let lines = if generator.has_products { generator.dice.pick(&[0, 12, 20]) } else { 28 };
    while generator.program.size().0 < lines && !generator.is_wide {
        generator.step();
    }
    generator.leave_scope(0);
    generator.program
}

struct Generator {
    dice: Dice,
    program: Program,
    scope: Vec<Variable>,
    /// A `usize` expression for each loop round this point. The loop's label is its position.
    counters: Vec<String>,
    depth: usize,
    names: usize,
    /// The types that new values take. They are few, so that values meet.
    types: Vec<Type>,
    /// Tiles but those of products have at most 2 to this power of elements.
    size_bits: usize,
    warps: Option<usize>,
    has_products: bool,
    /// Its products mostly have the shapes and the plain loads that `wgmma` and TMA need.
    suits_hopper: bool,
    /// It is one product or loop of them, too large to do much else with.
    is_wide: bool,
    operand_type: Type,
    may_fault: bool,
    has_odd_sides: bool,
}

impl Generator {
    fn new(seed: u64, has_odd_sides: bool) -> Self {
        let dice = Dice::new(seed, if has_odd_sides { "odd kernel" } else { "kernel" });
        let has_products = seed.is_multiple_of(3) && !(is_pipelined(seed) && dice.percent(10));
        let suits_hopper = has_products && (is_pipelined(seed) || dice.percent(60));
        let warps = match has_products {
            true if suits_hopper => Some(dice.pick(&[4, 8])),
            true => dice.pick(&[None, Some(1), Some(2), Some(4), Some(4), Some(4), Some(8)]),
            false if dice.percent(4) => Some(dice.pick(&[16, 32])),
            false => dice.pick(&[None, Some(1), Some(1), Some(2), Some(2), Some(4), Some(8)]),
        };
        let operand_type = dice.pick(&products::OPERAND_TYPES[usize::from(suits_hopper) * 2..]);
        let min_arch = if has_products && operand_type.starts_with("f8") { 89 } else { 80 };
        let mut program = Program { seed, min_arch, ..Program::default() };
        program.attribute.extend(warps.map(|warps| format!("warps = {warps}")));
        if (has_products || is_pipelined(seed)) && dice.percent(70) {
            program.attribute.push(format!("stages = {}", dice.pick(&[1, 2, 2, 3, 3, 4])));
        }
        let thread_bits = 5 + warps.unwrap_or(2usize).ilog2() as usize;
        Self {
            program,
            scope: Vec::new(),
            counters: Vec::new(),
            depth: 0,
            names: 0,
            types: vec![dice.pick(INTEGERS), dice.pick(FLOATS), dice.pick(&["i32", "f32", "bool"])],
            size_bits: (thread_bits + dice.pick(&[1, 2, 3, 4, 4, 5, 5, 6]) - 2).min(10),
            warps,
            has_products,
            suits_hopper,
            is_wide: suits_hopper && dice.percent(if is_pipelined(seed) { 8 } else { 15 }),
            operand_type,
            may_fault: dice.percent(8),
            has_odd_sides,
            dice,
        }
    }

    /// Adds a statement, with whatever it needs.
    fn step(&mut self) {
        let can_nest = self.depth < MAX_DEPTH && self.program.size().0 < 40;
        match self.dice.below(if self.has_odd_sides { 58 } else { 38 }) {
            38..=44 => self.part(),
            45..=47 => self.concat(),
            48..=50 => self.closure(),
            51..=53 => self.pair(),
            54 | 55 => self.enumerate(),
            56 | 57 => self.chosen_load(),
            0..=2 => {
                let value = self.load(self.any_type(), &self.any_shape(), false);
                self.offer(value);
            }
            3 => {
                let shape = self.any_shape();
                let value =
                    if self.dice.percent(50) { self.index(&shape) } else { self.mask(&shape) };
                self.offer(value);
            }
            4..=8 => self.rearrange(),
            9..=12 => self.reduce(),
            13 | 14 => self.scan(),
            15..=17 => self.update_in_place(),
            18 => self.accumulate(),
            19 => self.call(),
            20 if can_nest => self.branch(&|_| {}),
            21 | 22 if can_nest => self.repeat(&|_| {}),
            28 | 29 => self.choice(),
            30 if can_nest => self.walk(),
            26 if can_nest => self.sweep(),
            27 if can_nest => self.running_sum(),
            23..=25 if can_nest && self.has_products && self.depth < 2 => self.multiply(),
            _ => self.element_wise(),
        }
    }

    fn multiply(&mut self) {
        if self.dice.percent(70) { self.product_loop() } else { self.product() }
    }
}
