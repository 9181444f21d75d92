//! Writes the sources that tests include: random kernels, and copies of example programs.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, io};

#[allow(dead_code, unused_imports)]
#[path = "src/random/generator/mod.rs"]
mod generator;

const SEEDS: std::ops::Range<u64> = 0..60;

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo runs this"));
    for name in ["linear.rs", "attention.rs"] {
        let program = format!("../examples/src/bin/{name}");
        println!("cargo::rerun-if-changed={program}");
        // `include!` refuses a module's own doc comment.
        fs::write(folder.join(name), fs::read_to_string(program)?.replacen("//!", "//", 1))?;
    }
    let mut text = String::new();
    for seed in SEEDS {
        let name = format!("seed_{seed}");
        let source = generator::generate(seed).source(&name);
        writeln!(text, "mod {name} {{\n{source}\ncompare!(CASE);\n}}").unwrap();
    }
    fs::write(folder.join("random_kernels.rs"), text)
}
