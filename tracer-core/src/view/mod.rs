//! What a person reads, a file for each view. Views give [`row`]s, and [`screen`] draws them.

pub mod actions;
pub mod arrows;
pub mod check;
pub mod diff;
mod fit;
pub mod flood;
pub mod flow;
pub(crate) mod fold;
pub mod functions;
pub mod graph;
pub mod hist;
pub mod info;
pub mod json;
pub mod objects;
mod profile;
pub mod report;
pub mod requests;
pub(crate) mod routes;
pub mod row;
pub mod screen;
pub(crate) mod sql;
pub mod stat;
pub mod text;
pub mod warnings;
pub mod why;

use std::io::{self, Write};

use crate::model::{catalog::Catalog, flow::Flow};
use screen::Screen;

/// A view that sums up every flow before it shows anything.
pub trait View {
    fn add(&mut self, flow: &Flow, catalog: &Catalog);
    fn draw(&mut self, screen: &mut Screen, catalog: &Catalog) -> io::Result<()>;
    fn write_json(&mut self, out: &mut impl Write, catalog: &Catalog) -> io::Result<()>;
}
