//! Turns what agents send into the records of `tracer_core::model::event`.
//!
//! It reads no clock, file or socket, so it needs no kernel and no root, and the same bytes always
//! give the same records. [`Decoder`] is the way in, and [`Emitter`] the way out. [`sample`] names
//! the frames of a runtime from its [`memory::Memory`].

pub mod arch;
pub mod batch;
mod decoder;
mod emitter;
mod firefox;
mod lost_callers;
pub mod memory;
mod merge;
mod names;
mod node;
pub mod notes;
pub mod replay;
pub mod sample;
pub mod source_map;
pub mod syscall;
mod tracks;
pub mod usdt;

pub use decoder::{Agent, Decoded, Decoder, Options};
pub use emitter::{Emitter, Now};
