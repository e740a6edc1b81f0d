//! Folded stacks, as flame graph tools read them: a line for each path, with its nanoseconds.

use std::io::{self, Write};

use super::Exporter;
use crate::{
    analyse::call_paths::CallPaths,
    model::{catalog::Catalog, flow::Flow, text::printable, time::Nanos},
    view::text,
};

pub struct Writer<W> {
    out: W,
    paths: CallPaths,
}

impl<W> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, paths: CallPaths::default() }
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, _: &Catalog) -> io::Result<()> {
        self.paths.add(flow);
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        // The format has no escapes, so the separator is spelled out as control characters are.
        let frames: Vec<String> = (catalog.functions())
            .map(|function| printable(&text::placed_name(function)).replace(';', r"\u{3b}"))
            .collect();
        for (index, path) in self.paths.counted().filter(|(_, it)| it.exclusive > Nanos::ZERO) {
            let mut stack: Vec<&str> =
                self.paths.functions(index).map(|key| &*frames[key.index()]).collect();
            stack.reverse();
            writeln!(self.out, "{} {}", stack.join(";"), path.exclusive.0)?;
        }
        self.paths.note_limits(catalog);
        self.out.flush()
    }
}
