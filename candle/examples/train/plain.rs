//! Attention and the norms in candle's own ops.

use candle_core::{D, Result, Tensor};
use tile_kernel_candle::AttentionOptions;

pub fn rms_norm(x: &Tensor, weight: &Tensor, epsilon: f32) -> Result<Tensor> {
    let root = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(epsilon))?.sqrt()?;
    x.broadcast_div(&root)?.broadcast_mul(weight)
}

pub fn layer_norm(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    epsilon: f32,
) -> Result<Tensor> {
    let y = rms_norm(&x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?, weight, epsilon)?;
    bias.map_or(Ok(y.clone()), |bias| y.broadcast_add(bias))
}

pub fn log_softmax(x: &Tensor) -> Result<Tensor> {
    let x = x.broadcast_sub(&x.max_keepdim(D::Minus1)?.detach())?;
    x.broadcast_sub(&x.exp()?.sum_keepdim(D::Minus1)?.log()?)
}

/// Of full sequences, in `f32`.
pub fn attention(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    options: AttentionOptions<'_>,
) -> Result<Tensor> {
    let ((batch, queries, heads, features), (_, keys, key_heads, _)) = (q.dims4()?, k.dims4()?);
    let by_head = |x: &Tensor| {
        let repeated =
            x.unsqueeze(3)?.broadcast_as((batch, keys, key_heads, heads / key_heads, features))?;
        repeated.reshape((batch, keys, heads, features))?.transpose(1, 2)?.contiguous()
    };
    let scale = options.scale.map_or((features as f64).sqrt().recip(), f64::from);
    let mut scores = (q.transpose(1, 2)?.contiguous()?.matmul(&by_head(k)?.t()?)? * scale)?;
    if let Some(cap) = options.soft_cap.map(f64::from) {
        scores = ((scores / cap)?.tanh()? * cap)?;
    }
    let mask = (0..queries * keys).map(|index| {
        let (position, key) = (index / keys + keys - queries, index % keys);
        let is_far = options.window.is_some_and(|window| position.abs_diff(key) >= window);
        if is_far || options.causal && key > position { -1e30f32 } else { 0.0 }
    });
    let mask = Tensor::from_iter(mask, q.device())?.reshape((queries, keys))?;
    log_softmax(&scores.broadcast_add(&mask)?)?.exp()?.matmul(&by_head(v)?)?.transpose(1, 2)
}
