//! The calls that have not been delivered yet, and the trees that they form.
//!
//! A tree's calls lie side by side, as its flow will have them, so that delivering it copies
//! nothing. Only a call that something may still refer to has a [`Node`] as well.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::{
    link::Key,
    recent::Recent,
    spares::{self, Spares},
    unbuilt::{Step, Wanted},
};
use crate::model::{
    event::{End, ProcessId},
    flow::{Call, Stage},
    time::Time,
};

/// How many calls may be held before large flows are delivered in parts.
const MAX_HELD_CALLS: usize = 300_000;
/// What a tree takes besides its calls.
const CALLS_A_TREE: usize = 3;

/// Valid while its call is held, has a name, or is an undelivered request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(u32);

pub struct Node {
    /// The id of the call that it was opened under, which outlasts that call's delivery.
    caller: Option<u64>,
    pub tree: u32,
    /// Among its tree's calls.
    pub position: u32,
    /// Among its tree's nodes.
    pub seat: u32,
    /// How many things it waits for: its own end, and for a request the link and the server.
    pub holds: u8,
    pub is_suspended: bool,
    /// How often it has gone on in one thread before another had left it.
    pub overtaken: u8,
    pub key: Option<Key>,
}

#[derive(Default)]
pub struct Tree {
    /// Each after its parent.
    pub calls: Vec<Call>,
    /// Further calls, and how many.
    pub unbuilt: Vec<Step>,
    pub unbuilt_calls: usize,
    pub nodes: SmallVec<[NodeId; 4]>,
    /// Given with the first part.
    pub flow: Option<u64>,
    pub holds: usize,
    pub last_event: Time,
    /// When it began, or a part was last delivered.
    pub last_part: Time,
    pub last_try: Time,
    /// Requests that have ended and are not yet delivered.
    pub ended_requests: usize,
    pub shown_idle: bool,
    /// The served request at its root, until it is known whether a client's tree will take it.
    pub awaits_link: Option<Key>,
    trigger: Option<Key>,
    /// Whether a page's trigger set it off.
    pub is_of_page: bool,
    /// Its page has timers or a paint to come, until then.
    pub expected: Time,
}

impl Tree {
    fn touch(&mut self, time: Time) {
        self.last_event = self.last_event.max(time);
        self.shown_idle = false;
    }
}

struct Delivered {
    call: Call,
    caller: Option<u64>,
    flow: u64,
}

#[derive(Default)]
pub struct Forest {
    nodes: Slab<Node>,
    pub trees: Slab<Tree>,
    /// In all the trees.
    pub held_calls: usize,
    pub last_call: u64,
    pub last_flow: u64,
    /// Whether only some requests count. A caller's work must then wait to hear if its own does.
    pub has_picker: bool,
    /// With `None`, every flow is.
    pub wanted: Option<Wanted>,
    named: FxHashMap<Key, NodeId>,
    /// The tree of each trigger.
    triggered: FxHashMap<Key, u32>,
    /// The flow of each trigger of a page whose tree has been delivered.
    trigger_flows: Recent<u64>,
    remembered: Recent<Delivered>,
    /// For a served request that was linked, the client's name for it. For a page's load, its request.
    aliases: Recent<Key>,
    /// Calls that could not be delivered the last time it was crowded, such as a deep stack.
    immovable: usize,
    pub spares: Spares,
    /// The tree that last took the large spare.
    roomy: Option<u32>,
}

impl Index<NodeId> for Forest {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl IndexMut<NodeId> for Forest {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl Forest {
    pub fn call(&self, id: NodeId) -> &Call {
        let node = &self[id];
        &self.trees[node.tree as usize].calls[node.position as usize]
    }

    pub fn call_mut(&mut self, id: NodeId) -> &mut Call {
        let position = self[id].position;
        &mut self.tree_of(id).calls[position as usize]
    }

    pub fn tree_of(&mut self, id: NodeId) -> &mut Tree {
        let tree = self[id].tree;
        &mut self.trees[tree as usize]
    }

    /// All that a flow may yet be given.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let held = self.trees.iter().flat_map(|(_, tree)| &tree.calls);
        held.chain(self.remembered.values().map(|delivered| &delivered.call))
    }

    pub fn next_call_id(&mut self) -> u64 {
        self.last_call += 1;
        self.last_call
    }

    /// Adds a call that is held until it is released once.
    pub fn open(&mut self, call: Call, parent: Option<NodeId>) -> NodeId {
        match parent {
            Some(parent) => self.open_in(self[parent].tree, call, Some(self[parent].position)),
            None => self.open_root(call, Vec::with_capacity(1)),
        }
    }

    /// In a new tree, whose calls go into this empty vector.
    pub fn open_root(&mut self, call: Call, room: Vec<Call>) -> NodeId {
        let (calls, last_part) = (room, call.start);
        let tree = self.trees.insert(Tree { calls, last_part, ..Tree::default() });
        self.open_in(tree as u32, call, None)
    }

    /// Adds a root, beside any others that its trigger has set off.
    pub fn open_triggered(&mut self, call: Call, trigger: Key) -> NodeId {
        let tree = *self.triggered.entry(trigger).or_insert_with(|| {
            let tree = Tree { last_part: call.start, trigger: Some(trigger), ..Tree::default() };
            self.trees.insert(tree) as u32
        });
        self.open_in(tree, call, None)
    }

    /// The same in a page, whose flow may go on much later. A load's trigger is its request.
    pub fn open_in_page(&mut self, call: Call, trigger: Key) -> NodeId {
        let node = match self.find_or_revive(trigger, call.start) {
            Some(request) => self.open_in(self[request].tree, call, None),
            None => self.open_triggered(call, trigger),
        };
        let earlier = self.trigger_flows.remove(&trigger);
        let tree = self.tree_of(node);
        (tree.is_of_page, tree.flow) = (true, tree.flow.or(earlier));
        node
    }

    pub fn expect(&mut self, key: Key, until: Time) {
        let key = self.aliases.get(&key).copied().unwrap_or(key);
        let tree = self.find(key).map(|node| self[node].tree);
        if let Some(tree) = tree.or(self.triggered.get(&key).copied()) {
            self.trees[tree as usize].expected = until;
        }
    }

    pub fn alias(&mut self, name: Key, of: Key) {
        self.aliases.insert(name, of);
    }

    pub fn remove_tree(&mut self, tree: usize) -> Tree {
        let tree = self.trees.remove(tree);
        if let Some(trigger) = tree.trigger {
            self.triggered.remove(&trigger);
            if let Some(flow) = tree.flow.filter(|_| tree.is_of_page) {
                self.trigger_flows.insert(trigger, flow);
            }
        }
        tree
    }

    fn open_in(&mut self, index: u32, call: Call, parent: Option<u32>) -> NodeId {
        let tree = &mut self.trees[index as usize];
        let position = tree.calls.len() as u32;
        tree.touch(call.start);
        tree.calls.push(Call { parent, ..call });
        self.held_calls += 1;
        self.adopt(index, position)
    }

    /// Before many calls are added. A tree keeps a spare's room only until another grows large.
    #[inline]
    pub fn make_room(&mut self, index: u32) {
        if self.trees[index as usize].calls.len() < spares::LARGE {
            return;
        }
        if let Some(other) = self.roomy.take_if(|other| *other != index)
            && let Some(tree) = self.trees.get_mut(other as usize)
        {
            tree.calls.shrink_to_fit();
        }
        if self.spares.rehouse(&mut self.trees[index as usize].calls) {
            self.roomy = Some(index);
        }
    }

    /// Gives a node to a call that has none, and holds it once.
    pub fn adopt(&mut self, index: u32, position: u32) -> NodeId {
        let tree = &mut self.trees[index as usize];
        let parent = tree.calls[position as usize].parent_index();
        let id = NodeId(self.nodes.insert(Node {
            caller: parent.map(|parent| tree.calls[parent].id),
            tree: index,
            position,
            seat: tree.nodes.len() as u32,
            holds: 1,
            is_suspended: false,
            overtaken: 0,
            key: None,
        }) as u32);
        tree.holds += 1;
        tree.nodes.push(id);
        id
    }

    pub fn hold(&mut self, id: NodeId) {
        self[id].holds += 1;
        self.tree_of(id).holds += 1;
    }

    /// This may be the end of the id.
    pub fn release(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.0 as usize];
        let tree = &mut self.trees[node.tree as usize];
        node.holds -= 1;
        tree.holds -= 1;
        if node.holds > 0 {
            return;
        }
        let call = &tree.calls[node.position as usize];
        if call.http().is_some() {
            tree.ended_requests += 1;
        } else if node.key.is_none() && call.operation().is_none() {
            // An operation is settled after this, though a token that was used twice took its key.
            let seat = self.nodes.remove(id.0 as usize).seat;
            tree.nodes.swap_remove(seat as usize);
            if let Some(moved) = tree.nodes.get(seat as usize) {
                self.nodes[moved.0 as usize].seat = seat;
            }
        }
    }

    pub fn touch(&mut self, id: NodeId, time: Time) {
        self.tree_of(id).touch(time);
    }

    /// Ends the call, and releases it.
    pub fn close(&mut self, id: NodeId, time: Time, end: End) {
        let position = self[id].position;
        let tree = self.tree_of(id);
        tree.touch(time);
        let call = &mut tree.calls[position as usize];
        (call.inclusive, call.end) = (time - call.start, end);
        self.release(id);
    }

    pub fn name(&mut self, id: NodeId, key: Key) {
        if let Some(old) = self[id].key.replace(key) {
            self.named.remove(&old);
        }
        if let Some(other) = self.named.insert(key, id) {
            // Nothing could resume it now.
            self.close_suspended(other, None, End::Lost);
            self[other].key = None;
        }
    }

    /// If the call is suspended, ends it at `time`, or else where it was suspended.
    pub fn close_suspended(&mut self, id: NodeId, time: Option<Time>, end: End) {
        if std::mem::take(&mut self[id].is_suspended) {
            let call = self.call_mut(id);
            let suspended_at = call.finish_time();
            let time = time.unwrap_or_default().max(suspended_at);
            call.wait += time - suspended_at;
            self.close(id, time, end);
        }
    }

    pub fn find(&self, key: Key) -> Option<NodeId> {
        self.named.get(&key).copied()
    }

    pub fn knows(&mut self, key: Key) -> bool {
        let key = self.aliases.get(&key).unwrap_or(&key);
        self.named.contains_key(key) || self.remembered.get(key).is_some()
    }

    /// Finds a call to put a child under. One that was delivered starts a new part of its flow.
    pub fn find_or_revive(&mut self, key: Key, now: Time) -> Option<NodeId> {
        let key = self.aliases.get(&key).copied().unwrap_or(key);
        self.find(key).or_else(|| {
            let Delivered { call, caller, flow } = self.remembered.remove(&key)?;
            let id =
                self.open_root(Call { stage: Stage::Delivered, ..call }, Vec::with_capacity(2));
            self[id].caller = caller;
            self.name(id, key);
            self.release(id);
            let tree = self.tree_of(id);
            (tree.flow, tree.last_part, tree.ended_requests) = (Some(flow), now, 0);
            Some(id)
        })
    }

    /// Drops the node of a call that leaves its tree, whose list of nodes is the caller's to mend.
    /// A call with a name is remembered, from among those that the tree had.
    pub fn dismiss(&mut self, id: NodeId, calls: &[Call], flow: u64) {
        let Node { caller, position, key, .. } = self.nodes.remove(id.0 as usize);
        if let Some(key) = key {
            self.named.remove(&key);
            let call = calls[position as usize].clone();
            self.remembered.insert(key, Delivered { call, caller, flow });
        }
    }

    /// Puts `onto` in the place of the root of another tree, with that root's children and holds.
    pub fn graft(&mut self, root: NodeId, onto: NodeId) {
        self.build(self[root].tree as usize);
        let Node { tree: old_tree, holds, key, .. } = self.nodes.remove(root.0 as usize);
        let mut grafted = self.remove_tree(old_tree as usize);
        if let Some(name) = key {
            self.named.remove(&name);
            self[onto].key.into_iter().for_each(|clients| self.aliases.insert(name, clients));
        }
        self[onto].holds += holds;
        self.held_calls -= 1;

        let Node { tree: index, position: in_place_of_root, .. } = self[onto];
        self.make_room(index);
        let tree = &mut self.trees[index as usize];
        if let Some(context) = grafted.calls[0].context() {
            tree.calls[in_place_of_root as usize].add_context(context.clone());
        }
        let shift = tree.calls.len() as u32 - 1;
        let moved = |position| if position == 0 { in_place_of_root } else { position + shift };
        // This tree's last call stands in for the root, so that all are copied in one piece.
        tree.calls.pop().into_iter().for_each(|last| grafted.calls[0] = last);
        tree.calls.append(&mut grafted.calls);
        for call in &mut tree.calls[shift as usize + 1..] {
            call.parent = call.parent.map(moved);
        }
        grafted.nodes.retain(|id| *id != root);
        self.take_over(index, grafted, moved);
    }

    /// Puts the root of another tree beneath `parent`, as work that follows from it.
    pub fn hang(&mut self, root: NodeId, parent: NodeId) {
        self.build(self[root].tree as usize);
        let mut hung = self.remove_tree(self[root].tree as usize);
        self[root].caller = Some(self.call(parent).id);
        let Node { tree: index, position, .. } = self[parent];
        let calls = &mut self.trees[index as usize].calls;
        let shift = calls.len() as u32;
        hung.calls[0].is_async = true;
        let moved = |call: Call| Call {
            parent: Some(call.parent.map_or(position, |it| it + shift)),
            ..call
        };
        calls.extend(hung.calls.drain(..).map(moved));
        self.take_over(index, hung, |position| position + shift);
    }

    /// Gives a call another parent in its tree. It and its callees go last, to come after that.
    pub fn move_beneath(&mut self, id: NodeId, parent: NodeId) {
        self.build(self[id].tree as usize);
        self[id].caller = Some(self.call(parent).id);
        self.call_mut(id).parent = Some(self[parent].position);
        let Node { tree, position: first, .. } = self[id];
        let tree = &mut self.trees[tree as usize];
        let mut later: Vec<(bool, u32, Call)> = Vec::new();
        for (call, at) in tree.calls.drain(first as usize..).zip(first..) {
            let above = call.parent.and_then(|it| later.get(it.checked_sub(first)? as usize));
            later.push((at == first || above.is_some_and(|it| it.0), at, call));
        }
        later.sort_by_key(|&(goes, ..)| goes);
        let mut places = vec![0; later.len()];
        later.iter().zip(first..).for_each(|(it, to)| places[(it.1 - first) as usize] = to);
        let moved = |at: u32| at.checked_sub(first).map_or(at, |it| places[it as usize]);
        let place = |(.., call): (_, _, Call)| Call { parent: call.parent.map(moved), ..call };
        tree.calls.extend(later.into_iter().map(place));
        for id in &tree.nodes {
            self.nodes[id.0 as usize].position = moved(self.nodes[id.0 as usize].position);
        }
    }

    /// Gives a tree the nodes and holds of another, whose calls it has been given at `moved` positions.
    fn take_over(&mut self, index: u32, other: Tree, moved: impl Fn(u32) -> u32) {
        let tree = &mut self.trees[index as usize];
        self.spares.keep(other.calls);
        for id in other.nodes {
            let node = &mut self.nodes[id.0 as usize];
            (node.tree, node.position) = (index, moved(node.position));
            node.seat = tree.nodes.len() as u32;
            tree.nodes.push(id);
        }
        tree.holds += other.holds;
        tree.touch(other.last_event);
    }

    /// Finds a request, if `cause` or something a little way beneath that made it.
    pub fn find_request_of(&mut self, key: Key, cause: NodeId, now: Time) -> Option<NodeId> {
        let held = self.find(key);
        let caller = match held {
            Some(id) => self[id].caller,
            None => self.remembered.get(&key)?.caller,
        };
        let is_its = caller == Some(self.call(cause).id)
            || held.is_some_and(|id| self.stems_from(id, cause));
        is_its.then(|| self.find_or_revive(key, now))?
    }

    fn stems_from(&self, id: NodeId, ancestor: NodeId) -> bool {
        let (node, ancestor) = (&self[id], &self[ancestor]);
        let calls = &self.trees[node.tree as usize].calls;
        let lineage = std::iter::successors(Some(node.position), |&at| calls[at as usize].parent);
        node.tree == ancestor.tree && lineage.take(256).any(|at| at == ancestor.position)
    }

    pub fn suspended_in(&self, process: ProcessId) -> Vec<Key> {
        let suspended = self.nodes.iter().filter(|(_, node)| node.is_suspended);
        suspended.filter_map(|(_, node)| node.key).filter(|key| key.0 == process).collect()
    }

    /// The older half of the suspended calls and open requests.
    pub fn oldest_waiting(&self) -> Vec<Key> {
        let all = self.nodes.iter().map(|(id, node)| (node, self.call(NodeId(id as u32))));
        let mut waiting: Vec<(Time, Key)> = all
            .filter(|(node, call)| node.is_suspended || (node.holds > 0 && call.http().is_some()))
            .filter_map(|(node, call)| Some((call.start, node.key?)))
            .collect();
        waiting.sort_unstable();
        waiting[..waiting.len() / 2].iter().map(|&(_, key)| key).collect()
    }

    /// What is held, in the memory of a call.
    fn weight(&self) -> usize {
        self.held_calls + CALLS_A_TREE * self.trees.len()
    }

    pub fn is_crowded(&self) -> bool {
        self.weight() > MAX_HELD_CALLS.max(self.immovable + self.immovable / 4)
    }

    pub fn is_over_half_full(&self) -> bool {
        self.held_calls > MAX_HELD_CALLS / 2
    }

    pub fn reset_limit(&mut self) {
        self.immovable = self.weight();
    }
}
