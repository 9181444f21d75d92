//! Loads and stores: masks, clips, halos, gathers, scatters, and the order of one program's.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, distinct, noise, tabulate};
use crate::table::{Table, assert_same, guard, put, put_matrix};

#[tile_kernel(T = [bool, i8, f8e4m3, bf16, f32, u64])]
fn shifted_copy<T: Element>(x: &[T], y: &mut [T], shift: isize, fill: T) {
    let start = program_id(0) * 1024;
    let values = x.tile([start.wrapping_add(shift as usize)], [1024]).evict_first().load_or(fill);
    y.tile([start], [1024]).evict_last().store(values);
}

/// Each length, alignment and shift must give the same answer, whichever lowering it takes.
fn check_shifted_copy<T: Element>(device: &Device) -> Result<(), Error>
where
    shifted_copy: Supports<T>,
{
    let (values, fill) = (distinct::<T>(2100), 1.cast::<T>());
    let x = device.upload(&values)?;
    let lengths = [0, 1, 15, 17, 1023, 1024, 1025, 2051];
    let placements = [(0, 0, 0), (0, 0, -1), (0, 16, 3), (0, 0, -1040), (1, 3, 0), (1, 3, 5)];
    for [length, placement] in tabulate([lengths.len(), placements.len()], |index| index) {
        let (len, (from, to, shift)) = (lengths[length], placements[placement]);
        let mut y = device.upload(&[guard::<T>(); 2100])?;
        shifted_copy(x.slice(from..from + len)?, y.slice_mut(to..to + len)?, shift, fill)
            .launch(device, (3,))?;

        let mut expected = vec![guard::<T>(); 2100];
        for i in 0..len {
            let source = values[from..from + len].get(i.wrapping_add_signed(shift));
            expected[to + i] = source.copied().unwrap_or(fill);
        }
        let what = format_args!("{} {len} from {from} to {to}, shifted by {shift}", T::NAME);
        assert_same(what, &y.to_vec()?, &expected);
    }
    Ok(())
}

#[tile_kernel(configs = [
    (N = 1, warps = 4),
    (N = 16, warps = 1),
    (N = 64, warps = 8),
    (N = 2048, warps = 4),
])]
fn lookups<const N: usize>(x: &[i32], wild: &[i32], order: &[u16], out: &mut Tensor<i32, 2>) {
    let (indices, order) = (wild.tile([0], [N]).load(), order.tile([0], [N]).load());
    let is_inside = (indices >= 0) & (indices < x.len() as i32);
    let place = x.at(indices);
    put(out, 0, place.mask(is_inside).load());
    put(out, 1, place.clip().load_or(-1));
    put(out, 2, place.mask(indices % 2 == 0).mask(is_inside).load_or(indices));
    put(out, 3, place.mask(indices % 3 == 0).clip().load());
    put(out, 4, place.mask(x.is_empty()).load_or(7));
    put(out, 5, x.at(indices.cast::<i8>()).clip().load());
    put(out, 6, x.at(x.at(order).load().rem_euclid(100)).load());

    out.at((7, order)).store(indices);
    out.at((8, order)).mask(is_inside).store(5);
    out.index_axis(0, 9).slice_axis(0, ..N).at(order.cast::<i64>() - 1).clip().store(indices);

    out[[10, 0]] = x[3] + x.at(4).load() + x.at(-1).clip().load_or(1000);
    out.at((10, 1)).store(x.at(x.len()).mask(false).load());
    out.at((10, 2)).mask(x.is_empty()).store(9);
    out.at((10, 1 << 40)).clip().store(9);
    out[[10, 0]] *= 2;
}

#[tile_kernel(configs = [(M = 1, N = 4, warps = 2), (M = 8, N = 32, warps = 1), (M = 64, N = 16)])]
fn windows<const M: usize, const N: usize>(
    x: &Tensor<f32, 2>,
    y: &mut Tensor<f32, 2>,
    out: &mut Tensor<f32, 2>,
    top: usize,
    left: usize,
) {
    let (rows, cols) = ((top + arange(M)).insert_axis(1), left + arange(N));
    let window = x.tile([top, left], [M, N]);
    put_matrix(out, 0, window.load_or(-1.0));
    put_matrix(out, 1, x.at((rows, cols)).clip().load());
    put_matrix(out, 2, x.at((rows, cols)).mask(rows < x.dim(0)).mask(cols < x.dim(1)).load());
    put_matrix(out, 3, window.mask(cols % 3 == 0).load_or(arange(M).insert_axis(1).cast::<f32>()));
    put_matrix(out, 4, x.at((cols, rows)).clip().load());
    put(out, 5, x.at((cols, cols)).clip().load());
    put(out, 6, x.at((2, cols)).clip().load());
    y.tile([top, left], [M, N]).store(arange(N).cast::<f32>() + window.load());
}

#[tile_kernel(configs = [
    (N = 2048, warps = 4),
    (N = 2048, warps = 16),
    (N = 32, warps = 2),
    (N = 2, warps = 8),
])]
fn in_order<const N: usize>(s: &mut [u32], out: &mut Tensor<u32, 2>, rounds: u32) {
    let i = arange(N);
    s.at(i).store(i.cast::<u32>());
    put(out, 0, s.at(N - 1 - i).load());

    // A write after a read, and a write after a write.
    let rotated = s.at((i + 1) % N).load();
    s.at(i).store(0);
    s.at(N - 1 - i).store(rotated);
    put(out, 1, s.at(i).load());

    // Scalars and tiles, through views that overlap.
    let (tail, before) = (s.slice_axis(0, 1..), s.tile([0], [N]).load());
    tail[N - 2] = s[0] + 1000;
    put(out, 2, s.tile([0], [N]).load() - before);

    for round in 0..rounds {
        s.at(i).store(s.at(i ^ (N / 2)).load() + round);
        s[0] += 1;
    }
    put(out, 3, s.at(i).load());
}

on_every_device! {
    fn ragged_and_misaligned_bytes(device: &Device) -> Result<(), Error> {
        check_shifted_copy::<bool>(device)?;
        check_shifted_copy::<i8>(device)?;
        check_shifted_copy::<f8e4m3>(device)
    }

    fn ragged_and_misaligned_words(device: &Device) -> Result<(), Error> {
        check_shifted_copy::<bf16>(device)?;
        check_shifted_copy::<f32>(device)?;
        check_shifted_copy::<u64>(device)
    }

    fn gathers_and_scatters(device: &Device) -> Result<(), Error> {
        let values = distinct::<i32>(2048);
        let extremes = [i32::MIN, i32::MAX, -1, 2048];
        let wild = tabulate([2048], |[i]| match i % 16 {
            5..9 => extremes[i % 4],
            _ => (noise(i) % 2500) as i32 - 200,
        });
        let (x, wild_buffer) = (device.upload(&values)?, device.upload(&wild)?);
        for variant in lookups::VARIANTS {
            let [n] = constants(variant, ["N"]);
            let order = tabulate([n], |[i]| ((i * 37 + 5) % n) as u16);
            let mut out = Table::new(device, 11, n.max(2))?;
            lookups(&x, &wild_buffer, &device.upload(&order)?, out.view()?)
                .pin(variant)
                .launch_with(device, |_| (1,))?;

            let mut rows = out.read(variant)?;
            let get = |index: i32| values.get(index as usize).copied();
            let wild = || wild[..n].iter().copied();
            rows.expect("masked", wild().map(|i| get(i).unwrap_or(0)));
            rows.expect("clipped", wild().map(|i| get(i).unwrap_or(-1)));
            rows.expect("two masks", wild().map(|i| get(i).filter(|_| i % 2 == 0).unwrap_or(i)));
            rows.expect("both", wild().map(|i| get(i).filter(|_| i % 3 == 0).unwrap_or(0)));
            rows.expect("a scalar mask", vec![7; n]);
            rows.expect("signed bytes", wild().map(|i| get((i as i8).into()).unwrap_or(0)));
            let twice = |&i: &u16| values[values[usize::from(i)].rem_euclid(100) as usize];
            rows.expect("a chain", order.iter().map(twice));

            let mut scattered = vec![0; n];
            order.iter().zip(wild()).for_each(|(&to, value)| scattered[usize::from(to)] = value);
            rows.expect("scattered", scattered.clone());
            rows.expect("a scalar", scattered.iter().map(|&i| get(i).map_or(guard(), |_| 5)));
            rows.expect("clipped scatter", scattered[1..].to_vec());
            rows.expect("scalar places", [(values[3] + values[4] + 1000) * 2, 0]);
        }
        Ok(())
    }

    fn halos_on_every_side(device: &Device) -> Result<(), Error> {
        // The matrices lie inside wider ones, so a missing clip finds a neighbour.
        let (whole, [height, width]) = ([24, 48], [19, 37]);
        let values = distinct::<f32>(24 * 48);
        let x = device.upload(&values)?;
        let x = x.view(whole)?.slice_axis(0, 2..2 + height)?.slice_axis(1, 4..4 + width)?;
        let offset = |i: usize, j: usize| (i < height && j < width).then(|| (i + 2) * 48 + j + 4);
        let origins = [
            (0, 0),
            (-1, -1),
            (3, 8),
            (17, 35),
            (-70, 2),
            (5, -3),
            (19, 0),
            (1isize << 32, 0),
            (0, isize::MIN),
        ];
        for (variant, (top, left)) in windows::VARIANTS.iter().flat_map(|v| origins.map(|o| (v, o)))
        {
            let (shape @ [m, n], top, left) =
                (constants(variant, ["M", "N"]), top as usize, left as usize);
            let mut y = device.upload(&[guard::<f32>(); 24 * 48])?;
            let inner =
                y.view_mut(whole)?.slice_axis(0, 2..2 + height)?.slice_axis(1, 4..4 + width)?;
            let mut out = Table::new(device, 7, m * n)?;
            windows(x, inner, out.view()?, top, left).pin(variant).launch_with(device, |_| (1,))?;

            let what = format!("{variant} at {}, {}", top as isize, left as isize);
            let mut rows = out.read(&what)?;
            let (row, col) = (|i| top.wrapping_add(i), |j| left.wrapping_add(j));
            let get = |i, j| offset(i, j).map(|at| values[at]);
            rows.expect("tile", tabulate(shape, |[i, j]| get(row(i), col(j)).unwrap_or(-1.0)));
            rows.expect("clip", tabulate(shape, |[i, j]| get(row(i), col(j)).unwrap_or(0.0)));
            rows.expect("masks", tabulate(shape, |[i, j]| get(row(i), col(j)).unwrap_or(0.0)));
            let thirds = |[i, j]: [usize; 2]| {
                get(row(i), col(j)).filter(|_| col(j) % 3 == 0).unwrap_or(i as f32)
            };
            rows.expect("a masked tile", tabulate(shape, thirds));
            rows.expect("transposed", tabulate(shape, |[i, j]| get(col(j), row(i)).unwrap_or(0.0)));
            rows.expect("diagonal", (0..n).map(|j| get(col(j), col(j)).unwrap_or(0.0)));
            rows.expect("one row", (0..n).map(|j| get(2, col(j)).unwrap_or(0.0)));

            let mut expected = vec![guard(); 24 * 48];
            for [i, j] in tabulate(shape, |index| index) {
                if let Some(at) = offset(row(i), col(j)) {
                    expected[at] = values[at] + j as f32;
                }
            }
            assert_same(what, &y.to_vec()?, &expected);
        }
        Ok(())
    }

    fn one_programs_accesses_happen_in_order(device: &Device) -> Result<(), Error> {
        for variant in in_order::VARIANTS {
            let [n] = constants(variant, ["N"]);
            let mut out = Table::new(device, 4, n)?;
            in_order(&mut device.zeros::<u32>(n)?, out.view()?, 5)
                .pin(variant)
                .launch_with(device, |_| (1,))?;

            let mut rows = out.read(variant)?;
            rows.expect("reversed", (0..n as u32).rev());
            let mut s = tabulate([n], |[i]| ((n - i) % n) as u32);
            rows.expect("overwritten", s.clone());
            let change = s[0] + 1000 - s[n - 1];
            rows.expect("one changed", (0..n).map(|i| if i == n - 1 { change } else { 0 }));
            s[n - 1] += change;
            for round in 0..5 {
                s = tabulate([n], |[i]| s[i ^ (n / 2)] + round + u32::from(i == 0));
            }
            rows.expect("a loop", s);
        }
        Ok(())
    }
}
