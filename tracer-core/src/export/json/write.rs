use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{CallRow, SCHEMA, samples::Held};
use crate::{
    analyse::totals::Totals,
    export::Exporter,
    model::{
        catalog::Catalog,
        event::Role,
        flow::{Call, Detail, Flow, Stage},
        function::{FunctionKey, Kind},
        time::Nanos,
    },
    view::{
        json::{FunctionRow, function_id, processes, text, write_json},
        text::{errno_name, wait_detail},
    },
};

/// Writes calls as they come, one to a line, and the tables at the end.
pub struct Writer<W> {
    out: W,
    totals: Totals,
    used: BTreeMap<usize, FunctionKey>,
    samples: Vec<Held>,
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first call is.
    pub fn new(out: W) -> Self {
        Self { out, totals: Totals::default(), used: BTreeMap::new(), samples: Vec::new() }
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
        if catalog.samples.is_shown {
            self.samples.extend(Held::of_profile(flow));
            return Ok(());
        }
        if catalog.samples.all.count > 0 {
            self.samples.extend(Held::of_calls(flow));
        }
        for call in flow.calls.iter().filter(|call| call.stage == Stage::Final) {
            self.begin_or(",\n")?;
            self.used.insert(call.function.index(), call.function);
            write_json(&mut self.out, &call_row(call, flow, catalog))?;
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        self.begin_or("\n")?;
        let mut samples = std::mem::take(&mut self.samples);
        samples.extend(Held::loose(catalog).take_while(|_| !catalog.samples.is_shown));
        let sampled = samples.iter().flat_map(|held| held.functions(catalog));
        let listed = sampled.chain(catalog.at_least.iter().copied());
        self.used.extend(listed.map(|key| (key.index(), key)));
        let functions: Vec<FunctionRow> = self
            .used
            .values()
            .map(|&key| FunctionRow::new(key, self.totals.get(key), catalog))
            .collect();
        self.out.write_all(b"]")?;
        self.field("started", &catalog.started())?;
        self.field("duration_ns", &catalog.ended)?;
        self.field("processes", &processes(catalog))?;
        if !catalog.clocks.is_empty() {
            self.field("clocks", &catalog.clocks)?;
        }
        if !catalog.clock_steps.is_empty() {
            self.field("clock_steps", &catalog.clock_steps)?;
        }
        self.field("functions", &functions)?;
        if let Some(objects) = &catalog.objects {
            self.field("objects", &objects.rows(objects.resolution()))?;
        }
        if catalog.samples.all.count > 0 {
            self.out.write_all(b",\n\"samples\": [")?;
            for (place, held) in samples.iter().enumerate() {
                self.out.write_all(if place == 0 { b"\n" } else { b",\n" })?;
                write_json(&mut self.out, &held.row(catalog))?;
            }
            self.out.write_all(b"\n]")?;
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
    let http = call.operation();
    let syscall = match call.detail.as_deref() {
        Some(Detail::Syscall { detail, result, is_on_disk }) => {
            Some((detail, *result, *is_on_disk))
        }
        _ => None,
    };
    let own_cost = call.observed.as_ref().and_then(|observed| observed.probe_cost);
    let process = catalog.processes.get(&call.process);
    // Seeing the end of a built-in would cost Firefox more than the rest of its probe.
    let is_unwatched =
        function.kind == Kind::Native && process.is_some_and(|it| it.role == Role::Browser);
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
        pid: process.map(|process| process.pid).unwrap_or_default(),
        tid: call.tid,
        start_ns: call.start,
        inclusive_ns: call.inclusive,
        exclusive_ns: call.exclusive,
        wait_ns: call.wait,
        cpu_ns: call.cpu(),
        cpu_wait_ns: call.knows_cpu.then(|| call.idle().waiting),
        probe_cost_ns: own_cost.map(|cost| [cost.within, cost.in_caller]),
        end: call.end,
        partial: call.partial,
        count: call.muted.then_some(call.count),
        muted: call.muted,
        threw: match call.throws() {
            _ if !call.muted => None,
            0 => is_unwatched.then_some(None),
            throws => Some(Some(throws)),
        },
        exclusive_estimated: call.muted || call.has_muted_callees,
        trigger: call.trigger.as_ref().map(|it| (&*it.name).into()),
        element: call.trigger.as_ref().and_then(|it| text(&it.element)),
        test: call.trigger.as_ref().and_then(|it| text(&it.test)),
        library: call.is_library.then(|| (&*function.name).into()),
        exception: call.exception().map(|it| (**it).clone()),
        values: call.values().to_vec(),
        task_ns: Some(call.task()).filter(|&time| time > Nanos::ZERO),
        cached: http.is_some_and(|http| http.cached),
        tls: call.context().is_some_and(|it| it.is_secure),
        trace_flags: call.context().map(|it| it.flags),
        trace_state: call.context().filter(|it| !it.state.is_empty()).map(|it| (&*it.state).into()),
        link: http.map(|http| http.link),
        status: http.map(|http| http.status),
        origin: http.map(|http| text(&http.origin)),
        trace_id: http.map(|http| http.trace_id.map(|id| format!("{id:032x}"))),
        span_id: http.and_then(|http| http.span_id).map(|id| format!("{id:016x}")),
        route: call.http().map(|http| http.route().into()),
        framework_route: http.is_some_and(|http| http.route.is_some()),
        server_ns: http.map(|http| http.server),
        server_start_ns: http.and_then(|http| http.server_start),
        detail: match function.kind {
            Kind::Wait => Some(wait_detail(call, catalog).map(Into::into)),
            _ => syscall.map(|(detail, ..)| text(detail)),
        },
        result: syscall.map(|(_, result, _)| result),
        disk: syscall.map(|(.., is_on_disk)| is_on_disk),
        errno: syscall.and_then(|(_, result, _)| errno_name(result?)).map(Into::into),
    }
}
