//! What probes, agents and ajaxtrace say to each other.
//!
//! One build of ajaxtrace carries all of its own producers, so all of this may change freely, except
//! [`vocabulary`], which recordings hold.
#![cfg_attr(not(feature = "std"), no_std)]

pub mod hotspot;
pub mod observe;
pub mod protocol;
pub mod ring;
#[cfg(feature = "std")]
pub mod sql;
pub mod syscall;
#[cfg(feature = "std")]
pub mod vocabulary;
