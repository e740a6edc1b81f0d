//! What a person reads in the terminal, a file for each view.

pub mod arrows;
pub mod diff;
pub mod flow;
mod fold;
pub mod graph;
pub mod hist;
pub mod info;
pub mod json;
pub mod objects;
mod profile;
pub mod report;
pub mod requests;
pub mod stat;
pub mod text;
mod urls;
pub mod warnings;
