//! What the runtimes that run rewritten code have in common: launched ones, and Chromium.

mod decode;
mod listeners;

pub use decode::{Decoder, attempt_token};
pub use listeners::Listeners;
