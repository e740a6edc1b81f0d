//! The JSON export of a capture.

use std::path::Path;

use anyhow::{Context, Result};
use tracer_core::{
    export::{Exporter as _, json},
    model::{SkipCode, catalog::Catalog, flow::Flow, text::counted},
};

use super::saved::{Saved, UNREAD};
use crate::output::Sink;

pub struct Exporter {
    pub saved: Saved,
    writer: json::Writer<Sink>,
    left_out: u64,
}

impl Exporter {
    pub fn create(path: &Path, is_only_output: bool) -> Result<Self> {
        let (saved, sink) = Saved::create(path, is_only_output)?;
        Ok(Self { saved, writer: json::Writer::new(sink), left_out: 0 })
    }

    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) -> Result<()> {
        // A profile's flows are only gathered, for the end.
        let added = if catalog.samples.is_shown || self.saved.has_room() {
            self.writer.add(flow, catalog)
        } else {
            self.left_out += 1;
            self.saved.check()
        };
        added.with_context(|| self.saved.destination.failure())
    }

    pub fn finish(&mut self, catalog: &mut Catalog) -> Result<()> {
        if self.left_out > 0 {
            let flows = counted(self.left_out, "flow", "flows");
            catalog.skip(SkipCode::FellBehind, format!("{flows} of the JSON"), UNREAD);
        }
        self.writer.finish(catalog).with_context(|| self.saved.destination.failure())
    }
}
