//! The records that probes and agents write and the decoder reads.
//!
//! Everything here is private to one build of ajaxtrace, which carries all of its own producers.
//! Only recordings and exports outlive a build.
#![no_std]

#[cfg(feature = "lease")]
extern crate alloc;

pub mod batch;
pub mod beneath;
pub mod hotspot;
#[cfg(feature = "lease")]
pub mod lease;
pub mod ring;
pub mod syscall;
pub mod v8;
