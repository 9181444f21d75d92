use tile_kernel::ModelFloat;
use tile_kernel::prelude::*;
use tile_kernel_ops::*;

use crate::products::product;
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Format {
    Gguf(GgufType),
    /// With the size of a group.
    Gptq(usize),
    GptqV2(usize),
    ActOrder(usize),
    Awq(usize),
}
use {Format::*, GgufType::*};

/// A matrix whose blocks are picked from a file that `gguf/make.py` wrote, and its weights by that.
fn from_gguf(
    device: &Device,
    kind: GgufType,
    [n, k]: [usize; 2],
) -> Result<(QuantisedMatrix, Vec<f64>)> {
    let (file, len): (&[u8], _) = match kind {
        Q8_0 => (include_bytes!("../gguf/Q8_0.bin"), 32),
        Q4_0 => (include_bytes!("../gguf/Q4_0.bin"), 32),
        Q4_K => (include_bytes!("../gguf/Q4_K.bin"), 256),
        _ => (include_bytes!("../gguf/Q6_K.bin"), 256),
    };
    let ((blocks, floats), count) = (file.split_at(file.len() - 4 * 1024), 1024 / len);
    let (mut dice, mut bytes, mut weights) = (Dice(12), Vec::new(), Vec::new());
    for _ in 0..n * k / len {
        let pick = dice.bits() as usize % count;
        bytes.extend(blocks.chunks(blocks.len() / count).nth(pick).unwrap());
        weights.extend(
            floats.as_chunks().0[pick * len..][..len]
                .iter()
                .map(|&x| f64::from(f32::from_le_bytes(x))),
        );
    }
    Ok((QuantisedMatrix::from_gguf(device, kind, &bytes, [n, k])?, weights))
}

/// Packs as the checkpoints' writers do: nibble `i` of a word is column `order[i]` of its eight.
fn pack_columns(values: &[u32], order: [usize; 8]) -> Vec<i32> {
    let word =
        |eight: &[u32]| (0..8).map(|i| (eight[order[i]] & 15) << (4 * i)).sum::<u32>() as i32;
    values.chunks(8).map(word).collect()
}

fn from_int4(
    device: &Device,
    format: Format,
    group_size: usize,
    [n, k]: [usize; 2],
) -> Result<(QuantisedMatrix, Vec<f64>)> {
    let (mut dice, groups) = (Dice(13), k.div_ceil(group_size));
    let [codes, zeros] =
        [k, groups].map(|rows| (0..rows * n).map(|_| dice.bits() & 15).collect::<Vec<_>>());
    let scales: Vec<_> = (0..groups * n).map(|_| f16::from_f64(dice.value() * 0.02)).collect();
    let mut g_idx: Vec<_> = (0..k).map(|input| (input / group_size) as i32).collect();
    if let ActOrder(_) = format {
        (0..k).for_each(|input| g_idx.swap(input, dice.bits() as usize % k));
    }
    let weight = |[col, input]: [usize; 2]| {
        let at = g_idx[input] as usize * n + col;
        (f64::from(codes[input * n + col]) - f64::from(zeros[at])) * scales[at].to_f64()
    };
    let (plain, awq) = ([0, 1, 2, 3, 4, 5, 6, 7], [0, 2, 4, 6, 1, 3, 5, 7]);
    let (qweight, qzeros, layout) = if let Awq(_) = format {
        (pack_columns(&codes, awq), pack_columns(&zeros, awq), Int4Layout::Awq)
    } else {
        let is_v2 = matches!(format, GptqV2(_));
        let by_eights: Vec<_> =
            indices([k / 8, n, 8]).map(|[word, col, i]| codes[(word * 8 + i) * n + col]).collect();
        let stored: Vec<_> =
            zeros.iter().map(|zero| zero.wrapping_sub(u32::from(!is_v2))).collect();
        let layout = Int4Layout::Gptq { g_idx: (!is_v2).then_some(&g_idx), is_v2 };
        (pack_columns(&by_eights, plain), pack_columns(&stored, plain), layout)
    };
    let weights =
        Int4Weights { qweight: &qweight, qzeros: &qzeros, scales: &scales, group_size, layout };
    Ok((
        QuantisedMatrix::from_int4(device, weights, [n, k])?,
        indices([n, k]).map(weight).collect(),
    ))
}

fn make(device: &Device, format: Format, shape: [usize; 2]) -> Result<(QuantisedMatrix, Vec<f64>)> {
    match format {
        Gguf(kind) => from_gguf(device, kind, shape),
        Gptq(size) | GptqV2(size) | ActOrder(size) | Awq(size) => {
            from_int4(device, format, size, shape)
        }
    }
}

fn check<T: ModelFloat>(device: &Device, format: Format, [m, n, k]: [usize; 3]) -> Result {
    let ((w, weights), mut dice) = (make(device, format, [n, k])?, Dice(14));
    let mut x = Array::<T, 2>::random(device, [m, k], &mut dice, 1.0)?;
    if m > 2 && k > 0 {
        let huge = T::MAX.cast::<f64>() / 4096.0;
        x = Array::new(device, [m, k], |[i, j]| {
            if [i, j] == [1, 0] { f64::NAN } else { x.at([i, j]) * if i == 2 { huge } else { 1.0 } }
        })?;
    }
    let (bias, mut out) =
        (Array::<T, 1>::random(device, [n], &mut dice, 0.1)?, Array::blank(device, [m, n])?);
    matmul_quantised(
        device,
        x.view(),
        &w,
        out.view_mut(),
        MatmulOptions { bias: Some(bias.view()), ..Default::default() },
    )?;
    let turned: Vec<_> = indices([k, n]).map(|[j, i]| weights[i * k + j]).collect();
    let sums = product(&x.values, &turned, [m, n, k]).into_iter().enumerate();
    let expected: Vec<_> = sums.map(|(at, sum)| sum + bias.values[at % n]).collect();
    let terms = (weights.iter().map(|w| w * w).sum::<f64>() / n as f64).sqrt();
    out.expect_beside(&expected, roundings::<T>(3.0), terms, (format, m, n, k))
}

const FORMATS: [Format; 10] = [
    Gptq(128),
    Gguf(Q6_K),
    Gguf(Q4_K),
    Gguf(Q8_0),
    Gguf(Q4_0),
    Awq(64),
    ActOrder(32),
    GptqV2(256),
    Awq(128),
    Gptq(1000),
];

/// The nearest length from `k` up that the format's rows can have.
fn fitted(format: Format, k: usize) -> usize {
    k.next_multiple_of(if let Gguf(Q4_K | Q6_K) = format { 256 } else { 32 })
}

tile_kernel_tests::on_every_device! {
    fn weights_are_those_of_the_file(device: &Device) -> Result {
        check_all(cases(device, 1, FORMATS), |device, &format| {
            let shape = [40, fitted(format, 320)];
            let ((w, weights), mut out) = (make(device, format, shape)?, Array::<f32, 2>::blank(device, shape)?);
            w.dequantise(device, out.view_mut())?;
            out.expect(&weights, if let Gguf(Q4_K) = format { 3e-7 } else { 0.0 }, format)
        })
    }

    fn products_of_any_rows(device: &Device) -> Result {
        let sizes = [[1, 72, 608], [16, 24, 256], [3, 136, 288], [70, 40, 256], [200, 16, 256], [9, 72, 1056], [0, 8, 32], [2, 8, 0], [2, 0, 32]];
        let all = (0..3 * FORMATS.len()).map(|number| {
            let (format, [m, n, k]) = (FORMATS[number % FORMATS.len()], sizes[number % sizes.len()]);
            (number / FORMATS.len(), format, [m, n, fitted(format, k)])
        });
        check_all(cases(device, 4, all), |device, &(element, format, sizes)| with_type!(element, check(device, format, sizes)))
    }
}

#[test]
fn bad_arguments_are_refused() -> Result {
    let device = Device::cpu();
    let gguf = |kind, bytes: &[u8], shape| QuantisedMatrix::from_gguf(&device, kind, bytes, shape);
    assert_refused(gguf(Q4_K, &[0; 144], [1, 128]), "whole blocks of 256");
    assert_refused(gguf(Q8_0, &[0; 35], [1, 32]), "1 rows of 34 bytes");
    assert_refused(gguf(Q8_0, &[0; 34], [usize::MAX, 1 << 40]), "but has 34 bytes");
    assert_refused(gguf(Q4_0, &[0xff; 18], [1, 32]), "not finite in row 0");

    let large = gguf(Q8_0, &[0x70; 34], [1, 32])?;
    let (x, mut out) = (device.zeros::<f16>(32)?, device.zeros(1)?);
    let mut multiply = |shape| {
        matmul_quantised(&device, x.view(shape)?, &large, out.view_mut([1, 1])?, Default::default())
    };
    assert_refused(multiply([1, 32]), "use a type of more range");
    assert_refused(multiply([2, 16]), "[2, 32] for `x`");

    let plain = Int4Weights {
        qweight: &[0; 64],
        qzeros: &[0; 2],
        scales: &[1.0_f32; 16],
        group_size: 32,
        layout: Int4Layout::Awq,
    };
    let int4 = |weights| QuantisedMatrix::from_int4(&device, weights, [8, 64]);
    assert_eq!(int4(plain)?.shape(), [8, 64]);
    assert_refused(int4(Int4Weights { group_size: 16, ..plain }), "not of 16");
    assert_refused(int4(Int4Weights { group_size: 0, ..plain }), "not of 0");
    assert_refused(int4(Int4Weights { group_size: 64, ..plain }), "1 × 1 elements in `qzeros`");
    let layout = Int4Layout::Gptq { g_idx: Some(&[0; 64]), is_v2: false };
    assert_refused(int4(Int4Weights { layout, ..plain }), "gives each group 32 inputs");
    Ok(())
}
