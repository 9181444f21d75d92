use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::support::*;

fn mean(values: impl Iterator<Item = f64>, len: usize) -> f64 {
    values.sum::<f64>() / len as f64
}

/// Ordinary rows, and then one that is huge, one that is tiny, and one far from 0.
fn rows_of_any_size<T: ModelFloat>(
    device: &Device,
    shape: [usize; 2],
    dice: &mut Dice,
) -> Result<Array<T, 2>> {
    let (huge, tiny) = (T::MAX.cast::<f64>() / 8.0, T::MIN_POSITIVE.cast::<f64>() * 1e3);
    Array::new(device, shape, |[row, _]| match shape[0] - row {
        3 => dice.value() * huge,
        2 => dice.value() * tiny,
        1 => dice.value() + 0.02 / T::EPSILON.cast::<f64>(),
        _ => dice.value(),
    })
}

#[derive(Clone, Copy, Debug)]
struct Norm {
    element: usize,
    shape: [usize; 2],
    is_centred: bool,
    epsilon: f32,
}

impl Norm {
    /// The normalised row, and its factor.
    fn normalise(&self, row: &[f64]) -> (Vec<f64>, f64) {
        let centre = if self.is_centred { mean(row.iter().copied(), row.len()) } else { 0.0 };
        let variance = mean(row.iter().map(|x| (x - centre).powi(2)), row.len());
        let scale = (variance + f64::from(self.epsilon)).sqrt().recip();
        (row.iter().map(|x| (x - centre) * scale).collect(), scale)
    }
}

fn check_norm<T: ModelFloat>(device: &Device, norm: &Norm) -> Result {
    let (Norm { shape, is_centred, epsilon, .. }, mut dice) = (*norm, Dice(6));
    let (x, cols) = (rows_of_any_size::<T>(device, shape, &mut dice)?, shape[1]);
    let weight = Array::<T, 1>::random(device, [cols], &mut dice, 1.0)?;
    let bias = Array::<T, 1>::random(device, [cols], &mut dice, f64::from(is_centred))?;
    let expected = |x: &[f64]| -> Vec<f64> {
        let normed = x.chunks(cols.max(1)).flat_map(|row| norm.normalise(row).0);
        normed
            .enumerate()
            .map(|(at, y)| y * weight.values[at % cols] + bias.values[at % cols])
            .collect()
    };
    let mut out = Array::blank(device, shape)?;
    if !is_emulator(device) {
        match is_centred {
            true => layer_norm(
                device,
                x.view(),
                weight.view(),
                Some(bias.view()),
                out.view_mut(),
                epsilon,
            )?,
            false => rms_norm(device, x.view(), weight.view(), out.view_mut(), epsilon)?,
        }
        out.expect(&expected(&x.values), roundings::<T>(1.5), norm)?;
    }

    let mut residual = Array::<T, 2>::random(device, shape, &mut dice, 1.0)?;
    let sums: Vec<f64> =
        x.values.iter().zip(&residual.values).map(|(a, b)| (a + b).cast::<T>().cast()).collect();
    let (sum, normed) = (residual.view_mut(), out.view_mut());
    match is_centred {
        true => add_layer_norm(
            device,
            x.view(),
            sum,
            weight.view(),
            Some(bias.view()),
            normed,
            epsilon,
        )?,
        false => add_rms_norm(device, x.view(), sum, weight.view(), normed, epsilon)?,
    }
    residual.expect(&sums, 0.0, norm)?;
    out.expect(&expected(&sums), roundings::<T>(1.5), norm)?;

    let d_out = Array::<T, 2>::random(device, shape, &mut dice, 1.0)?;
    let (mut dx, mut d_weight, mut d_bias) = (Vec::new(), vec![0.0; cols], vec![0.0; cols]);
    for (row, grads) in x.values.chunks(cols.max(1)).zip(d_out.values.chunks(cols.max(1))) {
        let (normed, scale) = norm.normalise(row);
        let weighted: Vec<_> = grads.iter().zip(&weight.values).map(|(g, w)| g * w).collect();
        let along = mean(weighted.iter().zip(&normed).map(|(g, y)| g * y), cols);
        let centre = if is_centred { mean(weighted.iter().copied(), cols) } else { 0.0 };
        for col in 0..cols {
            dx.push((weighted[col] - normed[col] * along - centre) * scale);
            d_weight[col] += grads[col] * normed[col];
            d_bias[col] += grads[col];
        }
    }
    let (mut of_weight, mut of_bias) =
        (Array::blank(device, [cols])?, Array::blank(device, [cols])?);
    let (x, weight, d_out, of_x) = (x.view(), weight.view(), d_out.view(), out.view_mut());
    if is_centred {
        layer_norm_backward(
            device,
            x,
            weight,
            d_out,
            of_x,
            of_weight.view_mut(),
            Some(of_bias.view_mut()),
            epsilon,
        )?;
        of_bias.expect(&d_bias, roundings::<T>(1.0), norm)?;
    } else {
        rms_norm_backward(device, x, weight, d_out, of_x, of_weight.view_mut(), epsilon)?;
    }
    of_weight.expect(&d_weight, roundings::<T>(1.5), norm)?;
    out.expect(&dx, roundings::<T>(1.5), norm)
}

fn check_softmax<T: ModelFloat>(device: &Device, shape: [usize; 2]) -> Result {
    let (mut dice, cols) = (Dice(7), shape[1]);
    let x = Array::<T, 2>::new(device, shape, |[row, col]| match row {
        0 => dice.value() * 3.0,
        1 if col + 2 < cols => f64::NEG_INFINITY,
        2 => dice.value() * T::MAX.cast::<f64>() / 3.0,
        3 => f64::NEG_INFINITY,
        _ => dice.value(),
    })?;
    let row = |row: &[f64]| {
        let peak = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = row.iter().map(|x| (x - peak).exp()).sum();
        row.iter().map(|x| (x - peak).exp() / total).collect::<Vec<_>>()
    };
    let (expected, mut out): (Vec<_>, _) =
        (x.values.chunks(cols.max(1)).flat_map(row).collect(), Array::blank(device, shape)?);
    softmax(device, x.view(), out.view_mut())?;
    out.expect(&expected, roundings::<T>(1.0), shape)?;

    let (weights, d_out) = (out.read()?, Array::<T, 2>::random(device, shape, &mut dice, 1.0)?);
    let row = |(weights, grads): (&[f64], &[f64])| {
        let total: f64 = weights.iter().zip(grads).map(|(p, g)| p * g).sum();
        weights.iter().zip(grads).map(|(p, g)| p * (g - total)).collect::<Vec<_>>()
    };
    let expected: Vec<_> =
        weights.chunks(cols.max(1)).zip(d_out.values.chunks(cols.max(1))).flat_map(row).collect();
    let mut dx = Array::blank(device, shape)?;
    softmax_backward(device, out.view(), d_out.view(), dx.view_mut())?;
    dx.expect_beside(&expected, roundings::<T>(1.0), 0.01 / cols as f64, shape)
}

fn check_swiglu<T: ModelFloat>(device: &Device, [rows, cols]: [usize; 2]) -> Result {
    let (mut dice, special) = (Dice(8), [6e4, -6e4, 0.0, f64::NAN, -30.0]);
    let value =
        |[row, col]: [usize; 2]| special.get(col).filter(|_| row == 0).map_or(dice.value(), |&x| x);
    let both = Array::<T, 2>::new(device, [rows, 2 * cols], value)?;
    let (d_out, (gate, up)) = (
        Array::<T, 2>::random(device, [rows, cols], &mut dice, 0.2)?,
        both.view().split_at(1, cols)?,
    );
    let [mut out, mut d_gate, mut d_up] =
        [(); 3].map(|()| Array::blank(device, [rows, cols]).unwrap());
    swiglu(device, gate, up, out.view_mut())?;
    swiglu_backward(device, gate, up, d_out.view(), d_gate.view_mut(), d_up.view_mut())?;
    let formulas = |[row, col]: [usize; 2]| {
        let (g, u, grad) = (both.at([row, col]), both.at([row, cols + col]), d_out.at([row, col]));
        let s = 1.0 / (1.0 + (-g).exp());
        [g * s * u, grad * u * s * (1.0 + g * (1.0 - s)), grad * g * s]
    };
    [out, d_gate, d_up].iter().enumerate().try_for_each(|(which, found)| {
        let expected: Vec<_> = indices([rows, cols]).map(|at| formulas(at)[which]).collect();
        found.expect(&expected, roundings::<T>(1.0), (which, rows, cols))
    })
}

fn check_rope<T: ModelFloat>(
    device: &Device,
    shape: [usize; 3],
    pairs: usize,
    interleaved: bool,
) -> Result {
    let angle = |[position, pair]: [usize; 2]| position as f64 * 0.9_f64.powi(pair as i32);
    let cos = Array::<f32, 2>::new(device, [50, pairs], |at| angle(at).cos())?;
    let sin = Array::<f32, 2>::new(device, [50, pairs], |at| angle(at).sin())?;
    let (rotary, position) =
        (Rotary { cos: cos.view(), sin: sin.view(), interleaved }, |token: usize| {
            49 - token * 7 % 50
        });
    let positions =
        device.upload(&(0..shape[0]).map(|token| position(token) as u32).collect::<Vec<_>>())?;
    let mut x = Array::<T, 3>::random(device, shape, &mut Dice(9), 1.0)?;
    // The last head is a value's, and stays.
    let turned = |[token, head, feature]: [usize; 3]| {
        let own = x.at([token, head, feature]);
        if head + 1 == shape[1] || feature >= 2 * pairs {
            return own;
        }
        let (pair, other) = if interleaved {
            (feature / 2, feature ^ 1)
        } else {
            (feature % pairs, (feature + pairs) % (2 * pairs))
        };
        let (sin, cos) = angle([position(token), pair]).sin_cos();
        own * cos + x.at([token, head, other]) * if feature < other { -sin } else { sin }
    };
    let expected: Vec<_> = indices(shape).map(turned).collect();
    rope(device, x.view_mut().slice_axis(1, ..shape[1] - 1)?, &positions, rotary)?;
    x.expect(&expected, roundings::<T>(1.0), (shape, pairs, interleaved))?;
    // A rotation's transpose is its inverse.
    rope_backward(device, x.view_mut().slice_axis(1, ..shape[1] - 1)?, &positions, rotary)?;
    x.expect(&x.values, roundings::<T>(2.0), (shape, pairs, interleaved))
}

tile_kernel_tests::on_every_device! {
    fn norms_and_their_gradients(device: &Device) -> Result {
        let shapes = [[9, 1000], [40, 77], [5, 2048], [6, 4096], [5, 5120], [4, 8], [4, 9000], [4, 16385], [300, 264], [5, 3000], [0, 8], [4, 0]];
        let norm = |(number, shape)| Norm { element: number, shape, is_centred: number % 2 == 1, epsilon: [1e-5, 0.0][number / 2 % 2] };
        let all = shapes.into_iter().enumerate().map(norm);
        check_all(cases(device, 2, all), |device, norm| with_type!(norm.element, check_norm(device, norm)))
    }

    fn softmax_and_its_gradient(device: &Device) -> Result {
        let all = [[5, 40_001], [11, 77], [5, 1000], [5, 4097], [5, 1], [5, 16_384], [0, 5], [5, 0]].into_iter().enumerate();
        check_all(cases(device, 1, all), |device, &(element, shape)| with_type!(element, check_softmax(device, shape)))
    }

    fn swiglu_and_its_gradients(device: &Device) -> Result {
        let all = [[3, 1032], [2, 7], [3, 1025], [0, 8], [2, 0]].into_iter().enumerate();
        check_all(cases(device, 1, all), |device, &(element, shape)| with_type!(element, check_swiglu(device, shape)))
    }

    fn rope_and_its_gradient(device: &Device) -> Result {
        let all = [([3, 20, 128], 64), ([2, 5, 96], 48), ([2, 3, 80], 10), ([2, 40, 64], 32), ([1, 3, 256], 128), ([0, 2, 8], 4), ([2, 2, 7], 3)];
        check_all(cases(device, 2, all.into_iter().enumerate()), |device, &(number, (shape, pairs))| {
            with_type!(number, check_rope(device, shape, pairs, number % 2 == 1))
        })
    }

    fn embeddings(device: &Device) -> Result {
        let table = Array::<bf16, 2>::random(device, [5, 1030], &mut Dice(10), 1.0)?;
        let (ids, mut out) = (device.upload(&[4, 0, 4])?, Array::blank(device, [3, 1030])?);
        embedding(device, table.view(), &ids, out.view_mut())?;
        out.expect(&indices(out.shape).map(|[i, j]| table.at([[4, 0, 4][i], j])).collect::<Vec<_>>(), 0.0, "rows")?;
        let outcome = embedding(device, table.view(), &device.upload(&[0, 5, 0])?, out.view_mut());
        assert_faults(device, outcome, "past the end of the embedding's table");
        Ok(())
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let device = Device::cpu();
    let (one, mut out) = (device.zeros::<f32>(1)?, Array::<f32, 2>::blank(&device, [2, 4])?);
    let (matrix, vector) = (
        |shape| one.view_strided(shape, [0, 0]).unwrap(),
        |len| one.view_strided([len], [0]).unwrap(),
    );
    assert_refused(
        rms_norm(&device, matrix([2, 4]), vector(5), out.view_mut(), 0.0),
        "[4] for `weight`",
    );
    assert_refused(
        rms_norm(&device, matrix([3, 4]), vector(4), out.view_mut(), 0.0),
        "[3, 4] for `out`",
    );
    assert_refused(
        layer_norm(&device, matrix([2, 4]), vector(4), None, out.view_mut(), -1.0),
        "`epsilon`",
    );
    let mut long = Array::blank(&device, [0, 32769])?;
    assert_refused(
        rms_norm(&device, matrix([0, 32769]), vector(32769), long.view_mut(), 0.0),
        "up to 32768",
    );
    assert_refused(softmax(&device, matrix([2, 5]), out.view_mut()), "[2, 5] for `out`");
    assert_refused(swiglu(&device, matrix([2, 4]), matrix([2, 3]), out.view_mut()), "for `up`");

    let (positions, tables) = (device.upload(&[0, 3])?, |pairs| Rotary {
        cos: matrix([3, pairs]),
        sin: matrix([3, pairs]),
        interleaved: false,
    });
    assert_refused(
        rope(&device, out.view_mut().insert_axis(1)?, &positions, tables(4)),
        "give each angle once",
    );
    assert!(out.read()?.iter().all(|x| x.is_nan()));
    assert_faults(
        &device,
        rope(&device, out.view_mut().insert_axis(1)?, &positions, tables(2)),
        "past the rotary tables",
    );
    Ok(())
}
