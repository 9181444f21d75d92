//! Reads config.json, and refuses a model that would be computed wrongly.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tile_kernel_pretrained::Files;

use crate::Rope;

const REMEDY: &str = "choose a plain Llama or Qwen3 model";
pub(crate) const MALFORMED: &str = "config.json is malformed; download or save the model again";

/// The shape of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The number of tokens.
    pub vocabulary: usize,
    /// The features between layers.
    pub width: usize,
    /// The features inside a feed-forward block.
    pub inner_width: usize,
    /// The number of layers.
    pub layers: usize,
    /// The number of query heads.
    pub heads: usize,
    /// The number of key heads, and of value heads.
    pub key_heads: usize,
    /// The features of a head.
    pub head_width: usize,
    /// The longest sequence that it was trained for.
    pub context: usize,
    /// That of every RMS norm.
    pub epsilon: f32,
    /// The angles of its positions.
    pub rope: Rope,
    /// Whether each query head and key head is normalised, as in Qwen3.
    pub has_head_norms: bool,
    /// Whether the embeddings are also the weights of the logits.
    pub ties_embeddings: bool,
}

/// The sizes are `u32`s, so that no product of two overflows.
#[derive(Deserialize)]
struct Saved {
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    /// That of a model which transformers saved.
    pub fn read(files: &Files) -> Result<Self> {
        let settings: Value = files.json("config.json")?;
        let is_qwen3 = check_architecture(&settings)?;
        // Read from the text again, so that an error has its line.
        let saved: Saved = files.json("config.json")?;
        let (width, heads) = (saved.hidden_size, saved.num_attention_heads);
        let usual_head_width = if is_qwen3 { 128 } else { width / heads.max(1) };
        let config = Self {
            vocabulary: saved.vocab_size as usize,
            width: width as usize,
            inner_width: saved.intermediate_size as usize,
            layers: saved.num_hidden_layers as usize,
            heads: heads as usize,
            key_heads: saved.num_key_value_heads.unwrap_or(heads) as usize,
            head_width: saved.head_dim.unwrap_or(usual_head_width) as usize,
            context: saved.max_position_embeddings as usize,
            epsilon: saved.rms_norm_eps,
            rope: Rope::read(&settings)?,
            has_head_norms: is_qwen3,
            ties_embeddings: saved.tie_word_embeddings,
        };
        config.check()?;
        Ok(config)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { heads, key_heads, head_width, .. } = *self;
        for (key, size) in [
            ("vocab_size", self.vocabulary),
            ("hidden_size", self.width),
            ("intermediate_size", self.inner_width),
            ("num_attention_heads", heads),
        ] {
            ensure!(size > 0, "`{key}` is 0, so {MALFORMED}");
        }
        ensure!(
            heads.is_multiple_of(key_heads),
            "`num_key_value_heads` is {key_heads}, which does not divide {heads} heads; {REMEDY}"
        );
        ensure!(
            (2..=256).contains(&head_width) && head_width.is_multiple_of(2),
            "`head_dim` is {head_width}, but only even sizes up to 256 are supported; {REMEDY}"
        );
        Ok(())
    }
}

/// Gives whether it is Qwen3. A setting that is left out has the supported value.
fn check_architecture(settings: &Value) -> Result<bool> {
    let class = match settings["model_type"].as_str() {
        Some("llama") => "LlamaForCausalLM",
        Some("qwen3") => "Qwen3ForCausalLM",
        _ => bail!(
            "`model_type` is {} in config.json, but only \"llama\" and \"qwen3\" are supported; {REMEDY}",
            settings["model_type"]
        ),
    };
    ensure!(
        settings["quantization_config"].is_null(),
        "config.json has a `quantization_config`; take the model's floats, and use --quantize"
    );
    for (key, supported) in [
        ("architectures", json!([class])),
        ("hidden_act", json!("silu")),
        ("attention_bias", json!(false)),
        ("mlp_bias", json!(false)),
        ("use_sliding_window", json!(false)),
        ("rope_interleaved", json!(false)),
    ] {
        let found = &settings[key];
        ensure!(
            found.is_null() || *found == supported,
            "`{key}` is {found} in config.json, but only {supported} is supported; {REMEDY}"
        );
    }
    let mut layer_types = settings["layer_types"].as_array().into_iter().flatten();
    if let Some(found) = layer_types.find(|&kind| kind != "full_attention") {
        bail!("`layer_types` has {found}, but only \"full_attention\" is supported; {REMEDY}");
    }
    Ok(class == "Qwen3ForCausalLM")
}
