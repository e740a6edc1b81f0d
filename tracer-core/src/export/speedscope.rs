//! speedscope's own format: one evented profile, in which the flows lie end to end.
//!
//! speedscope shows a single stack at a time, so calls that overlapped cannot keep their places.
//! Each is as wide as its exclusive time and its children together, which keeps every sum exact.

use std::io::{self, Write};

use serde_json::json;

use super::{CREATOR, Exporter};
use crate::{
    model::{
        catalog::Catalog,
        flow::{Flow, Visit},
        time::Time,
    },
    view::json::write_json,
};

const NAME: &str = "Flows, end to end";

pub struct Writer<W> {
    out: W,
    now: Time,
    has_begun: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, now: Time(0), has_begun: false }
    }

    fn begin_or(&mut self, separator: &str) -> io::Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return self.out.write_all(separator.as_bytes());
        }
        writeln!(
            self.out,
            r#"{{"$schema": "https://www.speedscope.app/file-format-schema.json","#
        )?;
        writeln!(self.out, r#""exporter": "{CREATOR}", "profiles": [{{"name": "{NAME}","#)?;
        writeln!(self.out, r#""type": "evented", "unit": "nanoseconds", "events": ["#)
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, _: &Catalog) -> io::Result<()> {
        let mut visits = Vec::with_capacity(2 * flow.calls.len());
        flow.walk(|visit| visits.push(visit));
        for visit in visits {
            let (kind, call) = match visit {
                Visit::Enter(index) => ('O', &flow.calls[index]),
                Visit::Leave(index) => ('C', &flow.calls[index]),
            };
            if kind == 'C' && call.is_counted() {
                self.now = self.now + call.exclusive;
            }
            self.begin_or(",\n")?;
            let (frame, at) = (call.function.index(), self.now.0);
            write!(self.out, r#"{{"type":"{kind}","frame":{frame},"at":{at}}}"#)?;
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.begin_or("\n")?;
        write!(self.out, "], \"startValue\": 0, \"endValue\": {}}}],\n\"shared\": ", self.now.0)?;
        let frames = catalog.functions().map(|function| {
            let (name, file) = (json!(function.name), json!(function.file));
            let (line, column) = (json!(function.line), json!(function.column));
            let fields = [("name", name), ("file", file), ("line", line), ("col", column)];
            serde_json::Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_null()))
        });
        write_json(&mut self.out, &json!({ "frames": frames.collect::<Vec<_>>() }))?;
        self.out.write_all(b"}\n")?;
        self.out.flush()
    }
}
