//! The queries and requests that were made for each request, and in each flow outside any.

use rustc_hash::FxHashMap;

use crate::model::{
    catalog::Catalog,
    flow::{Call, Flow, Operation, Stage},
    function::{FunctionKey, Kind},
    time::{Nanos, Time},
};

/// Of the requests whose times are kept, as a stream may make them for ever.
const MAX_SENT: usize = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Query(FunctionKey),
    /// Its method and route.
    Request(String),
}

impl Subject {
    pub fn name<'a>(&'a self, catalog: &'a Catalog) -> &'a str {
        match self {
            Self::Query(key) => &catalog[*key].name,
            Self::Request(route) => route,
        }
    }
}

/// What was asked for, and by which of the application's functions.
pub type Step = (Subject, Option<FunctionKey>);

#[derive(Default)]
pub struct Work {
    /// With their count and their time.
    pub steps: FxHashMap<Step, (u64, Nanos)>,
    /// When each request began and ended.
    pub sent: Vec<(Time, Time, Step)>,
}

impl Work {
    /// Of queries, and of requests.
    pub fn counts(&self) -> [u64; 2] {
        let mut counts = [0u64; 2];
        for ((subject, _), (count, _)) in &self.steps {
            let sum = &mut counts[usize::from(matches!(subject, Subject::Request(_)))];
            *sum = sum.saturating_add(*count);
        }
        counts
    }

    fn add(&mut self, call: &Call, step: Step) {
        if call.http().is_some() && self.sent.len() < MAX_SENT {
            self.sent.push((call.start, call.finish_time(), step.clone()));
        }
        let (count, time) = self.steps.entry(step).or_default();
        *count = count.saturating_add(call.count);
        *time += call.inclusive;
    }
}

#[derive(Default)]
pub struct Gatherer {
    /// By the id of a request that a later part will have.
    pending: FxHashMap<u64, Work>,
}

fn subject_of(call: &Call, catalog: &Catalog) -> Option<Subject> {
    match call.http() {
        // A browser asks for these of its own accord, and not every time.
        Some(http) if http.is_incoming() || http.method == "OPTIONS" || call.is_asset() => None,
        Some(http) => Some(Subject::Request(http.method_and_route())),
        None => catalog[call.function].is_query().then_some(Subject::Query(call.function)),
    }
}

impl Gatherer {
    /// Gives `take` each request that a traced server has finished, and returns the flow's other work.
    pub fn add(
        &mut self,
        flow: &Flow,
        catalog: &Catalog,
        mut take: impl FnMut(&Call, &Operation, &Work),
    ) -> Work {
        let mut outside = Work::default();
        // For each call, the id of the request that it ran for, and its nearest function.
        let mut places: Vec<(Option<u64>, Option<FunctionKey>)> = Vec::new();
        for call in &flow.calls {
            let (request, caller) = call.parent_index().map_or((None, None), |at| {
                let parent = &flow.calls[at];
                match catalog[parent.function].kind {
                    _ if flow.is_served(call) => (Some(parent.id), None),
                    Kind::Js | Kind::Java => (places[at].0, Some(parent.function)),
                    _ => places[at],
                }
            });
            places.push((request, caller));
            if let Some(subject) = subject_of(call, catalog).filter(|_| call.is_counted()) {
                let work = request.map_or(&mut outside, |id| self.pending.entry(id).or_default());
                work.add(call, (subject, caller));
            }
        }
        for call in flow.calls.iter().filter(|call| call.stage != Stage::Pending) {
            let Some(http) = call.http() else { continue };
            let work = self.pending.remove(&call.id).unwrap_or_default();
            if call.is_counted() && (http.is_incoming() || http.link.is_some()) {
                take(call, http, &work);
            }
        }
        outside
    }
}
