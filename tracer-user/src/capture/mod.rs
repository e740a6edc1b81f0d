//! A capture. `event_loop` drives either `tracing` or `sampling`, and `pipeline` writes the outputs.
//!
//! Analysis runs on a thread of its own, and each output that has a reader on another. So no reader
//! can cost events, or delay the restoring of a target.

mod analysis;
pub mod death;
mod discovery;
mod event_loop;
mod exporter;
mod outbox;
mod outlet;
mod pipeline;
mod printer;
mod rates;
mod recorder;
pub mod sampling;
mod saved;
mod signals;
mod target;
mod tracing;

use std::time::Duration;

pub use tracing::run;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
