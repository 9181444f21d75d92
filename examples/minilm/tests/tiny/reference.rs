//! BERT for one sentence at a time in plain `f64`, with no padding, tiles or fusion.

use std::hash::{DefaultHasher, Hash, Hasher};

use tile_kernel::{Float, f16};
use tile_kernel_minilm::Config;
use tile_kernel_minilm::kernels::HEAD_SIZE;

pub type Rows = Vec<Vec<f64>>;

/// Made-up values that `f16` holds exactly. A matrix's are scaled so that products stay near 1.
pub fn tensor(name: &str, shape: &[usize]) -> Vec<f32> {
    let scale = if let [_, cols] = shape { 2.0 / (*cols as f32).sqrt() } else { 0.5 };
    let centre = f32::from(name.ends_with("LayerNorm.weight"));
    let value = |index: usize| {
        let mut hasher = DefaultHasher::new();
        (name, index).hash(&mut hasher);
        let uniform = f32::from(hasher.finish() as i16) / 32768.0;
        f16::from_f32(centre + scale * uniform).to_f32()
    };
    (0..shape.iter().product()).map(value).collect()
}

pub fn rows(values: &[f32], cols: usize) -> Rows {
    values.chunks(cols).map(|row| row.iter().map(|&value| value.into()).collect()).collect()
}

/// The greatest difference, as a share of the greatest expected value. NaN counts as infinite.
pub fn error(found: &[f32], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let gaps = found.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).abs());
    let widest = gaps.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap }).fold(0.0, f64::max);
    widest / expected.iter().fold(0.0, |peak, value| value.abs().max(peak))
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn sum(a: &Rows, b: &Rows) -> Rows {
    a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(|(a, b)| a + b).collect()).collect()
}

pub fn dense(x: &Rows, name: &str, outputs: usize) -> Rows {
    let weight = rows(&tensor(&format!("{name}.weight"), &[outputs, x[0].len()]), x[0].len());
    let bias = tensor(&format!("{name}.bias"), &[outputs]);
    let project = |x: &Vec<f64>| {
        weight.iter().zip(&bias).map(|(row, &bias)| inner(x, row) + f64::from(bias)).collect()
    };
    x.iter().map(project).collect()
}

pub fn gelu(mut x: Rows) -> Rows {
    x.iter_mut().flatten().for_each(|x| *x *= (1.0 + Float::erf(*x / 2f64.sqrt())) / 2.0);
    x
}

pub fn layer_norm(mut x: Rows, name: &str, epsilon: f32) -> Rows {
    let width = x[0].len();
    let [weight, bias] = ["weight", "bias"].map(|part| tensor(&format!("{name}.{part}"), &[width]));
    for row in &mut x {
        let mean = row.iter().sum::<f64>() / width as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
        let deviation = (variance + f64::from(epsilon)).sqrt();
        for (at, x) in row.iter_mut().enumerate() {
            *x = (*x - mean) / deviation * f64::from(weight[at]) + f64::from(bias[at]);
        }
    }
    x
}

pub fn attention(queries: &Rows, keys: &Rows, values: &Rows) -> Rows {
    let attend = |query: &Vec<f64>| {
        let mut mixed = Vec::new();
        for head in (0..query.len()).step_by(HEAD_SIZE).map(|first| first..first + HEAD_SIZE) {
            let score = |key: &Vec<f64>| inner(&query[head.clone()], &key[head.clone()]);
            let peak = keys.iter().map(score).fold(f64::NEG_INFINITY, f64::max);
            let weight = |key| ((score(key) - peak) / (HEAD_SIZE as f64).sqrt()).exp();
            let weights = Vec::from_iter(keys.iter().map(weight));
            let total: f64 = weights.iter().sum();
            let mix = |at: usize| weights.iter().zip(values).map(|(w, v)| w * v[at]).sum::<f64>();
            mixed.extend(head.map(|at| mix(at) / total));
        }
        mixed
    };
    queries.iter().map(attend).collect()
}

pub fn embedding(config: &Config, ids: &[u32]) -> Vec<f64> {
    let width = config.hidden_size;
    let table = |name: &str, count: usize| {
        rows(&tensor(&format!("embeddings.{name}_embeddings.weight"), &[count, width]), width)
    };
    let words = table("word", config.vocab_size);
    let picked = ids.iter().map(|&id| words[id as usize].clone()).collect();
    let segment = vec![table("token_type", config.type_vocab_size).remove(0); ids.len()];
    let x = sum(&sum(&picked, &table("position", config.max_position_embeddings)), &segment);
    let mut x = layer_norm(x, "embeddings.LayerNorm", config.layer_norm_eps);

    for layer in 0..config.num_hidden_layers {
        let name = |part: &str| format!("encoder.layer.{layer}.{part}");
        let [queries, keys, values] = ["query", "key", "value"]
            .map(|part| dense(&x, &name(&format!("attention.self.{part}")), width));
        let mixed = attention(&queries, &keys, &values);
        let update = dense(&mixed, &name("attention.output.dense"), width);
        x = layer_norm(
            sum(&x, &update),
            &name("attention.output.LayerNorm"),
            config.layer_norm_eps,
        );
        let expanded = gelu(dense(&x, &name("intermediate.dense"), config.intermediate_size));
        let update = dense(&expanded, &name("output.dense"), width);
        x = layer_norm(sum(&x, &update), &name("output.LayerNorm"), config.layer_norm_eps);
    }

    let total = Vec::from_iter((0..width).map(|at| x.iter().map(|row| row[at]).sum::<f64>()));
    let divisor = if config.normalise { inner(&total, &total).sqrt() } else { ids.len() as f64 };
    total.iter().map(|value| value / divisor).collect()
}
