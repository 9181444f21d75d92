use tile_kernel::prelude::*;

#[tile_fn]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[tile_fn]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1)
}

fn main() {}
