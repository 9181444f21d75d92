//! The differentiable ops against candle's own.

use candle_core::{DType, Device, Result, Tensor, Var};
use tile_kernel_candle::{AttentionOptions, Packed, attention, layer_norm, rms_norm};

use crate::model::{Model, Ops, STEPS, noise};
use crate::{assert_close, assert_refused, device, plain};

/// Compares the results and the gradients. The reference takes the same rounded values, in `f32` on the CPU.
fn compare<const N: usize>(
    dtype: DType,
    shapes: [&[usize]; N],
    ours: impl Fn([&Tensor; N]) -> Result<Tensor>,
    reference: impl Fn([&Tensor; N]) -> Result<Tensor>,
) -> Result<()> {
    let run = |op: &dyn Fn([&Tensor; N]) -> Result<Tensor>, wide, device| {
        let make = |seed, shape: &[usize]| {
            (noise(seed, shape, &Device::Cpu)? * 2.0)?
                .to_dtype(dtype)?
                .to_dtype(wide)?
                .to_device(device)
        };
        let inputs = (1..).zip(shapes).map(|(seed, shape)| Var::from_tensor(&make(seed, shape)?));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let out = op(std::array::from_fn(|i| inputs[i].as_tensor()))?;
        let mut store = (&out * make(9, out.dims())?)?.backward()?;
        let constant = op(inputs
            .iter()
            .map(|x| x.detach())
            .collect::<Vec<_>>()
            .first_chunk()
            .unwrap()
            .each_ref())?;
        assert!(!constant.track_op());
        let gradients = inputs.iter().map(|x| store.remove(x).unwrap());
        Result::Ok([out, constant].into_iter().chain(gradients).collect::<Vec<_>>())
    };
    let tolerance = match dtype {
        DType::F32 => 1e-4,
        DType::F16 => 4e-3,
        _ => 3e-2,
    };
    let names = ["the result", "the untracked result", "gradient 1", "gradient 2", "gradient 3"];
    let pairs =
        run(&ours, dtype, device())?.into_iter().zip(run(&reference, DType::F32, &Device::Cpu)?);
    for (name, (got, expected)) in names.into_iter().zip(pairs) {
        assert_eq!(got.dtype(), dtype);
        assert_close(name, &got, &expected, tolerance);
    }
    Ok(())
}

fn full(dtype: DType, queries: usize, options: AttentionOptions<'_>) -> Result<()> {
    // Heads come before positions, as in most of candle's models.
    let (q, kv) = (&[2, 4, queries, 16][..], &[2, 2, 70, 16][..]);
    let with = |op: fn(&Tensor, &Tensor, &Tensor, _) -> _, [q, k, v]: [&Tensor; 3]| {
        op(&q.transpose(1, 2)?, &k.transpose(1, 2)?, &v.transpose(1, 2)?, options)
    };
    compare(dtype, [q, kv, kv], |x| with(attention, x), |x| with(plain::attention, x))
}

fn causal_attention(dtype: DType) -> Result<()> {
    full(dtype, 70, AttentionOptions { causal: true, ..Default::default() })
}

fn capped_attention_in_a_window(dtype: DType) -> Result<()> {
    let (scale, window, soft_cap) = (Some(0.5), Some(9), Some(3.0));
    full(dtype, 5, AttentionOptions { scale, window, soft_cap, ..Default::default() })
}

fn packed_attention(dtype: DType) -> Result<()> {
    let (queries, keys) = ([0u32, 3, 10], [0u32, 5, 17]);
    let options = AttentionOptions { causal: true, ..Default::default() };
    let offsets = (Tensor::new(&queries, device())?, Tensor::new(&keys, device())?);
    let packed = Some(Packed { queries: &offsets.0, keys: &offsets.1, longest: 12 });
    let one_by_one = |[q, k, v]: [&Tensor; 3]| {
        let part = |x: &Tensor, at: [u32; 3], s: usize| {
            x.narrow(1, at[s] as usize, (at[s + 1] - at[s]) as usize)
        };
        let attend = |s| {
            plain::attention(&part(q, queries, s)?, &part(k, keys, s)?, &part(v, keys, s)?, options)
        };
        Tensor::cat(&[attend(0)?, attend(1)?], 1)
    };
    let together =
        |[q, k, v]: [&Tensor; 3]| attention(q, k, v, AttentionOptions { packed, ..options });
    compare(dtype, [&[1, 10, 2, 16], &[1, 17, 1, 16], &[1, 17, 1, 16]], together, one_by_one)
}

fn norms(dtype: DType) -> Result<()> {
    let (x, vector) = (&[2, 3, 40][..], &[40][..]);
    compare(dtype, [x, vector], |[x, w]| rms_norm(x, w, 0.1), |[x, w]| plain::rms_norm(x, w, 0.1))?;
    compare(
        dtype,
        [x, vector, vector],
        |[x, w, b]| layer_norm(x, w, Some(b), 0.1),
        |[x, w, b]| plain::layer_norm(x, w, Some(b), 0.1),
    )?;
    compare(
        dtype,
        [&[40, 5], vector],
        |[x, w]| layer_norm(&x.t()?, w, None, 0.1),
        |[x, w]| plain::layer_norm(&x.t()?, w, None, 0.1),
    )
}

macro_rules! in_each_dtype {
    ($($test:ident),*) => {$(
        mod $test {
            in_each_dtype!($test: f32 F32, f16 F16, bf16 BF16);
        }
    )*};
    ($test:ident: $($name:ident $dtype:ident),*) => {$(
        #[test]
        fn $name() -> super::Result<()> {
            super::$test(super::DType::$dtype)
        }
    )*};
}
in_each_dtype!(causal_attention, capped_attention_in_a_window, packed_attention, norms);

#[test]
fn mistakes_are_errors() -> Result<()> {
    let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, device());
    let (x, half) = (zeros(&[1, 2, 3, 4], DType::F32)?, zeros(&[1, 2, 3, 4], DType::F16)?);
    let attend = |q: &Tensor, kv: &Tensor| attention(q, kv, kv, Default::default());
    assert_refused(attend(&x, &half), "tensor 2 of the launch is F16");
    assert_refused(attend(&x.get(0)?, &x), "[batch, position, head, feature]");
    assert_refused(attend(&x, &x.narrow(2, 0, 2)?), "divides the 3 query heads");
    assert_refused(rms_norm(&zeros(&[4], DType::F64)?, &x, 0.0), "takes F32, F16 or BF16");
    assert_refused(rms_norm(&x, &zeros(&[3], DType::F32)?, 0.0), "`weight`");
    assert_refused(rms_norm(&zeros(&[], DType::F32)?, &x, 0.0), "scalar");
    Ok(())
}

#[test]
fn training_follows_the_same_model_in_candles_ops() -> Result<()> {
    let (ours, theirs) = (Model::new(Ops::TILE, device())?, Model::new(Ops::PLAIN, device())?);
    let mut losses = Vec::new();
    for step in 0..STEPS {
        let ((loss, gradients), (expected, references)) = (ours.train(step)?, theirs.train(step)?);
        println!(
            "step {step:2}: loss {loss:.5} with tile kernels, {expected:.5} with candle's ops"
        );
        assert!((loss - expected).abs() < 1e-3 * expected);
        for (index, (got, expected)) in gradients.iter().zip(&references).enumerate() {
            assert_close(&format!("gradient {index} of step {step}"), got, expected, 2e-3);
        }
        losses.push(loss);
    }
    assert!(losses[STEPS - 1] < 0.5 * losses[0], "it does not learn: {losses:?}");
    tile_kernel_candle::device(device())?.synchronize().map_err(candle_core::Error::wrap)
}
