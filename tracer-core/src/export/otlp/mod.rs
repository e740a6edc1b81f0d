//! OpenTelemetry spans. A file has a line of OTLP JSON for each batch, as the Collector's have.

mod conventions;
mod proto;
mod spans;

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
pub use spans::{Batch, Spans};

use super::Exporter;
use crate::{catalog::Catalog, flow::Flow, view::text::write_json};

pub struct Writer<W> {
    out: W,
    spans: Spans,
}

impl<W> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, spans: Spans::default() }
    }
}

fn write_line(out: &mut impl Write, batch: Batch) -> io::Result<()> {
    write_json(out, &batch.request)?;
    writeln!(out)
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        self.spans.add(flow, catalog, |batch| write_line(&mut self.out, batch))
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.spans.take(catalog).map(|batch| write_line(&mut self.out, batch)).transpose()?;
        self.out.flush()
    }
}

impl Batch {
    /// The body of its HTTP request.
    pub fn to_gzipped_protobuf(&self) -> io::Result<Vec<u8>> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&self.request.encode_to_vec())?;
        gzip.finish()
    }
}

/// From the body of a success: how many spans were rejected all the same, and why.
/// `None` if it is no such body.
pub fn rejected(body: &[u8]) -> Option<(u64, String)> {
    let partial = proto::ExportResponse::decode(body).ok()?.partial_success.unwrap_or_default();
    Some((partial.rejected_spans.max(0).cast_unsigned(), partial.error_message))
}

/// From the body of a refusal.
pub fn reason(body: &[u8]) -> Option<String> {
    proto::Failure::decode(body).ok().map(|failure| failure.message).filter(|it| !it.is_empty())
}
