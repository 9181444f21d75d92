//! Another crate's helpers and kernels, for the tests that import and specialise them.
//!
//! It is also where generated code meets the strictest lints: each `expect` below shows that a
//! real warning still reaches the user.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, clippy::pedantic, clippy::nursery, rust_2018_idioms)]
#![deny(trivial_casts, trivial_numeric_casts, unused_qualifications, unused_results)]
#![deny(unused_lifetimes, single_use_lifetimes, missing_debug_implementations, unreachable_pub)]
#![deny(unused_macro_rules, meta_variable_misuse, let_underscore_drop, unused_import_braces)]

use tile_kernel::prelude::{Num, Tensor, Tile, arange, program_id};
use tile_kernel::{tile_const, tile_fn, tile_kernel};

/// What [`shifted`] adds.
#[tile_const]
pub const SHIFT: i32 = BASE * 10;

#[tile_const]
const BASE: i32 = 7;

/// Adds [`SHIFT`], by way of a helper that other crates cannot name.
#[tile_fn]
#[must_use]
pub fn shifted<T: Num>(x: Tile<T>) -> Tile<T> {
    x + private::shift::<T>()
}

/// A row of a matrix, or its first if there are too few.
#[tile_fn]
#[must_use]
pub fn row_or_first<T: Num>(x: &Tensor<T, 2>, row: usize) -> &[T] {
    if row >= x.dim(0) {
        return x.index_axis(0, 0);
    }
    x.index_axis(0, row)
}

/// The even and the odd elements.
#[tile_fn]
#[must_use]
pub fn halves(x: Tile<f32>) -> (Tile<f32>, Tile<f32>) {
    const { assert!(x.len() >= 2, "there are two halves") };
    x.reshape([x.len() / 2, 2]).split()
}

mod private {
    #[tile_kernel::tile_fn]
    pub(super) fn shift<T: tile_kernel::Num>() -> T {
        super::SHIFT.cast()
    }
}

/// Stores the first `N` numbers, shifted, and then `N`.
#[tile_kernel(T = [f32], N = exactly(out.len() - 1, [4]))]
pub fn ramp<T: Num, const N: usize>(out: &mut [T]) {
    out.tile([0], [N]).store(shifted(arange(N).cast()));
    out[N] = N.cast();
}

/// Stores the sum of each `GROUP` neighbours.
#[tile_kernel(GROUP = PAIR, requires = len % GROUP == 0 && len >= PAIR, grid = (len / GROUP,))]
pub fn group_sums<const GROUP: usize>(
    #[shape(len)] x: &[i32],
    #[shape(len / GROUP)] out: &mut [i32],
) {
    out[program_id(0)] = x.tile([program_id(0) * GROUP], [GROUP]).load().reduce_sum();
}

#[tile_const]
const PAIR: usize = 2;

/// Has every kind of statement, and does nothing of use.
#[tile_kernel(BLOCK = 16)]
pub fn assorted<const BLOCK: usize>(x: Option<&[f32]>, out: &mut [f32], flag: bool) {
    const HALF: usize = BLOCK / 2;
    let Some(x) = x else { return };
    let mut pair = (0, [1.0, 2.0]);
    'outer: for i in (0..x.len()).step_by(HALF).rev() {
        while flag && pair.0 < i {
            pair.0 += 1;
            match pair.0 % 4 {
                0 | 1 => continue 'outer,
                2..4 if i > 9 => panic!("too far"),
                _ => (pair.1[0], out[i]) = (out[i], -pair.1[1]),
            }
        }
    }
    let sums = x.at(arange(BLOCK)).clip().load().scan(0, |a, b| a + b);
    assert!(sums >= 0.0);
    println!("{} {sums:.1}", program_id(0));
    let _ = out.at(0).atomic_add(pair.1[0]);
    out.tile([1], [BLOCK]).store(sums);
}

/// Has the slips that rustc warns of.
#[tile_kernel]
pub fn sloppy(out: &mut [f32]) {
    #[expect(unused_variables)]
    let forgotten = program_id(0);
    #[expect(unused_mut)]
    let mut steady = 1.0;
    out[0] = steady;
}

#[tile_fn]
#[expect(dead_code, unused_variables)]
fn uncalled(ignored: u8) {}

/// Helpers that take closures.
pub mod bodies {
    use tile_kernel::prelude::*;

    /// The sum of `change(tile, position)` over the tiles of `x`.
    #[tile_fn]
    pub fn sum_of<T: Float>(x: &[T], change: impl Fn(Tile<T>, usize) -> Tile<f32>) -> f32 {
        let mut total = zeros::<f32>([4]);
        for at in (0..x.len()).step_by(4) {
            total += change(x.tile([at], [4]).load(), at);
        }
        total.reduce_sum()
    }
}

/// Structs, enums and aliases.
pub mod types {
    use tile_kernel::prelude::*;

    /// The type of sums.
    #[tile_type]
    pub type Wide = f32;

    /// How to shrink a value.
    #[tile_type]
    #[derive(Clone, Copy, Debug)]
    pub enum Limit<T: Float> {
        /// Not at all.
        Free,
        /// To at most this.
        Cap(T),
        /// To within a range.
        Between {
            /// Its start.
            low: T,
            /// Its end.
            high: T,
        },
    }

    #[tile_impl]
    impl<T: Float> Limit<T> {
        /// `values`, shrunk.
        #[must_use]
        pub fn apply(&self, values: Tile<T>) -> Tile<T> {
            match self {
                Self::Free => values,
                Self::Cap(high) => values.min(*high),
                Self::Between { low, high } => values.clamp(*low, *high),
            }
        }
    }

    /// Reads a slice, one tile after another.
    #[tile_type]
    #[derive(Clone, Copy)]
    #[expect(missing_debug_implementations)]
    pub struct Reader<'a, T: Float> {
        rest: &'a [T],
        limit: Limit<T>,
    }

    mod methods {
        use tile_kernel::prelude::*;

        use super::{Limit, Reader, Wide};

        #[tile_impl]
        impl<'a, T: Float> Reader<'a, T> {
            /// Starts at the first element.
            pub fn new(rest: &'a [T], limit: Limit<T>) -> Self {
                Self { rest, limit }
            }

            /// Whether all has been read.
            #[must_use]
            pub fn is_done(&self) -> bool {
                self.rest.is_empty()
            }

            /// The next `N` elements.
            pub fn take<const N: usize>(&mut self) -> Tile<Wide> {
                let values = self.rest.tile([0], [N]).load();
                self.skip(N);
                self.limit.apply(values).cast()
            }

            fn skip(&mut self, count: usize) {
                self.rest = &self.rest[count.min(self.rest.len())..];
            }
        }
    }

    /// Stores the sum of `x`, each element shrunk.
    #[tile_kernel(T = [Wide])]
    pub fn limited_sum<T: Float>(x: &[T], limit: Limit<T>, out: &mut [Wide]) {
        let mut reader = Reader::new(x, limit);
        while !reader.is_done() {
            out[0] += reader.take::<4>().reduce_sum();
        }
    }
}
