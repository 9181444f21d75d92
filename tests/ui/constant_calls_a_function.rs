const fn double(n: usize) -> usize {
    n * 2
}

#[tile_kernel::tile_const]
const SIZE: usize = double(32);

fn main() {}
