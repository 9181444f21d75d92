//! Tiles of any size, and their parts. Whatever the compiler pads, no result shows it.

use tile_kernel::{Error, prelude::*, sort};
use tile_kernel_tests::on_every_device;

#[tile_kernel]
fn product(a: &Tensor<f16, 2>, b: &Tensor<f16, 2>, out: &mut Tensor<f32, 2>) {
    let result = dot(a.tile([0, 0], [48, 96]).load(), b.tile([0, 0], [96, 80]).load());
    out.tile([0, 0], [48, 80]).store(result);
}

#[tile_kernel]
fn rearrange(x: &mut [f32], facts: &mut [f32]) {
    let v = x.tile([0], [96]).load();
    facts[0] = v.reduce_max();
    facts[1] = v.cumsum(0)[95];
    facts[2] = v.reshape([3, 32]).index_axis(0, 2).reduce_max();
    facts[3] = sort::top_k(v, 10).0[9];
    // Rotary embeddings turn the two halves of a head like this.
    x.tile([0], [96]).store((-v.slice_axis(0, 48..)).concat(0, v[..48]));
}

on_every_device! {
    fn no_result_shows_padding(device: &Device) -> Result<(), Error> {
        // The tensors are larger than the tiles, so a padded access would show.
        let (ones, mut out) = (device.upload(&vec![f16::ONE; 128 * 128])?, device.zeros(128 * 128)?);
        let ones = ones.view([128, 128])?;
        product(ones, ones, out.view_mut([128, 128])?).launch(device, (1,))?;
        for (i, got) in out.to_vec()?.into_iter().enumerate() {
            assert_eq!(got, if i / 128 < 48 && i % 128 < 80 { 96.0 } else { 0.0 });
        }

        let mut x = device.upload(&(1..=128).map(|i| -i as f32).collect::<Vec<_>>())?;
        let mut facts = device.zeros(4)?;
        rearrange(&mut x, &mut facts).launch(device, (1,))?;
        assert_eq!(facts.to_vec()?, [-1.0, -4656.0, -65.0, -10.0]);
        let got = x.to_vec()?;
        assert_eq!([got[0], got[47], got[48], got[95], got[96]], [49.0, 96.0, -1.0, -48.0, -97.0]);
        Ok(())
    }
}
