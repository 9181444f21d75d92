//! Arithmetic on `arange`. The compiler keeps such a tile as a 64-bit scalar plus small offsets,
//! and reasons about its range, contiguity and alignment; none of that may show.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

use crate::samples::{constants, distinct, tabulate};
use crate::table::{Table, guard, put, put_matrix};

/// Scalars that put a tile across each boundary where a narrow or signed index would wrap.
const EDGES: [usize; 12] = {
    let (b31, b32, b63) = (1 << 31, 1 << 32, 1 << 63);
    [0, 5, 64, 250, b31 - 3, b32 - 3, b32, b32 + 7, b63 - 3, b63 + 1, !0 - 4, !0]
};

/// Makes a kernel that computes each expression of `i = base + arange(N)`, `r = arange(N)` and the
/// scalars `base` and `n`, and a list of references in wrapping scalar arithmetic.
macro_rules! expressions {
    (|$i:ident, $r:ident, $base:ident, $n:ident| $($expression:expr => $reference:expr,)+) => {
        #[tile_kernel(configs = [(N = 8, warps = 1), (N = 512, warps = 2)])]
        fn index_arithmetic<const N: usize>(out: &mut Tensor<u64, 2>, $base: usize, $n: usize) {
            let $r = arange(N);
            let $i = $base + $r;
            let row = 0;
            $(
                put(out, row, ($expression).cast::<u64>());
                let row = row + 1;
            )+
            assert!(row == out.dim(0));
        }

        #[allow(unused_variables)]
        const REFERENCES: &[(&str, fn(usize, usize, usize, usize) -> u64)] =
            &[$((stringify!($expression), |$i, $r, $base, $n| ($reference) as u64)),+];
    };
}

expressions! { |i, r, base, n|
    i => i,
    i < n => i < n,
    i <= n => i <= n,
    n < i => n < i,
    i >= n => i >= n,
    i == n => i == n,
    i != n + 2 => i != n.wrapping_add(2),
    r < n - base => r < n.wrapping_sub(base),
    i < n + r * 2 => i < n.wrapping_add(r * 2),
    base - r < n => base.wrapping_sub(r) < n,
    r - 3 < n => r.wrapping_sub(3) < n,
    r - 3 < 100 => r.wrapping_sub(3) < 100,
    base * 8 + r < n * 8 => base.wrapping_mul(8).wrapping_add(r) < n.wrapping_mul(8),
    base * 512 + r <= n => base.wrapping_mul(512) + r <= n,
    // A base that is known not to wrap, as a program's id is, takes a faster path.
    base % (1 << 40) + r < n => base % (1 << 40) + r < n,
    base % (1 << 40) + r <= n => base % (1 << 40) + r <= n,
    base % (1 << 40) + r > n => base % (1 << 40) + r > n,
    n <= base / 8 + r * 3 => n <= base / 8 + r * 3,
    base / 8 + r >= n / 8 + r / 2 => base / 8 + r >= n / 8 + r / 2,
    base % 1024 + 600 - r < n => base % 1024 + 600 - r < n,
    base % 1024 - r <= n => (base % 1024).wrapping_sub(r) <= n,
    r * (base % 4096) + n % 7 > n => r * (base % 4096) + n % 7 > n,
    (base % 4096 + r) / 3 % 5 => (base % 4096 + r) / 3 % 5,
    i.cast::<isize>() < n as isize => (i as isize) < n as isize,
    i.cast::<i32>() < n as i32 => (i as i32) < n as i32,
    r.cast::<i32>() - 4 < n as i32 => r as i32 - 4 < n as i32,
    i.cast::<i32>() => i as i32,
    i.cast::<u32>() + 5 => (i as u32).wrapping_add(5),
    r.cast::<i8>() => r as i8,
    (r.cast::<u8>() * 3).cast::<usize>() + base => base.wrapping_add(r * 3 % 256),
    i.cast::<f32>() => i as f32,
    r * n => r.wrapping_mul(n),
    r * 0x4000_0000 + base => base.wrapping_add(r << 30),
    r << 28 => r << 28,
    r * r * r * r => r.pow(4),
    i * 3 - r => i.wrapping_mul(3).wrapping_sub(r),
    i / 4 => i / 4,
    i % 4 => i % 4,
    i / 6 => i / 6,
    i % (n | 1) => i % (n | 1),
    (base * 4 + r) / 4 => base.wrapping_mul(4).wrapping_add(r) / 4,
    (r.cast::<i64>() - 5) / 2 => (r as i64 - 5) / 2,
    (r.cast::<i64>() - 5) % 4 => (r as i64 - 5) % 4,
    i >> 1 => i >> 1,
    i & 7 => i & 7,
    i ^ 5 => i ^ 5,
    !r => !r,
    i.min(n) => i.min(n),
    i.max(n) - n => i.max(n) - n,
    (i < n).select(i, r) => if i < n { i } else { r },
}

/// A causal mask and a band, as attention has them.
#[tile_kernel(configs = [(M = 4, N = 2, warps = 1), (M = 32, N = 64, warps = 4)])]
fn masks<const M: usize, const N: usize>(out: &mut Tensor<u8, 2>, top: usize, left: usize) {
    let (rows, cols) = ((top + arange(M)).insert_axis(1), (left + arange(N)).insert_axis(0));
    put_matrix(out, 0, (cols <= rows).cast::<u8>());
    put_matrix(out, 1, (rows - cols < 3).cast::<u8>());
    put_matrix(out, 2, ((rows == cols) | (rows > left) & (cols < top)).cast::<u8>());
    put_matrix(out, 3, (rows * 5 + cols).cast::<u8>());
    let (top, left) = (top % (1 << 40), left % (1 << 40));
    put_matrix(out, 4, (left + arange(N) <= top + arange(M).insert_axis(1)).cast::<u8>());
}

/// Offsets that look contiguous or aligned, and are so only in part.
#[tile_kernel(T = [u8, f32], warps = 2)]
fn patterns<T: Element>(x: &[T], out: &mut Tensor<T, 2>, base: usize, n: usize) {
    let r = arange(1024);
    let offsets = [
        base + r,
        base / 16 * 16 + r,
        base * 2 + r,
        base * 16 + r / 2,
        base + r * 2,
        base + 1023 - r,
        (base + r) % n,
        (base * 16 + r) % 24,
        (base + r) % 64,
        r / 8 * n + r % 8,
        r ^ base,
        (base + r).min(n),
        (r < n).select(r, r + base),
        (base as u8 + r.cast::<u8>()).cast::<usize>(),
    ];
    #[unroll]
    for row in 0..14 {
        put(out, row, x.at(offsets[row]).load());
    }
    // Masks that end, or begin, inside a vector.
    put(out, 14, x.at(r).mask(r < n).load());
    put(out, 15, x.at(r).mask(r > n * 4).load());
    put(out, 16, x.at(r).mask(r <= n / 16 * 16).load());
    out.at((17, r)).mask(r % n != base % n).store(x.at(r).load());
}

fn check_patterns<T: Element>(device: &Device) -> Result<(), Error>
where
    patterns: Supports<T>,
{
    let values = distinct::<T>(1 << 15);
    let x = device.upload(&values)?;
    for (base, n) in [(0, 16), (1, 1), (3, 7), (16, 100), (37, 129), (250, 64)] {
        let mut out = Table::new(device, 18, 1024)?;
        patterns(&x, out.view()?, base, n).launch(device, (1,))?;

        let mut rows = out.read(format_args!("base = {base}, n = {n}"))?;
        let mut expect = |name: &str, offset: &dyn Fn(usize) -> usize| {
            rows.expect(name, (0..1024).map(|r| values[offset(r)]));
        };
        expect("shifted", &|r| base + r);
        expect("rounded", &|r| base / 16 * 16 + r);
        expect("even start", &|r| base * 2 + r);
        expect("repeated", &|r| base * 16 + r / 2);
        expect("strided", &|r| base + r * 2);
        expect("reversed", &|r| base + 1023 - r);
        expect("modulo n", &|r| (base + r) % n);
        expect("modulo 24", &|r| (base * 16 + r) % 24);
        expect("modulo 64", &|r| (base + r) % 64);
        expect("rows of 8", &|r| r / 8 * n + r % 8);
        expect("xor", &|r| r ^ base);
        expect("clamped", &|r| (base + r).min(n));
        expect("selected", &|r| if r < n { r } else { r + base });
        expect("wrapped byte", &|r| (base + r) % 256);
        let mut expect = |name: &str, masked: T, is_on: &dyn Fn(usize) -> bool| {
            rows.expect(name, (0..1024).map(|r| if is_on(r) { values[r] } else { masked }));
        };
        expect("prefix", T::ZERO, &|r| r < n);
        expect("suffix", T::ZERO, &|r| r > n * 4);
        expect("one past a vector", T::ZERO, &|r| r <= n / 16 * 16);
        expect("holes", guard(), &|r| r % n != base % n);
    }
    Ok(())
}

/// Only the first two differences can never wrap.
#[tile_kernel]
fn counted_from_the_end(wraps: &mut Tensor<u8, 3>) {
    let (x, y, count) = (program_id(0), program_id(1), num_programs(0));
    wraps[[y, x, 0]] = (count - 1 - x > 99) as u8;
    wraps[[y, x, 1]] = (count - x - 1 > 99) as u8;
    wraps[[y, x, 2]] = (count.wrapping_sub(2).wrapping_sub(x) > 1 << 40) as u8;
    wraps[[y, x, 3]] = (count.wrapping_sub(1).wrapping_sub(y) > 1 << 40) as u8;
}

on_every_device! {
    fn programs_count_from_the_end(device: &Device) -> Result<(), Error> {
        let mut wraps = device.zeros::<u8>(3 * 2 * 4)?;
        counted_from_the_end(wraps.view_mut([3, 2, 4])?).launch(device, (2, 3))?;
        let expected = tabulate([3, 2], |[y, x]| [0, 0, u8::from(x == 1), u8::from(y == 2)]);
        assert_eq!(wraps.to_vec()?, expected.as_flattened());
        Ok(())
    }

    fn arithmetic_is_64_bits_wide_and_wraps(device: &Device) -> Result<(), Error> {
        for variant in index_arithmetic::VARIANTS {
            let [len] = constants(variant, ["N"]);
            let all = tabulate([EDGES.len(); 2], |pair| pair.map(|i| EDGES[i]));
            for [base, n] in all.into_iter().step_by(if len > 8 { 7 } else { 1 }) {
                let mut out = Table::new(device, REFERENCES.len(), len)?;
                index_arithmetic(out.view()?, base, n)
                    .pin(variant)
                    .launch_with(device, |_| (1,))?;
                let mut rows = out.read(format_args!("{variant}, base = {base}, n = {n}"))?;
                for (text, reference) in REFERENCES {
                    rows.expect(
                        text,
                        (0..len).map(|r| reference(base.wrapping_add(r), r, base, n)),
                    );
                }
            }
        }
        Ok(())
    }

    fn rows_compare_with_columns(device: &Device) -> Result<(), Error> {
        for variant in masks::VARIANTS {
            let shape = constants(variant, ["M", "N"]);
            let all = tabulate([EDGES.len(); 2], |pair| pair.map(|i| EDGES[i]));
            for [top, left] in all.into_iter().step_by(if shape[0] > 4 { 5 } else { 1 }) {
                let mut out = Table::new(device, 5, shape[0] * shape[1])?;
                masks(out.view()?, top, left).pin(variant).launch_with(device, |_| (1,))?;

                let mut rows = out.read(format_args!("{variant}, top = {top}, left = {left}"))?;
                let mut expect = |name: &str, of: &dyn Fn(usize, usize) -> u8| {
                    let at = |[i, j]: [usize; 2]| of(top.wrapping_add(i), left.wrapping_add(j));
                    rows.expect(name, tabulate(shape, at));
                };
                expect("causal", &|row, col| (col <= row).into());
                expect("band", &|row, col| (row.wrapping_sub(col) < 3).into());
                expect("mixed", &|row, col| (row == col || row > left && col < top).into());
                expect("sum", &|row, col| row.wrapping_mul(5).wrapping_add(col) as u8);
                let is_past = |[i, j]: [usize; 2]| left % (1 << 40) + j <= top % (1 << 40) + i;
                rows.expect("causal, with no wrap", tabulate(shape, |at| is_past(at).into()));
            }
        }
        Ok(())
    }

    fn vectors_only_where_offsets_allow(device: &Device) -> Result<(), Error> {
        check_patterns::<u8>(device)?;
        check_patterns::<f32>(device)
    }
}
