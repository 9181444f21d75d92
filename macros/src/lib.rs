//! The macros of tile-kernel. Use them through that crate.
//!
//! An item goes through `parse` to a `tree`, which `check` gives types. From that, `cpu` writes
//! plain Rust, and `lower` builds the IR of each variant. `host` makes the launcher, `link` fetches
//! what an item names, `resolve` reads that in order, and `expand` drives them all.

mod check;
mod cpu;
mod crate_name;
mod declaration;
mod expand;
mod grouping;
mod host;
mod limits;
mod link;
mod lower;
mod parse;
mod program;
mod resolve;
mod shapes;
#[cfg(test)]
mod tests;
mod tree;

use link::Mark;
use proc_macro::TokenStream;
use tree::Role;

/// Makes a GPU kernel of a function over tiles.
///
/// The function's name becomes its launcher, which takes the same arguments and returns a `Launch`.
/// The attribute gives each generic parameter its values, and each combination is compiled now:
///
/// | in the attribute | meaning |
/// | --- | --- |
/// | `T = [f32, f16]` | element types; the arguments choose |
/// | `BLOCK = 1024` | fixed |
/// | `BLOCK = at_least(expr, list)` | the smallest listed value not below `expr` |
/// | `D = exactly(expr, list)` | the listed value equal to `expr` |
/// | `BLOCK = tune(list)` | the tuner chooses |
/// | `configs = [(BM = 128, BN = 64), ..]` | the tuner chooses a row |
/// | `warps`, `stages` | optional, wherever a constant may stand |
/// | `grid = (expr, ..)` | the programs on each axis, for `.run(&device)` and the struct's `grid` |
/// | `requires = expr` | a launch is an error unless it holds; may be given several times |
/// | `key = (expr, ..)` | what a tuning result depends on |
/// | `fast_math` | allows rewrites that change rounding, but never whether a result is finite |
/// | `min_arch = 90` | the oldest architecture to support |
/// | `keep_ir` | keeps each stage of the IR, for debugging |
///
/// A list is `[64, 128]` or `pow2(64..=16384)`. A `#[tile_const]` may stand for a number or a list.
///
/// `#[shape(m, k / 2, _)]` on a slice or a tensor gives each axis a name, an expression or nothing.
/// A launch whose arguments disagree is an error. The names are `usize`s in the body, in the
/// attribute's expressions and on the grid lambda's argument.
#[proc_macro_attribute]
pub fn tile_kernel(attribute: TokenStream, item: TokenStream) -> TokenStream {
    finish(expand::item(Mark::Function(Role::Kernel), attribute.into(), item.into()))
}

/// Makes a helper: a function that kernels and other helpers can call, from any module or crate.
///
/// It may be generic over element types and constants, and take and return scalars, `Tile`s,
/// views, `#[tile_type]`s, and tuples, arrays and `Option`s of those. Each call is inlined, so an
/// argument that is a constant may size a tile, and a helper cannot be recursive.
#[proc_macro_attribute]
pub fn tile_fn(attribute: TokenStream, item: TokenStream) -> TokenStream {
    finish(expand::item(Mark::Function(Role::Helper), attribute.into(), item.into()))
}

/// Lets kernels and helpers use a module's `const`. It stays an ordinary constant too.
#[proc_macro_attribute]
pub fn tile_const(attribute: TokenStream, item: TokenStream) -> TokenStream {
    finish(expand::item(Mark::Function(Role::Constant), attribute.into(), item.into()))
}

/// Lets kernels and helpers use a struct, an enum or a type alias, from any module or crate.
///
/// It may be generic over element types, and hold whatever a helper may take. One that holds only
/// scalars can be a kernel's argument; an enum's variant is then compiled in, as a `bool` is.
#[proc_macro_attribute]
pub fn tile_type(attribute: TokenStream, item: TokenStream) -> TokenStream {
    finish(expand::item(Mark::Type, attribute.into(), item.into()))
}

/// Lets kernels and helpers call the functions of a `#[tile_type]`'s `impl`.
///
/// Each is inlined as a helper is, and may take `self`, `&self` or `&mut self`. A type has one such
/// `impl`, in any module of its crate.
#[proc_macro_attribute]
pub fn tile_impl(attribute: TokenStream, item: TokenStream) -> TokenStream {
    finish(expand::item(Mark::Impl, attribute.into(), item.into()))
}

/// Compiles a kernel, of this crate or another, for values that its author did not list.
///
/// `specialize!(pub attention_32 = library::attention(T = [f16], D = [32]));` defines the launcher
/// `attention_32`. Entries that are not named keep the original's values.
#[proc_macro]
pub fn specialize(input: TokenStream) -> TokenStream {
    finish(expand::specialize(input.into()))
}

/// Goes on with an expansion, given the source of what it uses.
#[doc(hidden)]
#[proc_macro]
pub fn __resume(input: TokenStream) -> TokenStream {
    finish(expand::resume(input.into()))
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    crate_name::resolve(expansion.unwrap_or_else(syn::Error::into_compile_error)).into()
}
