//! Passes that decide when asynchronous work starts, and when it is waited for.

mod cp_async;
mod in_flight;
mod lookahead;
mod mma_sync;
mod rotate;
mod wgmma;

pub(crate) use cp_async::pipeline_loops;
pub(crate) use mma_sync::schedule_mma_sync;
pub(crate) use wgmma::schedule_wgmma;
