//! Products of `f32`, a panel of sums at a time, so that the sums stay in vector registers.
//!
//! Lanes are different sums, and Rust fuses nothing, so every processor gives the same bits.

use crate::lang::tile::processor::with_wide_vectors;

const ROWS: usize = 4;
const COLUMNS: usize = 16;

/// Multiplies `[m, k]` by `[k, n]` as far as whole panels reach, and gives those rows and columns.
pub(super) fn multiply(
    a: &[f32],
    b: &[f32],
    sums: &mut [f32],
    k: usize,
    n: usize,
) -> (usize, usize) {
    with_wide_vectors(
        #[inline(always)]
        || each_panel(a, b, sums, k, n),
    )
}

#[inline(always)]
fn each_panel(a: &[f32], b: &[f32], sums: &mut [f32], k: usize, n: usize) -> (usize, usize) {
    let (rows, columns) = (sums.len() / n / ROWS * ROWS, n / COLUMNS * COLUMNS);
    for column in (0..columns).step_by(COLUMNS) {
        for row in (0..rows).step_by(ROWS) {
            let mut factors = [a; ROWS];
            for (i, factors) in factors.iter_mut().enumerate() {
                *factors = &a[(row + i) * k..][..k];
            }
            let mut panel = [[0.0; COLUMNS]; ROWS];
            for (step, line) in (0..k).zip(b.chunks_exact(n)) {
                let terms = line[column..].first_chunk().expect("a panel is within `b`");
                let mut i = 0;
                while i < ROWS {
                    add_scaled(&mut panel[i], factors[i][step], terms);
                    i += 1;
                }
            }
            for (i, line) in panel.iter().enumerate() {
                sums[(row + i) * n + column..][..COLUMNS].copy_from_slice(line);
            }
        }
    }
    (rows, columns)
}

/// Written out lane by lane, this is quick in an unoptimised build too.
#[inline(always)]
fn add_scaled(sums: &mut [f32; COLUMNS], factor: f32, terms: &[f32; COLUMNS]) {
    macro_rules! lanes {
        ($($lane:literal)+) => { *sums = [$(sums[$lane] + factor * terms[$lane]),+] };
    }
    lanes!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}
