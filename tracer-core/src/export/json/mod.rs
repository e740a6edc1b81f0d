//! The JSON export, schema 1. `docs/formats.md` describes each field.
//!
//! The same types write and read it. A field may be added, and none may change its meaning.

mod fields;
mod limits;
mod read;
mod samples;
mod write;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    catalog::{Catalog, FunctionKey, Service},
    event::{End, Kind, Pid, ProcessId},
    link::Link,
    time::{Nanos, Time},
    totals::Total,
};
pub use read::Document;
pub(super) use write::call_row;
pub use write::{Writer, processes};

pub const SCHEMA: u32 = 1;

type Text<'a> = Cow<'a, str>;

fn text(value: &Option<String>) -> Option<Text<'_>> {
    value.as_deref().map(Cow::Borrowed)
}

fn is_false(value: &bool) -> bool {
    !value
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessRow {
    pub id: ProcessId,
    pub host: String,
    pub pid: Pid,
    pub name: String,
    pub runtime: String,
    pub version: String,
    pub probes: String,
    pub probe_cost_ns: Nanos,
    pub selected: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Service>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CallRow<'a> {
    id: u64,
    parent: Option<u64>,
    flow: u64,
    #[serde(rename = "async", default)]
    is_async: bool,
    function: Option<u64>,
    kind: Kind,
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<Text<'a>>,
    file: Option<Text<'a>>,
    line: Option<u32>,
    #[serde(default)]
    process: ProcessId,
    #[serde(default)]
    pid: Pid,
    #[serde(default)]
    tid: u32,
    start_ns: Time,
    inclusive_ns: Nanos,
    exclusive_ns: Nanos,
    #[serde(default)]
    wait_ns: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_ns: Option<Nanos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_wait_ns: Option<Nanos>,
    /// Within it, and in its caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    probe_cost_ns: Option<[Nanos; 2]>,
    end: End,
    #[serde(default, skip_serializing_if = "is_false")]
    partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(default, skip_serializing_if = "is_false")]
    muted: bool,
    /// Null where the ends of muted calls are not watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    threw: Option<Option<u64>>,
    #[serde(default, skip_serializing_if = "is_false")]
    exclusive_estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<Text<'a>>,
    #[serde(default, skip_serializing_if = "is_false")]
    cached: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    tls: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_flags: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_state: Option<Text<'a>>,

    // The outer option says whether the call's kind has the field, which may then be null.
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Option<Link>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Option<u16>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Option<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_ns: Option<Option<Nanos>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_start_ns: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Option<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Option<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errno: Option<Text<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct FunctionRow<'a> {
    id: u64,
    kind: Kind,
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<Text<'a>>,
    file: Option<Text<'a>>,
    line: Option<u32>,
    column: Option<u32>,
    #[serde(skip_deserializing)]
    calls: u64,
    #[serde(skip_deserializing)]
    inclusive_ns: Nanos,
    #[serde(skip_deserializing)]
    exclusive_ns: Nanos,
    #[serde(skip_deserializing)]
    mean_ns: Nanos,
    #[serde(skip_deserializing)]
    p99_ns: Option<Nanos>,
    #[serde(skip_deserializing)]
    muted_calls: u64,
    #[serde(skip_deserializing, skip_serializing_if = "is_false")]
    exclusive_estimated: bool,
    #[serde(skip_deserializing, skip_serializing_if = "is_false")]
    too_short: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    cpu_ns: Option<Nanos>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    cpu_wait_ns: Option<Nanos>,
    /// Of a profile: those that ended in it, and those that have it on their stacks.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    inclusive_samples: Option<u64>,
}

pub fn function_id(key: FunctionKey) -> u64 {
    key.index() as u64 + 1
}

impl<'a> FunctionRow<'a> {
    /// A function that has only partial calls has no total.
    pub fn new(key: FunctionKey, total: Option<&Total>, catalog: &'a Catalog) -> Self {
        let function = &catalog[key];
        let sampled = total.filter(|_| catalog.samples.is_shown);
        let traced = total.filter(|_| sampled.is_none());
        let (cpu_ns, cpu_wait_ns) = total.and_then(|total| total.cpu).unzip();
        Self {
            id: function_id(key),
            kind: function.kind,
            name: Cow::Borrowed(&function.name),
            signature: text(&function.signature),
            file: text(&function.file),
            line: function.line,
            column: function.column,
            calls: traced.map_or(0, |total| total.calls),
            inclusive_ns: total.map(|total| total.inclusive).unwrap_or_default(),
            exclusive_ns: total.map(|total| total.exclusive).unwrap_or_default(),
            mean_ns: traced.map(Total::mean).unwrap_or_default(),
            p99_ns: total.and_then(Total::p99),
            muted_calls: traced.map_or(0, |total| total.muted_calls),
            exclusive_estimated: traced.is_some_and(|total| total.is_exclusive_estimated),
            too_short: total.is_some_and(Total::is_too_short),
            cpu_ns,
            cpu_wait_ns,
            samples: sampled.map(|total| total.calls),
            inclusive_samples: sampled.map(|total| catalog.samples.count_in(total.inclusive)),
        }
    }
}
