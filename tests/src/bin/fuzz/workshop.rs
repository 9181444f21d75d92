//! Has rustc build programs of generated kernels, against the libraries that cargo built.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Kernels' sources, or what went wrong with them, by name.
pub type Named<T> = BTreeMap<String, T>;

pub struct Workshop {
    /// Holds each kernel's source, the programs, and the emulator's cache.
    pub folder: PathBuf,
    libraries: Vec<String>,
}

impl Workshop {
    /// Builds the libraries, in the profile of this program.
    pub fn open() -> io::Result<Self> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--lib", "--quiet", "--message-format=json-render-diagnostics"]);
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        let messages = String::from_utf8_lossy(&output.stdout);
        let library = |name: &str| {
            let is_named = |path: &&str| {
                let file = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
                path.ends_with(".rlib") && file.split('-').next() == Some(&format!("lib{name}"))
            };
            let path = messages.split('"').find(is_named);
            let path = path.ok_or_else(|| io::Error::other(format!("cargo built no {name}")))?;
            io::Result::Ok(format!("--extern={name}={path}"))
        };
        let profile = env::current_exe()?.with_file_name("");
        let search = format!("-Ldependency={}", profile.join("deps").display());
        let libraries = vec![search, library("tile_kernel")?, library("tile_kernel_tests")?];
        let folder = profile.join("random");
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, libraries })
    }

    /// Builds `output` from the kernels that compile, and gives the errors of the others. It is no
    /// error that a few are too large for shared memory, which the generator does not add up.
    pub fn build(&self, kernels: &Named<String>, output: &Path) -> io::Result<Named<String>> {
        for (name, source) in kernels {
            fs::write(self.folder.join(format!("{name}.rs")), source)?;
        }
        let main = self.folder.join(format!("main_{}.rs", std::process::id()));
        let mut refused = Named::<String>::new();
        loop {
            let (mut modules, mut cases) = (String::new(), String::new());
            for name in kernels.keys().filter(|&name| !refused.contains_key(name)) {
                writeln!(modules, "mod {name};").unwrap();
                write!(cases, "{name}::CASE, ").unwrap();
            }
            let run = format!("tile_kernel_tests::random::run(&[{cases}])");
            fs::write(
                &main,
                format!("{modules}fn main() -> std::process::ExitCode {{ {run} }}\n"),
            )?;

            let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
            rustc.args(["--edition=2024", "-Awarnings", "-Cstrip=symbols", "-Ccodegen-units=1"]);
            rustc.args(["-Cdebug-assertions=off", "--error-format=short"]).args(&self.libraries);
            let outcome = rustc.arg("-o").arg(output).arg(&main).output()?;
            fs::remove_file(&main)?;
            if outcome.status.success() {
                refused.retain(|_, error| !error.contains("KiB of shared memory"));
                return Ok(refused);
            }
            let (errors, known) = (String::from_utf8_lossy(&outcome.stderr), refused.len());
            for line in errors.lines() {
                let file =
                    line.split_once(".rs:").and_then(|(path, _)| Path::new(path).file_name());
                if let Some((name, _)) = file.and_then(|f| kernels.get_key_value(f.to_str()?)) {
                    refused.entry(name.clone()).or_insert_with(|| line.to_owned());
                }
            }
            if refused.len() == known {
                return Err(io::Error::other(errors));
            }
        }
    }

    /// Builds and runs the kernels. Gives what went wrong with each that failed, and the totals.
    pub fn check(
        &self,
        kernels: &Named<String>,
        subject: &str,
        jobs: usize,
    ) -> io::Result<(Named<String>, String)> {
        let program = self.folder.join(format!("kernels_{}", std::process::id()));
        let mut failures = self.build(kernels, &program)?;
        let output = Command::new(&program).args([subject, &jobs.to_string()]).output()?;
        fs::remove_file(&program)?;
        let text = String::from_utf8_lossy(&output.stdout).replace("\n  ", "\0");
        for (name, report) in text.lines().filter_map(|line| line.split_once(" failed: ")) {
            failures.insert(name.to_owned(), report.replace('\0', "\n  "));
        }
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        let totals = text.lines().last().filter(|line| line.contains(" kernels agreed"));
        let totals = totals.ok_or_else(|| io::Error::other(format!("the run ended early: {text}")));
        Ok((failures, totals?.to_owned()))
    }
}
