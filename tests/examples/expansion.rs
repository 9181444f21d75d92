//! Times the expansion of kernels by an unoptimised macro, as every user's build has it.
//!
//! `cargo run -p tile-kernel-tests --example expansion`

use std::fmt::Write;
use std::path::Path;
use std::process::{self, Command};
use std::{env, fs, io};

const SOFTMAX: &str = "
#[tile_kernel(T = [f32, f16, bf16], BLOCK = at_least(x.dim(1), pow2(64..=16384)))]
pub fn softmax<T: Float, const BLOCK: usize>(x: &Tensor<T, 2>, y: &mut Tensor<T, 2>) {
    for row in (program_id(0)..x.dim(0)).step_by(num_programs(0)) {
        let v = x.index_axis(0, row).tile([0], [BLOCK]).load_or(T::NEG_INFINITY);
        let v = v.cast::<f32>();
        let e = (v - v.reduce_max()).exp();
        y.index_axis(0, row).tile([0], [BLOCK]).store((e / e.reduce_sum()).cast::<T>());
    }
}";

/// A kernel of about that many lines, with loads, loops, branches, reductions and calls.
fn long_kernel(lines: usize) -> String {
    let mut body = String::new();
    for part in 0..lines / 10 {
        let _ = write!(
            body,
            "
    let offsets = (program_id(0) + {part}) * 256 + arange(256);
    let v = x.at(offsets).mask(offsets < x.len()).load();
    for i in 0..n {{
        acc += squared(v) * (i + {part}) as f32;
    }}
    let peak = acc.reduce_max();
    if peak > {part}.5 {{
        acc = (acc - peak).exp();
    }}
    out.tile([{part} * 256], [256]).store(acc);"
        );
    }
    format!(
        "
#[tile_fn]
fn squared(v: Tile<f32>) -> Tile<f32> {{ v * v }}

#[tile_kernel]
pub fn long(x: &[f32], out: &mut [f32], n: usize) {{
    let mut acc = zeros::<f32>([256]);{body}
}}"
    )
}

/// The least of three times that rustc reports for expanding the crate's macros, in seconds.
fn expansion_time(package: &Path, source: &str) -> io::Result<f64> {
    let mut least = f64::INFINITY;
    for run in 0..3 {
        // A new name, or the macro would reuse its earlier work.
        let source = source.replace("pub fn ", &format!("pub fn run_{}_{run}_", process::id()));
        let source = format!("use tile_kernel::prelude::*;\n{source}");
        fs::write(package.join("lib.rs"), source)?;
        let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["rustc", "--quiet", "--profile=check", "--", "-Ztime-passes"])
            .env("RUSTC_BOOTSTRAP", "expansion")
            .env("TILE_KERNEL_VERIFY", "off")
            .current_dir(package)
            .output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        let line = log.lines().find(|line| line.ends_with("macro_expand_crate"));
        let seconds = line.and_then(|line| line.split([':', ';']).nth(1)?.trim().parse().ok());
        let seconds = seconds.filter(|_| output.status.success());
        least = least.min(seconds.ok_or_else(|| io::Error::other(log.to_string()))?);
    }
    Ok(least)
}

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let package = root.join("target/expansion");
    fs::create_dir_all(&package)?;
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock"))?;
    fs::write(
        package.join("Cargo.toml"),
        r#"package = { name = "expansion", edition = "2024" }
lib.path = "lib.rs"
dependencies.tile-kernel.path = "../../runtime"
workspace = {}
"#,
    )?;

    println!("softmax, 27 variants: {:.3} s", expansion_time(&package, SOFTMAX)?);
    for lines in [250, 500, 1000, 2000] {
        let seconds = expansion_time(&package, &long_kernel(lines))?;
        println!("{lines:4} lines: {seconds:.3} s, {:.2} ms a line", seconds * 1e3 / lines as f64);
    }
    Ok(())
}
