//! The encoder and its kernels on every device, with a tiny model of made-up weights.

mod configs;
mod encoder;
mod extremes;
mod reference;
