//! The causes of slowness that a trace shows. The same cause in many flows is one finding.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    routes::entry_of,
    work::{Gatherer, Step, Subject, Work},
};
use crate::model::{catalog::Catalog, flow::Flow, time::Nanos};

const REPEATED_QUERIES: u64 = 10;
const REPEATED_REQUESTS: u64 = 5;
const SERIAL_REQUESTS: usize = 3;
/// Less is not worth a change.
const NOTICEABLE: Nanos = Nanos::millis(50);
const MAX_PER_ROUTE: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    RepeatedQuery,
    RepeatedRequest,
    SerialRequests,
    SlowQuery,
}

#[derive(Default)]
pub struct Evidence {
    /// The requests that had it. Outside a route, the flows.
    pub flows: u64,
    /// Of the queries or requests in all of those.
    pub count: u64,
    pub time: Nanos,
    /// What they would take if each flow's were sent at once.
    pub at_once: Nanos,
    /// The time of the requests that had it.
    pub whole: Nanos,
    /// The time and the id of the flow in which it took longest.
    pub example: (Nanos, u64),
}

#[derive(Default)]
pub struct Scope {
    pub requests: u64,
    pub found: FxHashMap<(Cause, Step), Evidence>,
}

#[derive(Default)]
pub struct Findings {
    /// By method and route.
    pub routes: BTreeMap<String, Scope>,
    /// What a page, a client or a job did.
    pub outside: Scope,
    gatherer: Gatherer,
}

impl Scope {
    /// Timed causes must show in most requests, as the first after an attach are slow for its sake.
    pub fn is_lasting(&self, cause: Cause, evidence: &Evidence) -> bool {
        let is_timed = matches!(cause, Cause::SlowQuery | Cause::SerialRequests);
        !is_timed || evidence.flows * 2 > self.requests
    }

    fn add(&mut self, work: &Work, whole: Nanos, flow: u64) {
        let mut note = |cause, step: &Step, count: u64, time, at_once| {
            let key = (cause, step.clone());
            if self.found.len() < MAX_PER_ROUTE || self.found.contains_key(&key) {
                let evidence = self.found.entry(key).or_default();
                evidence.flows += 1;
                evidence.count = evidence.count.saturating_add(count);
                evidence.time += time;
                evidence.at_once += at_once;
                evidence.whole += whole;
                evidence.example = evidence.example.max((time, flow));
            }
        };
        for (step, &(count, time)) in &work.steps {
            let is_slow = time >= NOTICEABLE.times(count) && time >= whole.share(1, 3);
            let cause = match step.0 {
                Subject::Query(_) if count >= REPEATED_QUERIES => Cause::RepeatedQuery,
                Subject::Query(_) if is_slow => Cause::SlowQuery,
                Subject::Request(_) if count >= REPEATED_REQUESTS => Cause::RepeatedRequest,
                _ => continue,
            };
            note(cause, step, count, time, time);
        }

        // What no function asked for, such as a page, none could ask for sooner.
        let is_single = |step: &Step| step.1.is_some() && work.steps[step].0 < REPEATED_REQUESTS;
        let mut sent = Vec::from_iter(work.sent.iter().filter(|it| is_single(&it.2)));
        sent.sort_by_key(|it| it.0);
        let runs = sent.chunk_by(|earlier, later| earlier.1 <= later.0);
        if let Some(run) = runs.max_by_key(|it| it.len()).filter(|it| it.len() >= SERIAL_REQUESTS) {
            let times = || run.iter().map(|it| it.1 - it.0);
            let (time, longest): (Nanos, _) = (times().sum(), times().max().unwrap_or_default());
            if time - longest >= NOTICEABLE {
                note(Cause::SerialRequests, &run[0].2, run.len() as u64, time, longest);
            }
        }
    }
}

impl Findings {
    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        let outside = self.gatherer.add(flow, catalog, |call, http, work| {
            let scope = entry_of(&mut self.routes, http.method_and_route());
            scope.requests += 1;
            scope.add(work, http.server.unwrap_or(call.inclusive), flow.id);
        });
        // A flow that never ends is a loop, whose business it is to repeat itself.
        if !flow.is_part {
            self.outside.add(&outside, Nanos::ZERO, flow.id);
        }
    }
}
