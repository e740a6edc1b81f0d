//! When a tree is delivered, and which of its calls go into each part of a flow that goes on.

use std::{
    iter::once_with,
    mem::{replace, take},
};

use super::{
    forest::{Forest, Tree},
    link::Key,
};
use crate::model::{
    event::End,
    flow::{Call, Flow, Stage},
    time::{Nanos, Time},
};

/// A finished call waits this long for callbacks, so that they are shown with it.
const GRACE: Nanos = Nanos::millis(50);
/// A page goes on through hidden code, which tells of nothing.
const PAGE_GRACE: Nanos = Nanos::millis(200);
/// A call younger than this is delivered whole or not at all.
const YOUTH: Nanos = Nanos::seconds(1);
/// A flow that ends no request is first delivered in part after this long.
const LONG: Nanos = Nanos::seconds(10);
const IDLE: Nanos = Nanos::seconds(30);
/// How often a tree that goes on is searched for finished requests.
const RETRY: Nanos = Nanos::millis(100);
/// A finished caller waits for its descendants only this many levels up, or an endless chain of
/// callbacks would be held for ever.
const MAX_WAITING_LEVELS: u8 = 64;
/// Under pressure, a tree of at least this many calls gives up what has finished.
const LARGE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cut {
    /// Only if a finished request can go.
    Requests,
    Settled,
    /// Every call that has finished, however young its caller.
    Finished,
    /// The same, and the rest is shown as it stands.
    Idle,
}

/// What a cut needs to know of a call, and what it decides. It is small, as it is read many times.
#[derive(Clone, Copy)]
struct Mark {
    parent: Option<u32>,
    is_new: bool,
    is_request: bool,
    is_async: bool,
    is_young: bool,
    /// How many levels down the nearest unfinished call is, if it waits for one.
    waits: Option<u8>,
    is_kept_whole: bool,
    /// It can be delivered for good.
    is_going: bool,
    is_shown: bool,
    stays: bool,
}

impl Forest {
    fn youth(&self) -> Nanos {
        if self.has_picker { LONG } else { YOUTH }
    }

    pub fn deliver_due(&mut self, horizon: Time, out: &mut Vec<Flow>) {
        let due = |tree: &Tree| {
            let quiet_for = horizon - tree.last_event;
            let since_part = horizon - tree.last_part;
            let goes_on = || tree.flow.is_some() || tree.calls[0].partial;
            let is_due = quiet_for >= PAGE_GRACE && horizon >= tree.expected;
            if tree.is_of_page && tree.flow.is_none() && since_part < LONG {
                (tree.holds == 0 && is_due).then_some(Cut::Finished)
            } else if tree.holds == 0 {
                (quiet_for >= GRACE).then_some(Cut::Finished)
            } else if quiet_for >= IDLE {
                (!tree.shown_idle).then_some(Cut::Idle)
            } else if horizon - tree.last_try < RETRY {
                None
            } else if tree.ended_requests > 0 && (goes_on() || since_part >= YOUTH) {
                Some(Cut::Requests)
            } else {
                let has_news = tree.last_event + GRACE + self.youth() > tree.last_try;
                (has_news && since_part >= if goes_on() { YOUTH } else { LONG })
                    .then_some(Cut::Settled)
            }
        };
        self.deliver_trees(self.choose(due), horizon, out);
    }

    pub fn deliver_large(&mut self, horizon: Time, out: &mut Vec<Flow>) {
        let due =
            |tree: &Tree| (tree.holds == 0 || tree.calls.len() >= LARGE).then_some(Cut::Finished);
        self.deliver_trees(self.choose(due), horizon, out);
    }

    pub fn deliver_all(&mut self, out: &mut Vec<Flow>) {
        for (_, tree) in &mut self.trees {
            tree.awaits_link = None;
        }
        self.deliver_trees(self.choose(|_| Some(Cut::Finished)), Time(u64::MAX), out);
    }

    pub fn large_unlinked_trees(&self) -> Vec<Key> {
        let large = self.trees.iter().filter(|(_, tree)| tree.calls.len() >= LARGE);
        large.filter_map(|(_, tree)| tree.awaits_link).collect()
    }

    /// In the order in which they fell quiet.
    fn choose(&self, due: impl Fn(&Tree) -> Option<Cut>) -> Vec<(usize, Cut)> {
        let free = self.trees.iter().filter(|(_, tree)| tree.awaits_link.is_none());
        let mut chosen: Vec<_> = free.filter_map(|(id, tree)| Some((id, due(tree)?))).collect();
        chosen.sort_by_cached_key(|&(id, _)| self.trees[id].last_event);
        chosen
    }

    fn deliver_trees(&mut self, chosen: Vec<(usize, Cut)>, horizon: Time, out: &mut Vec<Flow>) {
        out.extend(chosen.into_iter().filter_map(|(tree, cut)| self.deliver(tree, cut, horizon)));
    }

    fn flow_of(&mut self, tree: usize) -> u64 {
        *self.trees[tree].flow.get_or_insert_with(|| {
            self.last_flow += 1;
            self.last_flow
        })
    }

    fn deliver(&mut self, tree: usize, cut: Cut, horizon: Time) -> Option<Flow> {
        let Tree { holds: 0, flow: None, .. } = self.trees[tree] else {
            self.build(tree);
            return self.deliver_part(tree, cut, horizon);
        };
        self.build_if_wanted(tree);
        let id = self.flow_of(tree);
        let Tree { calls, nodes, .. } = self.remove_tree(tree);
        nodes.into_iter().for_each(|node| self.dismiss(node, &calls, id));
        self.held_calls -= calls.len();
        Some(Flow { id, is_part: false, calls })
    }

    fn deliver_part(&mut self, tree: usize, cut: Cut, horizon: Time) -> Option<Flow> {
        let mut marks = self.mark(&self.trees[tree], cut, horizon);
        let (has_news, is_whole) = decide(&mut marks, cut);
        let state = &mut self.trees[tree];
        state.last_try = horizon;
        state.shown_idle = cut == Cut::Idle;
        if !has_news && !is_whole {
            return None;
        }
        let is_part = state.flow.is_some() || !is_whole;
        let (mut calls, mut nodes) = (take(&mut state.calls), take(&mut state.nodes));
        let id = self.flow_of(tree);
        nodes.retain(|&mut node| {
            let stays = marks[self[node].position as usize].stays;
            if !stays {
                self.dismiss(node, &calls, id);
            }
            stays
        });
        let (kept, places) = divide(&mut calls, &marks, horizon);
        self.held_calls -= marks.len() - kept.len();

        let mut ended_requests = 0;
        for (seat, &node) in nodes.iter().enumerate() {
            let node = &mut self[node];
            node.seat = seat as u32;
            node.position = places[node.position as usize].kept.expect("its call stays");
            let call = &kept[node.position as usize];
            let has_ended = node.holds == 0 && call.stage == Stage::Final;
            ended_requests += usize::from(has_ended && call.http().is_some());
        }
        let state = &mut self.trees[tree];
        (state.calls, state.nodes) = (kept, nodes);
        (state.last_part, state.ended_requests) = (horizon, ended_requests);
        if is_whole {
            self.remove_tree(tree);
        }
        has_news.then_some(Flow { id, is_part, calls })
    }

    fn mark(&self, tree: &Tree, cut: Cut, horizon: Time) -> Vec<Mark> {
        let is_gentle = matches!(cut, Cut::Requests | Cut::Settled);
        let mark = |call: &Call| Mark {
            parent: call.parent,
            is_new: call.stage != Stage::Delivered,
            is_request: call.http().is_some(),
            is_async: call.is_async,
            is_young: is_gentle && !call.partial && horizon - call.start < self.youth(),
            waits: (is_gentle && call.finish_time() + GRACE > horizon).then_some(0),
            is_kept_whole: false,
            is_going: false,
            is_shown: false,
            stays: false,
        };
        let mut marks: Vec<Mark> = tree.calls.iter().map(mark).collect();
        for node in tree.nodes.iter().map(|&id| &self[id]).filter(|node| node.holds > 0) {
            marks[node.position as usize].waits = Some(0);
        }
        marks
    }
}

/// Returns whether there is anything worth delivering, and whether nothing would stay.
fn decide(marks: &mut [Mark], cut: Cut) -> (bool, bool) {
    for at in (0..marks.len()).rev() {
        let Mark { waits: Some(levels), parent: Some(parent), is_async, .. } = marks[at] else {
            continue;
        };
        let caller = &mut marks[parent as usize];
        // A request is not kept back for what its callback went on to do.
        let is_callback = caller.is_request && is_async;
        if caller.is_young || (levels < MAX_WAITING_LEVELS && !is_callback) {
            let levels = levels.saturating_add(1);
            caller.waits = Some(caller.waits.map_or(levels, |other| other.min(levels)));
        }
    }

    let (mut has_news, mut is_whole) = (false, true);
    for at in 0..marks.len() {
        let parent = marks[at].parent.map(|parent| parent as usize);
        let is_beneath_whole = parent.is_some_and(|parent| marks[parent].is_kept_whole);
        let mark = &mut marks[at];
        mark.is_kept_whole = is_beneath_whole || (mark.waits.is_some() && mark.is_young);
        mark.is_going = mark.waits.is_none() && !mark.is_kept_whole;
        mark.is_shown = mark.is_new && (mark.is_going || cut == Cut::Idle);
        has_news |= mark.is_shown && (cut != Cut::Requests || mark.is_request);
        if mark.is_new && !mark.is_going {
            is_whole = false;
            // What stays needs its parent to stay too, to be named as such.
            parent.into_iter().chain([at]).for_each(|at| marks[at].stays = true);
        }
    }
    for at in (0..marks.len()).rev() {
        if let Mark { is_shown: true, parent: Some(parent), .. } = marks[at] {
            marks[parent as usize].is_shown = true;
        }
    }
    (has_news, is_whole)
}

/// Where a call is after a cut.
#[derive(Clone, Copy, Default)]
struct Place {
    shown: Option<u32>,
    /// If it does not stay, that of its nearest caller that does.
    kept: Option<u32>,
}

/// Leaves the calls that are shown, and returns those that stay.
fn divide(calls: &mut Vec<Call>, marks: &[Mark], horizon: Time) -> (Vec<Call>, Vec<Place>) {
    let mut kept = Vec::with_capacity(marks.iter().filter(|mark| mark.stays).count());
    let (mut places, mut shown) = (Vec::<Place>::with_capacity(marks.len()), 0);
    calls.retain_mut(|call| {
        let mark = marks[places.len()];
        let above = mark.parent.map_or_else(Place::default, |parent| places[parent as usize]);
        let mut place = Place { shown: Some(shown), kept: above.kept };
        if mark.stays {
            place.kept = Some(kept.len() as u32);
            let stage = if mark.is_going && mark.is_shown { Stage::Delivered } else { call.stage };
            if mark.is_shown {
                kept.push(call.clone());
            } else {
                let vacant = Call::new(0, call.function, call.process, 0, horizon);
                kept.extend(once_with(|| replace(call, vacant)));
            }
            kept.last_mut().into_iter().for_each(|it| (it.parent, it.stage) = (above.kept, stage));
            if mark.is_shown && !mark.is_going && call.stage == Stage::Final {
                call.stage = Stage::Pending;
                if call.end == End::Open && !call.muted {
                    call.inclusive = call.inclusive.max(horizon - call.start);
                }
            }
        }
        places.push(place);
        // Writing the same again would send all of a large tree back to memory.
        if mark.is_shown && call.parent != above.shown {
            call.parent = above.shown;
        }
        shown += u32::from(mark.is_shown);
        mark.is_shown
    });
    (kept, places)
}
