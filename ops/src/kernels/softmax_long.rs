use tile_kernel::prelude::*;

/// The softmax of each row, however long, in two passes.
#[tile_kernel(
    T = [f32, f16, bf16],
    configs = [
        (BLOCK = 4096, warps = 8),
        (BLOCK = 8192, warps = 8),
        (BLOCK = 8192, warps = 16),
        (BLOCK = 16384, warps = 16),
        (BLOCK = 32768, warps = 32),
    ],
    fast_math,
    grid = (rows,),
)]
pub fn softmax_long<T: Float, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
) {
    let (x, out) = (x.index_axis(0, program_id(0)), out.index_axis(0, program_id(0)));
    let tiles = cols.div_ceil(BLOCK);

    // A finite peak spares a wholly masked tile from -inf - -inf.
    let (mut peak, mut total) = (f32::MIN, 0.0);
    for i in 0..tiles {
        let v = x.tile([i * BLOCK], [BLOCK]).evict_last().load_or(T::NEG_INFINITY).cast::<f32>();
        let raised = peak.max(v.reduce_max());
        total = total * (peak - raised).exp() + (v - raised).exp().reduce_sum();
        peak = raised;
    }
    let scale = total.recip();

    // Backwards, since the end of the row is the likeliest to be in L2 still.
    for i in (0..tiles).rev() {
        let v = x.tile([i * BLOCK], [BLOCK]).evict_first().load().cast::<f32>();
        out.tile([i * BLOCK], [BLOCK]).evict_first().store(((v - peak).exp() * scale).cast::<T>());
    }
}
