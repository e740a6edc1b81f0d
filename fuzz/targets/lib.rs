//! What the targets share.

pub mod analysis;
pub mod image;
