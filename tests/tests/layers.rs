//! Imports run one way, in the compiler and in the runtime.

use std::fs;
use std::path::{Path, PathBuf};

/// Each layer may import those before it.
const COMPILER: &str = "target types layout ir source output headers archive plan analysis \
    ptxas codegen_plan verify passes emit pipeline";
const RUNTIME: &str = "hash error environment sync fault element lang cuda store table nvrtc cache \
    queue memory kernel device launch prelude random sort";

/// Imports that the order would allow. Printing runs no pass, and has nothing to decide with.
const FORBIDDEN: &[(&str, &str)] = &[("emit", "passes"), ("emit", "analysis"), ("emit", "ptxas")];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first word of each path from the crate's root, in a file that is `depth` modules down.
fn imports(text: &str, depth: usize) -> Vec<&str> {
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let code = text.lines().take_while(|line| !line.starts_with("mod tests"));
    let code = code.filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| roots.iter().flat_map(|root| line.split(root).skip(1)));
    paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

fn check(folder: &str, layers: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let rank = |layer: &str| layers.split(' ').position(|known| known == layer);
    let mut faults = Vec::new();
    for file in files(&source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let names: Vec<_> = module
            .iter()
            .map(|name| name.to_str().unwrap())
            .filter(|&name| name != "mod")
            .collect();
        let own = rank(names[0]).unwrap_or_else(|| panic!("add `{}` to the layers", names[0]));
        for import in imports(&fs::read_to_string(&file).unwrap(), names.len()) {
            if rank(import).is_none_or(|rank| rank > own) || FORBIDDEN.contains(&(names[0], import))
            {
                faults.push(format!("{} imports `{import}`", module.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_compiler_is_layered() {
    check("macros/compiler/src", COMPILER);
}

#[test]
fn the_runtime_is_layered() {
    check("runtime/src", RUNTIME);
}

#[test]
fn imports_are_found_however_they_are_written() {
    let text =
        "use crate::emit::Emitter;\n// crate::plan\nlet x = super::super::passes::tidy(super::y);";
    assert_eq!(imports(text, 2), ["emit", "passes"]);
}
