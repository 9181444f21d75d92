//! Copies the example programs into a form that a test can include.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo runs this"));
    for name in ["linear.rs", "attention.rs"] {
        let program = format!("../../examples/tutorial/src/bin/{name}");
        println!("cargo::rerun-if-changed={program}");
        // `include!` refuses a module's own doc comment.
        fs::write(folder.join(name), fs::read_to_string(program)?.replacen("//!", "//", 1))?;
    }
    Ok(())
}
