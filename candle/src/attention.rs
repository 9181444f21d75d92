//! Attention as a differentiable op.

use candle_core::{Result, Tensor, bail};
use tile_kernel::{ModelFloat, View};
use tile_kernel_ops::{self as ops, Attended, Sequences};

use crate::element::for_float;
use crate::{Element, Output, input, launch};

/// Everything about an attention but its tensors. By default each query sees every key.
///
/// A sequence's queries are its last tokens: of `m` queries and `n` keys, query `i` is at the
/// position of key `i + n - m`.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    /// The factor of `q · k`; by default `1 / √features`.
    pub scale: Option<f32>,
    /// A query sees no key after its own position.
    pub causal: bool,
    /// A query sees only the keys that are fewer than this many positions away.
    pub window: Option<usize>,
    /// A score `s` becomes `cap · tanh(s / cap)`.
    pub soft_cap: Option<f32>,
    /// The batch has one item, which holds several sequences end to end.
    pub packed: Option<Packed<'a>>,
    /// The backward pass adds in a fixed order, so that its bits repeat.
    pub deterministic: bool,
}

/// Where packed sequences lie. The offsets are contiguous `u32`s on the queries' device.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a> {
    /// Sequence `s` has the queries `queries[s]..queries[s + 1]`.
    pub queries: &'a Tensor,
    /// The same for keys and values.
    pub keys: &'a Tensor,
    /// No sequence has more queries or keys than this.
    pub longest: usize,
}

/// `softmax(scale · q · kᵀ) · v`, for each head of each sequence.
///
/// All are `[batch, position, head, feature]` in `f32`, `f16` or `bf16`, with any strides and up to 256
/// features. `k` and `v` may have fewer heads than `q`, each shared by a group of neighbours. It is
/// differentiable once, and never stores the scores.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use tile_kernel_candle::{AttentionOptions, attention};
///
/// let v = Tensor::new(&[2f32, 4.0, 9.0], &Device::cuda_if_available(0)?)?.reshape((1, 3, 1, 1))?;
/// let options = AttentionOptions { causal: true, window: Some(2), ..Default::default() };
/// let out = attention(&v.zeros_like()?, &v.zeros_like()?, &v, options)?;
/// assert_eq!(out.flatten_all()?.to_vec1::<f32>()?, [2.0, 3.0, 6.5]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn attention(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    options: AttentionOptions<'_>,
) -> Result<Tensor> {
    let AttentionOptions { scale, causal, window, soft_cap, packed, deterministic } = options;
    let settings = Settings {
        unpacked: ops::AttentionOptions {
            scale,
            causal,
            window,
            soft_cap,
            deterministic,
            ..Default::default()
        },
        longest: packed.map_or(0, |packed| packed.longest),
    };
    let offsets = packed.map(|packed| [packed.queries.clone(), packed.keys.clone()]);
    for_float!("attention", q, forward([q, k, v], offsets, settings))
}

/// The options without their tensors, which a launch's closure cannot hold.
#[derive(Clone, Copy)]
struct Settings {
    unpacked: ops::AttentionOptions<'static>,
    longest: usize,
}

impl Settings {
    fn options(self, offsets: Option<[View<'_, u32>; 2]>) -> ops::AttentionOptions<'_> {
        let Self { unpacked, longest } = self;
        let Some(offsets) = offsets else { return unpacked };
        let [queries, keys] = offsets.map(|offsets| Sequences::Packed { offsets, longest });
        ops::AttentionOptions { queries, keys, ..unpacked }
    }
}

fn forward<T: Element + ModelFloat>(
    qkv @ [q, ..]: [&Tensor; 3],
    offsets: Option<[Tensor; 2]>,
    settings: Settings,
) -> Result<Tensor> {
    let &[batch, positions, heads, _] = q.dims() else {
        bail!(
            "`attention` takes [batch, position, head, feature], not {:?}; use `reshape`",
            q.dims()
        )
    };
    let mut out = Output::<T, 4>::zeros(q.shape(), q.device())?;
    let mut logs = (qkv.iter().any(|x| x.track_op()))
        .then(|| Output::zeros((batch, heads, positions), q.device()))
        .transpose()?;
    let packing = offsets.as_ref().map(|offsets| offsets.each_ref().map(input));
    launch((qkv.map(input), packing, &mut out, logs.as_mut()), move |device, views| {
        let ([q, k, v], offsets, out, logs) = views;
        let options = settings.options(offsets);
        match logs {
            Some(logs) => ops::attention_with_log_sum_exp(device, q, k, v, out, logs, options),
            None => ops::attention(device, q, k, v, out, options),
        }
    })?;
    let Some(logs) = logs.map(Output::into_tensor) else { return Ok(out.into_tensor()) };

    out.with_backward(qkv, move |[q, k, v], out, d_out| {
        let zeros = |x: &Tensor| Output::<T, 4>::zeros(x.shape(), x.device());
        let mut gradients = [zeros(q)?, zeros(k)?, zeros(v)?];
        let packing = offsets.as_ref().map(|offsets| offsets.each_ref().map(input));
        let arguments =
            ([q, k, v, out, d_out].map(input), input(&logs), packing, gradients.each_mut());
        launch(
            arguments,
            move |device, ([q, k, v, out, d_out], log_sum_exp, offsets, gradients)| {
                let attended = Attended { q, k, v, out, log_sum_exp };
                ops::attention_backward(
                    device,
                    attended,
                    d_out,
                    gradients,
                    settings.options(offsets),
                )
            },
        )?;
        Ok(gradients.map(Output::into_tensor))
    })
}
