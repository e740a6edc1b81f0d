//! When a tree is delivered, and which of its calls go into each part of a flow that goes on.

use super::forest::{Forest, NodeId, Tree};
use crate::{
    event::End,
    flow::{Call, Flow, Role},
    link::Key,
    time::{Nanos, Time},
};

/// A finished call waits this long for callbacks, so that they are shown with it.
const GRACE: Nanos = Nanos::millis(50);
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

impl Forest {
    pub fn deliver_due(&mut self, horizon: Time, out: &mut Vec<Flow>) {
        let due = |tree: &Tree| {
            let quiet_for = horizon - tree.last_event;
            let since_part = horizon - tree.last_part;
            let goes_on = tree.flow.is_some() || self[tree.members[0]].call.partial;
            if tree.holds == 0 {
                (quiet_for >= GRACE).then_some(Cut::Finished)
            } else if quiet_for >= IDLE {
                (!tree.shown_idle).then_some(Cut::Idle)
            } else if horizon - tree.last_try < RETRY {
                None
            } else if tree.ended_requests > 0 && (goes_on || since_part >= YOUTH) {
                Some(Cut::Requests)
            } else {
                let has_news = tree.last_event + GRACE + YOUTH > tree.last_try;
                (has_news && since_part >= if goes_on { YOUTH } else { LONG })
                    .then_some(Cut::Settled)
            }
        };
        self.deliver_trees(self.choose(due), horizon, out);
    }

    pub fn deliver_large(&mut self, horizon: Time, out: &mut Vec<Flow>) {
        let due =
            |tree: &Tree| (tree.holds == 0 || tree.members.len() >= LARGE).then_some(Cut::Finished);
        self.deliver_trees(self.choose(due), horizon, out);
    }

    pub fn deliver_all(&mut self, out: &mut Vec<Flow>) {
        for (_, tree) in &mut self.trees {
            tree.awaits_link = None;
        }
        self.deliver_trees(self.choose(|_| Some(Cut::Finished)), Time(u64::MAX), out);
    }

    pub fn large_unlinked_trees(&self) -> Vec<Key> {
        let large = self.trees.iter().filter(|(_, tree)| tree.members.len() >= LARGE);
        large.filter_map(|(_, tree)| tree.awaits_link).collect()
    }

    /// In the order in which they fell quiet.
    fn choose(&self, due: impl Fn(&Tree) -> Option<Cut>) -> Vec<(usize, Cut)> {
        let free = self.trees.iter().filter(|(_, tree)| tree.awaits_link.is_none());
        let mut chosen: Vec<_> = free.filter_map(|(id, tree)| Some((id, due(tree)?))).collect();
        chosen.sort_by_key(|&(id, _)| self.trees[id].last_event);
        chosen
    }

    fn deliver_trees(&mut self, chosen: Vec<(usize, Cut)>, horizon: Time, out: &mut Vec<Flow>) {
        out.extend(chosen.into_iter().filter_map(|(tree, cut)| self.deliver(tree, cut, horizon)));
    }

    fn deliver(&mut self, tree: usize, cut: Cut, horizon: Time) -> Option<Flow> {
        let members = std::mem::take(&mut self.trees[tree].members);
        for (position, &id) in members.iter().enumerate() {
            self[id].position = position as u32;
        }
        let parents: Vec<Option<usize>> = (members.iter())
            .map(|&id| self[id].parent.map(|parent| self[parent].position as usize))
            .collect();
        let going = self.going(&members, &parents, cut, horizon);

        let is_new = |at: usize| self[members[at]].call.role != Role::Delivered;
        let mut shown: Vec<bool> =
            (0..members.len()).map(|at| is_new(at) && (going[at] || cut == Cut::Idle)).collect();
        let is_worth_it =
            |at: usize| cut != Cut::Requests || self[members[at]].call.http().is_some();
        let has_news = (0..members.len()).any(|at| shown[at] && is_worth_it(at));
        // What stays needs its parent to stay too, to be named as such.
        let mut stays: Vec<bool> = (0..members.len()).map(|at| is_new(at) && !going[at]).collect();
        let staying_parents: Vec<usize> =
            (0..members.len()).filter_map(|at| parents[at].filter(|_| stays[at])).collect();
        staying_parents.into_iter().for_each(|parent| stays[parent] = true);
        for at in (0..members.len()).rev() {
            if let Some(parent) = parents[at] {
                shown[parent] |= shown[at];
            }
        }

        let state = &mut self.trees[tree];
        state.last_try = horizon;
        state.shown_idle = cut == Cut::Idle;
        let is_whole = !stays.contains(&true);
        if !has_news && !is_whole {
            state.members = members;
            return None;
        }
        let is_part = state.flow.is_some() || !is_whole;
        let id = *state.flow.get_or_insert_with(|| {
            self.last_flow += 1;
            self.last_flow
        });
        state.last_part = horizon;

        let mut calls = Vec::with_capacity(shown.iter().filter(|&&shown| shown).count());
        let mut indices = vec![0; members.len()];
        let mut stand_ins: Vec<Option<NodeId>> = Vec::with_capacity(members.len());
        let mut kept = Vec::new();
        for (at, &node) in members.iter().enumerate() {
            let staying_parent = parents[at].and_then(|parent| stand_ins[parent]);
            stand_ins.push(if stays[at] { Some(node) } else { staying_parent });
            let call = if stays[at] {
                kept.push(node);
                self[node].parent = staying_parent;
                shown[at].then(|| self.show_and_keep(node, going[at], horizon))
            } else {
                Some(self.remove(node, Some(id))).filter(|_| shown[at])
            };
            if let Some(call) = call {
                indices[at] = calls.len() as u32;
                calls.push(Call { parent: parents[at].map(|parent| indices[parent]), ..call });
            }
        }

        if is_whole {
            self.remove_tree(tree);
        } else {
            let is_ended_request = |&&id: &&NodeId| {
                let node = &self[id];
                node.holds == 0 && node.call.role == Role::Final && node.call.http().is_some()
            };
            self.trees[tree].ended_requests = kept.iter().filter(is_ended_request).count();
            self.trees[tree].members = kept;
        }
        has_news.then_some(Flow { id, is_part, calls })
    }

    fn show_and_keep(&mut self, id: NodeId, is_going: bool, horizon: Time) -> Call {
        let node = &mut self[id];
        let mut shown = node.call.clone();
        if is_going {
            node.call.role = Role::Delivered;
        } else if shown.role == Role::Final {
            shown.role = Role::Pending;
            if shown.end == End::Open && !shown.muted {
                shown.inclusive = shown.inclusive.max(horizon - shown.start);
            }
        }
        shown
    }

    /// Which members can be delivered for good.
    fn going(
        &self,
        members: &[NodeId],
        parents: &[Option<usize>],
        cut: Cut,
        horizon: Time,
    ) -> Vec<bool> {
        let is_gentle = matches!(cut, Cut::Requests | Cut::Settled);
        let is_young = |call: &Call| is_gentle && !call.partial && horizon - call.start < YOUTH;

        // How many levels down the nearest unfinished call is, if the member waits for one.
        let mut waits: Vec<Option<u8>> = vec![None; members.len()];
        for (at, &id) in members.iter().enumerate().rev() {
            let node = &self[id];
            if node.holds > 0 || (is_gentle && node.call.finish_time() + GRACE > horizon) {
                waits[at] = Some(0);
            }
            let (Some(levels), Some(parent)) = (waits[at], parents[at]) else { continue };
            let caller = &self[members[parent]].call;
            // A request is not kept back for what its callback went on to do.
            let is_callback = caller.http().is_some() && node.call.is_async;
            if is_young(caller) || (levels < MAX_WAITING_LEVELS && !is_callback) {
                let levels = levels.saturating_add(1);
                waits[parent] = Some(waits[parent].map_or(levels, |other| other.min(levels)));
            }
        }

        let mut kept_whole = vec![false; members.len()];
        for (at, &id) in members.iter().enumerate() {
            kept_whole[at] = parents[at].is_some_and(|parent| kept_whole[parent])
                || (waits[at].is_some() && is_young(&self[id].call));
        }
        waits.iter().zip(kept_whole).map(|(waits, kept)| waits.is_none() && !kept).collect()
    }
}
