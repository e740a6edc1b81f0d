//! Thins flows and sums them. Nothing here writes anything.

pub mod call_graph;
pub mod call_paths;
pub mod filter;
pub mod findings;
pub mod profile;
mod recursion;
pub mod routes;
pub mod split;
mod tasks;
pub mod totals;
pub mod unlinked;
pub mod work;
