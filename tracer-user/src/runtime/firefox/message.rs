//! What the Firefox agent says and is told: messages over the lease, and notes through the ring.

use serde::{Deserialize, Serialize};
use tracer_core::{event::Kind, time::Nanos};

use crate::runtime::emitter::Timing;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Command<'a> {
    Start,
    /// The probe of this track's process is attached.
    Open {
        track: u32,
    },
    Show {
        url: &'a str,
    },
    Stop,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message {
    Failed {
        cause: String,
    },
    /// A process is being given an agent. Its main thread will have this track.
    Coming {
        track: u32,
    },
    /// Every process that exists now is coming.
    Started {
        version: String,
    },
    /// The process has the probe's library open, and holds its batches back.
    Probe {
        track: u32,
        pid: u32,
        descriptor: u32,
        probe_cost_ns: Option<Nanos>,
    },
    Live {
        track: u32,
    },
    /// The thread has sent its last records.
    Gone {
        track: u32,
        has_exited: bool,
    },
    Function(Named),
    Map(Map),
    Script {
        url: String,
        is_selected: bool,
        matched: Vec<String>,
    },
    Objects {
        track: u32,
        time: u64,
        sites: Vec<ObjectCounts>,
    },
    Skipped {
        name: String,
        reason: String,
    },
    Dropped {
        count: u64,
    },
    Restored,
}

#[derive(Deserialize)]
pub struct Named {
    pub track: u32,
    pub id: u32,
    pub kind: Kind,
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The id of its source map, which may come later.
    pub map: Option<u32>,
    #[serde(rename = "nameAt")]
    pub name_at: Option<(u32, u32)>,
}

#[derive(Deserialize)]
pub struct Map {
    pub track: u32,
    pub id: u32,
    pub script: String,
    pub url: String,
    /// Unless it is inline, or could not be fetched.
    pub content: Option<String>,
}

/// Since the last message.
#[derive(Deserialize)]
pub struct ObjectCounts {
    pub class: String,
    pub file: String,
    pub line: u32,
    pub created: u64,
    pub alive: i64,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Address {
    pub method: String,
    pub origin: String,
    pub target: String,
}

/// Firefox's id for a request, which is the same in all its processes.
pub type ChannelId = u64;

/// The client's address and port, then the server's.
pub type Ends = [(String, u16); 2];

/// Tokens here are numbered within the note's track.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Note {
    Triggered {
        name: String,
        token: u32,
    },
    Span(Timing),
    Opened(Opened),
    /// The status is 0 if it failed, and negative if the page does not know it.
    Completed {
        token: u32,
        status: i32,
    },
    /// The thread waits for a synchronous request again, after other work.
    Blocks {
        token: u32,
    },
    /// The token stands for the request by which a page is loading.
    Loading {
        token: u32,
        channel: ChannelId,
    },
    /// From the parent process. A series of redirects goes by the id of its first channel.
    #[serde(untagged)]
    Network {
        channel: ChannelId,
        #[serde(flatten)]
        step: Step,
    },
}

/// A page has made a request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opened {
    pub token: u32,
    /// 0 for none.
    pub cause: u32,
    pub channel: Option<ChannelId>,
    #[serde(default)]
    pub is_document: bool,
    #[serde(default)]
    pub blocks: bool,
    #[serde(flatten)]
    pub address: Address,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    /// An attempt, of which nothing has been written yet.
    Sending {
        id: ChannelId,
        is_document: bool,
        traceparent: String,
        #[serde(flatten)]
        address: Address,
    },
    /// With the time at which the reply's first byte was read.
    Answered {
        status: u16,
        socket: Option<Ends>,
        unix_micros: u64,
    },
    Cached {
        status: u16,
    },
    Stopped {
        id: ChannelId,
        has_failed: bool,
        is_redirected: bool,
        socket: Option<Ends>,
    },
}
