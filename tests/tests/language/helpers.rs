//! `#[tile_fn]` helpers. `sort.rs` and `random.rs` call those of another crate.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use self::library::{rescale as renamed, tile_of};
use crate::samples::{small, tabulate};
use crate::table::{Table, put};

mod library {
    use tile_kernel::prelude::*;

    #[tile_fn]
    pub fn tile_of<T: Element>(x: &Tensor<T, 2>, shape: [usize; 2]) -> Tile<T> {
        x.tile([0, 0], shape).load()
    }

    #[tile_fn]
    pub fn rescale<T: Num>(x: Tile<T>) -> Tile<T> {
        x * factor::<T>()
    }

    /// The caller has another of this name.
    #[tile_fn]
    fn factor<T: Num>() -> T {
        T::ONE + 2
    }

    #[tile_fn]
    pub fn ramp<const N: usize>(step: i32) -> Tile<i32> {
        arange(N).cast::<i32>() * step
    }
}

#[tile_kernel(T = [i32, f16])]
fn calls<T: Num>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>, n: usize) {
    let a = tile_of(x, [4, 32]);
    put(out, 0, renamed(a) + factor().cast::<T>());
    put(out, 1, renamed(tile_of(x, [2, 2]).cast::<f64>()).cast::<T>());
    put(out, 2, library::ramp::<8>(-2).cast::<T>());

    let (low, (high, count)) = bounds(a);
    put(out, 3, high - low + count.cast::<T>());
    // The helper changed its own copy.
    put(out, 4, a);
    put(out, 5, first_row_above(x, n.cast::<T>()));
    for i in 0..n {
        bump(out.index_axis(0, 6), i % 3, i < 3);
    }
    out[[7, 0]] = a.reduce(|p, q| larger(p, q));
}

#[tile_fn]
fn factor() -> i32 {
    100
}

#[tile_fn]
fn bounds<T: Num>(mut x: Tile<T>) -> (Tile<T>, (Tile<T>, usize)) {
    let low = x.min_axis(1);
    x += 1;
    (low, (x.max_axis(1), x.dim(1)))
}

#[tile_fn]
fn first_row_above<T: Num>(x: &Tensor<T, 2>, limit: T) -> Tile<T> {
    for i in 0..x.dim(0) {
        let row = x.index_axis(0, i).tile([0], [4]).load();
        if row.reduce_sum() > limit {
            return row;
        }
    }
    zeros::<T>([4])
}

#[tile_fn]
fn bump<T: Num>(counts: &mut [T], bin: usize, is_first: bool) {
    if is_first {
        counts[bin] = T::ONE;
        return;
    }
    counts[bin] += T::ONE;
}

#[tile_fn]
fn larger<T: Num>(p: T, q: T) -> T {
    if p > q { p } else { q }
}

fn check<T: Num>(device: &Device) -> Result<(), Error>
where
    calls: Supports<T>,
{
    let values = small(16 * 32, 9);
    let x = device.upload(&values.iter().map(|v| v.cast()).collect::<Vec<T>>())?;
    for n in [7, 40] {
        let mut out = Table::new(device, 8, 128)?;
        calls(x.view([16, 32])?, out.view()?, n).launch(device, (1,))?;

        let mut rows = out.read(format_args!("n = {n}"))?;
        let mut expect = |name, whole: Vec<i32>| rows.expect(name, whole.iter().map(|v| v.cast()));
        let extreme = |row: &[i32], pick| row.iter().copied().fold(row[0], pick);
        let spread =
            |row| extreme(row, i32::max as fn(_, _) -> _) + 1 - extreme(row, i32::min) + 32;
        expect("renamed", tabulate([128], |[i]| values[i] * 3 + 100));
        expect("another type and shape", tabulate([2, 2], |[i, j]| values[i * 32 + j] * 3));
        expect("a const parameter", tabulate([8], |[i]| i as i32 * -2));
        expect("tuples", values[..128].chunks(32).map(spread).collect());
        expect("unchanged", values[..128].to_vec());
        let found =
            values.chunks(32).map(|row| &row[..4]).find(|row| row.iter().sum::<i32>() > n as i32);
        expect("an early return", found.unwrap_or(&[0; 4]).to_vec());
        expect("stores", tabulate([3], |[bin]| (n - bin).div_ceil(3) as i32));
        expect("in a fold", vec![extreme(&values[..128], i32::max)]);
    }
    Ok(())
}

on_every_device! {
    fn helpers_are_called_like_functions(device: &Device) -> Result<(), Error> {
        check::<i32>(device)?;
        check::<f16>(device)
    }
}
