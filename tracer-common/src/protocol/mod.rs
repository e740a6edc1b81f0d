//! The one definition of what agents and ajaxtrace exchange.
//!
//! Calls travel in a [`batch`], through the ring. A [`note`] is a record of a batch that has fields,
//! as the steps of a request do. All that must not be lost is a [`control`] message, on the lease.
//!
//! `cargo xtask generate` writes the Java and JavaScript side from this. `tests/golden.txt` has the
//! bytes that the writers of all three languages must give.

pub mod batch;
#[cfg(feature = "std")]
pub mod control;
#[cfg(feature = "std")]
pub mod note;
#[cfg(feature = "std")]
pub mod record;
pub mod stubs;
