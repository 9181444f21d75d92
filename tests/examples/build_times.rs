//! Times the builds that users wait for. Linux only.
//!
//! `cargo run -p tile-kernel-tests --example build_times [CHECKOUT]`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io};

const COPIES: usize = 10;

/// The seconds that a command took.
struct Cost {
    cpu: f64,
    wall: f64,
}

/// The CPU time of all finished child processes.
fn children_seconds() -> io::Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let status = fs::read_to_string("/proc/self/stat")?;
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = fields.skip(13).take(2).filter_map(|field| field.parse::<f64>().ok());
    Ok(ticks.sum::<f64>() / TICKS_PER_SECOND)
}

fn cargo(folder: &Path, target: &Path, arguments: &str) -> io::Result<Cost> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments.split(' ')).arg("--quiet").current_dir(folder).stdout(Stdio::null());
    cargo.env("CARGO_TARGET_DIR", target).env_remove("TILE_KERNEL_VERIFY");
    let (cpu, started) = (children_seconds()?, Instant::now());
    if !cargo.status()?.success() {
        return Err(io::Error::other(format!("`cargo {arguments}` failed")));
    }
    Ok(Cost { cpu: children_seconds()? - cpu, wall: started.elapsed().as_secs_f64() })
}

/// Copies of the library's attention and matmul, which differ in where their accumulators start.
fn program(checkout: &Path) -> io::Result<String> {
    let read = |name: &str| fs::read_to_string(checkout.join(format!("ops/src/{name}.rs")));
    let order = read("bodies/tile_order")?;
    let mut modules = format!("mod tile_order {{\n{order}}}\n");
    let mut uses = String::new();
    let copied =
        [("attention", "attention", "query.shape()"), ("matmul", "product", "[height, width]")];
    for (name, body, shape) in copied {
        let (kernel, body) = (read(&format!("kernels/{name}"))?, read(&format!("bodies/{body}"))?);
        let (kernel, zeros) =
            (kernel.replace("crate::bodies", "self::body"), format!("zeros::<f32>({shape})"));
        if !body.contains(&zeros) {
            return Err(io::Error::other(format!("`{name}` has no `{zeros}` to change")));
        }
        for copy in 0..COPIES {
            let body = body.replace(&zeros, &format!("full({shape}, {copy}.5_f32)"));
            let body = body.replace("super::tile_order", "crate::tile_order");
            let _ = write!(modules, "mod {name}_{copy} {{\n{kernel}mod body {{\n{body}}}\n}}\n\n");
            let _ = writeln!(uses, "    std::hint::black_box({name}_{copy}::{name}::VARIANTS);");
        }
    }
    Ok(format!("#![allow(dead_code)]\n{modules}fn main() {{\n{uses}}}\n"))
}

fn main() -> io::Result<()> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let checkout = env::args_os().nth(1).map_or(own, PathBuf::from).canonicalize()?;
    let folder = tempfile::tempdir()?;
    let (package, target) = (folder.path(), folder.path().join("target"));

    for command in ["run --bin quickstart", "run --release --bin quickstart"] {
        let clean = tempfile::tempdir()?;
        println!(
            "`cargo {command}` from nothing: {:.0} s",
            cargo(&checkout, clean.path(), command)?.wall
        );
    }

    let runtime = checkout.join("runtime");
    fs::copy(checkout.join("Cargo.lock"), package.join("Cargo.lock"))?;
    let manifest = format!(
        "package = {{ name = 'engine', edition = '2024' }}\nbin = [{{ name = 'engine', path = 'main.rs' }}]\n\
         dependencies.tile-kernel.path = {runtime:?}\nprofile.release.strip = true\nworkspace = {{}}\n"
    );
    fs::write(package.join("Cargo.toml"), manifest)?;
    let after_saving = |source: &str, arguments: &str| {
        fs::write(package.join("main.rs"), source)?;
        cargo(package, &target, arguments)
    };
    let program = program(&checkout)?;
    after_saving("fn main() {}", "check")?;
    println!("check: {:.1} s of CPU", after_saving(&program, "check")?.cpu);
    let edited = program.replacen('\n', "\nfn unrelated() {}\n", 1);
    println!("check after an unrelated edit: {:.1} s of CPU", after_saving(&edited, "check")?.cpu);
    after_saving(&edited, "build --release")?;
    let bytes = fs::metadata(target.join("release/engine"))?.len();
    println!("stripped binary: {:.1} MB", bytes as f64 / 1e6);
    Ok(())
}
