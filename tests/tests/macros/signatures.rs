//! A kernel names its arguments' axes and gives its own grid, so a call cannot get either wrong.

use tile_kernel::{Error, prelude::*};
use tile_kernel_tests::on_every_device;

/// `out = x · wᵀ + bias`. The first bare use of a name binds it, and every other must agree.
#[tile_kernel(BM = 32, BN = tune([32, 64]), grid = (m.div_ceil(BM), n.div_ceil(BN)))]
fn linear<const BM: usize, const BN: usize>(
    #[shape(m, k)] x: &Tensor<f32, 2>,
    #[shape(n, k)] w: &Tensor<f32, 2>,
    #[shape(n)] bias: Option<&[f32]>,
    #[shape(m, n)] out: &mut Tensor<f32, 2>,
) {
    let (row, col) = (program_id(0) * BM, program_id(1) * BN);
    let mut acc = zeros::<f32>([BM, BN]);
    for at in (0..k).step_by(16) {
        acc += dot(x.tile([row, at], [BM, 16]).load(), w.tile([col, at], [BN, 16]).load().t());
    }
    if let Some(bias) = bias {
        acc += bias.tile([col], [BN]).load();
    }
    out.tile([row, col], [BM, BN]).store(acc);
}

/// Adds neighbouring pairs. An axis may be an expression, and `requires` says what shapes cannot.
#[tile_kernel(N = at_least(cols, [64, 1024]), requires = cols % 2 == 0, grid = (rows,))]
fn add_pairs<const N: usize>(
    #[shape(rows, cols)] x: &Tensor<f32, 2>,
    #[shape(rows, cols / 2)] out: &mut Tensor<f32, 2>,
) {
    let pairs = x.index_axis(0, program_id(0)).tile([0], [N]).load().reshape([N / 2, 2]);
    out.index_axis(0, program_id(0)).tile([0], [N / 2]).store(pairs.sum_axis(1));
}

// A specialisation keeps the shapes, the requirement and the grid.
specialize!(add_pairs_wide = add_pairs(N = [4096]));

on_every_device! {
    fn a_call_cannot_get_shapes_or_grid_wrong(device: &Device) -> Result<(), Error> {
        let x = device.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        let (bias, mut out) = (device.upload(&[100.0, 200.0])?, device.zeros(4)?);
        let matrix = x.view([2, 3])?;
        linear(matrix, matrix, Some(bias.as_view()), out.view_mut([2, 2])?).run(device)?;
        assert_eq!(out.to_vec()?, [114.0, 232.0, 132.0, 277.0]);

        // A forgotten transpose is refused before anything runs, and the message names both arguments.
        let error = linear(matrix, matrix.t(), None, out.view_mut([2, 2])?).run(device).unwrap_err();
        assert!(["`x`", "`w`"].iter().all(|name| error.to_string().contains(name)), "{error}");
        assert_eq!(out.to_vec()?[0], 114.0);

        // A grid of the caller's own still works, and the shapes are still checked.
        linear(matrix, matrix, None, out.view_mut([2, 2])?).launch_with(device, |_| (1, 1))?;
        assert_eq!(out.to_vec()?, [14.0, 32.0, 32.0, 77.0]);

        let mut sums = device.zeros(3)?;
        add_pairs_wide(x.view([1, 6])?, sums.view_mut([1, 3])?).run(device)?;
        assert_eq!(sums.to_vec()?, [3.0, 7.0, 11.0]);
        let mut column = device.zeros(2)?;
        let error = add_pairs(matrix, column.view_mut([2, 1])?).run(device).unwrap_err();
        assert!(error.to_string().contains("cols % 2 == 0"), "{error}");
        Ok(())
    }
}
