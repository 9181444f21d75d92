//! From text to token ids and back, as transformers does it.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result};
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tile_kernel_pretrained::Files;
use tokenizers::Tokenizer;

const TEMPLATE_FILE: &str = "chat_template.jinja";

/// A model's tokenizer and chat template.
pub struct Chat {
    tokenizer: Tokenizer,
    template: Option<String>,
    /// `bos_token` and its kin, which a template may use.
    special_tokens: BTreeMap<String, String>,
}

impl Chat {
    /// Those of a model which transformers saved.
    pub fn read(files: &Files) -> Result<Self> {
        let mut tokenizer = Tokenizer::from_bytes(files.text("tokenizer.json")?)
            .map_err(Error::from_boxed)
            .context("tokenizer.json is malformed; download or save the model again")?;
        // The file may keep the padding and the limit of a training run.
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_boxed)?;

        let settings: BTreeMap<String, Value> = files.json("tokenizer_config.json")?;
        let template = match files.has(TEMPLATE_FILE)? {
            true => Some(files.text(TEMPLATE_FILE)?),
            false => settings.get("chat_template").and_then(default_template),
        };
        let special_tokens = settings
            .into_iter()
            .filter(|(key, _)| key.ends_with("_token"))
            .filter_map(|(key, token)| {
                Some((key, token.get("content").unwrap_or(&token).as_str()?.into()))
            })
            .collect();
        Ok(Self { tokenizer, template, special_tokens })
    }

    /// The tokens of a user's message, up to where the assistant's answer starts.
    pub fn ask(&self, system: Option<&str>, message: &str) -> Result<Vec<u32>> {
        const REMEDY: &str = "pass --raw to continue the text as it is";
        let template = self
            .template
            .as_ref()
            .with_context(|| format!("the model has no chat template; {REMEDY}"))?;
        let system = system.map(|content| context! { role => "system", content });
        let messages = Vec::from_iter(
            system.into_iter().chain([context! { role => "user", content => message }]),
        );
        let special_tokens = minijinja::Value::from_serialize(&self.special_tokens);
        let variables = context! {
            messages, add_generation_prompt => true, tools => (), documents => (), ..special_tokens
        };
        let text = jinja()
            .render_str(template, variables)
            .with_context(|| format!("the model's chat template fails; {REMEDY}"))?;
        // The template has written the markers.
        self.encode(&text, false)
    }

    /// The tokens of a text to continue, with any marker that the model wants before it.
    pub fn raw(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(text, true)
    }

    /// The token with which the assistant ends its turn.
    pub fn end_token(&self) -> Option<u32> {
        self.tokenizer.token_to_id(self.special_tokens.get("eos_token")?)
    }

    /// Takes an answer's tokens one by one, and gives the text that each completes.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.tokenizer.decode_stream(true);
        move |token| Ok(stream.step(token).map_err(Error::from_boxed)?.unwrap_or_default())
    }

    fn encode(&self, text: &str, adds_markers: bool) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, adds_markers).map_err(Error::from_boxed)?;
        Ok(encoding.get_ids().to_vec())
    }
}

/// The setting is one template, or a list of named ones.
fn default_template(setting: &Value) -> Option<String> {
    let template = match setting.as_array() {
        Some(named) => &named.iter().find(|each| each["name"] == "default")?["template"],
        None => setting,
    };
    // Jinja reads any line ending as LF, and minijinja does not.
    Some(template.as_str()?.replace("\r\n", "\n"))
}

/// The settings and functions that transformers gives a template.
fn jinja() -> Environment<'static> {
    let refusal = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
    let mut jinja = Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", move |message: String| Err::<(), _>(refusal(message)));
    jinja.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now())
            .map_err(|error| refusal(error.to_string()))
    });
    jinja
}
