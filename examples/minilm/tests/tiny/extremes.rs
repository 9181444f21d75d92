//! The kernels against `f64` on huge, tiny, constant, masked, empty and NaN inputs.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind};
use tile_kernel_minilm::kernels::{HEAD_SIZE, add_norm, attend, embed, linear, pool};

use crate::reference::{self, Rows, tensor};

const WIDTH: usize = 96;

fn upload<T: Float>(device: &Device, values: &[f64]) -> Result<Buffer<T>, Error> {
    device.upload(&Vec::from_iter(values.iter().map(|value| value.cast::<T>())))
}

/// Made-up values of up to `peak`, which `T` holds exactly.
fn noise<T: Float>(name: &str, len: usize, peak: f64) -> Vec<f64> {
    let scaled = |value: f32| (f64::from(value) * 2.0 * peak).cast::<T>().cast::<f64>();
    tensor(name, &[len]).into_iter().map(scaled).collect()
}

/// From the greatest `T` to the least normal one.
fn magnitudes<T: Float>() -> [f64; 5] {
    let (most, least) = (T::MAX.cast::<f64>(), T::MIN_POSITIVE.cast::<f64>());
    [most, 4.0 * most.sqrt(), 1.0, least.sqrt() / 4.0, least]
}

/// Each row must be NaN where its reference is, and elsewhere close, for its greatest element.
#[track_caller]
fn assert_close<T: Float>(
    what: &str,
    found: &Buffer<T>,
    expected: &Rows,
    epsilon: f64,
) -> Result<(), Error> {
    let found = Vec::from_iter(found.to_vec()?.into_iter().map(T::cast::<f64>));
    assert_eq!(found.len(), expected.concat().len());
    let finest = T::MIN_POSITIVE.cast::<f64>() * epsilon;
    for (row, (found, expected)) in found.chunks(expected[0].len()).zip(expected).enumerate() {
        let peak = expected.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
        for (found, expected) in found.iter().zip(expected) {
            let is_close = (found - expected).abs() <= epsilon * peak + finest;
            assert!(
                is_close || found.is_nan() && expected.is_nan(),
                "{what}, {}: row {row} has {found:e} for {expected:e}",
                T::NAME
            );
        }
    }
    Ok(())
}

fn tolerance<T: Float>() -> f64 {
    (4.0 * T::EPSILON.cast::<f64>()).max(3e-5)
}

fn norms<T: Float>(device: &Device) -> Result<(), Error>
where
    add_norm: Supports<T>,
    embed: Supports<T>,
{
    let varied = |name| {
        let mut rows = Rows::from(magnitudes::<T>().map(|peak| noise::<T>(name, WIDTH, peak)));
        for odd_one in [f64::NAN, f64::INFINITY] {
            rows.push(noise::<T>(name, WIDTH, 1.0));
            rows.last_mut().unwrap()[5] = odd_one;
        }
        rows
    };
    let constants =
        |peak: f64| magnitudes::<T>().map(|scale| vec![(peak * scale).cast::<T>().cast(); WIDTH]);
    let [weight, bias] =
        ["weight", "bias"].map(|part| tensor(&format!("LayerNorm.{part}"), &[WIDTH]));
    let [weight, bias] = [weight, bias].map(|values| reference::rows(&values, WIDTH).remove(0));
    let (on_weight, on_bias) = (upload::<T>(device, &weight)?, upload::<T>(device, &bias)?);

    for epsilon in [1e-12, 0.0] {
        let (a, b) = (varied("a"), varied("b"));
        let expected = reference::layer_norm(reference::sum(&a, &b), "LayerNorm", epsilon);
        for (a, b, expected, tolerance) in [
            (a, b, expected, tolerance::<T>()),
            (constants(0.7).into(), constants(0.9).into(), vec![bias.clone(); 5], 0.0),
        ] {
            let shape @ [tokens, _] = [a.len(), WIDTH];
            let (mut a, b) = (upload::<T>(device, &a.concat())?, upload::<T>(device, &b.concat())?);
            let (ids, segment) =
                (device.upload(&Vec::from_iter(0..tokens as u32))?, device.zeros(WIDTH)?);
            let mut out = device.zeros(tokens * WIDTH)?;
            let (ids, embedded) = (ids.view([1, tokens])?, out.view_mut([1, tokens, WIDTH])?);
            embed(
                ids,
                a.view(shape)?,
                b.view(shape)?,
                &segment,
                &on_weight,
                &on_bias,
                embedded,
                epsilon,
            )
            .run(device)?;
            assert_close("embed", &out, &expected, tolerance)?;
            add_norm(a.view_mut(shape)?, b.view(shape)?, &on_weight, &on_bias, epsilon)
                .run(device)?;
            assert_close("add_norm", &a, &expected, tolerance)?;
        }
    }
    Ok(())
}

fn attention<T: Float>(device: &Device) -> Result<(), Error>
where
    attend: Supports<T>,
{
    let (tokens, [most, large, _, _, least]) = (40, magnitudes::<T>());
    // A sentence's length, and the sizes of its queries, keys and values.
    let sentences = [
        (37, [most, most, most]),
        (40, [large, large, 1.0]),
        (40, [0.0, 1.0, most]),
        (5, [most / 4.0, 4.0 * least, 1.0]),
        (5, [4.0 * least, most / 4.0, 1.0]),
        (33, [least, least, 1024.0 * least]),
        (0, [1.0; 3]),
        (2, [1.0, f64::NAN, 1.0]),
    ];
    let (mut qkv, mut expected) = (Vec::new(), Rows::new());
    for (length, peaks) in sentences {
        let [queries, keys, values] = [0, 1, 2].map(|part| {
            let mut values = noise::<T>(&part.to_string(), tokens * HEAD_SIZE, peaks[part]);
            if part == 2 {
                values.iter_mut().for_each(|value| *value = value.abs());
            }
            let used = if part == 0 { values.len() } else { length * HEAD_SIZE };
            values[used..].fill(f64::NAN);
            qkv.extend(&values);
            Rows::from_iter(values[..used].chunks(HEAD_SIZE).map(Vec::from))
        });
        expected.extend(match length {
            0 => vec![vec![0.0; HEAD_SIZE]; tokens],
            _ => reference::attention(&queries, &keys, &values),
        });
    }
    let (qkv, count) = (upload::<T>(device, &qkv)?, sentences.len());
    let mut out = device.upload(&vec![T::ONE; count * tokens * HEAD_SIZE])?;
    let mut run = |lengths: &[u32]| {
        let (qkv, lengths) = (qkv.view([count, 3, tokens, HEAD_SIZE])?, device.upload(lengths)?);
        attend(qkv, &lengths, out.view_mut([count, 1, tokens, HEAD_SIZE])?).run(device)?;
        assert_close("attend", &out, &expected, tolerance::<T>())
    };
    run(&sentences.map(|(length, _)| length as u32))?;
    assert_eq!(run(&[41; 8]).unwrap_err().kind(), ErrorKind::Assertion);
    Ok(())
}

fn pooling<T: Float>(device: &Device) -> Result<(), Error>
where
    pool: Supports<T>,
{
    let (tokens, lengths) = (40, [40, 33, 1, 7, 40, 0, 3]);
    let (mut hidden, mut means) = (Vec::new(), Rows::new());
    for (sentence, length) in lengths.into_iter().enumerate() {
        let peak = *magnitudes::<T>().get(sentence).unwrap_or(&1.0);
        let mut values = noise::<T>("hidden", tokens * WIDTH, peak);
        values[length as usize * WIDTH..].fill(f64::NAN);
        if sentence == 6 {
            values[5] = f64::NAN;
        }
        let column = |at| values.iter().skip(at).step_by(WIDTH).take(length as usize).sum::<f64>();
        means.push((0..WIDTH).map(|at| column(at) / f64::from(length.max(1))).collect());
        hidden.extend(values);
    }
    let unit = |mean: &Vec<f64>| {
        let length = mean.iter().map(|value| value * value).sum::<f64>().sqrt();
        mean.iter().map(|value| value / length.clamp(1e-12, f64::MAX)).collect()
    };
    let (hidden, mut out) = (upload::<T>(device, &hidden)?, device.zeros(7 * WIDTH)?);
    let mut run = |lengths: &[u32], normalise, expected: &Rows| {
        let (hidden, lengths) = (hidden.view([7, tokens, WIDTH])?, device.upload(lengths)?);
        pool(hidden, &lengths, out.view_mut([7, WIDTH])?, normalise).run(device)?;
        assert_close("pool", &out, expected, tolerance::<f32>())
    };
    run(&lengths, false, &means)?;
    run(&lengths, true, &means.iter().map(unit).collect())?;
    assert_eq!(run(&[41; 7], true, &means).unwrap_err().kind(), ErrorKind::OutOfBounds);
    Ok(())
}

/// Each row of the product is one number, so that GELU is judged on each alone.
fn gelu<T: Float>(device: &Device) -> Result<(), Error>
where
    linear: Supports<T>,
{
    let [most, large, ..] = magnitudes::<T>().map(|size| size.cast::<T>().cast::<f64>());
    let sums = [most, -most, large, -large, 8.0, -8.0, 1.0, -1.0, 0.0, f64::NAN];
    let rows = Rows::from(sums.map(|sum| vec![sum; 8]));
    let (x, eighths) = (upload::<T>(device, &rows.concat())?, upload::<T>(device, &[0.125; 64])?);
    let (bias, mut out) = (device.zeros(8)?, device.zeros(80)?);
    linear(x.view([10, 8])?, eighths.view([8, 8])?, &bias, out.view_mut([10, 8])?, true)
        .run(device)?;
    for (found, expected) in out.to_vec()?.into_iter().zip(reference::gelu(rows).concat()) {
        let (found, bound) = (found.cast::<f64>(), tolerance::<T>() * expected.abs().max(1.0));
        let is_close = (found - expected).abs() <= bound;
        assert!(is_close || found.is_nan() && expected.is_nan(), "{found:e} for {expected:e}");
    }

    // With no inputs, the product is its bias.
    let (none, bias) = (device.zeros::<T>(0)?, eighths.slice(..8)?);
    linear(none.view([10, 0])?, none.view([8, 0])?, bias, out.view_mut([10, 8])?, false)
        .run(device)?;
    assert_close("linear", &out, &vec![vec![0.125; 8]; 10], 0.0)
}

tile_kernel_tests::on_every_device! {
    fn layer_norms(device: &Device) -> Result<(), Error> {
        norms::<f32>(device).and_then(|()| norms::<f16>(device))
    }

    fn attention_of_any_size(device: &Device) -> Result<(), Error> {
        attention::<f32>(device).and_then(|()| attention::<f16>(device))
    }

    fn pools(device: &Device) -> Result<(), Error> {
        pooling::<f32>(device).and_then(|()| pooling::<f16>(device))
    }

    fn products(device: &Device) -> Result<(), Error> {
        gelu::<f32>(device).and_then(|()| gelu::<f16>(device))
    }
}

#[test]
fn arguments_that_disagree_are_refused() -> Result<(), Error> {
    let device = Device::cpu();
    let (x, mut out) = (device.zeros::<f32>(4096)?, device.zeros::<f32>(4096)?);
    let matrix = |rows, cols| x.slice(..rows * cols)?.reshape([rows, cols]);
    let ids = device.upload(&[0, 4])?;
    let mut embedding = |words, positions, width, bias, epsilon| {
        let out = out.slice_mut(..2 * width)?.reshape([1, 2, width])?;
        let (words, positions) = (matrix(words, width)?, matrix(positions, width)?);
        let (row, bias) = (x.slice(..width)?, x.slice(..bias)?);
        embed(ids.view([1, 2])?, words, positions, row, row, bias, out, epsilon).run(&device)
    };
    embedding(5, 2, 8, 8, 0.0)?;
    embedding(5, 2, 0, 0, 0.0)?;
    let mut outcomes = vec![
        (embedding(4, 2, 8, 8, 0.0), "`words`"),
        (embedding(5, 1, 8, 8, 0.0), "tokens <= positions.dim(0)"),
        (embedding(5, 2, 513, 513, 0.0), "width <= MAX_WIDTH"),
        (embedding(5, 2, 8, 7, 0.0), "`bias`"),
        (embedding(5, 2, 8, 8, f32::NAN), "epsilon >= 0.0"),
    ];
    let (mut out, row) = (device.zeros::<f32>(64)?, x.slice(..32)?);
    let (cube, qkv) = (x.view([2, 32, 64])?, x.view([2, 2, 32, 32])?);
    outcomes.extend([
        (
            linear(matrix(2, 8)?, matrix(8, 32)?, row, out.view_mut([2, 32])?, false).run(&device),
            "`weight`",
        ),
        (add_norm(out.view_mut([2, 32])?, matrix(1, 32)?, row, row, 0.0).run(&device), "`update`"),
        (attend(qkv, &ids, out.view_mut([2, 1, 1, 32])?).run(&device), "`qkv`"),
        (pool(cube, &ids, out.view_mut([2, 32])?, true).run(&device), "`hidden`"),
    ]);
    for (outcome, culprit) in outcomes {
        let message = outcome.expect_err(culprit).to_string();
        assert!(message.contains(culprit), "{message}");
    }
    Ok(())
}
