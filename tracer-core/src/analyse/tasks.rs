//! The tasks that held a page's or a server's event loop for long.

use rustc_hash::FxHashMap;

use crate::model::{
    catalog::Catalog,
    flow::{Call, Flow},
    function::{FunctionKey, Kind},
    time::Nanos,
};

const LONG: Nanos = Nanos::millis(50);
/// Probes that cost this much slow a library's code down too, by how much is not known.
const DEAR_PROBE: Nanos = Nanos(1000);

pub struct Task {
    /// The index of its outermost call, its library or its request.
    pub call: usize,
    /// Without what the probes took.
    pub time: Nanos,
    /// The function that took the most of it.
    pub function: FunctionKey,
}

/// A page's library calls the application many times in one task, from beside it.
fn is_within(call: &Call, library: &Call) -> bool {
    (call.process, call.tid) == (library.process, library.tid)
        && (library.start..library.finish_time()).contains(&call.start)
}

pub fn long(flow: &Flow, catalog: &Catalog) -> Vec<Task> {
    let length = |call: &Call| if call.is_library { call.inclusive } else { call.task() };
    let is_long = |call: &Call| {
        length(call) >= LONG && call.is_counted() && catalog[call.function].kind != Kind::Script
    };
    let mut heads = Vec::from_iter((0..flow.calls.len()).filter(|&at| is_long(&flow.calls[at])));
    // Scripts are rewritten or watched as they load, which is slow for our sake.
    if heads.is_empty() || flow.trigger().is_some_and(|it| it.name == "navigation") {
        return Vec::new();
    }
    heads.sort_by_key(|&at| std::cmp::Reverse(length(&flow.calls[at])));
    let (mut tasks, mut is_taken) = (Vec::new(), vec![false; flow.calls.len()]);
    for at in heads {
        if is_taken[at] {
            continue;
        }
        let (head, mut is_own) = (&flow.calls[at], vec![false; flow.calls.len()]);
        let (mut times, mut cost) = (FxHashMap::<_, Nanos>::default(), Nanos::ZERO);
        for (index, call) in flow.calls.iter().enumerate() {
            let is_nested = !call.is_async && call.parent_index().is_some_and(|it| is_own[it]);
            is_own[index] = index == at || is_nested || (head.is_library && is_within(call, head));
            is_taken[index] |= is_own[index];
            if is_own[index] && catalog[call.function].kind == Kind::Js {
                let probes = call.probe_cost(catalog).whole();
                *times.entry(call.function).or_default() += call.exclusive - probes;
                cost += probes;
            }
        }
        let is_dear =
            catalog.processes.get(&head.process).is_some_and(|it| it.probe_cost >= DEAR_PROBE);
        let net = length(head) - cost;
        let time = if is_dear { net.min(times.values().copied().sum()) } else { net };
        let most = times.into_iter().max_by_key(|&(key, time)| (time, key.index()));
        let function = most.map_or(head.function, |(key, _)| key);
        tasks.extend((time >= LONG).then_some(Task { call: at, time, function }));
    }
    tasks
}
