//! What the Node agent says: messages over the lease, and notes through the ring.

use serde::Deserialize;

use crate::runtime::{
    attempts::{Serving, Step},
    emitter::Timing,
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message {
    Failed {
        cause: String,
    },
    /// It was started with a flag under which probes would crash it.
    Unfit {
        flag: String,
    },
    Script(Script),
    Skipped {
        name: String,
        reason: String,
    },
    /// The scripts that exist are pinned, and it waits for the probes.
    Pinned {
        marker_script: u32,
        tid: u32,
    },
    /// The main thread has seen a worker, and is sending the agent in.
    Worker,
    Ready(Ready),
}

#[derive(Deserialize)]
pub struct Script {
    pub id: u32,
    /// Empty for the agent's own script, with which it measures the probes' cost.
    pub path: String,
    pub source: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ready {
    pub version: String,
    pub probe_cost_ns: u64,
    pub unmatched: Vec<String>,
    pub left_out: Vec<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Note {
    /// Shows the probes where the mailbox is.
    Hello,
    Span(Timing),
    Sent {
        id: u64,
        method: String,
        origin: String,
        target: String,
        /// The running reaction and those that led to it. Absent if they say nothing of the caller.
        lineage: Option<Vec<u64>>,
        /// The attempt that this one repeats.
        after: Option<u64>,
    },
    /// Until `Unbind`, the listeners of a request that it has taken run.
    Bind {
        token: u64,
    },
    Unbind,
    #[serde(untagged)]
    Serving(Serving),
    #[serde(untagged)]
    Step(Step),
}

impl Note {
    /// It is JSON, or for the commonest three doubles: its kind, an id and a value.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let step = match bytemuck::try_pod_read_unaligned::<[f64; 3]>(bytes) {
            Ok([1.0, id, status]) => Step::Answered { id: id as u64, status: status as u16 },
            Ok([2.0, id, failed]) => Step::Completed { id: id as u64, failed: failed != 0.0 },
            // An untagged variant is reached only by way of two errors, which is slow.
            _ if bytes.starts_with(br#"{"type":"connected""#) => {
                serde_json::from_slice(bytes).ok()?
            }
            _ => return serde_json::from_slice(bytes).ok(),
        };
        Some(Self::Step(step))
    }
}
