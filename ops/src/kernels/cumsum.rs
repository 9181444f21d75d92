use tile_kernel::prelude::*;

/// The running sums along each row. Integers wrap.
#[tile_kernel(
    T = [f32, i32],
    configs = [(BLOCK = 1024, warps = 4), (BLOCK = 8192, warps = 8), (BLOCK = 8192, warps = 16)],
    grid = (rows,),
)]
pub fn cumsum<T: Num, const BLOCK: usize>(
    #[shape(rows, cols)] x: &Tensor<T, 2>,
    #[shape(rows, cols)] out: &mut Tensor<T, 2>,
) {
    let (x, out) = (x.index_axis(0, program_id(0)), out.index_axis(0, program_id(0)));
    let mut carry = T::ZERO;
    for start in (0..cols).step_by(BLOCK) {
        let v = x.tile([start], [BLOCK]).load();
        out.tile([start], [BLOCK]).store(v.cumsum(0) + carry);
        carry += v.reduce_sum();
    }
}
