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

use std::io::{self, Write};

use crate::{
    analyse::call_paths::CallPaths,
    model::{catalog::Catalog, flow::Flow},
};

pub trait Exporter {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()>;

    /// Writes the rest and flushes. What the format could not hold is noted in the catalog.
    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()>;
}

/// Sums the flows by call path, for a format that needs nothing else.
pub struct ByPath<W> {
    out: W,
    paths: CallPaths,
    write: fn(&mut W, &CallPaths, &Catalog) -> io::Result<()>,
}

impl<W> ByPath<W> {
    pub fn new(out: W, write: fn(&mut W, &CallPaths, &Catalog) -> io::Result<()>) -> Self {
        Self { out, paths: CallPaths::default(), write }
    }
}

impl<W: Write> Exporter for ByPath<W> {
    fn add(&mut self, flow: &Flow, _: &Catalog) -> io::Result<()> {
        self.paths.add(flow);
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        (self.write)(&mut self.out, &self.paths, catalog)?;
        self.paths.note_limits(catalog);
        self.out.flush()
    }
}

/// What writes the file, for the formats that say so.
const CREATOR: &str = concat!("ajaxtrace ", env!("CARGO_PKG_VERSION"));
