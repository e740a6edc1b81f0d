//! Everything past the decoder. It needs neither root nor Linux, and no runtime is known here.
//!
//! [`event`]s are put in order by [`merge`] and saved by [`recording`]. [`calltree`] turns them
//! into [`flow`]s, with the help of [`link`]. A [`filter`] thins those for a [`view`] or
//! an [`export`].

pub mod call_graph;
pub mod call_paths;
pub mod calltree;
pub mod catalog;
mod clocks;
pub mod context;
pub mod event;
pub mod export;
pub mod filter;
pub mod flow;
pub mod input;
pub mod link;
pub mod merge;
pub mod objects;
mod recent;
pub mod recording;
mod recursion;
pub mod samples;
pub mod split;
pub mod time;
pub mod totals;
pub mod url;
pub mod view;
