//! Passes that decide when asynchronous work starts, and when it is waited for.

mod cp_async;
mod dependences;
mod expand;
mod lookahead;
mod mma_sync;
mod next_rows;
mod order;
mod peek;
mod ping_pong;
mod prefetch;
mod waits;
mod wgmma;
mod widen;

pub(crate) use cp_async::pipeline_loops;
pub(crate) use mma_sync::schedule_mma_sync;
pub(crate) use next_rows::prefetch_rows;
pub(crate) use ping_pong::drop_blocked_ping_pong;
pub(crate) use prefetch::prefetch_registers;
pub(crate) use wgmma::schedule_wgmma;
