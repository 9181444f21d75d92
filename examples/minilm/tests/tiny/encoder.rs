//! From token ids to embeddings.

use anyhow::Result;
use tile_kernel::Device;
use tile_kernel_minilm::{Config, Encoder, Precision};

use crate::reference;

/// No size is a multiple of a tile's.
const TINY: Config = Config {
    vocab_size: 23,
    max_position_embeddings: 41,
    type_vocab_size: 2,
    hidden_size: 96,
    intermediate_size: 72,
    num_hidden_layers: 2,
    num_attention_heads: 3,
    layer_norm_eps: 0.01,
    normalise: true,
};

fn encoder(device: &Device, config: Config, precision: Precision) -> Result<Encoder> {
    Encoder::new(device, config, precision, &|name, shape| Ok(reference::tensor(name, shape)))
}

fn matches_the_reference(
    device: &Device,
    config: Config,
    precision: Precision,
    tolerance: f64,
) -> Result<()> {
    let mut encoder = encoder(device, config, precision)?;
    // Two batches; then the second one's graph again, over the leavings of both.
    for lengths in [&[1, 41, 16, 17][..], &[15, 3]] {
        let sentence = |&length: &u32| (0..length).map(|at| (at * at + length) % 23).collect();
        let sentences: Vec<Vec<u32>> = lengths.iter().map(sentence).collect();
        let embeddings = encoder.encode(&sentences)?;
        assert_eq!(embeddings.len(), sentences.len());
        for (ids, found) in sentences.iter().zip(embeddings) {
            let error = reference::error(&found, &reference::embedding(&config, ids));
            assert!(error < tolerance, "a sentence of {} tokens is off by {error}", ids.len());
        }
    }
    Ok(())
}

tile_kernel_tests::on_every_device! {
    fn padded_batches_in_f32(device: &Device) -> Result<()> {
        matches_the_reference(device, Config { normalise: false, ..TINY }, Precision::F32, 1e-5)
    }

    fn padded_batches_in_f16(device: &Device) -> Result<()> {
        matches_the_reference(device, TINY, Precision::F16, 4e-3)
    }
}

#[test]
fn more_tokens_than_one_batch_holds() -> Result<()> {
    // A batch holds two of these sentences. With no layers, they cost little.
    let config = Config {
        max_position_embeddings: 11_000,
        hidden_size: 32,
        num_attention_heads: 1,
        num_hidden_layers: 0,
        ..TINY
    };
    let sentences = [1, 2, 1].map(|id| vec![id; 11_000]);
    let embeddings = encoder(&Device::cpu(), config, Precision::F32)?.encode(&sentences)?;
    assert!(embeddings[0] == embeddings[2] && embeddings[0] != embeddings[1]);
    Ok(())
}

#[test]
fn bad_sentences_are_refused() -> Result<()> {
    let mut encoder = encoder(&Device::cpu(), TINY, Precision::F32)?;
    for (ids, expected) in [
        (vec![], "sentence 1 has 0 tokens; give it from 1 to 41"),
        (vec![0; 42], "sentence 1 has 42 tokens; give it from 1 to 41"),
        (vec![22, 23], "sentence 1 has the token 23, but the model knows 23"),
    ] {
        let message = encoder.encode(&[vec![1], ids]).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
    assert!(encoder.encode(&[])?.is_empty());
    Ok(())
}

#[test]
fn a_model_that_overflows_is_refused() -> Result<()> {
    let huge = |name: &str, shape: &[usize]| {
        let scale = if name.contains("intermediate.dense") { 1e6 } else { 1.0 };
        Ok(reference::tensor(name, shape).into_iter().map(|value| value * scale).collect())
    };
    let encode =
        |precision| Encoder::new(&Device::cpu(), TINY, precision, &huge)?.encode(&[vec![1, 2]]);
    let message = encode(Precision::F16).unwrap_err().to_string();
    assert!(
        message.contains("sentence 0 is not finite") && message.contains("use f32"),
        "{message}"
    );
    assert!(encode(Precision::F32)?[0].iter().all(|value| value.is_finite()));
    Ok(())
}

#[test]
fn a_negative_epsilon_is_refused() {
    for layer_norm_eps in [-1.0, f32::NAN] {
        let error =
            encoder(&Device::cpu(), Config { layer_norm_eps, ..TINY }, Precision::F32).err();
        assert!(error.is_some_and(|error| error.to_string().contains("`layer_norm_eps` is")));
    }
}
