//! Which launch had a fault, which memory that spoils, and which threads have yet to hear of it.
//!
//! A GPU reports a fault long after the host has given it more work. So each card has a [`Ledger`]
//! with a log of the memory that recent work uses. When a launch reports, the log is replayed from
//! that launch on, to find all that was computed from its outputs; later work is followed as it
//! comes. If the log no longer reaches back far enough, every buffer that may depend on that stream's
//! launches counts as spoiled.
//!
//! A launch that depends on spoiled memory may loop for ever, so the ledger *halts* it: it sets a word
//! at which long loops look. A launch that ends for that reason reports a fault of its own, so halting
//! the wrong one can give an error, but never a wrong result.

mod blocks;
mod fault;
mod known;
mod lane;
mod ledger;
mod log;
mod spoiled;
mod step;
mod watcher;

pub(crate) use lane::{DEVICE_WORDS, LANE_WORDS, Lane, Ticket, Words};
pub(crate) use ledger::{Ledger, Mark};
pub(crate) use step::{Access, Script, Sharing, Use};
pub(super) use watcher::watch;
