//! Tests of the kernel library, and of the programs beside it.

mod compilation;
mod configs;
mod language_models;
mod memory_bound;
mod programs;
mod special_values;
mod tensor_cores;
