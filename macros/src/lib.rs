//! The attribute macros of tile-kernel.

mod declaration;
