//! Each kernel with inputs, a reference in `f64` and a count of its work, at any size.
//!
//! A workload hands each way of solving it to a [`Judge`]: the tests check every config at small
//! sizes, and the benchmark checks and times them at large ones.

mod attention;
mod element_wise;
mod expected;
mod experts;
mod in_place;
mod input;
mod output;
mod paged;
mod problem;
mod products;
mod quantised;
mod rows;

pub use attention::{Changes, attention, decoder_attention};
pub use element_wise::{add_relu, copy, silu_mul, sum, transpose};
pub use expected::Expected;
pub use experts::{Routing, expert_linear};
pub use in_place::{cross_entropy_gradient, rope};
pub use input::{Input, random_bits};
use input::{normal_sample, shuffled};
pub use output::{Checked, Output};
pub use paged::{paged_attention, ragged_lengths};
pub use problem::{Config, Problem};
pub use products::{
    batched_matmul, linear_fp8, linear_gelu, linear_residual, linear_tf32, matmul, matmul_tf32,
    skinny_linear,
};
pub use quantised::matmul_int4;
pub use rows::{
    cross_entropy, cumsum, layer_norm, rms_norm, softmax, softmax_long, softmax_packed, top_k,
};
use tile_kernel::{Device, Variant};

/// An error of tile-kernel, or a wrong result.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What workloads return.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Decides what to do with each solution of a workload.
pub trait Judge {
    /// Where the workload runs.
    fn device(&self) -> &Device;

    /// `name` is empty for the usual solution.
    fn judge(&self, name: &str, work: Work, solution: &mut dyn Solution) -> Outcome;
}

/// How a [`Solution`]'s tuned kernel gets its config.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// It takes this one.
    Pinned(&'static Variant),
    /// The tuner chooses, among the compiler's alternatives too.
    Tuned,
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Pinned(variant) => variant.fmt(f),
            Self::Tuned => f.write_str("the tuner's choice"),
        }
    }
}

/// One or more launches that write a workload's output, in any config of one tuned kernel.
pub trait Solution {
    /// The configs that the device can run. Nothing is compiled or launched.
    fn configs(&mut self) -> Outcome<Vec<&'static Variant>>;

    /// Whether it reads its output, so that only the first run after a reset gives the result.
    fn is_in_place(&self) -> bool;

    /// Fills the output with NaN, or with the input if it is in place.
    fn reset(&mut self) -> Outcome;

    /// Queues the launches.
    fn run(&mut self, config: Choice) -> Outcome;

    /// Gives ‖out − reference‖ / ‖reference‖, or says what is wrong with the output.
    fn check(&self) -> Outcome<f64>;

    /// Runs `config` after a reset, and checks it.
    fn run_checked(&mut self, config: Choice) -> Outcome<f64> {
        self.reset()?;
        self.run(config)?;
        self.check()
    }
}

/// What a rate counts.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Each input read once and each output written once.
    Bytes(usize),
    /// Multiplications and additions.
    Operations(usize),
}
