//! Stack samples, summed by stack, and the profile that they make.
//!
//! A profile is given to views as flows, one for each thread, in which every call path is one
//! call. Its `count` is the samples that ended there, and its times are those of the samples.

use std::{cmp::Reverse, collections::BTreeMap, ops::AddAssign};

use rustc_hash::FxHashMap;

use crate::{
    catalog::{Catalog, FunctionKey},
    event::{End, ProcessId},
    flow::{Call, Flow},
    time::{Nanos, Time},
};

/// These stand at the root of a stack whose outer frames are unknown.
pub const NOT_WALKED: &str = "(stack not walked)";
pub const TOO_DEEP: &str = "(stack too deep)";

/// The `probes` of a process that is sampled, and not traced.
pub const SAMPLER: &str = "sampler";

/// Beyond this many frames, a new stack keeps only its innermost.
const MAX_FRAMES: usize = 2_000_000;

/// A stack, by its innermost frame. It is larger than its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    /// The time on a CPU that they stand for.
    pub time: Nanos,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.time += other.time;
    }
}

pub type ByStack = BTreeMap<StackId, Tally>;
/// By process and tid.
pub type ByThread = BTreeMap<(ProcessId, u32), ByStack>;

pub fn merge(into: &mut ByStack, samples: &ByStack) {
    samples.iter().for_each(|(&stack, &tally)| *into.entry(stack).or_default() += tally);
}

#[derive(Default)]
pub struct Samples {
    frames: Vec<(Option<StackId>, FunctionKey)>,
    known: FxHashMap<(Option<StackId>, FunctionKey), StackId>,
    /// Those that fell in no traced call. The others are their calls'.
    pub loose: ByThread,
    pub all: Tally,
    /// Whether the flows that views get are a profile's, and not calls.
    pub is_shown: bool,
}

impl Catalog {
    /// Whether it has only processes that were sampled, and not traced.
    pub fn is_profile(&self) -> bool {
        !self.processes.is_empty() && self.processes.values().all(|it| it.probes == SAMPLER)
    }

    /// Counts samples of a stack, which is given outermost first. `None` if it is empty.
    pub fn count_samples(&mut self, stack: &[FunctionKey], tally: Tally) -> Option<StackId> {
        let is_full = self.samples.frames.len() >= MAX_FRAMES;
        let Samples { frames, known, all, .. } = &mut self.samples;
        let is_known =
            |above, &function: &FunctionKey| known.get(&(above, function)).map(|&id| Some(id));
        let is_cut = is_full && stack.iter().try_fold(None, is_known).is_none();
        let kept = if is_cut { &stack[stack.len() - 1..] } else { stack };
        let id = kept.iter().fold(None, |above, &function| {
            Some(*known.entry((above, function)).or_insert_with(|| {
                frames.push((above, function));
                StackId(frames.len() as u32 - 1)
            }))
        })?;
        *all += tally;
        if is_cut {
            self.skip("the callers of some samples", "there are too many different stacks");
        }
        Some(id)
    }
}

impl Samples {
    pub fn keep_loose(&mut self, thread: (ProcessId, u32), stack: StackId, tally: Tally) {
        *self.loose.entry(thread).or_default().entry(stack).or_default() += tally;
    }

    fn lineage(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(stack), |at| self.frames[at.0 as usize].0)
    }

    /// Innermost first.
    pub fn functions(&self, stack: StackId) -> impl Iterator<Item = FunctionKey> {
        self.lineage(stack).map(|at| self.frames[at.0 as usize].1)
    }

    /// How many samples stand for this much time.
    pub fn count_in(&self, time: Nanos) -> u64 {
        let whole = u128::from(self.all.time.0.max(1));
        ((u128::from(time.0) * u128::from(self.all.count) + whole / 2) / whole) as u64
    }

    /// The threads' flows, busiest first. Each is laid out as a flame graph, from time zero.
    pub fn profile(&self, threads: &ByThread) -> Vec<Flow> {
        let mut threads: Vec<_> = threads.iter().collect();
        threads.sort_by_cached_key(|(_, it)| Reverse(it.values().map(|it| it.time).sum::<Nanos>()));
        let mut last_call = 0;
        let flow = |(id, (&thread, samples))| Flow {
            id,
            is_part: false,
            calls: self.calls_of(thread, samples, &mut last_call),
        };
        (1..).zip(threads).map(flow).collect()
    }

    fn calls_of(&self, thread: (ProcessId, u32), samples: &ByStack, last: &mut u64) -> Vec<Call> {
        let mut totals: BTreeMap<StackId, Nanos> = BTreeMap::new();
        for (&stack, tally) in samples {
            self.lineage(stack).for_each(|at| *totals.entry(at).or_default() += tally.time);
        }
        let mut places: FxHashMap<StackId, u32> = FxHashMap::default();
        // Where the next callee of each begins.
        let mut cursors: FxHashMap<Option<StackId>, Time> = FxHashMap::default();
        let call = |(place, (stack, inclusive)): (u32, (StackId, Nanos))| {
            let (above, function) = self.frames[stack.0 as usize];
            let cursor = cursors.entry(above).or_default();
            let start = std::mem::replace(cursor, *cursor + inclusive);
            cursors.insert(Some(stack), start);
            places.insert(stack, place);
            let own = samples.get(&stack).copied().unwrap_or_default();
            *last += 1;
            Call {
                parent: above.map(|above| places[&above]),
                inclusive,
                exclusive: own.time,
                count: own.count,
                end: End::Return,
                muted: true,
                ..Call::new(*last, function, thread.0, thread.1, start)
            }
        };
        (0..).zip(totals).map(call).collect()
    }
}

/// Where some of a traced function's exclusive time went.
pub struct Cause {
    /// What it had called, or `None` for its own code. The innermost frame, if its own is not known.
    pub callee: Option<FunctionKey>,
    pub tally: Tally,
    /// The function in which most of that was spent, with its part.
    pub busiest: (FunctionKey, Nanos),
}

/// The largest first.
pub fn causes(function: FunctionKey, samples: &ByStack, catalog: &Catalog) -> Vec<Cause> {
    let mut callees: FxHashMap<_, FxHashMap<FunctionKey, Tally>> = FxHashMap::default();
    for (&stack, &tally) in samples {
        let frames: Vec<FunctionKey> = catalog.samples.functions(stack).collect();
        let own = frames.iter().position(|&key| catalog[key].name == catalog[function].name);
        let callee = own.unwrap_or(1).checked_sub(1).map(|place| frames[place]);
        *callees.entry(callee).or_default().entry(frames[0]).or_default() += tally;
    }
    let cause = |(callee, innermost): (_, FxHashMap<FunctionKey, Tally>)| {
        let mut tally = Tally::default();
        innermost.values().for_each(|&own| tally += own);
        let (key, own) = innermost.into_iter().max_by_key(|(key, own)| (own.time, key.index()))?;
        Some(Cause { callee, tally, busiest: (key, own.time) })
    };
    let mut causes: Vec<Cause> = callees.into_iter().filter_map(cause).collect();
    causes.sort_by_key(|it| (Reverse(it.tally.time), it.callee.map(FunctionKey::index)));
    causes
}
