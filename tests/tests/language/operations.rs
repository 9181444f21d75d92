//! A kernel and its references, from one list of element-wise expressions.

use tile_kernel::prelude::*;

/// The length of the tiles in such a kernel.
pub const BLOCK: usize = 64;

/// How many inputs each form takes: the first of them are also the constants.
pub const FORMS: [(&str, usize); 3] = [("tiles", INPUTS), ("scalars", INPUTS), ("constants", 4)];
pub const INPUTS: usize = 17 * BLOCK;

#[tile_fn]
pub fn constant_inputs<T: Num>() -> [(T, T, T); 4] {
    let (minus_one, seven) = ((-1i32).cast::<T>(), 7i32.cast::<T>());
    [
        ((-7i32).cast::<T>(), T::ONE + 1, T::ONE + 1),
        (T::MIN, minus_one, minus_one),
        (T::MAX, 100i32.cast::<T>(), (-3i32).cast::<T>()),
        (2.5f32.cast::<T>(), T::ZERO, seven),
    ]
}

/// Makes a kernel that computes each expression of three inputs in each of the [`FORMS`], and a
/// list of each expression's text and reference.
macro_rules! operations {
    (
        #[tile_kernel($($options:tt)*)]
        fn $kernel:ident<T: $bound:ident>($a:ident, $b:ident, $c:ident);
        const $list:ident: $reference_type:ty;
        $($expression:expr => $reference:expr,)+
    ) => {
        #[tile_kernel($($options)*, warps = 1)]
        fn $kernel<T: $bound>(inputs: &Tensor<T, 2>, out: &mut Tensor<T, 2>) {
            let start = program_id(0) * 64;
            let $a = inputs.index_axis(0, 0).tile([start], [64]).load();
            let $b = inputs.index_axis(0, 1).tile([start], [64]).load();
            let $c = inputs.index_axis(0, 2).tile([start], [64]).load();
            let row = 0;
            $(
                out.index_axis(0, row).tile([start], [64]).store($expression);
                let row = row + 1;
            )+
            for i in start..start + 64 {
                let ($a, $b, $c) = (inputs[[0, i]], inputs[[1, i]], inputs[[2, i]]);
                $(
                    out[[row, i]] = $expression;
                    let row = row + 1;
                )+
                assert!(row == out.dim(0) / 3 * 2);
            }
            if start == 0 {
                #[unroll]
                for i in 0..4 {
                    let ($a, $b, $c) = crate::operations::constant_inputs::<T>()[i];
                    let row = 2 * row;
                    $(
                        out[[row, i]] = $expression;
                        let row = row + 1;
                    )+
                    assert!(row == out.dim(0));
                }
            }
        }

        const $list: &[(&str, $reference_type)] = &[$((stringify!($expression), $reference)),+];
    };
}

pub(crate) use operations;

/// Three rows of [`INPUTS`]: the constants, then each pair of 32 `values` with a third that is
/// `adjust` of its number and its second.
pub fn inputs<T: Num>(values: &[T], adjust: impl Fn(usize, T) -> T) -> [Vec<T>; 3] {
    let pair = |i: usize| (values[i / 32 % 32], values[i % 32], adjust(i, values[i % 32]));
    let triples = constant_inputs::<T>().into_iter().chain((0..).map(pair));
    let (a, b, c) = triples.take(INPUTS).collect();
    [a, b, c]
}
