//! Tests of the kernel library, and of the programs beside it.

mod bodies;
mod compilation;
mod configs;
mod extremes;
mod language_models;
mod memory_bound;
mod programs;
mod refusals;
mod special_values;
mod tensor_cores;
