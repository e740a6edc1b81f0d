//! The JSON export, schema 1. `docs/formats.md` describes each field.
//!
//! The same types write and read it. A field may be added, and none may change its meaning.

mod fields;
mod limits;
mod read;
mod samples;
mod write;

pub use read::Document;
use serde::{Deserialize, Serialize};
pub use write::Writer;

use crate::{
    model::{
        event::{End, Pid, ProcessId},
        flow::Exception,
        function::Kind,
        link::Link,
        time::{Nanos, Time},
    },
    view::json::{Text, is_false},
};

pub(super) use write::call_row;

pub const SCHEMA: u32 = 1;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    element: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    library: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<Exception>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_ns: Option<Nanos>,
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
    route: Option<String>,
    #[serde(default, skip_serializing_if = "is_false")]
    framework_route: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_ns: Option<Option<Nanos>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_start_ns: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Option<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Option<i64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disk: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errno: Option<Text<'a>>,
}
