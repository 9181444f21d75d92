//! What a model's files may say, and what they may not.

use std::fs::{self, File};
use std::process::Command;

use safetensors::Dtype;
use serde_json::json;
use tempfile::TempDir;

use crate::program::{minilm, outcome, refused};
use crate::toy::{Toy, modules, weights};

fn with_model(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = minilm(arguments);
    command.arg("--model").arg(folder.path());
    command
}

fn embed(toy: &Toy, text: &str) -> Vec<f32> {
    serde_json::from_str(&outcome(&mut with_model(&toy.save(), &[text])).unwrap()).unwrap()
}

#[test]
fn weights_may_be_stored_as_halves() {
    for dtype in [Dtype::F16, Dtype::BF16] {
        let halves = Toy::new().with_bytes("model.safetensors", weights(dtype));
        assert_eq!(embed(&halves, "a b"), embed(&Toy::new(), "a b"));
    }
}

#[test]
fn a_long_text_is_cut_at_the_limit() {
    let four = || Toy::new().with_setting("tokenizer_config.json", "model_max_length", 4);
    let five = four().with_setting("sentence_bert_config.json", "max_seq_length", 5);
    for (toy, kept) in [(Toy::new(), "a b b a a b"), (four(), "a b"), (five, "a b b")] {
        assert_eq!(embed(&toy, "a b b a a b b b b"), embed(&toy, kept));
        assert_ne!(embed(&toy, kept), embed(&toy, &kept[..kept.len() - 2]));
    }
}

#[test]
fn lower_casing_and_normalising_are_the_model_s_choice() {
    let lower = Toy::new().with_setting("sentence_bert_config.json", "do_lower_case", true);
    assert_eq!(embed(&lower, "A"), embed(&lower, "a"));
    assert_ne!(embed(&Toy::new(), "A"), embed(&lower, "a"));

    let square = |toy: &Toy| embed(toy, "a").iter().map(|x| x * x).sum::<f32>();
    assert!((square(&Toy::new()) - 1.0).abs() < 1e-5);
    assert!(square(&Toy::new().with("modules.json", modules(&["Transformer", "Pooling"]))) > 2.0);
}

#[test]
fn each_line_of_the_input_is_a_text() {
    let folder = Toy::new().save();
    let input = folder.path().join("input");
    fs::write(&input, "a b\n\nb\n").unwrap();
    let from_input = outcome(with_model(&folder, &[]).stdin(File::open(input).unwrap())).unwrap();
    assert_eq!(from_input.lines().count(), 3);
    assert_eq!(Ok(from_input), outcome(&mut with_model(&folder, &["a b", "", "b"])));
}

#[test]
fn the_check_can_fail() {
    let (folder, right) = (Toy::new().save(), embed(&Toy::new(), "a"));
    let path = folder.path().join("reference.json");
    let check = |ids: [u32; 3], embedding: Vec<f32>| {
        let cases = json!({ "cases": [{ "text": "a", "ids": ids, "embedding": embedding }] });
        fs::write(&path, cases.to_string()).unwrap();
        with_model(&folder, &["--check", path.to_str().unwrap()])
    };
    outcome(&mut check([0, 1, 0], right.clone())).unwrap();
    refused(&mut check([0, 2, 0], right.clone()), "has the tokens [0, 1, 0], not [0, 2, 0]");
    refused(&mut check([0, 1, 0], embed(&Toy::new(), "b")), "1 of 1 embeddings miss");
    refused(&mut check([0, 1, 0], right.iter().map(|x| 2.0 * x).collect()), "1 of 1 embeddings");
}

#[test]
fn other_models_are_refused() {
    let config = |key, value: serde_json::Value| Toy::new().with_setting("config.json", key, value);
    let pooling = |settings| Toy::new().with("1_Pooling/config.json", settings);
    let flags = json!({ "pooling_mode_mean_tokens": true, "pooling_mode_max_tokens": true });
    let dense = modules(&["Transformer", "Pooling", "Dense"]);
    let cramped = Toy::new().with_setting("sentence_bert_config.json", "max_seq_length", 1);
    for (toy, reason) in [
        (config("model_type", json!("mpnet")), "`model_type` is \"mpnet\""),
        (config("hidden_act", json!("relu")), "`hidden_act` is \"relu\""),
        (config("num_attention_heads", json!(2)), "32 features in 2 heads"),
        (config("hidden_size", json!(-1)), "config.json is malformed"),
        (config("vocab_size", json!(4)), "is [3, 32] in model.safetensors, but [4, 32]"),
        (config("num_hidden_layers", json!(1)), "lacks `encoder.layer.0.attention.self.query"),
        (pooling(json!({ "pooling_mode": "cls" })), "other pooling than the mean"),
        (pooling(flags), "other pooling than the mean"),
        (Toy::new().with("modules.json", dense), "\"Dense\"], but only"),
        (Toy::new().with_bytes("model.safetensors", weights(Dtype::I32)), "is stored as I32"),
        (cramped, "leaves no room for text"),
    ] {
        refused(&mut with_model(&toy.save(), &["a"]), reason);
    }
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    for (file, bytes) in Toy::new().0 {
        let folder = Toy::new().with_bytes(file, bytes[..bytes.len() - 1].into()).save();
        refused(&mut with_model(&folder, &["a"]), &format!(": {file} is "));
        fs::remove_file(folder.path().join(file)).unwrap();
        refused(&mut with_model(&folder, &["a"]), &format!("cannot read {file}"));
    }
}
