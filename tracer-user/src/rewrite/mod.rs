//! JavaScript as text, for every runtime: its functions' names, its source maps, and its rewriting.

mod bounded;
pub mod bundled;
mod cache;
mod callbacks;
pub mod choice;
pub mod functions;
pub mod handlers;
pub mod libraries;
pub mod map_file;
pub mod modules;
pub mod parts;
pub mod probes;
mod rewriter;

pub use rewriter::{Place, Rewriter, Script};
