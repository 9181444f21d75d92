//! Runs the workspace's programs.

use std::path::Path;
use std::process::{Command, Output};

/// Runs a program from where cargo built it or, in a bundle, from beside this test.
pub fn run(built: &str, device: &str, arguments: &[&str]) -> Output {
    let beside =
        std::env::current_exe().unwrap().with_file_name(Path::new(built).file_name().unwrap());
    let program = if beside.exists() { &beside } else { Path::new(built) };
    Command::new(program).args(arguments).env("TILE_KERNEL_DEVICE", device).output().unwrap()
}
