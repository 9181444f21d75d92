//! A decoder that learns the next letter of a sentence.

use candle_core::{Device, Result, Tensor, Var};
use tile_kernel_candle::{self as tile, AttentionOptions};

use super::plain;

pub const STEPS: usize = 40;
const TEXT: &[u8] = b"the quick brown fox jumps over the lazy dog ";
const LETTERS: usize = 32;
const BATCH: usize = 2;
const POSITIONS: usize = 16;
const LAYERS: usize = 2;
const HEADS: usize = 2;
const KEY_HEADS: usize = 1;
const FEATURES: usize = 16;
const WIDTH: usize = HEADS * FEATURES;
const EPSILON: f32 = 1e-5;
const LEARNING_RATE: f64 = 0.1;

/// All that the two models differ in.
#[derive(Clone, Copy)]
pub struct Ops {
    attention: fn(&Tensor, &Tensor, &Tensor, AttentionOptions<'_>) -> Result<Tensor>,
    rms_norm: fn(&Tensor, &Tensor, f32) -> Result<Tensor>,
    layer_norm: fn(&Tensor, &Tensor, Option<&Tensor>, f32) -> Result<Tensor>,
}

impl Ops {
    pub const TILE: Self =
        Self { attention: tile::attention, rms_norm: tile::rms_norm, layer_norm: tile::layer_norm };
    pub const PLAIN: Self = Self {
        attention: plain::attention,
        rms_norm: plain::rms_norm,
        layer_norm: plain::layer_norm,
    };
}

pub struct Model {
    ops: Ops,
    /// The embeddings of letters and of places, the last norm's weight and bias, and the classifier.
    ends: [Var; 5],
    /// A norm and two matrices for attention, and the same for the MLP.
    layers: Vec<[Var; 6]>,
}

/// Values in -1..1 that depend on `seed` alone, since candle's CPU generator takes no seed.
pub fn noise(seed: u64, shape: &[usize], device: &Device) -> Result<Tensor> {
    let draw = |index: u64| {
        let mixed = (seed << 32 | index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32 / (1 << 23) as f32
            - 1.0
    };
    Tensor::from_iter((0..).map(draw).take(shape.iter().product()), device)?.reshape(shape)
}

impl Model {
    pub fn new(ops: Ops, device: &Device) -> Result<Self> {
        let mut seed = 0;
        let mut matrix = |rows: usize, columns| {
            seed += 1;
            Var::from_tensor(&(noise(seed, &[rows, columns], device)? / (rows as f64).sqrt())?)
        };
        let vector = |value: f32| Var::from_vec(vec![value; WIDTH], WIDTH, device);
        let (letters, places) = (matrix(LETTERS, WIDTH)?, matrix(POSITIONS, WIDTH)?);
        let ends = [letters, places, vector(1.0)?, vector(0.0)?, matrix(WIDTH, LETTERS)?];
        let layer = |_| {
            let (qkv, out) =
                (matrix(WIDTH, (HEADS + 2 * KEY_HEADS) * FEATURES)?, matrix(WIDTH, WIDTH)?);
            let (up, down) = (matrix(WIDTH, 2 * WIDTH)?, matrix(2 * WIDTH, WIDTH)?);
            Ok([vector(1.0)?, qkv, out, vector(1.0)?, up, down])
        };
        Ok(Self { ops, ends, layers: (0..LAYERS).map(layer).collect::<Result<_>>()? })
    }

    /// One step of gradient descent. Returns the loss before it, and each parameter's gradient.
    pub fn train(&self, step: usize) -> Result<(f32, Vec<Tensor>)> {
        let loss = self.loss(step)?;
        let mut store = loss.backward()?;
        let descend = |parameter: &Var| {
            let gradient = store.remove(parameter).expect("the loss depends on every parameter");
            parameter.set(&(parameter.as_tensor() - (&gradient * LEARNING_RATE)?)?)?;
            Ok(gradient)
        };
        let parameters = self.ends.iter().chain(self.layers.iter().flatten());
        Ok((loss.to_scalar()?, parameters.map(descend).collect::<Result<_>>()?))
    }

    fn loss(&self, step: usize) -> Result<Tensor> {
        let (Ops { attention, rms_norm, layer_norm }, tokens) = (self.ops, BATCH * POSITIONS);
        let [letters, places, weight, bias, classifier] = &self.ends;
        let text = |start: usize| {
            let letter = |index: usize| u32::from(TEXT[index % TEXT.len()]) % LETTERS as u32;
            Tensor::from_iter((start..start + tokens).map(letter), letters.device())
        };
        let x = letters.embedding(&text(step * tokens)?)?.reshape((BATCH, POSITIONS, WIDTH))?;
        let mut x = x.broadcast_add(places)?.reshape((tokens, WIDTH))?;
        for [first, qkv, out, second, up, down] in &self.layers {
            let qkv = rms_norm(&x, first, EPSILON)?.matmul(qkv)?.reshape((
                BATCH,
                POSITIONS,
                (),
                FEATURES,
            ))?;
            // Three strided parts of one tensor.
            let (q, k) = (qkv.narrow(2, 0, HEADS)?, qkv.narrow(2, HEADS, KEY_HEADS)?);
            let v = qkv.narrow(2, HEADS + KEY_HEADS, KEY_HEADS)?;
            let options = AttentionOptions { causal: true, ..Default::default() };
            x = (x + attention(&q, &k, &v, options)?.reshape((tokens, WIDTH))?.matmul(out)?)?;
            x = (&x + rms_norm(&x, second, EPSILON)?.matmul(up)?.silu()?.matmul(down)?)?;
        }
        let logits = layer_norm(&x, weight, Some(bias), EPSILON)?.matmul(classifier)?;
        let next = text(step * tokens + 1)?.unsqueeze(1)?;
        plain::log_softmax(&logits)?.gather(&next, 1)?.mean_all()?.neg()
    }
}
