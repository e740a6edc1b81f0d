//! The Firefox Profiler's processed format, at a version that it upgrades as it loads.
//!
//! Each stretch in which a call is the innermost on its lane is a sample, weighted by the call's
//! exclusive time, with a stack that reaches back across requests to the flow's root. Requests are
//! network markers too. `fxprof-processed-profile` has whole milliseconds only for such weights.
//!
//! The profiler drops the weights when it merges threads, so the first one has every lane's samples.
//!
//! The format is a set of columns for each thread, so it is all held until the end.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{
    CREATOR, Exporter,
    lanes::{Lanes, distinct_pid, process_name},
};
use crate::{
    analyse::call_paths::CallPaths,
    model::{
        catalog::Catalog,
        flow::{Call, Flow, Operation},
        function::{FunctionKey, Kind},
        text::printable,
        time::{Nanos, Time},
    },
    view::json::write_json,
};

const VERSION: u32 = 55;
const GECKO_VERSION: u32 = 24;
/// With their colours. The profiler needs a grey one.
const CATEGORIES: [(&str, &str); 7] = [
    ("Other", "grey"),
    ("JavaScript", "yellow"),
    ("Network", "lightblue"),
    ("Java", "green"),
    ("Database", "blue"),
    ("Syscalls", "magenta"),
    ("Collection", "orange"),
];

fn category(kind: Kind) -> usize {
    match kind {
        Kind::Js | Kind::Native | Kind::Script | Kind::Layout | Kind::Paint => 1,
        Kind::Http | Kind::Message => 2,
        Kind::Java => 3,
        Kind::Sql | Kind::Db => 4,
        Kind::Syscall => 5,
        Kind::Gc => 6,
        Kind::Measure | Kind::Lib | Kind::Wait => 0,
    }
}

fn millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

#[derive(Clone, Copy)]
struct Sample {
    time: Time,
    /// `None` where the lane falls idle.
    path: Option<u32>,
    weight: Nanos,
}

#[derive(Default)]
struct Thread {
    samples: Vec<Sample>,
    requests: Vec<Call>,
}

pub struct Writer<W> {
    out: W,
    lanes: Lanes,
    paths: CallPaths,
    /// By lane.
    threads: Vec<Thread>,
}

impl<W> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, lanes: Lanes::default(), paths: CallPaths::default(), threads: Vec::new() }
    }
}

impl<W: Write> Exporter for Writer<W> {
    fn add(&mut self, flow: &Flow, catalog: &Catalog) -> io::Result<()> {
        let (places, paths) = (self.lanes.place(flow, catalog), self.paths.add(flow));
        self.threads.resize_with(self.lanes.lanes.len(), Thread::default);
        let mut nested: Vec<Vec<&Call>> = vec![Vec::new(); flow.calls.len()];
        for (call, place) in flow.calls.iter().zip(&places) {
            let parent = call.parent_index().filter(|_| place.is_some_and(|it| it.is_nested));
            parent.into_iter().for_each(|parent| nested[parent].push(call));
        }
        for (index, call) in flow.calls.iter().enumerate() {
            let Some(place) = places[index] else { continue };
            let thread = &mut self.threads[place.lane];
            thread.sample(call, paths[index], &nested[index]);
            if !place.is_nested {
                let idle = Sample { time: call.finish_time(), path: None, weight: Nanos::ZERO };
                thread.samples.push(idle);
            }
            thread.requests.extend(call.http().map(|_| call.clone()));
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &mut Catalog) -> io::Result<()> {
        let categories = CATEGORIES.map(
            |(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }),
        );
        let meta = json!({
            "version": GECKO_VERSION,
            "preprocessedProfileVersion": VERSION,
            "product": CREATOR,
            "startTime": millis(catalog.started_unix_ns),
            "interval": 0.001,
            "processType": 0,
            "categories": categories,
            "markerSchema": [],
            "initialSelectedThreads": [0],
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
        });
        write!(self.out, "{{\"meta\": {meta},\n\"libs\": [],\n\"threads\": [")?;
        let samples = self.threads.iter().flat_map(|thread| &thread.samples);
        let samples = samples.filter(|sample| sample.weight > Nanos::ZERO).copied().collect();
        let all = (Thread { samples, requests: Vec::new() }, "All calls", None);
        let lanes = std::mem::take(&mut self.threads).into_iter().zip(&self.lanes.lanes);
        let lanes = lanes.map(|(thread, lane)| (thread, &*lane.name, Some(lane.process)));
        for (index, (thread, name, process)) in [all].into_iter().chain(lanes).enumerate() {
            let owner = process.map_or("ajaxtrace".into(), |id| process_name(id, catalog));
            let mut tables = thread.into_tables(&self.paths, catalog);
            tables["name"] = json!(name);
            tables["tid"] = json!(index + 1);
            tables["pid"] = json!(process.map_or(0, |id| distinct_pid(id, catalog)).to_string());
            tables["processName"] = json!(printable(&owner));
            self.out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            write_json(&mut self.out, &tables)?;
        }
        self.out.write_all(b"\n]}\n")?;
        self.paths.note_limits(catalog);
        self.out.flush()
    }
}

/// The profiler's command line prints these as they are.
#[derive(Default)]
struct Strings(Vec<String>);

impl Strings {
    fn add(&mut self, text: &str) -> usize {
        self.0.push(printable(text).into_owned());
        self.0.len() - 1
    }
}

impl Thread {
    /// Spreads a call's exclusive time over the gaps between its nested children.
    fn sample(&mut self, call: &Call, path: u32, children: &[&Call]) {
        let starts = [call.start].into_iter().chain(children.iter().map(|it| it.finish_time()));
        let ends = children.iter().map(|it| it.start).chain([call.finish_time()]);
        let mut gaps_left = call.inclusive - children.iter().map(|it| it.inclusive).sum();
        let mut weight_left = if call.is_counted() { call.exclusive } else { Nanos::ZERO };
        for (time, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            let weight = weight_left.share((end - time).0, gaps_left.0);
            (gaps_left, weight_left) = (gaps_left - (end - time), weight_left - weight);
            self.samples.push(Sample { time, path: Some(path), weight });
        }
    }

    fn into_tables(mut self, paths: &CallPaths, catalog: &Catalog) -> Value {
        self.samples.sort_by_key(|sample| (sample.time, sample.path.is_some()));
        // A thread has only the stacks and functions that it uses, each stack after its parent.
        let mut stacks: FxHashMap<u32, usize> = FxHashMap::default();
        let mut frames: FxHashMap<FunctionKey, usize> = FxHashMap::default();
        let (mut prefixes, mut stack_frames, mut functions) = (Vec::new(), Vec::new(), Vec::new());
        for path in self.samples.iter().filter_map(|sample| sample.path) {
            let new: Vec<u32> =
                paths.lineage(path).take_while(|it| !stacks.contains_key(it)).collect();
            for index in new.into_iter().rev() {
                let path = &paths.paths[index as usize];
                prefixes.push(path.parent.map(|parent| stacks[&parent]));
                stack_frames.push(*frames.entry(path.function).or_insert_with(|| {
                    functions.push(&catalog[path.function]);
                    functions.len() - 1
                }));
                stacks.insert(index, prefixes.len() - 1);
            }
        }

        let mut strings = Strings::default();
        let names: Vec<_> = functions.iter().map(|it| strings.add(&it.name)).collect();
        let files: Vec<_> =
            functions.iter().map(|it| Some(strings.add(it.file.as_ref()?))).collect();
        let column = |of: fn(&crate::model::function::Function) -> Value| {
            Value::from_iter(functions.iter().map(|function| of(function)))
        };
        let samples = |of: &dyn Fn(&Sample) -> Value| Value::from_iter(self.samples.iter().map(of));
        json!({
            "isMainThread": false,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
            "samples": {
                "length": self.samples.len(),
                "stack": samples(&|sample| json!(sample.path.map(|path| stacks[&path]))),
                "time": samples(&|sample| json!(millis(sample.time.0))),
                "weight": samples(&|sample| json!(millis(sample.weight.0))),
                "weightType": "tracing-ms",
            },
            "markers": markers(&self.requests, &mut strings),
            "stackTable": { "length": prefixes.len(), "prefix": prefixes, "frame": stack_frames },
            "frameTable": {
                "length": functions.len(),
                "func": Value::from_iter(0..functions.len()),
                "category": column(|function| json!(category(function.kind))),
                "subcategory": column(|_| json!(0)),
                "line": column(|function| json!(function.line)),
                "column": column(|function| json!(function.column)),
                "address": column(|_| json!(-1)),
                "inlineDepth": column(|_| json!(0)),
                "nativeSymbol": column(|_| Value::Null),
                "innerWindowID": column(|_| json!(0)),
            },
            "funcTable": {
                "length": functions.len(),
                "name": names,
                "fileName": files,
                "lineNumber": column(|function| json!(function.line)),
                "columnNumber": column(|function| json!(function.column)),
                "isJS": column(|function| json!(function.kind == Kind::Js)),
                "relevantForJS": column(|_| json!(false)),
                "resource": column(|_| json!(-1)),
            },
            "resourceTable": { "length": 0, "lib": [], "name": [], "host": [], "type": [] },
            "nativeSymbols": {
                "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [],
            },
            "stringArray": strings.0,
        })
    }
}

/// A request is a pair of markers, as Firefox itself records one.
fn markers(requests: &[Call], strings: &mut Strings) -> Value {
    const INTERVAL: u8 = 1;
    let (mut names, mut starts, mut ends, mut data) = (vec![], vec![], vec![], vec![]);
    for (call, http) in requests.iter().filter_map(|call| Some((call, call.http()?))) {
        let Operation { method, target, origin, status, .. } = http;
        let url = format!("{}{target}", origin.as_deref().unwrap_or_default());
        let name = strings.add(&format!("Load {}: {url}", call.id));
        let (start, end) = (millis(call.start.0), millis(call.finish_time().0));
        for (phase, end) in [("STATUS_START", start), ("STATUS_STOP", end)] {
            let mut fields = json!({
                "type": "Network", "id": call.id, "status": phase, "pri": 0,
                "URI": printable(&url), "requestMethod": printable(method),
                "startTime": start, "endTime": end,
            });
            status.iter().for_each(|status| fields["responseStatus"] = json!(status));
            names.push(name);
            starts.push(start);
            ends.push(end);
            data.push(fields);
        }
    }
    json!({
        "length": names.len(),
        "phase": vec![INTERVAL; names.len()],
        "category": vec![category(Kind::Http); names.len()],
        "name": names, "startTime": starts, "endTime": ends, "data": data,
    })
}
