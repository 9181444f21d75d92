//! Reads a model's JSON files, and refuses one that the encoder would compute wrongly.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tile_kernel_pretrained::Files;

use crate::Config;

const REMEDY: &str = "choose a model built like all-MiniLM-L6-v2";

pub struct Description {
    pub config: Config,
    /// Where a long text is cut.
    pub max_tokens: usize,
    pub lower_case: bool,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
}

#[derive(Deserialize)]
struct TextSettings {
    max_seq_length: Option<usize>,
    #[serde(default)]
    do_lower_case: bool,
}

#[derive(Deserialize)]
struct TokenizerSettings {
    /// A float, since 10³⁰ stands for no limit.
    model_max_length: Option<f64>,
}

impl Description {
    pub fn read(files: &Files) -> Result<Self> {
        check_architecture(&files.json("config.json")?)?;
        let normalise = ends_by_normalising(&files.json::<Vec<_>>("modules.json")?)?;
        check_pooling(&files.json("1_Pooling/config.json")?)?;
        let config = Config { normalise, ..files.json("config.json")? };
        let text: TextSettings = files.json("sentence_bert_config.json")?;
        let tokenizer: TokenizerSettings = files.json("tokenizer_config.json")?;
        let limit = text.max_seq_length.or(tokenizer.model_max_length.map(|limit| limit as usize));
        let max_tokens = limit.unwrap_or(usize::MAX).min(config.max_position_embeddings);
        Ok(Self { config, max_tokens, lower_case: text.do_lower_case })
    }
}

/// A setting that is left out has the supported value.
fn check_architecture(settings: &Map<String, Value>) -> Result<()> {
    for (key, supported) in [
        ("model_type", json!("bert")),
        ("hidden_act", json!("gelu")),
        ("position_embedding_type", json!("absolute")),
        ("is_decoder", json!(false)),
    ] {
        if let Some(found) = settings.get(key).filter(|&found| *found != supported) {
            bail!("`{key}` is {found} in config.json, but only {supported} is supported; {REMEDY}");
        }
    }
    Ok(())
}

fn ends_by_normalising(modules: &[Module]) -> Result<bool> {
    let names = modules.iter().filter_map(|module| module.class.rsplit('.').next());
    match Vec::from_iter(names)[..] {
        ["Transformer", "Pooling"] => Ok(false),
        ["Transformer", "Pooling", "Normalize"] => Ok(true),
        ref names => bail!(
            "modules.json lists {names:?}, but only Transformer, Pooling and an optional Normalize \
             are supported; {REMEDY}"
        ),
    }
}

/// Newer files name the mode, and older ones have a flag for each.
fn check_pooling(settings: &Map<String, Value>) -> Result<()> {
    let flagged = settings.iter().filter(|(_, value)| **value == true);
    let is_mean = match settings.get("pooling_mode") {
        Some(mode) => mode == "mean",
        None => {
            flagged.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")).eq(["mean_tokens"])
        }
    };
    ensure!(is_mean, "1_Pooling/config.json asks for other pooling than the mean; {REMEDY}");
    Ok(())
}
