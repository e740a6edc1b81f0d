//! Formats for other programs to read, a file for each.

pub mod chrome;
pub mod firefox;
pub mod folded;
pub mod html;
pub mod json;
mod lanes;
pub mod otlp;
pub mod pprof;
pub mod speedscope;

use std::io;

use crate::model::{catalog::Catalog, flow::Flow};

pub trait Exporter {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()>;

    /// Writes the rest and flushes. What the format could not hold is noted in the catalog.
    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()>;
}

/// What writes the file, for the formats that say so.
const CREATOR: &str = concat!("ajaxtrace ", env!("CARGO_PKG_VERSION"));
