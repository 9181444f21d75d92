//! The softmax of the rows of a matrix.

use tile_kernel::prelude::*;

/// For rows that fit one tile of `shape`. Each program takes `shape[0]` of them.
#[tile_fn]
pub(crate) fn in_registers<T: Float>(x: &Tensor<T, 2>, out: &mut Tensor<T, 2>, shape: [usize; 2]) {
    let first = program_id(0) * shape[0];
    let v = x.tile([first, 0], shape).load_or(T::NEG_INFINITY).cast::<f32>();
    let e = (v - v.max_axis(1).insert_axis(1)).exp();
    let scale = e.sum_axis(1).recip().insert_axis(1);
    out.tile([first, 0], shape).store((e * scale).cast::<T>());
}

/// For one row of any length, in tiles of `block`.
#[tile_fn]
pub(crate) fn in_two_passes<T: Float>(x: &Tensor<T, 1>, out: &mut Tensor<T, 1>, block: usize) {
    let tiles = x.len().div_ceil(block);

    // A finite peak spares a wholly masked tile from -inf - -inf.
    let (mut peak, mut total) = (f32::MIN, 0.0);
    for i in 0..tiles {
        let v = x.tile([i * block], [block]).evict_last().load_or(T::NEG_INFINITY).cast::<f32>();
        let raised = peak.max(v.reduce_max());
        total = total * (peak - raised).exp() + (v - raised).exp().reduce_sum();
        peak = raised;
    }
    let scale = total.recip();

    // Backwards, since the end of the row is the likeliest to be in L2 still.
    for i in (0..tiles).rev() {
        let v = x.tile([i * block], [block]).evict_first().load().cast::<f32>();
        out.tile([i * block], [block]).evict_first().store(((v - peak).exp() * scale).cast::<T>());
    }
}
