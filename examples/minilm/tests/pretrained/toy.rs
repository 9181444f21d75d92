//! The files of a model with three words and no layers.

use std::collections::BTreeMap;
use std::fs;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;
use tile_kernel::{bf16, f16};

pub struct Toy(pub BTreeMap<&'static str, Vec<u8>>);

impl Toy {
    pub fn new() -> Self {
        let config = json!({
            "model_type": "bert", "vocab_size": 3, "max_position_embeddings": 8,
            "type_vocab_size": 1, "hidden_size": 32, "intermediate_size": 32,
            "num_hidden_layers": 0, "num_attention_heads": 1, "layer_norm_eps": 1e-12,
        });
        let tokenizer = json!({
            "pre_tokenizer": { "type": "Whitespace" },
            "post_processor": { "type": "BertProcessing", "cls": ["?", 0], "sep": ["?", 0] },
            "model": { "type": "WordLevel", "unk_token": "?", "vocab": { "?": 0, "a": 1, "b": 2 } },
        });
        Self(BTreeMap::from([("model.safetensors", weights(Dtype::F32))]))
            .with("config.json", config)
            .with("modules.json", modules(&["Transformer", "Pooling", "Normalize"]))
            .with("1_Pooling/config.json", json!({ "pooling_mode": "mean" }))
            .with("sentence_bert_config.json", json!({}))
            .with("tokenizer_config.json", json!({ "model_max_length": 1e30 }))
            .with("tokenizer.json", tokenizer)
    }

    pub fn with(self, file: &'static str, contents: Value) -> Self {
        self.with_bytes(file, contents.to_string().into())
    }

    pub fn with_bytes(mut self, file: &'static str, contents: Vec<u8>) -> Self {
        self.0.insert(file, contents);
        self
    }

    pub fn with_setting(self, file: &'static str, key: &str, value: impl Into<Value>) -> Self {
        let mut settings: Value = serde_json::from_slice(&self.0[file]).unwrap();
        settings[key] = value.into();
        self.with(file, settings)
    }

    pub fn save(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("1_Pooling")).unwrap();
        self.0.iter().for_each(|(file, bytes)| fs::write(folder.path().join(file), bytes).unwrap());
        folder
    }
}

pub fn modules(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "type": format!("sentence_transformers.{name}") })).collect()
}

/// The same small integers in any type.
pub fn weights(dtype: Dtype) -> Vec<u8> {
    let bytes = |value: f32| match dtype {
        Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
        Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    let data = Vec::from_iter((0..8 * 32).flat_map(|at| bytes((at * at % 13) as f32)));
    let tensors = [
        ("word_embeddings.weight", vec![3, 32]),
        ("position_embeddings.weight", vec![8, 32]),
        ("token_type_embeddings.weight", vec![1, 32]),
        ("LayerNorm.weight", vec![32]),
        ("LayerNorm.bias", vec![32]),
    ];
    let views = tensors.map(|(name, shape)| {
        let data = &data[..shape.iter().product::<usize>() * dtype.bitsize() / 8];
        (format!("embeddings.{name}"), TensorView::new(dtype, shape, data).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}
