//! The JSON lines that ajaxtrace and the JVM agent exchange over the lease socket.
//!
//! The agent restores its JVM when the socket closes, so it does not matter how ajaxtrace ends.
//! Names travel here and not through the ring, where they could be lost.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// The probe is attached: rewrite classes and begin.
    Start(Settings),
    /// Batches were lost: send one for every track, so that each gap is seen.
    Resynchronise,
    /// Send what is left, and restore the classes.
    Stop,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub roots: Vec<String>,
    /// The origins whose requests get a `traceparent`.
    pub propagate: Vec<String>,
    /// Of how many requests one is traced.
    pub one_in: u32,
    pub mute: bool,
    pub syscalls: bool,
    pub objects: bool,
    /// Whether `main` has yet to run, and opens a flow.
    pub from_start: bool,
    /// Whether calls may be timed by the cycle counter.
    pub cycle_counter: bool,
    pub limits: Limits,
}

/// On the JVM's memory, in bytes. Each is `None` if it is out of reach.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub metaspace: Option<u64>,
    pub class_space: Option<u64>,
    /// What is left under its cgroup's limit.
    pub memory: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Tracing cannot start or go on, and the JVM is as it was.
    Failed(String),
    Ready(Ready),
    Class(Class),
    /// The function that stands for this SQL, whose literals are masked.
    Statement {
        id: u32,
        text: String,
    },
    Skipped {
        name: String,
        reason: String,
    },
    /// Calls that the agent could not record, for want of stack or memory.
    Dropped(u64),
    /// The collector stopped the JVM, by its monotonic clock.
    Pause {
        start: u64,
        end: u64,
    },
    Objects(Vec<Objects>),
    /// Every record has been sent. These functions also ran outside any flow.
    Stopped {
        outside_flows: Vec<u32>,
    },
    /// The classes are as they were.
    Restored,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ready {
    pub version: String,
    pub probe_cost_ns: u64,
    /// The servlet containers that are loaded.
    pub containers: Vec<String>,
    /// Patterns that match nothing loaded so far.
    pub unmatched: Vec<String>,
    /// Every loaded package outside the JDK, to suggest in their place.
    pub packages: Vec<String>,
}

/// What has become of one site's objects since the last report.
#[derive(Debug, Serialize, Deserialize)]
pub struct Objects {
    pub class: String,
    pub file: String,
    pub line: Option<u32>,
    pub created: u64,
    pub freed: u64,
}

/// A class whose methods are traced.
#[derive(Debug, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    pub file: Option<String>,
    pub methods: Vec<Method>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Method {
    pub id: u32,
    pub name: String,
    pub descriptor: String,
    pub line: Option<u32>,
    /// Whether it opens a flow.
    pub is_root: bool,
}
