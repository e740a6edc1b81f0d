//! Makes a flow fit the room that its traces have left.
//!
//! Requests and the slowest calls keep their own spans. The others are summed by call path, and
//! the paths that still do not fit are counted on the span above them.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::identities::Identity;
use crate::model::{
    catalog::Catalog,
    flow::{Call, Detail, Flow, Stage},
    time::Nanos,
    url,
};

/// In bytes: about what a span takes besides its texts.
const SPAN_BYTES: usize = 280;
/// Single calls get one part in so many of the room, and sums another. The rest is for later parts.
const SHARE: usize = 4;

/// What a span stands for besides a call of its own.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    /// How many calls it is the sum of, or 0.
    pub folded: u64,
    /// How many calls beneath it no span stands for.
    pub omitted: u64,
}

pub struct Folded {
    pub flow: Flow,
    pub identities: Vec<Identity>,
    pub summaries: Vec<Summary>,
    /// For each call of the whole flow, the one that stands for it here.
    pub stand_ins: Vec<usize>,
}

/// Bytes by trace.
type Room = FxHashMap<u128, usize>;

fn size(call: &Call, identity: &Identity, catalog: &Catalog) -> usize {
    let function = &catalog[call.function];
    let state = identity.context.as_ref().map_or(0, |context| context.state.len());
    let texts = match call.detail.as_deref() {
        Some(Detail::Operation(http)) => http.target.len() + SPAN_BYTES / 2,
        Some(Detail::Syscall { detail, .. }) => detail.as_ref().map_or(0, String::len),
        None => 2 * function.name.len() + function.file.as_ref().map_or(0, String::len),
    };
    (SPAN_BYTES + state + texts) * if identity.server.is_some() { 2 } else { 1 }
}

/// Returns `None` if all of the flow fits.
pub fn fold(
    flow: &Flow,
    identities: &[Identity],
    catalog: &Catalog,
    room_of: impl Fn(u128) -> usize,
) -> Option<Folded> {
    let mut room = Room::default();
    for (call, identity) in
        flow.calls.iter().zip(identities).filter(|it| it.0.stage == Stage::Final)
    {
        *room.entry(identity.trace).or_default() += size(call, identity, catalog);
    }
    room.retain(|&trace, bytes| std::mem::replace(bytes, room_of(trace) / SHARE) > room_of(trace));
    if room.is_empty() {
        return None;
    }
    let is_needed = |(call, own): (&Call, &Identity)| {
        let is_root = call.parent_index().is_none_or(|parent| {
            identities[parent].trace != own.trace && call.operation().is_some()
        });
        is_root || own.is_promised || call.stage != Stage::Final || !room.contains_key(&own.trace)
    };
    let mut is_single: Vec<bool> = flow.calls.iter().zip(identities).map(is_needed).collect();
    choose(flow, identities, catalog, room.clone(), &mut is_single);
    let (mut folded, mut is_kept) = sum_by_path(flow, identities, &is_single);
    choose(&folded.flow, &folded.identities, catalog, room, &mut is_kept);
    folded.retain(&is_kept);
    Some(folded)
}

/// Adds to the chosen calls while there is room. A caller comes before what it called.
fn choose(
    flow: &Flow,
    identities: &[Identity],
    catalog: &Catalog,
    mut room: Room,
    chosen: &mut [bool],
) {
    // Other hosts' spans hang from a request's.
    let mut worth: Vec<_> =
        flow.calls.iter().map(|it| (it.http().is_some(), it.inclusive)).collect();
    for (index, call) in flow.calls.iter().enumerate().rev() {
        if let Some(parent) = call.parent_index() {
            worth[parent] = worth[parent].max(worth[index]);
        }
    }
    let mut order: Vec<usize> = (0..chosen.len()).filter(|&index| !chosen[index]).collect();
    order.sort_by_key(|&index| Reverse(worth[index]));
    for index in order {
        let left = room.entry(identities[index].trace).or_default();
        *left = left.saturating_sub(size(&flow.calls[index], &identities[index], catalog));
        chosen[index] = *left > 0;
    }
}

/// Also returns which of the result's calls are the single ones.
fn sum_by_path(flow: &Flow, identities: &[Identity], is_single: &[bool]) -> (Folded, Vec<bool>) {
    let mut folded = Folded {
        flow: Flow { calls: Vec::new(), ..*flow },
        identities: Vec::new(),
        summaries: Vec::new(),
        stand_ins: Vec::with_capacity(flow.calls.len()),
    };
    let (mut paths, mut singles, mut ends) = (FxHashMap::default(), Vec::new(), Vec::new());
    for ((call, identity), &is_single) in flow.calls.iter().zip(identities).zip(is_single) {
        let parent = call.parent_index().map(|parent| folded.stand_ins[parent] as u32);
        let outcome = (call.end as u8, call.operation().map(|it| it.status));
        let path = (parent, call.function, call.process, call.is_async, outcome, identity.trace);
        let next = folded.flow.calls.len();
        let index = if is_single { next } else { *paths.entry(path).or_insert(next) };
        folded.stand_ins.push(index);
        if index == next {
            folded.flow.calls.push(Call { parent, ..call.clone() });
            folded.identities.push(identity.clone());
            folded.summaries.push(Summary::default());
            singles.push(is_single);
            ends.push(call.finish_time());
        } else {
            let sum = &mut folded.flow.calls[index];
            add(sum, call);
            ends[index] = call.finish_time().max(ends[index]);
            // Calls that overlap took no longer than from the first's start to the last's end.
            sum.inclusive = sum.inclusive.min(ends[index] - sum.start);
            folded.summaries[index].folded = sum.count;
        }
    }
    (folded, singles)
}

fn add(sum: &mut Call, call: &Call) {
    sum.count = sum.count.saturating_add(call.count);
    sum.start = sum.start.min(call.start);
    sum.inclusive += call.inclusive;
    sum.exclusive += call.exclusive;
    sum.muted = false;
    let held = call.http().and_then(|http| http.server).unwrap_or(Nanos::ZERO);
    match sum.operation_mut() {
        Some(http) => {
            http.target.truncate(url::path_of(&http.target).len());
            http.server = http.server.map(|so_far| so_far + held);
        }
        // One syscall's subject and result say nothing of the others'.
        None if call.detail.is_some() => {
            sum.detail =
                Some(Detail::Syscall { detail: None, result: None, is_on_disk: false }.into());
        }
        None => {}
    }
}

impl Folded {
    /// Every root is kept.
    fn retain(&mut self, is_kept: &[bool]) {
        let (mut places, mut summaries) = (Vec::new(), Vec::new());
        for ((call, &summary), &is_kept) in self.flow.calls.iter().zip(&self.summaries).zip(is_kept)
        {
            match call.parent_index().filter(|_| !is_kept).map(|parent| places[parent]) {
                Some(above) => {
                    let Summary { omitted, .. } = &mut summaries[above];
                    *omitted = omitted.saturating_add(call.count);
                    places.push(above);
                }
                None => {
                    places.push(summaries.len());
                    summaries.push(summary);
                }
            }
        }
        self.summaries = summaries;
        self.stand_ins.iter_mut().for_each(|index| *index = places[*index]);
        self.flow.retain(is_kept);
        let mut is_kept = is_kept.iter();
        self.identities.retain(|_| is_kept.next() == Some(&true));
    }
}
