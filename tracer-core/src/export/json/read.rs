//! Reads an export back, also after `jq` has thinned it or Windows has saved it.
//!
//! Calls come in no promised order, so all of them are held in memory. The text is not.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    sync::Arc,
};

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::error::Category;

use super::{CallRow, fields, limits::Limited, samples::SampleRow};
use crate::{
    model::{
        Problem, Protocol, Skipped,
        catalog::{Catalog, ClockShift},
        context::Context,
        event::{ClockStep, ProbeCost, Process, ProcessId},
        flow::{Call, Detail, Flow, Idle, Operation, Trigger},
        function::{Function, Kind},
        link::Unlinked,
        objects,
        time::{Nanos, Time},
    },
    recording::version_1,
    view::{
        json::{FunctionRow, ProcessRow},
        text::HELD_BY,
    },
};

#[derive(Deserialize)]
pub struct Document {
    #[serde(rename = "schema", deserialize_with = "fields::known_schema")]
    _schema: (),
    #[serde(default, deserialize_with = "fields::unix_ns")]
    started: u64,
    #[serde(default)]
    duration_ns: Time,
    #[serde(default)]
    processes: Vec<ProcessRow>,
    #[serde(default)]
    clocks: Vec<ClockShift>,
    #[serde(default)]
    clock_steps: Vec<ClockStep>,
    #[serde(deserialize_with = "fields::as_many_as_fit")]
    calls: Vec<CallRow<'static>>,
    #[serde(default)]
    functions: Vec<FunctionRow<'static>>,
    objects: Option<Vec<objects::Row>>,
    #[serde(default)]
    samples: Vec<SampleRow<'static>>,
    #[serde(default)]
    lost_events: u64,
    #[serde(default)]
    unlinked: BTreeMap<Unlinked, u64>,
    #[serde(default)]
    skipped: Vec<Skipped>,
}

fn problem_of(error: serde_json::Error) -> Problem {
    let text = error.to_string();
    match error.classify() {
        Category::Io => Problem::Io(error.into()),
        Category::Syntax | Category::Eof => Problem::Syntax(text),
        // Ours are whole sentences, and need no line.
        Category::Data if text.starts_with("it has ") => {
            Problem::Refused(text.rsplit_once(" at line ").map_or(&*text, |it| it.0).into())
        }
        Category::Data => Problem::Json(text),
    }
}

impl Document {
    /// Several, if `cat` has joined them.
    pub fn read(file: impl Read) -> Result<Vec<Self>, Problem> {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let mut file = BufReader::new(decoder.strip_bom(true).build(file));
        let start = file.fill_buf()?.trim_ascii_start();
        if !start.starts_with(b"{") {
            let start = start[..start.len().min(12)].escape_ascii();
            return Err(Problem::Refused(format!(
                "{}: it starts with `{start}`",
                Problem::UnknownKind
            )));
        }
        let documents = serde_json::Deserializer::from_reader(BufReader::new(Limited::new(file)));
        let put_in_order = |document: serde_json::Result<Self>| {
            let document = document.map_err(problem_of)?;
            Ok(Self { calls: parents_first(document.calls)?, ..document })
        };
        documents.into_iter().map(put_in_order).collect()
    }

    pub fn started_unix_ns(&self) -> u64 {
        self.started
    }

    /// Adds the document to a catalog. Its calls and flows are numbered on from `last_ids`.
    pub fn into_flows(self, catalog: &mut Catalog, last_ids: &mut (u64, u64)) -> Vec<Flow> {
        let shift = Nanos(self.started_unix_ns()) - Nanos(catalog.started_unix_ns);
        let last_process = catalog.processes.keys().last().map_or(0, |id| id.0);
        let renumber = |id: ProcessId| ProcessId(id.0.saturating_add(last_process));
        for row in self.processes {
            let ProcessRow { host, pid, name, runtime, version, probes, .. } = row;
            let (id, probe_cost) = (renumber(row.id), row.probe_cost_ns);
            catalog.selected.extend(row.selected.map(|selected| (id, selected)));
            catalog.services.extend(row.resource.map(|service| (id, service)));
            let process = Process {
                role: row.role.unwrap_or_else(|| version_1::role_of(&runtime)),
                id,
                host,
                pid,
                name,
                runtime,
                version,
                probes,
                probe_cost,
                ..Process::default()
            };
            catalog.processes.insert(id, process);
        }
        catalog.clocks.extend(self.clocks);
        for step in self.clock_steps {
            catalog.add_clock_step(ClockStep { time: step.time + shift, ..step });
        }
        catalog.ended = catalog.ended.max(self.duration_ns + shift);
        catalog.lost_events = catalog.lost_events.saturating_add(self.lost_events);
        for (why, count) in self.unlinked {
            let sum = catalog.unlinked.entry(why).or_default();
            *sum = sum.saturating_add(count);
        }
        self.skipped.into_iter().for_each(|skipped| catalog.add_skipped(skipped));
        if let Some(rows) = self.objects {
            let objects = catalog.objects.get_or_insert_default();
            rows.into_iter().for_each(|row| objects.add_row(row, shift));
        }
        let columns: FxHashMap<u64, u32> =
            self.functions.iter().filter_map(|row| Some((row.id, row.column?))).collect();

        let (last_call, last_flow) = *last_ids;
        let mut flows: BTreeMap<u64, Flow> = BTreeMap::new();
        let mut places: FxHashMap<u64, (u64, u32)> = FxHashMap::default();
        for row in self.calls {
            let id = row.flow.saturating_add(last_flow);
            let flow = flows.entry(id).or_insert(Flow { id, is_part: false, calls: Vec::new() });
            let parent =
                row.parent.and_then(|parent| places.get(&parent)).filter(|place| place.0 == id);
            let parent = parent.map(|place| place.1);
            places.insert(row.id, (id, flow.calls.len() as u32));
            let column = row.function.and_then(|function| columns.get(&function).copied());
            let call = call_of(row, column, shift, catalog);
            let process = renumber(call.process);
            let call = Call { id: call.id.saturating_add(last_call), parent, process, ..call };
            *last_ids = (last_ids.0.max(call.id), last_ids.1.max(id));
            flow.calls.push(call);
        }
        for row in self.functions.iter().filter(|row| row.at_least) {
            let key = catalog.intern(row.function());
            catalog.at_least.insert(key);
        }
        let functions = self.functions.iter().map(|row| (row.id, row)).collect();
        for row in &self.samples {
            let Some((stack, tally)) = row.count_in(&functions, catalog) else { continue };
            let place = row.call.and_then(|call| places.get(&call));
            match place.and_then(|(flow, at)| flows.get_mut(flow)?.calls.get_mut(*at as usize)) {
                Some(call) => *call.observe().samples.entry(stack).or_default() += tally,
                None => catalog.samples.keep_loose((renumber(row.process), row.tid), stack, tally),
            }
        }
        flows.into_values().collect()
    }
}

/// Orders the calls so that each follows its parent. One whose parent is missing is a root.
fn parents_first(mut calls: Vec<CallRow>) -> Result<Vec<CallRow>, Problem> {
    calls.sort_by_key(|call| call.id);
    if let Some(twins) = calls.windows(2).find(|pair| pair[0].id == pair[1].id) {
        return Err(Problem::Json(format!("two calls have the id {}", twins[0].id)));
    }
    let mut children: FxHashMap<u64, Vec<CallRow>> = FxHashMap::default();
    let ids: Vec<u64> = calls.iter().map(|call| call.id).collect();
    let mut ordered = Vec::with_capacity(calls.len());
    for call in calls {
        match call.parent.filter(|parent| ids.binary_search(parent).is_ok()) {
            Some(parent) => children.entry(parent).or_default().push(call),
            None => ordered.push(call),
        }
    }
    let mut next = 0;
    while let Some(id) = ordered.get(next).map(|call| call.id) {
        ordered.extend(children.remove(&id).unwrap_or_default());
        next += 1;
    }
    match children.keys().min() {
        Some(id) => Err(Problem::Json(format!("the parents of call {id} go round in a circle"))),
        None => Ok(ordered),
    }
}

fn call_of(row: CallRow, column: Option<u32>, shift: Nanos, catalog: &mut Catalog) -> Call {
    // A JVM's statements are functions, and only an operation has an origin.
    let is_operation = row.kind != Kind::Sql || row.origin.is_some();
    let protocol = Protocol::ALL.iter().find(|it| it.kind() == row.kind && is_operation);
    let told = row.detail.as_ref().and_then(|it| it.as_deref()).filter(|_| row.kind == Kind::Wait);
    let holder = told.and_then(|it| it.split_once(HELD_BY)).map(|it| it.1.to_owned());
    let (function, detail) = if let Some(&protocol) = protocol {
        let (method, target) = row.name.split_once(' ').unwrap_or((&row.name, ""));
        let http = Operation {
            protocol,
            method: method.into(),
            target: target.into(),
            origin: row.origin.flatten().map(String::from),
            status: row.status.flatten(),
            trace_id: row.trace_id.flatten().and_then(|id| u128::from_str_radix(&id, 16).ok()),
            span_id: row.span_id.and_then(|id| u64::from_str_radix(&id, 16).ok()),
            link: row.link.flatten(),
            server: row.server_ns.flatten(),
            server_start: row.server_start_ns.map(|start| start + shift),
            cached: row.cached,
            route: row.route.filter(|_| row.framework_route).map(Into::into),
            reader: None,
        };
        (catalog.intern_operation(protocol, method, target), Some(Detail::Operation(http)))
    } else {
        let (signature, file) = (row.signature.map(String::from), row.file.map(String::from));
        let function = Function {
            signature,
            file,
            line: row.line,
            column,
            ..Function::named(row.kind, row.name)
        };
        let (detail, result) = (row.detail.flatten().map(String::from), row.result.flatten());
        let is_on_disk = row.disk.unwrap_or_else(|| version_1::is_on_disk(detail.as_deref()));
        (
            catalog.intern(function),
            (row.kind == Kind::Syscall).then_some(Detail::Syscall { detail, result, is_on_disk }),
        )
    };
    let [element, test] = [row.element, row.test].map(|it| it.map(String::from));
    let mut call = Call {
        inclusive: row.inclusive_ns,
        exclusive: row.exclusive_ns,
        wait: row.wait_ns,
        count: row.count.unwrap_or(1),
        end: row.end,
        is_async: row.is_async,
        partial: row.partial,
        muted: row.muted,
        has_muted_callees: row.exclusive_estimated && !row.muted,
        trigger: row.trigger.map(|name| Arc::new(Trigger { name: name.into(), element, test })),
        is_library: row.library.is_some(),
        detail: detail.map(Arc::new),
        ..Call::new(row.id, function, row.process, row.tid, row.start_ns + shift)
    };
    if let Some(flags) = row.trace_flags {
        let state = row.trace_state.unwrap_or_default().into();
        call.add_context(Context { is_secure: row.tls, flags, state });
    }
    if holder.is_some()
        || row.exception.is_some()
        || row.task_ns.is_some()
        || !row.values.is_empty()
    {
        let own = call.observe();
        (own.holder, own.values) = (holder, row.values);
        (own.exception, own.task) = (row.exception.map(Arc::new), row.task_ns.unwrap_or_default());
    }
    if let Some(threw) = row.threw.flatten() {
        call.observe().threw = threw;
    }
    if let Some(cpu) = row.cpu_ns {
        let waiting = row.cpu_wait_ns.unwrap_or_default();
        call.add_idle(Idle { off_cpu: call.inclusive - call.wait - cpu, waiting });
    }
    if let Some([within, in_caller]) = row.probe_cost_ns {
        call.observe().probe_cost = Some(ProbeCost { within, in_caller });
    }
    call
}
