use tile_kernel::prelude::*;

/// Adds 1 to `counts[v]` for each `v` of `values`, and ignores those that have no bin.
#[tile_kernel(T = [u8, i32, u32], BLOCK = 1024, grid = (len.div_ceil(BLOCK),))]
pub fn histogram<T: Int, const BLOCK: usize>(#[shape(len)] values: &[T], counts: &mut [u32]) {
    let start = program_id(0) * BLOCK;
    let bins = values.tile([start], [BLOCK]).load();
    let present = start + arange(BLOCK) < len;
    counts.at(bins).mask(present).clip().relaxed().atomic_add(1);
}
