//! What a trace knows besides its calls: processes, functions, and what is missing from it.

use std::{
    collections::BTreeMap,
    ops::Index,
    time::{Duration, UNIX_EPOCH},
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    Protocol, SkipCode, Skipped,
    event::{ClockStep, Process, ProcessId, Role, Service},
    function::{Function, FunctionKey, Kind},
    link::{Misses, Unlinked},
    objects::Objects,
    samples::{SAMPLER, Samples, StackId, Tally},
    time::{Nanos, Time},
    url,
};

/// Paths may hold ids, so requests beyond this many distinct ones are totalled together.
const MAX_REQUEST_PATHS: usize = 1000;
const OTHER_PATHS: &str = "(other paths)";
/// The same goes for statements, commands and topics.
const MAX_OPERATIONS: usize = 10_000;
const OTHER_OPERATIONS: &str = "(other statements)";
const MAX_SKIPPED: usize = 10_000;

/// How one recording's clock was set by another's, from the requests that both saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockShift {
    pub host: String,
    /// The host whose clock the trace keeps.
    pub reference: String,
    /// What was added to its times, at the first of those requests.
    pub shift_ns: i64,
    /// By how much that had changed at the last.
    pub drift_ns: i64,
    /// How far off it may be.
    pub uncertainty_ns: Nanos,
    pub requests: u64,
}

#[derive(Default)]
pub struct Catalog {
    pub started_unix_ns: u64,
    /// By time.
    pub clock_steps: Vec<ClockStep>,
    pub ended: Time,
    /// Whether some of it is from the first release, which recorded no waits, exceptions or routes.
    pub lacks_causes: bool,
    pub processes: BTreeMap<ProcessId, Process>,
    pub selected: BTreeMap<ProcessId, String>,
    pub services: BTreeMap<ProcessId, Service>,
    /// The servers that trace only the requests that they pick.
    pub pickers: rustc_hash::FxHashSet<ProcessId>,
    /// The functions whose counts are a lower bound.
    pub at_least: rustc_hash::FxHashSet<FunctionKey>,
    pub skipped: Vec<Skipped>,
    /// Of recordings only, as an export has none.
    pub events: u64,
    pub lost_events: u64,
    pub clocks: Vec<ClockShift>,
    /// How many requests were not linked, by the reason.
    pub unlinked: BTreeMap<Unlinked, u64>,
    /// The same by origin, with what tells why.
    pub misses: Misses,
    /// `None` if objects were not counted.
    pub objects: Option<Objects>,
    pub samples: Samples,
    functions: Vec<Function>,
    keys: FxHashMap<Function, FunctionKey>,
    /// Keys that were given up, and stand for nothing until they are given out again.
    released: Vec<FunctionKey>,
    /// By method and path.
    requests: FxHashMap<String, FunctionKey>,
    /// Kept so that a look-up allocates nothing.
    request_name: String,
    /// How many functions stand for operations other than requests.
    operations: usize,
}

impl Catalog {
    /// In RFC 3339.
    pub fn started(&self) -> String {
        let started = UNIX_EPOCH + Duration::from_nanos(self.started_unix_ns);
        humantime::format_rfc3339_nanos(started).to_string()
    }

    /// A recording repeats its latest step in every chunk.
    pub fn add_clock_step(&mut self, step: ClockStep) {
        if let Err(place) = self.clock_steps.binary_search_by_key(&step.time, |known| known.time) {
            self.clock_steps.insert(place, step);
        }
    }

    /// What time zero was, by the wall clock as it was set at `time`.
    pub fn origin_at(&self, time: Time) -> Nanos {
        let before = &self.clock_steps[..self.clock_steps.partition_point(|it| it.time <= time)];
        let origin = |step: &ClockStep| step.unix_ns.saturating_sub(step.time.0);
        Nanos(before.last().map_or(self.started_unix_ns, origin))
    }

    pub fn role_of(&self, process: ProcessId) -> Role {
        self.processes.get(&process).map(|it| it.role).unwrap_or_default()
    }

    /// In the order of their keys.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = FunctionKey> {
        (0..self.functions.len() as u32).map(FunctionKey)
    }

    pub fn intern(&mut self, function: Function) -> FunctionKey {
        if let Some(&key) = self.keys.get(&function) {
            return key;
        }
        let key = self.released.pop().unwrap_or(FunctionKey(self.functions.len() as u32));
        match self.functions.get_mut(key.index()) {
            Some(vacant) => *vacant = function.clone(),
            None => self.functions.push(function.clone()),
        }
        self.keys.insert(function, key);
        key
    }

    pub fn function_count(&self) -> usize {
        self.keys.len()
    }

    /// Forgets the functions that are not wanted, and returns their keys, which will be used again.
    pub fn retain_functions(
        &mut self,
        is_wanted: impl Fn(FunctionKey, &Function) -> bool,
    ) -> &[FunctionKey] {
        let before = self.released.len();
        for (_, key) in self.keys.extract_if(|function, key| !is_wanted(*key, function)) {
            self.functions[key.index()] = Function::named(Kind::Lib, "");
            self.at_least.remove(&key);
            self.released.push(key);
        }
        &self.released[before..]
    }

    /// The function under which an operation is totalled. A request's is its method and path.
    pub fn intern_operation(
        &mut self,
        protocol: Protocol,
        method: &str,
        target: &str,
    ) -> FunctionKey {
        if protocol != Protocol::Http {
            let name = format!("{method} {target}");
            let mut function = Function::named(protocol.kind(), name.trim());
            if self.operations >= MAX_OPERATIONS && !self.keys.contains_key(&function) {
                function = Function::named(protocol.kind(), OTHER_OPERATIONS);
            }
            let known = self.keys.len();
            let key = self.intern(function);
            self.operations += self.keys.len() - known;
            return key;
        }
        self.request_name.clear();
        self.request_name.extend([method, " ", url::path_of(target)]);
        let is_full = self.requests.len() >= MAX_REQUEST_PATHS;
        let other = || self.requests.get(OTHER_PATHS).filter(|_| is_full);
        if let Some(&key) = self.requests.get(&*self.request_name).or_else(other) {
            return key;
        }
        let name = if is_full { OTHER_PATHS.into() } else { self.request_name.clone() };
        let key = self.intern(Function::named(Kind::Http, &name));
        *self.requests.entry(name).or_insert(key)
    }

    /// Whether it has only processes that were sampled, and not traced.
    pub fn is_profile(&self) -> bool {
        !self.processes.is_empty() && self.processes.values().all(|it| it.probes == SAMPLER)
    }

    /// Counts samples of a stack, which is given outermost first. `None` if it is empty.
    pub fn count_samples(&mut self, stack: &[FunctionKey], tally: Tally) -> Option<StackId> {
        let (id, is_cut) = self.samples.count(stack, tally)?;
        if is_cut {
            let reason = "there are too many different stacks";
            self.skip(SkipCode::Limit, "the callers of some samples", reason);
        }
        Some(id)
    }

    pub fn skip(&mut self, code: SkipCode, name: impl Into<String>, reason: impl ToString) {
        self.add_skipped(Skipped::new(code, name, reason));
    }

    pub fn add_skipped(&mut self, mut skipped: Skipped) {
        if self.skipped.len() >= MAX_SKIPPED {
            skipped = Skipped::new(SkipCode::Limit, "more", "this list is full");
        }
        if !self.skipped.contains(&skipped) {
            self.skipped.push(skipped);
        }
    }
}

impl Index<FunctionKey> for Catalog {
    type Output = Function;

    fn index(&self, key: FunctionKey) -> &Function {
        &self.functions[key.index()]
    }
}
