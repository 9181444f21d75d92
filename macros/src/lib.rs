//! The attribute macros of tile-kernel.

mod declaration;
mod host;

/// The runtime's copy of the CUDA headers.
#[doc(hidden)]
#[proc_macro]
pub fn __headers(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    host::headers().into()
}
