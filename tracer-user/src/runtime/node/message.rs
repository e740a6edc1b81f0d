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
    /// The thread has started a worker.
    Worker {
        thread_id: u64,
    },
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
    /// Node's number for the thread.
    pub thread_id: u64,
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
    /// It is JSON, or for the commonest three doubles (its kind, an id and a value) and up to
    /// three texts, with a NUL between them.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(b"{") {
            return serde_json::from_slice(bytes).ok();
        }
        let (numbers, text) = bytes.split_at_checked(size_of::<[f64; 3]>())?;
        let [kind, id, value] =
            bytemuck::pod_read_unaligned::<[f64; 3]>(numbers).map(|it| it as u64);
        let mut texts = text.splitn(3, |&byte| byte == 0).map(str::from_utf8);
        let mut next = || Some(texts.next()?.ok()?.to_owned());
        Some(match kind {
            1 => Self::Step(Step::Answered { id, status: value as u16 }),
            2 => Self::Step(Step::Completed { id, failed: value != 0 }),
            3 => {
                let (method, origin, target) = (next()?, next()?, next()?);
                Self::Sent { id, method, origin, target, lineage: Some(Vec::new()), after: None }
            }
            4 => Self::Step(Step::Connected {
                id,
                socket: Some((next()?, (value >> 16) as u16, next()?, value as u16)),
                traceparent: Some(next()?).filter(|header| !header.is_empty()),
                unsent: value >> 32 != 0,
            }),
            _ => return None,
        })
    }
}
