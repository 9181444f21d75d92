//! The program, on a tiny model whose tokens are the words `w0` to `w47`.

use std::fs;
use std::process::Command;

use serde_json::{Map, Value, json};
use tempfile::{TempDir, tempdir};

use crate::reference::{Reference, data};

/// It has the idioms of Llama 3's and Qwen3's templates. A line's end is the token `w9`.
const TEMPLATE: &str = "\
{%- set state = namespace(last='') %}
{%- for message in messages[::-1] %}
    {%- if message.content is string and message.content.startswith('w0') %}
        {{- raise_exception('no w0, please') }}
    {%- endif %}
    {%- set state.last = message.content.split('</think>')[-1].lstrip('\\n') | trim ~ ' ' ~ state.last %}
{%- endfor %}
    {% if strftime_now is defined and strftime_now('%d %b %Y') %}
{{ bos_token }} {{ state.last }}
    {% endif %}
{% if add_generation_prompt %}w7{% endif %}
";

struct Folder(TempDir);

impl Folder {
    fn new(model: &str) -> Self {
        let folder = Self(tempdir().unwrap());
        for file in fs::read_dir(data(model)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
        }
        let vocab = Map::from_iter((0..48).map(|id| (format!("w{id}"), json!(id))));
        let tokenizer = json!({
            "normalizer": { "type": "Replace", "pattern": { "String": "\n" }, "content": " w9 " },
            "pre_tokenizer": { "type": "Split", "pattern": { "String": " " }, "behavior": "Removed", "invert": false },
            "model": { "type": "WordLevel", "vocab": vocab, "unk_token": "w3" },
        });
        let settings = json!({ "bos_token": { "content": "w1" }, "chat_template": TEMPLATE });
        folder
            .with("tokenizer.json", tokenizer.to_string())
            .with("tokenizer_config.json", settings.to_string())
    }

    fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().into()
    }

    fn with(self, file: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(file), bytes).unwrap();
        self
    }

    fn with_setting(self, file: &str, key: &str, value: Value) -> Self {
        let mut settings: Value =
            serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap();
        settings[key] = value;
        self.with(file, settings.to_string())
    }

    /// What it printed, or else its complaint, which must not be a panic.
    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let output = Command::new(env!("CARGO_BIN_EXE_llm"))
            .args(["--model", &self.path(""), "--max-tokens", "6", "--dtype", "f32"])
            .args(arguments)
            .env("TILE_KERNEL_DEVICE", "cpu")
            .output()
            .unwrap();
        let [out, complaint] =
            [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        match output.status.code() {
            Some(0) => Ok(out),
            Some(1) => Err(complaint),
            _ => panic!("{}: {complaint}", output.status),
        }
    }

    #[track_caller]
    fn refuses(&self, arguments: &[&str], reason: &str) {
        let complaint = self.run(arguments).unwrap_err();
        assert!(complaint.contains(reason), "{complaint}");
    }

    fn ask(&self, system: Option<&str>, message: &str) -> Vec<u32> {
        let files = tile_kernel_pretrained::Files::open(&self.path(""), "transformers").unwrap();
        tile_kernel_llm::Chat::read(&files).unwrap().ask(system, message).unwrap()
    }
}

fn words(ids: &[u32]) -> String {
    Vec::from_iter(ids.iter().map(|id| format!("w{id}"))).join(" ")
}

/// As Notepad saves it.
fn windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn answers_come_in_the_order_of_their_prompts() {
    let cases = Reference::read("llama/reference.json").unwrap().cases;
    let (long, short) = (&cases[0].answer, &cases[1].answer);
    let stop = short.iter().position(|token| *token != short[0]).unwrap();
    let folder = Folder::new("llama").with_setting(
        "generation_config.json",
        "eos_token_id",
        json!([2, short[stop]]),
    );
    let printed = folder.run(&["--raw", &words(&cases[0].prompt), &words(&cases[1].prompt)]);
    assert_eq!(printed.unwrap(), format!("{}\n\n{}\n", words(long), words(&short[..stop])));
}

#[test]
fn the_older_form_of_rope_settings_means_the_same() {
    let case = &Reference::read("llama/reference.json").unwrap().cases[2];
    let scaling = json!({
        "type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 64,
    });
    let folder = Folder::new("llama")
        .with_setting("config.json", "rope_parameters", Value::Null)
        .with_setting("config.json", "rope_theta", json!(1000))
        .with_setting("config.json", "rope_scaling", scaling);
    assert_eq!(folder.run(&["--raw", &words(&case.prompt)]).unwrap(), words(&case.answer) + "\n");
}

#[test]
fn a_template_is_rendered_as_jinja_does() {
    let named =
        json!([{ "name": "tools", "template": "w5" }, { "name": "default", "template": TEMPLATE }]);
    let setting = |template| {
        Folder::new("llama").with_setting("tokenizer_config.json", "chat_template", template)
    };
    for folder in [
        Folder::new("llama"),
        setting(named),
        setting(json!(TEMPLATE.replace('\n', "\r\n"))),
        setting(json!("w5")).with("chat_template.jinja", windows(TEMPLATE)),
    ] {
        assert_eq!(folder.ask(Some("w20"), "w8</think>\nw21 w22"), [1, 20, 21, 22, 9, 7]);
    }
    Folder::new("llama").refuses(&["w0"], "no w0, please");
    setting(Value::Null).refuses(&["w5"], "no chat template; pass --raw");
}

#[test]
fn files_may_be_saved_on_windows() {
    let (mut folder, prompt) = (Folder::new("qwen3"), "w11 w12\nw13");
    let expected = folder.run(&[prompt]).unwrap();
    for file in
        ["config.json", "generation_config.json", "model.safetensors.index.json", "tokenizer.json"]
    {
        let text = fs::read_to_string(folder.path(file)).unwrap();
        folder = folder.with(file, windows(&text));
    }
    let saved = windows(&format!("{prompt}\n"));
    let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    folder = folder.with("8", saved).with("16", utf16).with("latin", b"w1\ncaf\xe9");
    for file in ["8", "16"] {
        assert_eq!(folder.run(&["--file", &folder.path(file)]).unwrap(), expected);
    }
    folder.refuses(&["--file", &folder.path("latin")], "line 2 of");
    folder = folder.with("empty", "\r\n");
    folder.refuses(&["--file", &folder.path("empty")], "has no text");
}

#[test]
fn other_models_are_refused_by_name() {
    for (key, value, reason) in [
        ("model_type", json!("gemma3"), "`model_type` is \"gemma3\""),
        ("architectures", json!(["Qwen3ForTokenClassification"]), "Qwen3ForTokenClassification"),
        ("hidden_act", json!("gelu"), "`hidden_act` is \"gelu\""),
        ("attention_bias", json!(true), "`attention_bias` is true"),
        ("use_sliding_window", json!(true), "`use_sliding_window` is true"),
        ("layer_types", json!(["sliding_attention"]), "has \"sliding_attention\""),
        ("quantization_config", json!({}), "`quantization_config`"),
        ("rope_scaling", json!({ "type": "yarn" }), "`rope_type` is \"yarn\""),
        ("rope_parameters", json!({ "rope_theta": 0 }), "angles are not finite"),
        ("partial_rotary_factor", json!(0.5), "`partial_rotary_factor` is 0.5"),
        ("num_key_value_heads", json!(0), "does not divide 2 heads"),
        ("head_dim", json!(512), "`head_dim` is 512"),
        ("hidden_size", json!(-1), "config.json is malformed"),
        ("intermediate_size", json!(64), "but [64, 32] by config.json"),
        ("num_hidden_layers", json!(3), "lacks `model.layers.2."),
    ] {
        Folder::new("qwen3").with_setting("config.json", key, value).refuses(&["w5"], reason);
    }
}

#[test]
fn a_missing_or_damaged_shard_is_named() {
    let shard = "model-00002-of-00002.safetensors";
    let folder = Folder::new("qwen3").with(shard, "");
    folder.refuses(&["w5"], &format!("{shard} is damaged"));
    fs::remove_file(folder.path(shard)).unwrap();
    folder.refuses(&["w5"], &format!("cannot read {shard}"));
    let index = json!({ "weight_map": { "lm_head.weight": "../elsewhere" } }).to_string();
    folder.with("model.safetensors.index.json", index).refuses(&["w5"], "not a file beside it");
}

#[test]
fn bad_options_and_long_prompts_are_refused() {
    let (folder, long) = (Folder::new("llama"), words(&[5; 510]));
    for (arguments, reason) in [
        (&[][..], "there is no prompt"),
        (&["w5", "--quantise", "q8"], "--quantise: there is no such option"),
        (&["w5", "--quantize", "int3"], "choose int4 or q8"),
        (&["w5", "--dtype", "f64"], "choose f32, f16 or bf16"),
        (&["w5", "--temperature", "-1"], "`temperature` from 0"),
        (&["w5", "--batch", "0"], "--batch: "),
        (&["w5", "--cache", "4"], "raise --cache"),
        (&["w5", "--raw", "--system", "w6"], "drop one of them"),
        (&["--raw", ""], "the prompt has no tokens"),
        (
            &["--raw", "w5", &long],
            "prompt 2: a prompt of 510 tokens and an answer of up to 6 do not fit the context of 512",
        ),
    ] {
        folder.refuses(arguments, reason);
    }
}
