//! JavaScript as text, for every runtime: its functions' names, its source maps, and its rewriting.

pub mod agents;
mod bounded;
mod cache;
pub mod functions;
pub mod handlers;
pub mod libraries;
pub mod rewrite;
mod rewriter;
pub mod source_map;

pub use rewriter::{Place, Rewriter, Script};
