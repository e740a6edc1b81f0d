//! The one set of filters, for live output and for every view and export.

use std::ops::RangeInclusive;

use rustc_hash::FxHashSet;
use wildmatch::WildMatch;

use super::profile;
use crate::assemble::Wanted;
use crate::model::{
    catalog::Catalog,
    flow::{Call, Flow, Operation, Stage, Trigger},
    function::Kind,
    recent::Recent,
    samples::{self, ByThread},
    time::Nanos,
    url,
};

#[derive(Clone, Default)]
pub struct Criteria {
    /// Only these functions and what is beneath them.
    pub focus: Vec<WildMatch>,
    /// Neither these nor what is beneath them.
    pub prune: Vec<WildMatch>,
    /// Not these, but their children.
    pub hide: Vec<WildMatch>,
    pub depth: Option<usize>,
    pub shortest: Option<Nanos>,
    pub urls: Vec<WildMatch>,
    pub routes: Vec<WildMatch>,
    pub statuses: Vec<RangeInclusive<u16>>,
    pub requests: Vec<u64>,
    pub slower_than: Option<Nanos>,
    pub flows: Vec<u64>,
    pub triggers: Vec<WildMatch>,
    pub compensate: bool,
    /// Show the profile that the samples make, in place of the calls.
    pub samples: bool,
}

impl Criteria {
    fn picks_requests(&self) -> bool {
        [self.urls.len(), self.routes.len(), self.statuses.len(), self.requests.len()] != [0; 4]
            || self.slower_than.is_some()
    }

    fn picks_flows(&self) -> bool {
        !self.flows.is_empty() || !self.triggers.is_empty()
    }

    #[inline]
    fn picks(&self, call: &Call) -> bool {
        let is_slow = self.slower_than.is_none_or(|limit| call.inclusive > limit);
        is_slow && call.http().is_some_and(|http| self.picks_by_name(call.id, http))
    }

    fn picks_by_name(&self, id: u64, http: &Operation) -> bool {
        let matches = |glob: &WildMatch| {
            [http.target.as_str(), url::path_of(&http.target)].iter().any(|target| {
                glob.matches(target)
                    || http.origin.as_ref().is_some_and(|at| glob.matches(&format!("{at}{target}")))
            })
        };
        let is_route = |glob: &WildMatch| {
            glob.matches(&http.route()) || glob.matches(&http.method_and_route())
        };
        let is_status =
            |range: &RangeInclusive<u16>| http.status.is_some_and(|it| range.contains(&it));
        (self.urls.is_empty() || self.urls.iter().any(matches))
            && (self.routes.is_empty() || self.routes.iter().any(is_route))
            && (self.statuses.is_empty() || self.statuses.iter().any(is_status))
            && (self.requests.is_empty() || self.requests.contains(&id))
    }
}

pub struct Filter {
    criteria: Criteria,
    /// Pending calls that were kept as callers. They must be kept in the part that has them too.
    kept_pending: FxHashSet<u64>,
    /// The flows that `--trigger` has picked, whose later parts have no trigger.
    triggered: Recent<u64, ()>,
    gathered: ByThread,
    /// These tell an empty trace from one that was filtered away.
    pub flows_in: u64,
    pub flows_out: u64,
}

impl Filter {
    pub fn new(criteria: Criteria) -> Self {
        let (kept_pending, triggered, gathered) = Default::default();
        Self { criteria, kept_pending, triggered, gathered, flows_in: 0, flows_out: 0 }
    }

    /// For [`Assembler::build_only`](crate::assemble::Assembler::build_only).
    pub fn wanted(&self) -> Option<Wanted> {
        let criteria = Some(&self.criteria).filter(|it| it.picks_requests())?.clone();
        Some(Box::new(move |call| criteria.picks(call)))
    }

    pub fn compensates(&self) -> bool {
        self.criteria.compensate
    }

    pub fn wants_samples(&self) -> bool {
        self.criteria.samples
    }

    /// Keeps the samples of a flow's calls for [`Self::profile`], if their requests are picked.
    pub fn gather_samples(&mut self, flow: &Flow) {
        if !self.picks_flow(flow) {
            return;
        }
        let mut picked: Vec<bool> =
            flow.calls.iter().map(|call| self.criteria.picks(call)).collect();
        flow.mark_descendants(&mut picked);
        for (call, is_picked) in flow.calls.iter().zip(picked) {
            let is_wanted =
                call.stage == Stage::Final && (is_picked || !self.criteria.picks_requests());
            if let Some(own) = call.samples().filter(|_| is_wanted) {
                samples::merge(self.gathered.entry((call.process, call.tid)).or_default(), own);
            }
        }
    }

    /// After the last flow: the profile, if it was asked for or there is nothing but samples.
    pub fn profile(&mut self, catalog: &mut Catalog) -> Vec<Flow> {
        if !self.criteria.samples && !catalog.is_profile() {
            return Vec::new();
        }
        catalog.samples.is_shown = true;
        let mut threads = std::mem::take(&mut self.gathered);
        let picks_any = self.criteria.picks_requests() || self.criteria.picks_flows();
        for (&thread, loose) in catalog.samples.loose.iter().filter(|_| !picks_any) {
            samples::merge(threads.entry(thread).or_default(), loose);
        }
        // Requests and flows have been picked, and a profile has none.
        let Criteria { urls, routes, statuses, requests, slower_than, flows, triggers, .. } =
            &mut self.criteria;
        (*urls, *routes, *statuses, *requests, *slower_than, *flows, *triggers) =
            Default::default();
        self.flows_in = u64::from(catalog.samples.all.count > 0);
        let flows = profile::flows(&catalog.samples, &threads).into_iter();
        flows.filter_map(|flow| self.apply(flow, catalog)).collect()
    }

    /// Returns `None` if nothing is left.
    pub fn apply(&mut self, mut flow: Flow, catalog: &Catalog) -> Option<Flow> {
        self.thin(&mut flow, catalog).then_some(flow)
    }

    /// Returns whether anything is left. If not, the flow is fit only to be recycled.
    pub fn thin(&mut self, flow: &mut Flow, catalog: &Catalog) -> bool {
        self.flows_in += u64::from(!flow.is_upkeep(catalog));
        if self.criteria.compensate {
            compensate(flow, catalog);
        }
        if !self.picks_flow(flow) || self.picks_nothing_of(flow) {
            return false;
        }
        if self.criteria.picks_requests()
            || self.criteria.shortest.is_some()
            || !catalog.pickers.is_empty()
        {
            self.keep_with_callers(flow, catalog);
        }
        let Criteria { focus, prune, hide, depth, .. } = &self.criteria;
        if !(focus.is_empty() && prune.is_empty() && hide.is_empty()) {
            let matching = |globs| -> Vec<bool> {
                flow.calls.iter().map(|call| is_named(call, globs, catalog)).collect()
            };
            let (mut focused, mut pruned, hidden) =
                (matching(focus), matching(prune), matching(hide));
            flow.mark_descendants(&mut focused);
            flow.mark_descendants(&mut pruned);
            let is_kept =
                |at: usize| (focus.is_empty() || focused[at]) && !pruned[at] && !hidden[at];
            flow.retain(&(0..hidden.len()).map(is_kept).collect::<Vec<_>>());
        }
        if let Some(limit) = *depth {
            let mut depths: Vec<usize> = Vec::with_capacity(flow.calls.len());
            for call in &flow.calls {
                depths.push(call.parent_index().map_or(1, |parent| depths[parent] + 1));
            }
            flow.retain(&depths.iter().map(|&depth| depth <= limit).collect::<Vec<_>>());
        }
        let has_news = flow.calls.iter().any(|call| call.stage != Stage::Delivered);
        self.flows_out += u64::from(has_news);
        has_news
    }

    fn picks_flow(&mut self, flow: &Flow) -> bool {
        let Criteria { flows, triggers: globs, .. } = &self.criteria;
        if !globs.is_empty() {
            let matches = |text: &String| globs.iter().any(|glob| glob.matches(text));
            let is_named = |it: &Trigger| {
                [&it.name, &it.with_element()]
                    .into_iter()
                    .chain(&it.element)
                    .chain(&it.test)
                    .any(matches)
            };
            if flow.calls.iter().filter_map(|call| call.trigger.as_deref()).any(is_named) {
                self.triggered.insert(flow.id, ());
            }
        }
        (flows.is_empty() || flows.contains(&flow.id))
            && (globs.is_empty() || self.triggered.get(&flow.id).is_some())
    }

    /// A quick look, which settles nearly every flow under `--slower-than`.
    fn picks_nothing_of(&self, flow: &Flow) -> bool {
        let is_wanted =
            |call: &Call| self.criteria.picks(call) || self.kept_pending.contains(&call.id);
        self.criteria.picks_requests() && !flow.calls.iter().any(is_wanted)
    }

    /// The filters by which a call is kept for what lies beneath it.
    fn keep_with_callers(&mut self, flow: &mut Flow, catalog: &Catalog) {
        let criteria = &self.criteria;
        let is_picked = |call| {
            (!criteria.picks_requests() || criteria.picks(call))
                && is_picked_by_server(call, catalog)
        };
        let mut wanted: Vec<bool> = flow.calls.iter().map(is_picked).collect();
        flow.mark_descendants(&mut wanted);
        if !catalog.pickers.is_empty() && !criteria.picks_requests() {
            mark_callers_own_work(flow, &mut wanted);
        }
        for (call, wanted) in flow.calls.iter().zip(&mut wanted) {
            *wanted &= criteria.shortest.is_none_or(|shortest| call.inclusive >= shortest);
            *wanted |= call.stage == Stage::Final && self.kept_pending.remove(&call.id);
        }
        let mut keep = wanted.clone();
        flow.mark_callers(&mut keep);
        for (index, call) in flow.calls.iter().enumerate() {
            match call.stage {
                Stage::Pending if keep[index] => _ = self.kept_pending.insert(call.id),
                // Its own part left it out, so nothing may name it as a parent.
                Stage::Delivered => keep[index] = wanted[index],
                _ => {}
            }
        }
        flow.retain(&keep);
    }
}

/// Under `--one-in`, a client records every request, but only those that a server picked count.
fn is_picked_by_server(call: &Call, catalog: &Catalog) -> bool {
    let is_served = || call.http().is_some_and(|http| http.link.is_some());
    catalog.pickers.is_empty() || catalog.pickers.contains(&call.process) || is_served()
}

/// Adds what the callers of the wanted requests did on their own stacks.
fn mark_callers_own_work(flow: &Flow, wanted: &mut [bool]) {
    let mut is_own = wanted.to_vec();
    flow.mark_callers(&mut is_own);
    for (index, call) in flow.calls.iter().enumerate() {
        let is_nested = !call.is_async && call.http().is_none();
        if is_nested && call.parent_index().is_some_and(|parent| is_own[parent]) {
            (is_own[index], wanted[index]) = (true, true);
        }
    }
}

/// A Java name also matches without its package, or without its class.
fn is_named(call: &Call, globs: &[WildMatch], catalog: &Catalog) -> bool {
    if globs.is_empty() {
        return false;
    }
    let function = &catalog[call.function];
    let name = call.name(catalog);
    let dots = name.match_indices('.').filter(|_| function.kind == Kind::Java);
    let mut spellings = dots.map(|(at, _)| &name[at + 1..]).chain([&*name, &function.name]);
    spellings.any(|spelling| globs.iter().any(|glob| glob.matches(spelling)))
}

/// A part of a probe's cost falls within its call, and the rest in the caller.
fn compensate(flow: &mut Flow, catalog: &Catalog) {
    let mut cost_of_callees = vec![Nanos::ZERO; flow.calls.len()];
    for index in (0..flow.calls.len()).rev() {
        let call = &mut flow.calls[index];
        let cost = call.probe_cost(catalog);
        call.exclusive -= cost.within;
        call.inclusive = (call.inclusive - cost.within - cost_of_callees[index]).max(call.wait);
        call.exclusive = call.exclusive.min(call.inclusive - call.wait);
        if let Some(server) = call.operation_mut().and_then(|http| http.server.as_mut()) {
            *server -= cost_of_callees[index];
        }
        if let Some(parent) = call.parent_index().filter(|_| !call.is_async) {
            cost_of_callees[parent] =
                cost_of_callees[parent] + cost_of_callees[index] + cost.whole();
            if flow.calls[parent].operation().is_none() {
                flow.calls[parent].exclusive -= cost.in_caller;
            }
        }
    }
}
