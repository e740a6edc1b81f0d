//! Formats for other programs to read, a file for each.

pub mod json;
