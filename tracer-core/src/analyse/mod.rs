//! Thins flows and sums them. Nothing here writes anything.

pub mod call_graph;
pub mod call_paths;
pub mod filter;
pub mod profile;
mod recursion;
pub mod split;
pub mod totals;
pub mod unlinked;
