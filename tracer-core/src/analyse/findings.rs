//! The causes of slowness and failure that a trace shows. The same cause in many flows is one finding.
//!
//! The first requests of a route are slow for the attach's sake, or because its code is cold. So
//! what only they show must be large, and what later ones lack does not count.

use std::{collections::BTreeMap, ops::Range};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    routes::entry_of,
    totals::Times,
    work::{Gatherer, Step, Subject, Sum, Work},
};
use crate::model::{
    catalog::Catalog,
    event::Role,
    flow::{Call, Exception, Flow},
    function::{FunctionKey, Wait},
    time::{Nanos, Time},
};

const REPEATED_QUERIES: u64 = 10;
const REPEATED_REQUESTS: u64 = 5;
const SERIAL_REQUESTS: usize = 3;
/// Less is not worth a change: of a query or a function, of a wait, and of requests.
pub const NOTICEABLE: Nanos = Nanos::millis(20);
const NOTICEABLE_WAIT: Nanos = Nanos::millis(10);
const NOTICEABLE_SAVING: Nanos = Nanos::millis(50);
/// More than a warm-up adds: to what waits, and to code.
const LARGE: Nanos = Nanos::millis(100);
const LARGE_FOR_CODE: Nanos = Nanos::millis(500);
/// What most requests lack must come back so often, and take so many times the median.
const TAIL: u64 = 3;
const MAX_PER_ROUTE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Exception,
    RepeatedQuery,
    RepeatedRequest,
    SerialRequests,
    SlowQuery,
    SlowRequest,
    LongTask,
    HotFunction,
    PoolWait,
    LockWait,
    GcPause,
    Queueing,
    Sleep,
    Tail,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Of requests. Outside a route, of flows.
    pub flows: u64,
    pub time: Nanos,
}

/// All, and those that began after the route's first request had ended.
#[derive(Clone, Copy, Default)]
pub struct Tallies {
    pub all: Tally,
    warm: Tally,
}

impl Tallies {
    fn add(&mut self, time: Nanos, is_warm: bool) {
        for tally in [&mut self.all].into_iter().chain(is_warm.then_some(&mut self.warm)) {
            tally.flows += 1;
            tally.time += time;
        }
    }
}

/// Where a cause took longest.
#[derive(Clone, Default)]
pub struct Example {
    pub flow: u64,
    pub request: Option<u64>,
    pub sum: Sum,
}

#[derive(Default)]
pub struct Evidence {
    pub seen: Tallies,
    /// Of the calls in all of those.
    pub count: u64,
    /// What requests would take if each flow's were sent at once.
    pub at_once: Nanos,
    /// The requests that had it, with their whole times.
    pub whole: Tallies,
    pub example: Example,
    /// How many requests the route had had at the last of them.
    last: u64,
    /// The warm ones that did not overlap, as one stall holds up all that run then.
    recurrences: u64,
    recurred_until: Time,
    /// One slow click may be all that is recorded, and a page has no warm-up but its load.
    is_in_page: bool,
}

#[derive(Default)]
pub struct Scope {
    pub requests: Tallies,
    pub times: Times,
    pub found: FxHashMap<(Cause, Step), Evidence>,
    first_end: Option<Time>,
}

pub struct Findings {
    /// By method and route.
    pub routes: BTreeMap<String, Scope>,
    /// What a page, a client or a job did.
    pub outside: Scope,
    gatherer: Gatherer,
}

/// One request, or one flow's work outside any.
#[derive(Default)]
struct Occasion {
    flow: u64,
    request: Option<u64>,
    whole: Nanos,
    span: Range<Time>,
    is_warm: bool,
    is_in_page: bool,
}

fn cause_of(subject: &Subject, sum: &Sum, whole: Nanos, catalog: &Catalog) -> Option<Cause> {
    let is_much = sum.time >= NOTICEABLE && sum.time >= whole.share(1, 3);
    let is_felt = sum.time >= NOTICEABLE_WAIT && sum.time >= whole.share(1, 5);
    Some(match subject {
        Subject::Query(_) if sum.count >= REPEATED_QUERIES => Cause::RepeatedQuery,
        Subject::Query(_) if is_much && sum.time >= NOTICEABLE.times(sum.count) => Cause::SlowQuery,
        Subject::Request(_) if sum.count >= REPEATED_REQUESTS => Cause::RepeatedRequest,
        Subject::Request(_) if is_much && sum.time >= LARGE => Cause::SlowRequest,
        Subject::Function(_) if is_much => Cause::HotFunction,
        Subject::Wait(key) => match catalog[*key].as_wait().filter(|_| is_felt)? {
            Wait::Lock => Cause::LockWait,
            Wait::Pool => Cause::PoolWait,
            Wait::Gc => Cause::GcPause,
            Wait::Sleep => Cause::Sleep,
            Wait::Queue => Cause::Queueing,
        },
        _ => return None,
    })
}

impl Scope {
    /// What it is to be reported as, if it is.
    pub fn verdict(&self, cause: Cause, it: &Evidence) -> Option<Cause> {
        use Cause::*;
        let (Tallies { all, warm }, has_warm) = (it.seen, self.requests.warm.flows > 0);
        let (own, of) =
            if has_warm { (warm, self.requests.warm) } else { (all, self.requests.all) };
        let large = if matches!(cause, HotFunction | LongTask) { LARGE_FOR_CODE } else { LARGE };
        let enough = if cause == SlowQuery { 1 } else { 2 };
        let is_sure = warm.flows >= enough || it.is_in_page || all.time >= large.times(all.flows);
        let goes_on = it.recurrences >= TAIL && 2 * it.last > self.requests.all.flows;
        let is_usual = 2 * own.flows > of.flows;
        let is_found = match cause {
            Exception | RepeatedQuery | RepeatedRequest => true,
            // A traced server has findings of its own.
            SlowRequest if it.example.sum.is_linked => false,
            PoolWait | LockWait | GcPause | Queueing => {
                let is_no_accident = it.recurrences > 1 || own.time >= LARGE.times(own.flows);
                let is_common = is_usual || (own.flows >= TAIL && is_no_accident);
                is_sure && is_common && own.time >= of.time.share(1, 8)
            }
            LongTask => is_sure && (is_usual || goes_on),
            Sleep => is_usual,
            _ => is_sure && is_usual,
        };
        let median = self.times.percentile(50).unwrap_or_default();
        let is_tail = goes_on
            && has_warm
            && !is_usual
            && it.whole.warm.time >= median.times(TAIL * warm.flows);
        if is_found { Some(cause) } else { is_tail.then_some(Tail) }
    }

    /// Whether it was slow, and has had no request after its first.
    pub fn is_cold(&self) -> bool {
        let Tallies { all, warm } = self.requests;
        warm.flows == 0 && all.flows > 0 && all.time >= NOTICEABLE.times(3 * all.flows)
    }

    fn note(&mut self, key: (Cause, Step), sum: &Sum, at_once: Nanos, on: &Occasion) {
        if self.found.len() >= MAX_PER_ROUTE && !self.found.contains_key(&key) {
            let least = self.found.iter().min_by_key(|(_, it)| it.seen.all.time);
            least.map(|(key, _)| key.clone()).and_then(|key| self.found.remove(&key));
        }
        let it = self.found.entry(key).or_default();
        // An example of the warm-up would mislead.
        let is_first_warm = on.is_warm && it.seen.warm.flows == 0;
        let may_serve = on.is_warm || it.seen.warm.flows == 0;
        if is_first_warm || (may_serve && sum.time >= it.example.sum.time) {
            it.example = Example { flow: on.flow, request: on.request, sum: sum.clone() };
        }
        it.seen.add(sum.time, on.is_warm);
        it.count = it.count.saturating_add(sum.count);
        it.at_once += at_once;
        it.whole.add(on.whole, on.is_warm);
        if on.is_warm && on.span.start >= it.recurred_until {
            it.recurrences += 1;
            it.recurred_until = on.span.end;
        }
        it.is_in_page |= on.is_in_page;
        it.last = self.requests.all.flows;
    }

    fn add(&mut self, work: &Work, on: &Occasion, catalog: &Catalog) {
        let is_in_task = |key| work.tasks.iter().any(|task| Some(task.function) == key);
        for (step, sum) in &work.steps {
            let cause = cause_of(&step.0, sum, on.whole, catalog).filter(|cause| match cause {
                Cause::RepeatedQuery | Cause::RepeatedRequest | Cause::SlowQuery => true,
                // It is a job's business to wait and to compute.
                _ => on.request.is_some(),
            });
            let is_long_task = cause == Some(Cause::HotFunction) && is_in_task(step.0.key());
            if let Some(cause) = cause.filter(|_| !is_long_task) {
                self.note((cause, step.clone()), sum, sum.time, on);
            }
        }
        let mut tasks = FxHashMap::<FunctionKey, Sum>::default();
        for task in &work.tasks {
            let sum = tasks.entry(task.function).or_default();
            *sum = Sum::of(sum.count + 1, sum.time + task.time, Some(task.function), None);
        }
        for (key, sum) in tasks {
            let callers = work.steps.iter().filter(|(step, _)| step.0 == Subject::Function(key));
            let caller = callers.max_by_key(|(_, sum)| sum.time).and_then(|(step, _)| step.1);
            self.note((Cause::LongTask, (Subject::Function(key), caller)), &sum, sum.time, on);
        }
        self.add_serial(work, on);
    }

    fn add_serial(&mut self, work: &Work, on: &Occasion) {
        // What no function asked for, such as a page, none could ask for sooner.
        let is_single =
            |step: &Step| step.1.is_some() && work.steps[step].count < REPEATED_REQUESTS;
        let mut sent = Vec::from_iter(work.sent.iter().filter(|it| is_single(&it.2)));
        sent.sort_by_key(|it| it.0);
        // A caller goes on at a reply's head, a moment before its end.
        let runs = sent.chunk_by(|one, next| one.1 <= next.0 + (one.1 - one.0).share(1, 4));
        if let Some(run) = runs.max_by_key(|it| it.len()).filter(|it| it.len() >= SERIAL_REQUESTS) {
            let times = || run.iter().map(|it| it.1 - it.0);
            let (time, longest): (Nanos, _) = (times().sum(), times().max().unwrap_or_default());
            let step = &run[0].2;
            if time - longest >= NOTICEABLE_SAVING {
                let sum = Sum::of(run.len() as u64, time, work.steps[step].function, step.1);
                self.note((Cause::SerialRequests, step.clone()), &sum, longest, on);
            }
        }
    }

    fn add_failure(&mut self, request: &Call, work: &Work, on: &Occasion) {
        let (own, thrown) = (request.exception(), work.thrown.as_ref());
        let last = thrown.and_then(|it| it.exception.as_ref());
        let is_same = own.zip(last).is_none_or(|(own, last)| own.name == last.name);
        let function = thrown.and_then(|it| it.function).filter(|_| is_same);
        let subject = match last.filter(|_| is_same).or(own) {
            Some(it) => Subject::Exception(Exception { message: None, ..(**it).clone() }.into()),
            None => {
                let status = request.http().and_then(|http| http.status);
                Subject::Failure(status.map_or("no reply".into(), |it| format!("status {it}")))
            }
        };
        let sum = Sum::of(1, on.whole, function, function);
        self.note((Cause::Exception, (subject, function)), &sum, on.whole, on);
    }
}

impl Default for Findings {
    fn default() -> Self {
        let (routes, outside) = Default::default();
        Self { routes, outside, gatherer: Gatherer::of_causes() }
    }
}

impl Findings {
    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        let outside = self.gatherer.add(flow, catalog, |call, http, work| {
            let scope = entry_of(&mut self.routes, http.method_and_route());
            let is_warm = call.start >= *scope.first_end.get_or_insert(call.finish_time());
            let whole = http.server.unwrap_or(call.inclusive);
            let on = Occasion {
                flow: flow.id,
                request: Some(call.id),
                whole,
                span: call.start..call.finish_time(),
                is_warm,
                is_in_page: false,
            };
            scope.requests.add(whole, is_warm);
            scope.times.add(whole);
            scope.add(work, &on, catalog);
            if call.is_error() {
                scope.add_failure(call, work, &on);
            }
        });
        // A flow that never ends is a loop, whose business it is to repeat itself.
        if !flow.is_part && outside.steps.len() + outside.tasks.len() > 0 {
            let is_in_page = catalog.role_of(flow.calls[0].process) == Role::Browser;
            let on = Occasion { flow: flow.id, is_warm: true, is_in_page, ..Occasion::default() };
            self.outside.add(&outside, &on, catalog);
        }
    }

    /// Before these keys are given to other functions.
    pub fn forget(&mut self, gone: &[FunctionKey]) {
        let gone = rustc_hash::FxHashSet::from_iter(gone);
        for scope in self.routes.values_mut().chain([&mut self.outside]) {
            scope.found.retain(|(_, (subject, caller)), it| {
                let keys = [subject.key(), *caller, it.example.sum.function, it.example.sum.caller];
                !keys.iter().flatten().any(|key| gone.contains(key))
            });
        }
    }
}
