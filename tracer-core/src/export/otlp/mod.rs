//! OpenTelemetry spans. A file has a line of OTLP JSON for each batch, as the Collector's have.

mod conventions;
mod fold;
mod identities;
mod proto;
mod spans;

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use serde_json::Value;
pub use spans::{Batch, Spans};

use super::Exporter;
use crate::{
    model::{catalog::Catalog, flow::Flow},
    view::json::write_line,
};

pub struct Writer<W> {
    out: W,
    spans: Spans,
}

impl<W> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, spans: Spans::default() }
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        self.spans.add(flow, catalog, |batch| write_line(&mut self.out, &batch.request))
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.spans
            .take(catalog)
            .map(|batch| write_line(&mut self.out, &batch.request))
            .transpose()?;
        if let Some(folded) = self.spans.folded() {
            catalog.add_skipped(folded);
        }
        self.out.flush()
    }
}

#[derive(Clone, Copy)]
pub struct Encoding {
    /// Or else protobuf.
    pub is_json: bool,
    pub is_gzip: bool,
}

impl Batch {
    /// The body of its HTTP request.
    pub fn encode(&self, Encoding { is_json, is_gzip }: Encoding) -> io::Result<Vec<u8>> {
        let plain =
            if is_json { serde_json::to_vec(&self.request)? } else { self.request.encode_to_vec() };
        if !is_gzip {
            return Ok(plain);
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&plain)?;
        gzip.finish()
    }
}

/// From the body of a success: how many spans were rejected all the same, and why.
/// `None` if it is no such body.
pub fn rejected(body: &[u8], is_json: bool) -> Option<(u64, String)> {
    if is_json {
        let partial = &serde_json::from_slice::<Value>(body).unwrap_or_default()["partialSuccess"];
        let spans = &partial["rejectedSpans"];
        let spans = spans.as_u64().or_else(|| spans.as_str()?.parse().ok());
        return Some((spans.unwrap_or(0), partial["errorMessage"].as_str().unwrap_or("").into()));
    }
    let partial = proto::ExportResponse::decode(body).ok()?.partial_success.unwrap_or_default();
    Some((partial.rejected_spans.max(0).cast_unsigned(), partial.error_message))
}

/// From the body of a refusal.
pub fn reason(body: &[u8], is_json: bool) -> Option<String> {
    let message = match is_json {
        true => serde_json::from_slice::<Value>(body).ok()?["message"].as_str()?.into(),
        false => proto::Failure::decode(body).ok()?.message,
    };
    Some(message).filter(|message| !message.is_empty())
}
