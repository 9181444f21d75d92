//! Imports run one way, in the compiler and in the runtime.

use std::fs;
use std::path::{Path, PathBuf};

/// Each layer may import those before it.
const COMPILER: &str = "target types layout ir source output headers archive plan analysis \
    ptxas codegen_plan verify passes emit pipeline";
const RUNTIME: &str = "hash error environment sync fault element lang cuda store table nvrtc cache \
    queue memory kernel device launch prelude random sort";
const LANG: &str = "access grid shape tile tuple ops element_wise dot fold rearrange part steps built_in \
    helper selection race memory place view program";
const RACE: &str = "action pages packed footprint happens_before past";

/// Imports that the order would allow. Printing runs no pass, and has nothing to decide with.
const FORBIDDEN: &[(&str, &str)] = &[("emit", "passes"), ("emit", "analysis"), ("emit", "ptxas")];

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first word of each path from `root`, in a file that is `depth` modules below that.
fn imports<'a>(text: &'a str, root: &str, depth: usize) -> Vec<&'a str> {
    let roots = [root.to_owned(), "super::".repeat(depth)];
    let code = text.lines().take_while(|line| !line.starts_with("mod tests"));
    let code = code.filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| roots.iter().flat_map(|root| line.split(root).skip(1)));
    paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next()).collect()
}

/// `root` is the path of the module in `folder`.
fn check(folder: &str, root: &str, layers: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let rank = |layer: &str| layers.split(' ').position(|known| known == layer);
    let mut faults = Vec::new();
    let is_exempt = |file: &PathBuf| {
        file.ends_with("lib.rs") || file.ends_with("tests.rs") || *file == source.join("mod.rs")
    };
    for file in files(&source).into_iter().filter(|file| !is_exempt(file)) {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let names: Vec<_> = module
            .iter()
            .map(|name| name.to_str().unwrap())
            .filter(|&name| name != "mod")
            .collect();
        let own = rank(names[0]).unwrap_or_else(|| panic!("add `{}` to the layers", names[0]));
        for import in imports(&fs::read_to_string(&file).unwrap(), root, names.len()) {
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
    check("macros/compiler/src", "crate::", COMPILER);
}

#[test]
fn the_runtime_is_layered() {
    check("runtime/src", "crate::", RUNTIME);
    check("runtime/src/lang", "crate::lang::", LANG);
    check("runtime/src/lang/race", "crate::lang::race::", RACE);
}

#[test]
fn imports_are_found_however_they_are_written() {
    let text =
        "use crate::emit::Emitter;\n// crate::plan\nlet x = super::super::passes::tidy(super::y);";
    assert_eq!(imports(text, "crate::", 2), ["emit", "passes"]);
}
