//! What only some calls have.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{context::Context, event::ProbeCost, samples::ByStack, time::Nanos};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub idle: Idle,
    /// Taken while it was the innermost traced call.
    pub samples: ByStack,
    /// If it differs from that of its process's other calls.
    pub probe_cost: Option<ProbeCost>,
    /// How many of the muted calls that it stands for threw.
    pub threw: u64,
    /// Of a request, if it is not the default.
    pub(super) context: Option<Box<Context>>,
    pub exception: Option<Arc<Exception>>,
    /// Of a wait: who had what it waited for.
    pub holder: Option<String>,
    /// With `--values`. Null stands for what is never recorded too.
    pub values: Vec<Value>,
    /// The longest that it held an event loop, with no call beneath it, if that is long.
    pub task: Nanos,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exception {
    #[serde(rename = "type")]
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// With `--values`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// Time in which a thread did not run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Idle {
    pub off_cpu: Nanos,
    /// The part of that in which it was ready to, and waited for a CPU.
    pub waiting: Nanos,
}

impl std::ops::Add for Idle {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { off_cpu: self.off_cpu + other.off_cpu, waiting: self.waiting + other.waiting }
    }
}

impl std::ops::Sub for Idle {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { off_cpu: self.off_cpu - other.off_cpu, waiting: self.waiting - other.waiting }
    }
}
