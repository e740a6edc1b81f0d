//! What was done for each request, and in each flow outside any: its queries and requests, and for
//! findings also its waits, its functions' time, its long tasks and its exception.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tasks::{self, Task};
use crate::model::{
    catalog::Catalog,
    event::{End, Role},
    flow::{Call, Exception, Flow, Operation, Stage},
    function::{FunctionKey, Kind, Wait},
    time::{Nanos, Time},
};

/// Of the requests whose times are kept, as a stream may make them for ever.
const MAX_SENT: usize = 1000;
/// No function's time is worth a finding in a flow whose calls are all shorter.
const SHORTEST_TIMED: Nanos = Nanos::millis(10);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Query(FunctionKey),
    /// Its method and route.
    Request(String),
    Wait(FunctionKey),
    /// Its own code, and the untraced code that it calls.
    Function(FunctionKey),
    Exception(Arc<Exception>),
    /// How a request ended that failed with no known exception.
    Failure(String),
}

impl Subject {
    pub fn name<'a>(&'a self, catalog: &'a Catalog) -> &'a str {
        match self {
            Self::Query(key) | Self::Function(key) => &catalog[*key].name,
            Self::Wait(key) => catalog[*key].signature.as_deref().unwrap_or_default(),
            Self::Request(words) | Self::Failure(words) => words,
            Self::Exception(exception) => &exception.name,
        }
    }

    pub fn key(&self) -> Option<FunctionKey> {
        match *self {
            Self::Query(key) | Self::Function(key) | Self::Wait(key) => Some(key),
            _ => None,
        }
    }
}

/// What took time, and beneath which of the application's functions, if that tells one from another.
pub type Step = (Subject, Option<FunctionKey>);

#[derive(Clone, Default)]
pub struct Sum {
    pub count: u64,
    pub time: Nanos,
    /// The rest are of the longest call.
    longest: Nanos,
    pub function: Option<FunctionKey>,
    pub caller: Option<FunctionKey>,
    pub holder: Option<String>,
    pub is_linked: bool,
}

impl Sum {
    pub fn of(
        count: u64,
        time: Nanos,
        function: Option<FunctionKey>,
        caller: Option<FunctionKey>,
    ) -> Self {
        Self { count, time, function, caller, ..Self::default() }
    }
}

/// The exception that left a call last, where it was first seen.
pub struct Thrown {
    pub exception: Option<Arc<Exception>>,
    pub function: Option<FunctionKey>,
    call: u64,
    until: Time,
}

#[derive(Default)]
pub struct Work {
    pub steps: FxHashMap<Step, Sum>,
    /// When each request began and ended.
    pub sent: Vec<(Time, Time, Step)>,
    pub tasks: Vec<Task>,
    pub thrown: Option<Thrown>,
}

impl Work {
    /// Of queries, and of requests.
    pub fn counts(&self) -> [u64; 2] {
        let mut counts = [0u64; 2];
        for ((subject, _), sum) in &self.steps {
            let count = &mut counts[usize::from(matches!(subject, Subject::Request(_)))];
            *count = count.saturating_add(sum.count);
        }
        counts
    }

    fn add(&mut self, call: &Call, step: Step, time: Nanos, caller: Option<FunctionKey>) {
        if call.http().is_some() && self.sent.len() < MAX_SENT {
            self.sent.push((call.start, call.finish_time(), step.clone()));
        }
        let sum = self.steps.entry(step).or_default();
        sum.count = sum.count.saturating_add(call.count);
        sum.time += time;
        if time >= sum.longest {
            (sum.longest, sum.function, sum.caller) = (time, Some(call.function), caller);
            sum.holder = call.holder().map(str::to_owned).or(sum.holder.take());
            sum.is_linked = call.http().is_some_and(|http| http.link.is_some());
        }
    }

    /// Callers come before what they called, so this follows an exception to where it came from.
    fn threw(&mut self, call: &Call, parent: Option<u64>, function: Option<FunctionKey>) {
        let exception = call.exception().cloned();
        let mut next = Thrown { exception, function, call: call.id, until: call.finish_time() };
        if let Some(known) = self.thrown.as_ref().filter(|known| known.until >= next.until) {
            let differs =
                known.exception.iter().zip(&next.exception).any(|(a, b)| a.name != b.name);
            if parent != Some(known.call) || differs {
                return;
            }
            (next.exception, next.until) =
                (next.exception.or(known.exception.clone()), known.until);
        }
        self.thrown = Some(next);
    }
}

/// Where a call is.
#[derive(Clone, Copy, Default)]
struct Place {
    /// The id of the request that it ran for.
    request: Option<u64>,
    /// The nearest function of the application, and the one that called that.
    caller: Option<FunctionKey>,
    outer: Option<FunctionKey>,
    /// Its time is that of a query or a wait above it.
    is_covered: bool,
}

#[derive(Default)]
pub struct Gatherer {
    /// Whether more than queries and requests is wanted.
    finds_causes: bool,
    /// By the id of a request that a later part will have.
    pending: FxHashMap<u64, Work>,
    places: Vec<Place>,
}

fn asked_by(call: &Call, catalog: &Catalog) -> Option<Subject> {
    match call.http() {
        // A browser asks for these of its own accord, and not every time.
        Some(http) if http.is_incoming() || http.method == "OPTIONS" || call.is_asset() => None,
        Some(http) => Some(Subject::Request(http.method_and_route())),
        None => catalog[call.function].is_query().then_some(Subject::Query(call.function)),
    }
}

/// A Java thread that has handed work off may only be waiting for it.
fn own_time(call: &Call, flow: &Flow, catalog: &Catalog) -> Nanos {
    if call.exclusive < SHORTEST_TIMED || catalog.role_of(call.process) != Role::Java {
        return call.exclusive;
    }
    let is_handed_off = |other: &&Call| {
        let giver = other.parent_index().filter(|_| other.is_async).map(|at| &flow.calls[at]);
        giver.is_some_and(|it| (it.process, it.tid) == (call.process, call.tid))
            && (other.tid != call.tid || other.operation().is_some())
    };
    let overlap = |it: &Call| it.finish_time().min(call.finish_time()) - it.start.max(call.start);
    call.exclusive - flow.calls.iter().filter(is_handed_off).map(overlap).sum()
}

impl Gatherer {
    pub fn of_causes() -> Self {
        Self { finds_causes: true, ..Self::default() }
    }

    fn place_of(&self, call: &Call, flow: &Flow, catalog: &Catalog) -> Place {
        let Some(at) = call.parent_index() else { return Place::default() };
        let (parent, above) = (&flow.calls[at], self.places[at]);
        match catalog[parent.function].kind {
            Kind::Http if flow.is_served(call) => {
                Place { request: Some(parent.id), ..Place::default() }
            }
            Kind::Js | Kind::Java => {
                Place { caller: Some(parent.function), outer: above.caller, ..above }
            }
            Kind::Sql | Kind::Db | Kind::Wait => Place { is_covered: !call.is_async, ..above },
            _ => above,
        }
    }

    /// Gives `take` each request that a traced server has finished, and returns the flow's other work.
    pub fn add(
        &mut self,
        flow: &Flow,
        catalog: &Catalog,
        mut take: impl FnMut(&Call, &Operation, &Work),
    ) -> Work {
        let mut outside = Work::default();
        let is_timed =
            self.finds_causes && flow.calls.iter().any(|it| it.inclusive >= SHORTEST_TIMED);
        self.places.clear();
        for call in &flow.calls {
            let place = self.place_of(call, flow, catalog);
            self.places.push(place);
            if !call.is_counted() {
                continue;
            }
            let step = match asked_by(call, catalog) {
                Some(subject) => Some(((subject, place.caller), call.inclusive)),
                None if is_timed => timed_step(call, place, flow, catalog),
                None => None,
            };
            let has_thrown = self.finds_causes && call.end == End::Throw && !call.muted;
            if step.is_none() && !has_thrown {
                continue;
            }
            let work = place.request.map_or(&mut outside, |id| self.pending.entry(id).or_default());
            step.into_iter().for_each(|(step, time)| work.add(call, step, time, place.caller));
            if has_thrown {
                let is_own = matches!(catalog[call.function].kind, Kind::Js | Kind::Java);
                let parent = call.parent_index().map(|at| flow.calls[at].id);
                work.threw(call, parent, is_own.then_some(call.function).or(place.caller));
            }
        }
        for task in if is_timed { tasks::long(flow, catalog) } else { Vec::new() } {
            let call = &flow.calls[task.call];
            let request = call.http().map(|_| call.id).or(self.places[task.call].request);
            request.map_or(&mut outside, |id| self.pending.entry(id).or_default()).tasks.push(task);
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

fn timed_step(call: &Call, place: Place, flow: &Flow, catalog: &Catalog) -> Option<(Step, Nanos)> {
    let function = &catalog[call.function];
    let own = |key, caller| Some(((Subject::Function(key), caller), own_time(call, flow, catalog)));
    match function.kind {
        // These befall whichever function is running.
        _ if matches!(function.as_wait(), Some(Wait::Gc | Wait::Queue)) => {
            Some(((Subject::Wait(call.function), None), call.inclusive))
        }
        _ if place.is_covered => None,
        Kind::Wait => Some(((Subject::Wait(call.function), place.caller), call.inclusive)),
        Kind::Js | Kind::Java | Kind::Lib => own(call.function, place.caller),
        Kind::Native | Kind::Syscall => own(place.caller?, place.outer),
        _ => None,
    }
}
