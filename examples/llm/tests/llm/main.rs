//! The engine against transformers, and the program as its users meet it.

mod batching;
mod bench;
mod program;
mod reference;
mod smollm2;
mod tiny;
