//! The name under which the user's crate depends on tile-kernel.
//!
//! Generated code says `::tile_kernel`, and a procedural macro has no `$crate`. So where the
//! manifest says `tk = { package = "tile-kernel" }`, each expansion is rewritten on its way out.

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use proc_macro2::{Group, Ident, TokenStream, TokenTree};

const NAME: &str = "tile_kernel";

pub(crate) fn resolve(expansion: TokenStream) -> TokenStream {
    static GIVEN_TO_RUSTC: LazyLock<Option<String>> = LazyLock::new(|| {
        let arguments = env::args_os().filter_map(|argument| argument.into_string().ok());
        // A long command line is in a file, an argument a line.
        let arguments = arguments.map(|argument| match argument.strip_prefix('@') {
            Some(file) => fs::read_to_string(file).unwrap_or_default(),
            None => argument,
        });
        alias_among(&arguments.collect::<Vec<_>>().join("\n"))
    });
    let alias =
        if crate::host::in_rust_analyzer() { alias_in_editor() } else { GIVEN_TO_RUSTC.clone() };
    match alias.and_then(|alias| syn::parse_str::<Ident>(&alias).ok()) {
        Some(alias) => rename(expansion, &alias),
        None => expansion,
    }
}

/// The name in rustc's `--extern name=../libtile_kernel-hash.rlib`, unless one has the usual name.
fn alias_among(arguments: &str) -> Option<String> {
    let names = arguments.lines().filter_map(|argument| {
        let (name, file) = argument.trim_start_matches("--extern=").split_once('=')?;
        let file = Path::new(file);
        let is_library = file.extension().is_some_and(|kind| kind == "rlib" || kind == "rmeta");
        let library = file.file_stem()?.to_str()?.split('-').next()?.strip_prefix("lib")?;
        // Options such as `priv:` come before the name.
        name.rsplit(':').next().filter(|_| is_library && library == NAME)
    });
    let names: Vec<&str> = names.collect();
    names.first().filter(|_| !names.contains(&NAME)).map(|&name| name.to_owned())
}

/// An editor has no such command line, so there the manifest tells, or its workspace's.
fn alias_in_editor() -> Option<String> {
    let folder = env::var_os("CARGO_MANIFEST_DIR")?;
    let read = |folder: &Path| fs::read_to_string(folder.join("Cargo.toml")).ok();
    let own = read(Path::new(&folder))?;
    let alias = Path::new(&folder).ancestors().find_map(|folder| alias_in(&read(folder)?))?;
    own.contains(&alias).then(|| alias.replace('-', "_"))
}

/// The key of the table that says `package = "tile-kernel"`.
fn alias_in(manifest: &str) -> Option<String> {
    let mut table = String::new();
    for line in manifest.lines() {
        let line = line.split('#').next()?.replace([' ', '\t'], "").replace('\'', "\"");
        if let Some(header) = line.strip_prefix('[') {
            table = header.trim_end_matches(']').rsplit('.').next()?.to_owned();
        } else if let Some((before, _)) = line.split_once("package=\"tile-kernel\"") {
            let key = before.split(['=', '.']).next().filter(|key| !key.is_empty());
            return Some(key.unwrap_or(&table).replace('"', ""));
        }
    }
    None
}

fn rename(tokens: TokenStream, alias: &Ident) -> TokenStream {
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for position in 0..tokens.len() {
        match &tokens[position] {
            TokenTree::Group(group) => {
                let mut renamed = Group::new(group.delimiter(), rename(group.stream(), alias));
                renamed.set_span(group.span());
                tokens[position] = renamed.into();
            }
            TokenTree::Ident(name) if name == NAME && starts_absolute_path(&tokens[..position]) => {
                let mut alias = alias.clone();
                alias.set_span(name.span());
                tokens[position] = alias.into();
            }
            _ => {}
        }
    }
    tokens.into_iter().collect()
}

/// Whether the tokens end in a `::` that follows no other segment of a path.
fn starts_absolute_path(before: &[TokenTree]) -> bool {
    let [earlier @ .., TokenTree::Punct(a), TokenTree::Punct(b)] = before else { return false };
    let is_segment = |token: &TokenTree| syn::parse2::<syn::Path>(token.clone().into()).is_ok();
    a.as_char() == ':' && b.as_char() == ':' && !earlier.last().is_some_and(is_segment)
}

#[cfg(test)]
mod tests {
    use quote::{format_ident, quote};

    use super::*;

    #[test]
    fn rustc_tells_the_alias() {
        let macros = "tile_kernel_macros=/deps/libtile_kernel_macros-1f.so";
        let alias = |more: &str| alias_among(&format!("--extern\n{macros}\n{more}"));
        assert_eq!(alias("--extern\ntk=/a=b/libtile_kernel-9c.rmeta").unwrap(), "tk");
        assert_eq!(alias("--extern=priv:tk=libtile_kernel.rlib").unwrap(), "tk");
        assert_eq!(alias("other=libtile_kernel_tests-9c.rlib"), None);
        assert_eq!(alias("old=libtile_kernel-1.rlib\ntile_kernel=libtile_kernel-2.rlib"), None);
    }

    #[test]
    fn a_manifest_tells_the_alias() {
        for manifest in [
            "[dependencies]\ntk = { version = '0.1', package = 'tile-kernel' }",
            "[dependencies]\ntk.package = \"tile-kernel\"",
            "[dependencies.tk] # ours\nversion = '0.1'\npackage = 'tile-kernel'",
        ] {
            assert_eq!(alias_in(manifest).unwrap(), "tk", "{manifest}");
        }
        assert_eq!(alias_in("# tk.package = 'tile-kernel'\ntile-kernel = '0.1'"), None);
    }

    #[test]
    fn only_absolute_paths_are_renamed() {
        let code = |name| quote!(impl ::#name::A for B { x: ::#name::C = crate::tile_kernel::D });
        let renamed = rename(code(format_ident!("tile_kernel")), &format_ident!("tk"));
        assert_eq!(renamed.to_string(), code(format_ident!("tk")).to_string());
    }
}
