//! What samples say.
//!
//! A profile is given to views as flows, one for each thread, in which every call path is one
//! call. Its `count` is the samples that ended there, and its times are those of the samples.

use std::{cmp::Reverse, collections::BTreeMap};

use rustc_hash::FxHashMap;

use crate::model::{
    catalog::Catalog,
    event::{End, ProcessId},
    flow::{Call, Flow},
    function::FunctionKey,
    samples::{ByStack, ByThread, Samples, StackId, Tally},
    time::{Nanos, Time},
};

/// The threads' flows, busiest first. Each is laid out as a flame graph, from time zero.
pub fn flows(stacks: &Samples, threads: &ByThread) -> Vec<Flow> {
    let mut threads: Vec<_> = threads.iter().collect();
    threads.sort_by_cached_key(|(_, it)| Reverse(it.values().map(|it| it.time).sum::<Nanos>()));
    let mut last_call = 0;
    let flow = |(id, (&thread, samples))| Flow {
        id,
        is_part: false,
        calls: calls_of(stacks, thread, samples, &mut last_call),
    };
    (1..).zip(threads).map(flow).collect()
}

fn calls_of(
    stacks: &Samples,
    thread: (ProcessId, u32),
    samples: &ByStack,
    last: &mut u64,
) -> Vec<Call> {
    let mut totals: BTreeMap<StackId, Nanos> = BTreeMap::new();
    for (&stack, tally) in samples {
        stacks.lineage(stack).for_each(|at| *totals.entry(at).or_default() += tally.time);
    }
    let mut places: FxHashMap<StackId, u32> = FxHashMap::default();
    // Where the next callee of each begins.
    let mut cursors: FxHashMap<Option<StackId>, Time> = FxHashMap::default();
    let call = |(place, (stack, inclusive)): (u32, (StackId, Nanos))| {
        let (above, function) = stacks.frame(stack);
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
