//! all-MiniLM-L6-v2, downloaded by name, against sentence-transformers.

use crate::program::{minilm, outcome};

fn check(device: &str, options: &[&str]) -> Result<(), String> {
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference.json");
    let mut command = minilm(&["--check", reference]);
    outcome(command.args(options).env("TILE_KERNEL_DEVICE", device)).map(|table| print!("{table}"))
}

#[test]
fn f32_on_the_cpu() {
    check("cpu", &[]).unwrap();
}

#[test]
fn f16_on_the_cpu() {
    check("cpu", &["--f16"]).unwrap();
}

#[test]
fn both_on_a_gpu() {
    tile_kernel_tests::devices::on_gpu(|_| check("cuda:0", &[]).and(check("cuda:0", &["--f16"])));
}
