use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    element: usize,
    x: [usize; 4],
    /// The filters, and their height and width.
    w: [usize; 3],
    stride: [usize; 2],
    padding: [usize; 2],
    is_fused: bool,
    is_nchw: bool,
    /// What the first pixel holds.
    corner: f64,
}

fn case(x: [usize; 4], w: [usize; 3]) -> Case {
    let padding = [w[1] / 2, w[2] / 2];
    Case { element: 0, x, w, stride: [1, 1], padding, is_fused: true, is_nchw: false, corner: 1.0 }
}

fn check<T: ModelFloat>(device: &Device, case: &Case) -> Result {
    let (Case { stride, padding, is_fused, w: [filters, down, across], .. }, mut dice) =
        (*case, Dice(5));
    let ([_, height, width, channels], order) =
        (case.x, if case.is_nchw { [0, 3, 1, 2] } else { [0, 1, 2, 3] });
    let x = Array::<T, 4>::stored(device, case.x, order, |at| {
        if at == [0; 4] { case.corner } else { dice.value() }
    })?;
    let deviation = ((down * across * channels) as f64).powf(-0.5);
    let w = Array::<T, 4>::stored(device, [filters, down, across, channels], order, |_| {
        dice.value() * deviation
    })?;
    let [scale, bias] =
        [(); 2].map(|()| Array::<f32, 1>::random(device, [filters], &mut dice, 1.0).unwrap());
    let [scales, biases] = [&scale, &bias].map(|values| is_fused.then(|| values.view()));
    let options = ConvOptions { stride, padding, scale: scales, bias: biases, relu: is_fused };
    let mut out =
        Array::stored(device, options.output_shape(x.shape, w.shape)?, order, |_| f64::NAN)?;
    conv2d(device, x.view(), w.view(), out.view_mut(), options)?;

    let result = |[image, row, col, filter]: [usize; 4]| {
        let mut sum = 0.0;
        for [r, s] in indices([down, across]) {
            let (y, z) = (
                (row * stride[0] + r).wrapping_sub(padding[0]),
                (col * stride[1] + s).wrapping_sub(padding[1]),
            );
            if y < height && z < width {
                let pixel = &x.values[((image * height + y) * width + z) * channels..][..channels];
                let tap = &w.values[((filter * down + r) * across + s) * channels..];
                sum += pixel.iter().zip(tap).map(|(x, w)| x * w).sum::<f64>();
            }
        }
        if is_fused {
            Num::maximum(sum * scale.values[filter] + bias.values[filter], 0.0)
        } else {
            sum
        }
    };
    out.expect_beside(
        &indices(out.shape).map(result).collect::<Vec<_>>(),
        roundings::<T>(1.0),
        0.3,
        case,
    )
}

tile_kernel_tests::on_every_device! {
    fn any_stride_padding_and_storage(device: &Device) -> Result {
        let all = [
            case([30, 3, 3, 40], [24, 3, 3]),
            Case { stride: [2, 1], is_fused: false, ..case([2, 9, 7, 72], [20, 3, 2]) },
            Case { element: 1, stride: [2, 2], ..case([60, 3, 4, 32], [16, 3, 3]) },
            Case { corner: f64::NAN, ..case([3, 6, 7, 72], [136, 1, 1]) },
            Case { element: 1, stride: [2, 2], ..case([2, 12, 11, 3], [16, 7, 7]) },
            Case { padding: [3, 0], corner: f64::INFINITY, ..case([32, 1, 5, 32], [8, 2, 3]) },
            Case { is_nchw: true, ..case([32, 2, 3, 33], [5, 3, 3]) },
            Case { element: 2, is_nchw: true, corner: 1e38, ..case([1, 5, 5, 9], [7, 3, 3]) },
            Case { element: 2, ..case([32, 2, 2, 32], [9, 3, 3]) },
            case([0, 4, 4, 8], [8, 3, 3]),
            case([2, 4, 4, 0], [8, 3, 3]),
            case([2, 4, 4, 8], [0, 1, 1]),
            Case { padding: [1, 1], ..case([1, 0, 0, 8], [8, 1, 1]) },
        ];
        check_all(cases(device, 2, all), |device, case| with_type!(case.element, check(device, case)))
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let (device, plain) = (Device::cpu(), ConvOptions::default());
    assert_refused(plain.output_shape([1, 4, 4, 3], [8, 3, 3, 4]), "the same channels");
    assert_refused(plain.output_shape([1, 2, 4, 3], [8, 3, 3, 3]), "padded image's [2, 4]");
    assert_refused(plain.output_shape([1, 2, 4, 3], [8, 0, 1, 3]), "from [1, 1]");
    assert_refused(
        ConvOptions { stride: [1, 0], ..plain }.output_shape([1; 4], [1; 4]),
        "a stride from 1",
    );
    let (x, mut out) =
        (Array::<f32, 4>::blank(&device, [1; 4])?, Array::blank(&device, [1, 1, 1, 2])?);
    assert_refused(
        conv2d(&device, x.view(), x.view(), out.view_mut(), plain),
        "[1, 1, 1, 1] for `out`",
    );
    Ok(())
}
