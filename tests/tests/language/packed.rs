//! Fields that are cut from words and joined, and halves that are computed in pairs.

use tile_kernel::Error;
use tile_kernel::prelude::*;
use tile_kernel_tests::on_every_device;

/// Joins two rows of words, and computes with their halves: in order, and then swapped.
#[tile_kernel(T = [f16, bf16], warps = 1)]
fn join_and_split<T: Float>(words: &Tensor<u32, 2>, factors: &[T], out: &mut Tensor<T, 2>) {
    let row = |at: usize| words.index_axis(0, at).tile([0], [128]).load();
    let joined = (row(0) & 0x0f0f_0f0f | row(1) & 0xf0f0_f0f0).insert_axis(1);
    let (factors, shifts) = (factors.tile([0], [256]).load(), 16 * arange(2).cast::<u32>());
    let halves =
        |shifts: Tile<u32>| (joined >> shifts).cast::<u16>().reshape([256]).bit_cast::<T>();
    out.index_axis(0, 0).tile([0], [256]).store(halves(shifts) * factors - factors);
    out.index_axis(0, 1).tile([0], [256]).store(halves(16 - shifts) * factors + factors);
}

macro_rules! check_halves {
    ($device:expr, $($T:ty),*) => {$(
        let words: Vec<_> = (1..=256u32).map(|at| at.wrapping_mul(0x9e37_79b9) & 0xbfff_bfff).collect();
        let factors: Vec<_> = (0..256).map(|at| <$T>::from_f32(at as f32 / 37.0 - 3.0)).collect();
        let (stored, mut out) = ($device.upload(&words)?, $device.zeros::<$T>(512)?);
        join_and_split(stored.view([2, 128])?, &$device.upload(&factors)?, out.view_mut([2, 256])?)
            .launch($device, (1,))?;
        for (at, got) in out.to_vec()?.into_iter().enumerate() {
            let (is_swapped, word, factor) = (at >= 256, at % 256 / 2, factors[at % 256]);
            let joined = words[word] & 0x0f0f_0f0f | words[128 + word] & 0xf0f0_f0f0;
            let half = <$T>::from_bits((joined >> (16 * ((at + at / 256) % 2))) as u16);
            assert_eq!(got, half * factor + if is_swapped { factor } else { -factor }, "{at}");
        }
    )*};
}

on_every_device! {
    fn each_half_is_rounded_as_if_alone(device: &Device) -> Result<(), Error> {
        check_halves!(device, f16, bf16);
        Ok(())
    }
}

#[test]
fn they_take_one_instruction_a_word() {
    for variant in join_and_split::VARIANTS {
        let cuda = variant.lowerings()[0].cuda();
        assert!(cuda.contains("tk::merge_bits(") && cuda.contains("tk::mul_pairs<"), "{cuda}");
    }
}
