//! Lays calls out on lanes, on each of which they nest strictly, as timeline viewers require.
//!
//! Calls of one thread overlap where they suspend, and requests do all the time. So a call lies
//! within its parent only if it fits there, and otherwise takes the first lane of its group that
//! is free for as long as it lasts. No call's times are changed.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::model::{
    catalog::Catalog,
    event::ProcessId,
    flow::{Call, Flow, Stage},
    function::Kind,
    time::Time,
};

/// How many of a group's lanes are searched for a gap. The others take calls only at their ends.
const SEARCHED_LANES: usize = 32;
/// How many gaps of a lane are remembered. Flows come in about the order of their ends.
const REMEMBERED_GAPS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Thread(u32),
    Requests,
    Measures,
    /// Muted calls, which have a length but no place in time.
    Estimates,
}

pub struct Lane {
    pub process: ProcessId,
    pub name: String,
    /// The end of each stretch in which it is taken, by its start.
    taken: BTreeMap<Time, Time>,
}

impl Lane {
    fn is_free(&self, start: Time, end: Time) -> bool {
        let before = self.taken.range(..end.max(Time(start.0.saturating_add(1)))).next_back();
        before.is_none_or(|(&from, &until)| until <= start && from != start)
    }

    fn take(&mut self, start: Time, end: Time) {
        self.taken.insert(start, end);
        if self.taken.len() > REMEMBERED_GAPS
            && let Some(((from, _), (_, until))) =
                self.taken.pop_first().zip(self.taken.pop_first())
        {
            self.taken.insert(from, until);
        }
    }
}

#[derive(Default)]
struct Group {
    searched: Vec<usize>,
    /// By when each is free for good.
    others: BTreeSet<(Time, usize)>,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// Into [`Lanes::lanes`].
    pub lane: usize,
    /// Whether it lies within its parent, on the same lane.
    pub is_nested: bool,
}

#[derive(Default)]
pub struct Lanes {
    pub lanes: Vec<Lane>,
    groups: FxHashMap<(ProcessId, Purpose), Group>,
}

fn purpose(call: &Call, catalog: &Catalog) -> Purpose {
    match call.operation() {
        Some(operation) if !operation.is_incoming() && (call.is_async || call.parent.is_none()) => {
            Purpose::Requests
        }
        _ if call.muted => Purpose::Estimates,
        _ if catalog[call.function].kind == Kind::Measure => Purpose::Measures,
        _ => Purpose::Thread(call.tid),
    }
}

impl Lanes {
    /// A place for each call but those that another part of the flow has.
    pub fn place(&mut self, flow: &Flow, catalog: &Catalog) -> Vec<Option<Place>> {
        let mut places: Vec<Option<Place>> = Vec::with_capacity(flow.calls.len());
        let group = |call: &Call| (call.process, purpose(call, catalog));
        // For each call, from when there is room for another child.
        let mut room: Vec<Time> = flow.calls.iter().map(|call| call.start).collect();
        for call in &flow.calls {
            let within = call.parent_index().and_then(|parent| {
                let (caller, place) = (&flow.calls[parent], places[parent]?);
                let fits = room[parent] <= call.start && call.finish_time() <= caller.finish_time();
                (fits && !call.is_async && group(caller) == group(call)).then_some((parent, place))
            });
            places.push((call.stage == Stage::Final).then(|| match within {
                Some((parent, Place { lane, .. })) => {
                    room[parent] = call.finish_time();
                    Place { lane, is_nested: true }
                }
                None => Place { lane: self.free_lane(group(call), call), is_nested: false },
            }));
        }
        places
    }

    fn free_lane(&mut self, (process, purpose): (ProcessId, Purpose), call: &Call) -> usize {
        let (start, end) = (call.start, call.finish_time());
        let group = self.groups.entry((process, purpose)).or_default();
        let searched = group.searched.iter().find(|&&lane| self.lanes[lane].is_free(start, end));
        if let Some(&lane) = searched {
            self.lanes[lane].take(start, end);
            return lane;
        }
        if let Some(&(until, lane)) = group.others.first().filter(|(until, _)| *until < start) {
            group.others.remove(&(until, lane));
            group.others.insert((end, lane));
            return lane;
        }
        let mut name = match purpose {
            Purpose::Thread(tid) => format!("thread {tid}"),
            Purpose::Requests => "requests".into(),
            Purpose::Measures => "measures".into(),
            Purpose::Estimates => "muted calls".into(),
        };
        let earlier = group.searched.len() + group.others.len();
        name.extend((earlier > 0).then(|| format!(" ({})", earlier + 1)));
        let lane = self.lanes.len();
        self.lanes.push(Lane { process, name, taken: BTreeMap::from([(start, end)]) });
        match earlier < SEARCHED_LANES {
            true => group.searched.push(lane),
            false => _ = group.others.insert((end, lane)),
        }
        lane
    }
}

/// A number for a process that no other has, which is its pid unless another host has that too.
pub fn distinct_pid(id: ProcessId, catalog: &Catalog) -> u32 {
    const BEYOND_PIDS: u32 = 1 << 22;
    let pid = catalog.processes.get(&id).map(|process| process.pid);
    let is_taken = catalog.processes.range(..id).any(|(_, other)| Some(other.pid) == pid);
    pid.filter(|_| !is_taken).map_or(BEYOND_PIDS.saturating_add(id.0), |pid| pid.0)
}

pub fn process_name(id: ProcessId, catalog: &Catalog) -> String {
    let known = catalog.processes.get(&id);
    known.map_or("unknown".into(), |process| format!("{} on {}", process.name, process.host))
}
