//! The program `minilm`, with the real model and with a toy one in the same files.

mod downloads;
mod folders;
mod hub;
mod input;
mod program;
mod real_model;
mod toy;
