//! Gives the macro a folder of its own in the build's, for [what it has lowered](src/host/memo.rs).

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
