//! The sums of each method and route.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    split::{self, Split},
    totals::Times,
    work::{Gatherer, Subject, Sum},
};
use crate::model::{catalog::Catalog, flow::Flow, time::Nanos};

/// Paths with names in them are endless.
const MAX_ROUTES: usize = 5000;
const OTHERS: &str = "(other routes)";

/// How many requests had each count of something.
#[derive(Default)]
pub struct Counts(BTreeMap<u64, u64>);

impl Counts {
    pub fn requests(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn mean(&self) -> Option<f64> {
        let sum: f64 = self.0.iter().map(|(&count, &times)| count as f64 * times as f64).sum();
        (!self.0.is_empty()).then(|| sum / self.requests() as f64)
    }

    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.requests() * percent).div_ceil(100), 0);
        let reaches = |&(_, times): &(&u64, &u64)| {
            seen += times;
            seen >= rank
        };
        self.0.iter().find(reaches).map(|(&count, _)| count)
    }
}

#[derive(Default)]
pub struct Route {
    pub requests: u64,
    /// Those with a status of 500 or more, or that failed without one.
    pub errors: u64,
    pub total: Nanos,
    pub times: Times,
    pub split: Split,
    /// Of the queries and of the requests that were made for each. Only a traced server tells them.
    pub made: [Counts; 2],
    pub subjects: FxHashMap<Subject, u64>,
}

#[derive(Default)]
pub struct Routes {
    /// By method and route.
    pub all: BTreeMap<String, Route>,
    gatherer: Gatherer,
}

/// The entry for a name, or the one for all further names.
pub(super) fn entry_of<T: Default>(all: &mut BTreeMap<String, T>, name: String) -> &mut T {
    let has_room = all.len() < MAX_ROUTES || all.contains_key(&name);
    all.entry(if has_room { name } else { OTHERS.into() }).or_default()
}

impl Routes {
    pub fn add(&mut self, flow: &Flow, catalog: &Catalog) {
        for split::Request { call, http, split, .. } in split::of_requests(flow, catalog) {
            let route = entry_of(&mut self.all, http.method_and_route());
            route.requests += 1;
            route.errors += u64::from(call.is_error());
            route.total += call.inclusive;
            route.times.add(call.inclusive);
            route.split += split;
        }
        self.gatherer.add(flow, catalog, |_, http, work| {
            let route = entry_of(&mut self.all, http.method_and_route());
            for (counts, count) in route.made.iter_mut().zip(work.counts()) {
                *counts.0.entry(count).or_default() += 1;
            }
            for ((subject, _), Sum { count, .. }) in &work.steps {
                if route.subjects.len() < MAX_ROUTES || route.subjects.contains_key(subject) {
                    let sum = route.subjects.entry(subject.clone()).or_default();
                    *sum = sum.saturating_add(*count);
                }
            }
        });
    }
}
