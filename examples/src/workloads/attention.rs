//! Attention. A shape is that of the queries: `[batch, heads, positions, features]`.

use std::iter::zip;
use std::ops::Range;

use tile_kernel::prelude::*;
use tile_kernel_ops::kernels;

use super::{Expected, Input, Judge, Outcome, Problem, Work};

const SAMPLED_ROWS: usize = 2048;

/// How [`decoder_attention`] differs from plain causal attention.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    /// The number of key and value heads, if fewer than the queries have.
    pub shared_heads: Option<usize>,
    /// The bound on scores.
    pub soft_cap: Option<f32>,
    /// How many keys a query sees.
    pub window: Option<usize>,
}

struct Operands<T: Element> {
    q: Input<T>,
    k: Input<T>,
    v: Input<T>,
    shape: [usize; 4],
    key_shape: [usize; 4],
}

impl<T: Element> Operands<T> {
    fn new(judge: &dyn Judge, shape: [usize; 4], key_shape: [usize; 4]) -> Outcome<Self> {
        let input =
            |shape: [usize; 4], seed| Input::normal(judge.device(), shape.iter().product(), seed);
        let (q, k, v) = (input(shape, 1)?, input(key_shape, 2)?, input(key_shape, 3)?);
        Ok(Self { q, k, v, shape, key_shape })
    }

    fn scale(&self) -> f32 {
        (self.shape[3] as f32).rsqrt()
    }

    /// Counts two products for each of a head's `pairs` of a query and a key.
    fn work(&self, pairs: usize) -> Work {
        let [batch, heads, _, features] = self.shape;
        Work::Operations(4 * batch * heads * pairs * features)
    }

    /// `visible` gives the keys that the query at a position sees.
    fn expected<'a>(
        &'a self,
        visible: impl Fn(usize) -> Range<usize> + Sync + 'a,
        soft_cap: Option<f32>,
    ) -> Expected<'a> {
        let ([_, heads, queries, features], [_, key_heads, keys, _]) = (self.shape, self.key_shape);
        let fill_row = move |row, wanted: &mut [f64]| {
            let first_key = row / queries / (heads / key_heads) * keys;
            let mut total = 0.0;
            for key in visible(row % queries).map(|key| first_key + key) {
                let products = zip(self.q.row(row, features), self.k.row(key, features));
                let score = products.map(|(q, k)| q * k).sum::<f64>() * f64::from(self.scale());
                let weight =
                    soft_cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh()).exp();
                total += weight;
                zip(&mut *wanted, self.v.row(key, features))
                    .for_each(|(want, v)| *want += weight * v);
            }
            wanted.iter_mut().for_each(|want| *want /= total);
        };
        Expected::rows(features, fill_row).sampled(SAMPLED_ROWS)
    }
}

/// [`kernels::attention()`] over `keys` keys.
pub fn attention<T: Float>(
    judge: &dyn Judge,
    shape: [usize; 4],
    keys: usize,
    causal: bool,
) -> Outcome
where
    kernels::attention: Supports<T>,
{
    let [batch, heads, queries, features] = shape;
    let key_shape = [batch, heads, keys, features];
    let of = Operands::<T>::new(judge, shape, key_shape)?;
    let expected = of.expected(|query| 0..if causal { keys.min(query + 1) } else { keys }, None);
    let work = of.work(queries * keys / if causal { 2 } else { 1 });
    let (q, k, v) = (of.q.view(shape)?, of.k.view(key_shape)?, of.v.view(key_shape)?);
    Problem::new(judge, shape, work, expected)?.solve("", |config, out| {
        config
            .launch(kernels::attention(q, k, v, out, of.scale(), causal), kernels::attention::grid)
    })
}

/// [`kernels::decoder_attention()`].
pub fn decoder_attention(judge: &dyn Judge, shape: [usize; 4], changes: Changes) -> Outcome {
    let ([batch, heads, len, features], Changes { shared_heads, soft_cap, window }) =
        (shape, changes);
    let key_shape = [batch, shared_heads.unwrap_or(heads), len, features];
    let of = Operands::<bf16>::new(judge, shape, key_shape)?;
    let reach = window.unwrap_or(len).min(len);
    let expected = of.expected(|query| (query + 1).saturating_sub(reach)..query + 1, soft_cap);
    let work = of.work(len * reach - reach * reach / 2);
    let (q, k, v) = (of.q.view(shape)?, of.k.view(key_shape)?, of.v.view(key_shape)?);
    Problem::new(judge, shape, work, expected)?.solve("", |config, out| {
        let launch = kernels::decoder_attention(q, k, v, out, of.scale(), soft_cap, window);
        config.launch(launch, kernels::decoder_attention::grid)
    })
}
