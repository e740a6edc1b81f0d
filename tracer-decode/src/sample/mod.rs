//! Names the frames of a sampled stack that belong to V8 or HotSpot, by reading their heaps.

mod cache;
pub mod hotspot;
mod snapshot;
pub mod v8;
mod walk;

pub use snapshot::Snapshot;
pub use walk::{Namer, Walk};
