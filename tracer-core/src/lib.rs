//! Everything past the decoder. It needs neither root nor Linux, and no runtime is known here.
//!
//! Each module uses only those before it. The events of the [`model`] are saved in a [`recording`].
//! [`assemble`] turns them into flows, which [`analyse`] thins and sums for a [`view`] or an
//! [`export`]. [`input`] reads saved traces back as flows.

pub mod analyse;
pub mod assemble;
pub mod export;
pub mod input;
pub mod model;
pub mod recording;
pub mod view;
