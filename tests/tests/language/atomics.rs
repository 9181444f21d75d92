//! Atomic updates: each runs once for each element, and returns the old value.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{self, small, tabulate};
use crate::table::{Table, assert_same, is_same, put};

#[tile_kernel(T = [i32, u32, i64, u64, f16, bf16, f32, f64])]
fn arithmetic<T: Num>(x: &[T], cells: &mut Tensor<T, 2>, old: &mut Tensor<T, 2>) {
    let (i, values) = (arange(1024), x.tile([0], [1024]).load());
    let (is_on, last) = (i % 7 != 3, x[1024]);
    put(old, 0, cells.at((0, i)).mask(is_on).atomic_add(values));
    put(old, 1, cells.at((1, i)).mask(is_on).atomic_min(values));
    put(old, 2, cells.at((2, i)).mask(is_on).relaxed().atomic_max(values));
    put(old, 3, cells.at((3, i)).mask(is_on).atomic_swap(values));
    put(old, 4, cells.at((4, i)).mask(is_on).atomic_compare_and_swap(values, 5));
    // The old values are not used, which allows another instruction.
    cells.at((5, i)).mask(is_on).relaxed().atomic_add(values);
    old[[0, 1024]] = cells.at((0, 1024)).atomic_add(last);
    old[[1, 1024]] = cells.at((1, 1024)).relaxed().atomic_min(last);
    old[[2, 1024]] = cells.at((2, 1024)).atomic_max(last);
    old[[3, 1024]] = cells.at((3, 1024)).atomic_swap(last);
    old[[4, 1024]] = cells.at((4, 1024)).atomic_compare_and_swap(last, 5);
    cells.at((5, 1024)).atomic_add(last);
}

#[tile_kernel(T = [i32, u64])]
fn bitwise<T: Int>(x: &[T], cells: &mut Tensor<T, 2>, old: &mut Tensor<T, 2>) {
    let (i, values) = (arange(1024), x.tile([0], [1024]).load());
    let (is_on, last) = (i % 7 != 3, x[1024]);
    put(old, 0, cells.at((0, i)).mask(is_on).atomic_and(values));
    put(old, 1, cells.at((1, i)).mask(is_on).relaxed().atomic_or(values));
    put(old, 2, cells.at((2, i)).mask(is_on).atomic_xor(values));
    old[[0, 1024]] = cells.at((0, 1024)).atomic_and(last);
    old[[1, 1024]] = cells.at((1, 1024)).atomic_or(last);
    old[[2, 1024]] = cells.at((2, 1024)).atomic_xor(last);
}

type Update<T> = (&'static str, fn(T, T) -> T);
type ViewMut<'a, T> = tile_kernel::ViewMut<'a, T, 2>;

/// Each sample meets each other, in the tile; the element after it is updated as a scalar.
fn check_updates<T: Num>(
    device: &Device,
    samples: Vec<T>,
    updates: &[Update<T>],
    returning: usize,
    launch: impl FnOnce(&Buffer<T>, ViewMut<'_, T>, ViewMut<'_, T>) -> Result<(), Error>,
) -> Result<(), Error> {
    let before = tabulate([1040], |[i]| samples[(i / 32 + 2) % 32]);
    let operands = tabulate([1025], |[i]| samples[(i + 4) % 32]);
    let mut cells = device.upload(&before.repeat(updates.len()))?;
    let mut old = Table::new(device, returning, 1025)?;
    launch(&device.upload(&operands)?, cells.view_mut([updates.len(), 1040])?, old.view()?)?;

    let is_on = |i: usize| i == 1024 || i < 1024 && i % 7 != 3;
    for ((name, update), got) in updates.iter().zip(cells.to_vec()?.chunks(1040)) {
        let after =
            |[i]: [usize; 1]| if is_on(i) { update(before[i], operands[i]) } else { before[i] };
        assert_same(format_args!("{name} of {}", T::NAME), got, &tabulate([1040], after));
    }
    let mut rows = old.read("old values")?;
    for (name, _) in &updates[..returning] {
        rows.expect(name, (0..1025).map(|i| if is_on(i) { before[i] } else { T::ZERO }));
    }
    Ok(())
}

fn check_arithmetic<T: Num>(
    device: &Device,
    samples: Vec<T>,
    add: fn(T, T) -> T,
) -> Result<(), Error>
where
    arithmetic: Supports<T>,
{
    /// −0.0 is below 0.0.
    fn is_below<T: Num>(a: T, b: T) -> bool {
        a < b || a == b && a.cast::<f64>().total_cmp(&b.cast()).is_lt()
    }
    let updates: [Update<T>; 6] = [
        ("add", add),
        (
            "min",
            |old, new| if is_below(new, old) || old.cast::<f64>().is_nan() { new } else { old },
        ),
        (
            "max",
            |old, new| if is_below(old, new) || old.cast::<f64>().is_nan() { new } else { old },
        ),
        ("swap", |_, new| new),
        ("compare_and_swap", |old, expected| if is_same(old, expected) { 5.cast() } else { old }),
        ("add, unread", add),
    ];
    check_updates(device, samples, &updates, 5, |x, cells, old| {
        arithmetic(x, cells, old).launch(device, (1,))
    })
}

fn check_float<T: Float>(device: &Device) -> Result<(), Error>
where
    arithmetic: Supports<T>,
{
    // A GPU's atomic addition flushes subnormals to zero.
    let is_tiny = |v: T| v != T::ZERO && v.abs() < T::MIN_POSITIVE;
    let samples = samples::floats::<T>().into_iter().map(|v| if is_tiny(v) { T::ONE } else { v });
    check_arithmetic(device, samples.collect(), |a, b| a + b)
}

fn check_bitwise<T: Int>(device: &Device) -> Result<(), Error>
where
    bitwise: Supports<T>,
{
    let updates: [Update<T>; 3] = [("and", T::bitand), ("or", T::bitor), ("xor", T::bitxor)];
    check_updates(device, samples::integers(), &updates, 3, |x, cells, old| {
        bitwise(x, cells, old).launch(device, (1,))
    })
}

/// Each of these tiles has fewer elements than there are threads, so several hold each element.
#[tile_kernel(warps = tune([1, 4, 8]))]
fn copies(x: &Tensor<f32, 2>, sums: &mut Tensor<f32, 2>, old: &mut Tensor<f32, 2>) {
    let ones = x.tile([0, 0], [32, 32]).load();
    sums.at((0, arange(32))).atomic_add(ones.sum_axis(1));
    sums.at((1, arange(32))).atomic_add(ones.sum_axis(0));
    sums.at((2, arange(2))).atomic_add(1.0);
    sums.at((2, 5)).atomic_add(ones.reduce_sum());
    sums.at((3, arange(32).broadcast([32, 32]))).atomic_add(ones);
    // Every thread needs the old values that only one fetched.
    let fetched = sums.at((0, arange(32))).atomic_add(arange(32).cast::<f32>());
    let scalar = sums.at((2, 5)).atomic_add(1.0);
    put(old, 0, ones * sums.at((0, arange(32))).atomic_max(0.0).insert_axis(1) + fetched + scalar);
}

#[tile_kernel(configs = [(N = 16, warps = 2), (N = 512, warps = 4)])]
fn collisions<const N: usize>(
    keys: &[i32],
    counts: &mut [u32],
    ranks: &mut [u32],
    halves: &mut [f16],
) {
    let offsets = program_id(0) * N + arange(N);
    let keys = keys.at(offsets).clip().load_or(-1);
    ranks.at(offsets).clip().store(counts.at(keys).clip().relaxed().atomic_add(1));
    halves.at(keys).clip().atomic_add(1.0);
}

on_every_device! {
    fn of_integers(device: &Device) -> Result<(), Error> {
        check_arithmetic(device, samples::integers(), i32::wrapping_add)?;
        check_arithmetic(device, samples::integers(), u32::wrapping_add)?;
        check_arithmetic(device, samples::integers(), i64::wrapping_add)?;
        check_arithmetic(device, samples::integers(), u64::wrapping_add)?;
        check_bitwise::<i32>(device)?;
        check_bitwise::<u64>(device)
    }

    fn of_floats(device: &Device) -> Result<(), Error> {
        check_float::<f16>(device)?;
        check_float::<bf16>(device)?;
        check_float::<f32>(device)?;
        check_float::<f64>(device)
    }

    fn each_element_is_updated_once(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0f32; 32 * 32])?;
        for variant in copies::VARIANTS {
            let (mut sums, mut old) = (device.zeros::<f32>(4 * 32)?, Table::new(device, 1, 1024)?);
            copies(x.view([32, 32])?, sums.view_mut([4, 32])?, old.view()?)
                .pin(variant)
                .launch_with(device, |_| (1,))?;
            let expected = tabulate([4, 32], |index| match index {
                [0, j] => 32.0 + j as f32,
                [2, 0 | 1] => 1.0,
                [2, 5] => 1025.0,
                [2, _] => 0.0,
                _ => 32.0,
            });
            assert_same(variant, &sums.to_vec()?, &expected);
            old.read(variant)?.expect("old values", tabulate([32, 32], |[i, _]| 1088.0 + i as f32));
        }
        Ok(())
    }

    fn colliding_updates_all_count(device: &Device) -> Result<(), Error> {
        // Some keys are outside the 11 bins.
        let keys: Vec<i32> = small(1500, 7).into_iter().map(|key| key + 5).collect();
        let x = device.upload(&keys)?;
        for variant in collisions::VARIANTS {
            let (mut counts, mut halves) = (device.zeros::<u32>(11)?, device.zeros::<f16>(11)?);
            let mut ranks = device.zeros::<u32>(keys.len())?;
            collisions(&x, &mut counts, &mut ranks, &mut halves)
                .pin(variant)
                .launch_with(device, |meta| (keys.len().div_ceil(meta.N),))?;

            let (counts, ranks, halves) = (counts.to_vec()?, ranks.to_vec()?, halves.to_vec()?);
            for bin in 0..11 {
                let members = (0..keys.len()).filter(|&i| keys[i] == bin as i32);
                let mut ranks: Vec<u32> = members.map(|i| ranks[i]).collect();
                ranks.sort_unstable();
                assert_same(variant, &ranks, &Vec::from_iter(0..counts[bin]));
                assert_eq!(halves[bin].to_f32(), ranks.len() as f32, "{variant}");
            }
        }
        Ok(())
    }
}
