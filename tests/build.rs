//! Writes the random kernels that every test run checks.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

#[allow(dead_code, unused_imports)]
#[path = "src/random/generator/mod.rs"]
mod generator;

use generator::Series;

const SEEDS: std::ops::Range<u64> = 0..60;
const ODD_SEEDS: std::ops::Range<u64> = 0..6;
const FAST_MATH_SEEDS: std::ops::Range<u64> = 0..12;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut text = String::new();
    let all =
        [(SEEDS, Series::Plain), (ODD_SEEDS, Series::Odd), (FAST_MATH_SEEDS, Series::FastMath)];
    for (seeds, series) in all {
        for (name, source) in seeds.map(|seed| generator::module(seed, series)) {
            writeln!(text, "mod {name} {{\n{source}\ncompare!(CASE);\n}}").unwrap();
        }
    }
    let folder = env::var_os("OUT_DIR").expect("cargo runs this");
    fs::write(Path::new(&folder).join("random_kernels.rs"), text)
}
