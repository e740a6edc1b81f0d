//! What a person reads in the terminal, a file for each view.

pub mod arrows;
pub mod flow;
mod fold;
pub mod info;
pub mod objects;
pub mod report;
pub mod requests;
pub mod text;
pub mod warnings;
