//! Runs the program.

use std::process::Command;

/// On the CPU device, unless the caller says otherwise.
pub fn minilm(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_minilm"));
    command.args(arguments).env("TILE_KERNEL_DEVICE", "cpu");
    command
}

/// What it printed, or else its complaint, which must not be a panic.
pub fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, complaint] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    match output.status.code() {
        Some(0) => Ok(out),
        Some(1) => Err(out + &complaint),
        _ => panic!("{}: {complaint}", output.status),
    }
}

#[track_caller]
pub fn refused(command: &mut Command, reason: &str) {
    let complaint = outcome(command).unwrap_err();
    assert!(complaint.contains(reason), "{complaint}");
}

#[test]
fn bad_options_are_refused_before_a_model_is_loaded() {
    for (arguments, reason) in [
        (&["--f61"][..], "usage: minilm"),
        (&["--model"], "missing argument"),
        (&["a text", "--check", "file"], "usage: minilm"),
        (&["--check", "/no/such/file"], "make it with minilm_reference.py"),
        (&["--bench", "file"], "the benchmark needs a GPU"),
        (&["--model", "/no/such/folder"], "there is no folder `/no/such/folder`"),
        (&["--model", "../elsewhere"], "there is no folder `../elsewhere`"),
    ] {
        refused(minilm(arguments).env("HF_HUB_OFFLINE", "1"), reason);
    }
}
