use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{CallRow, FunctionRow, ProcessRow, SCHEMA, function_id, text};
use crate::{
    catalog::{Catalog, FunctionKey},
    export::Exporter,
    flow::{Call, Detail, Flow, Role},
    totals::Totals,
    view::text::{errno_name, write_json},
};

/// Writes calls as they come, one to a line, and the tables at the end.
pub struct Writer<W> {
    out: W,
    totals: Totals,
    used: BTreeMap<usize, FunctionKey>,
}

pub fn processes(catalog: &Catalog) -> Vec<ProcessRow> {
    let rows = catalog.processes.values().cloned().map(|process| ProcessRow {
        selected: catalog.selected.get(&process.id).cloned(),
        id: process.id,
        host: process.host,
        pid: process.pid,
        name: process.name,
        runtime: process.runtime,
        version: process.version,
        probes: process.probes,
        probe_cost_ns: process.probe_cost,
    });
    rows.collect()
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first call is.
    pub fn new(out: W) -> Self {
        Self { out, totals: Totals::default(), used: BTreeMap::new() }
    }

    /// Begins the document, or else writes the separator.
    fn begin_or(&mut self, separator: &str) -> io::Result<()> {
        match self.used.is_empty() {
            true => write!(self.out, "{{\n\"schema\": {SCHEMA},\n\"calls\": [\n"),
            false => self.out.write_all(separator.as_bytes()),
        }
    }

    fn field(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        write!(self.out, ",\n\"{name}\": ")?;
        write_json(&mut self.out, value)
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        self.totals.add(flow, catalog);
        for call in flow.calls.iter().filter(|call| call.role == Role::Final) {
            self.begin_or(",\n")?;
            self.used.insert(call.function.index(), call.function);
            write_json(&mut self.out, &call_row(call, flow, catalog))?;
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        let functions: Vec<FunctionRow> = self
            .used
            .values()
            .map(|&key| FunctionRow::new(key, self.totals.get(key), catalog))
            .collect();
        self.begin_or("\n")?;
        self.out.write_all(b"]")?;
        self.field("started", &catalog.started())?;
        self.field("duration_ns", &catalog.ended)?;
        self.field("processes", &processes(catalog))?;
        if !catalog.clocks.is_empty() {
            self.field("clocks", &catalog.clocks)?;
        }
        self.field("functions", &functions)?;
        if let Some(objects) = &catalog.objects {
            self.field("objects", &objects.rows(objects.resolution()))?;
        }
        self.field("lost_events", &catalog.lost_events)?;
        self.field("unlinked", &catalog.unlinked)?;
        self.field("skipped", &catalog.skipped)?;
        self.out.write_all(b"\n}\n")?;
        self.out.flush()
    }
}

pub(in crate::export) fn call_row<'a>(
    call: &'a Call,
    flow: &Flow,
    catalog: &'a Catalog,
) -> CallRow<'a> {
    let function = &catalog[call.function];
    let http = call.http();
    let syscall = match call.detail.as_deref() {
        Some(Detail::Syscall { detail, result }) => Some((detail, *result)),
        _ => None,
    };
    CallRow {
        id: call.id,
        parent: call.parent_index().map(|parent| flow.calls[parent].id),
        flow: flow.id,
        is_async: call.is_async,
        function: Some(function_id(call.function)),
        kind: function.kind,
        name: call.name(catalog),
        signature: text(&function.signature),
        file: text(&function.file),
        line: function.line,
        process: call.process,
        pid: catalog.processes.get(&call.process).map(|process| process.pid).unwrap_or_default(),
        tid: call.tid,
        start_ns: call.start,
        inclusive_ns: call.inclusive,
        exclusive_ns: call.exclusive,
        wait_ns: call.wait,
        end: call.end,
        partial: call.partial,
        count: call.muted.then_some(call.count),
        muted: call.muted,
        trigger: call.trigger.as_deref().map(Into::into),
        cached: http.is_some_and(|http| http.cached),
        link: http.map(|http| http.link),
        status: http.map(|http| http.status),
        origin: http.map(|http| text(&http.origin)),
        trace_id: http.map(|http| http.trace_id.map(|id| format!("{id:032x}"))),
        span_id: http.and_then(|http| http.span_id).map(|id| format!("{id:016x}")),
        server_ns: http.map(|http| http.server),
        server_start_ns: http.and_then(|http| http.server_start),
        detail: syscall.map(|(detail, _)| text(detail)),
        result: syscall.map(|(_, result)| result),
        errno: syscall.and_then(|(_, result)| errno_name(result?)).map(Into::into),
    }
}
