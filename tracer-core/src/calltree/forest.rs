//! The calls that have not been delivered yet, and the trees that they form.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::recent::Recent;
use crate::{
    event::{End, ProcessId},
    flow::{Call, Role},
    link::Key,
    time::Time,
};

/// How many calls may be held before large flows are delivered in parts.
const MAX_HELD_CALLS: usize = 300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) u32);

pub struct Node {
    pub call: Call,
    pub parent: Option<NodeId>,
    /// The id of the call that it was opened under, which outlasts that call's delivery.
    caller: Option<u64>,
    pub tree: u32,
    /// How many things it waits for: its own end, and for a request the link and the server.
    pub holds: u8,
    pub is_suspended: bool,
    pub key: Option<Key>,
    /// Its place among its tree's members, while that tree is being delivered.
    pub position: u32,
}

#[derive(Default)]
pub struct Tree {
    /// Each after its parent.
    pub members: Vec<NodeId>,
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
}

struct Delivered {
    call: Call,
    caller: Option<u64>,
    flow: u64,
}

#[derive(Default)]
pub struct Forest {
    pub nodes: Slab<Node>,
    pub trees: Slab<Tree>,
    pub last_call: u64,
    pub last_flow: u64,
    named: FxHashMap<Key, NodeId>,
    /// The tree of each trigger.
    triggered: FxHashMap<Key, u32>,
    remembered: Recent<Delivered>,
    /// For a served request that was linked, the client's name for it.
    aliases: Recent<Key>,
    /// Calls that could not be delivered the last time it was crowded, such as a deep stack.
    immovable: usize,
}

impl std::ops::Index<NodeId> for Forest {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl std::ops::IndexMut<NodeId> for Forest {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl Forest {
    pub fn tree_of(&mut self, id: NodeId) -> &mut Tree {
        let tree = self[id].tree;
        &mut self.trees[tree as usize]
    }

    pub fn next_call_id(&mut self) -> u64 {
        self.last_call += 1;
        self.last_call
    }

    /// Adds a call that is held until it is released once.
    pub fn open(&mut self, call: Call, parent: Option<NodeId>) -> NodeId {
        let tree = match parent {
            Some(parent) => self[parent].tree,
            None => self.trees.insert(Tree { last_part: call.start, ..Tree::default() }) as u32,
        };
        self.open_in(tree, call, parent)
    }

    /// Adds a root, beside any others that its trigger has set off.
    pub fn open_triggered(&mut self, call: Call, trigger: Key) -> NodeId {
        let tree = *self.triggered.entry(trigger).or_insert_with(|| {
            let tree = Tree { last_part: call.start, trigger: Some(trigger), ..Tree::default() };
            self.trees.insert(tree) as u32
        });
        self.open_in(tree, call, None)
    }

    pub fn remove_tree(&mut self, tree: usize) -> Tree {
        let tree = self.trees.remove(tree);
        if let Some(trigger) = tree.trigger {
            self.triggered.remove(&trigger);
        }
        tree
    }

    fn open_in(&mut self, tree: u32, call: Call, parent: Option<NodeId>) -> NodeId {
        let (start, caller) = (call.start, parent.map(|parent| self[parent].call.id));
        let node = Node {
            call,
            parent,
            caller,
            tree,
            holds: 0,
            is_suspended: false,
            key: None,
            position: 0,
        };
        let id = NodeId(self.nodes.insert(node) as u32);
        self.trees[tree as usize].members.push(id);
        self.hold(id);
        self.touch(id, start);
        id
    }

    pub fn hold(&mut self, id: NodeId) {
        self[id].holds += 1;
        self.tree_of(id).holds += 1;
    }

    pub fn release(&mut self, id: NodeId) {
        let node = &mut self[id];
        node.holds -= 1;
        let ends_request = node.holds == 0 && node.call.http().is_some();
        let tree = self.tree_of(id);
        tree.holds -= 1;
        tree.ended_requests += usize::from(ends_request);
    }

    pub fn touch(&mut self, id: NodeId, time: Time) {
        let tree = self.tree_of(id);
        tree.last_event = tree.last_event.max(time);
        tree.shown_idle = false;
    }

    pub fn close(&mut self, id: NodeId, time: Time, end: End) {
        let call = &mut self[id].call;
        (call.inclusive, call.end) = (time - call.start, end);
        self.touch(id, time);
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
        let node = &mut self[id];
        if std::mem::take(&mut node.is_suspended) {
            let suspended_at = node.call.finish_time();
            let time = time.unwrap_or_default().max(suspended_at);
            node.call.wait += time - suspended_at;
            self.close(id, time, end);
        }
    }

    pub fn find(&self, key: Key) -> Option<NodeId> {
        self.named.get(&key).copied()
    }

    pub fn knows(&self, key: Key) -> bool {
        let key = self.aliases.get(&key).unwrap_or(&key);
        self.named.contains_key(key) || self.remembered.get(key).is_some()
    }

    /// Finds a call to put a child under. One that was delivered starts a new part of its flow.
    pub fn find_or_revive(&mut self, key: Key, now: Time) -> Option<NodeId> {
        let key = self.aliases.get(&key).copied().unwrap_or(key);
        self.find(key).or_else(|| {
            let Delivered { call, caller, flow } = self.remembered.remove(&key)?;
            let id = self.open(Call { role: Role::Delivered, ..call }, None);
            self[id].caller = caller;
            self.release(id);
            self.name(id, key);
            let tree = self.tree_of(id);
            (tree.flow, tree.last_part, tree.ended_requests) = (Some(flow), now, 0);
            Some(id)
        })
    }

    /// Takes a call out. Its tree's list of members is the caller's to mend.
    pub fn remove(&mut self, id: NodeId, flow: Option<u64>) -> Call {
        let Node { call, caller, key, .. } = self.nodes.remove(id.0 as usize);
        if let Some(key) = key {
            self.named.remove(&key);
            if let Some(flow) = flow {
                self.remembered.insert(key, Delivered { call: call.clone(), caller, flow });
            }
        }
        call
    }

    /// Puts `onto` in the place of the root of another tree, with that root's children and holds.
    pub fn graft(&mut self, root: NodeId, onto: NodeId) {
        let (tree, holds) = (self[onto].tree, self[root].holds);
        let grafted = self.remove_tree(self[root].tree as usize);
        if let Some((name, clients)) = self[root].key.zip(self[onto].key) {
            self.aliases.insert(name, clients);
        }
        self.remove(root, None);
        self[onto].holds += holds;
        for &id in grafted.members.iter().filter(|&&id| id != root) {
            let node = &mut self[id];
            node.tree = tree;
            node.parent = node.parent.map(|parent| if parent == root { onto } else { parent });
            self.trees[tree as usize].members.push(id);
        }
        self.trees[tree as usize].holds += grafted.holds;
        self.touch(onto, grafted.last_event);
    }

    /// Finds a request, if `cause` or something a little way beneath that made it.
    pub fn find_request_of(&mut self, key: Key, cause: NodeId, now: Time) -> Option<NodeId> {
        let held = self.find(key);
        let caller = held.map_or_else(|| self.remembered.get(&key)?.caller, |id| self[id].caller);
        let is_its = caller == Some(self[cause].call.id)
            || held.is_some_and(|id| self.stems_from(id, cause));
        is_its.then(|| self.find_or_revive(key, now))?
    }

    fn stems_from(&self, id: NodeId, ancestor: NodeId) -> bool {
        std::iter::successors(Some(id), |&id| self[id].parent).take(256).any(|id| id == ancestor)
    }

    pub fn suspended_in(&self, process: ProcessId) -> Vec<Key> {
        let suspended = self.nodes.iter().filter(|(_, node)| node.is_suspended);
        suspended.filter_map(|(_, node)| node.key).filter(|key| key.0 == process).collect()
    }

    /// The older half of the suspended calls and open requests.
    pub fn oldest_waiting(&self) -> Vec<Key> {
        let mut waiting: Vec<(Time, Key)> = (self.nodes.iter())
            .filter(|(_, node)| node.is_suspended || (node.holds > 0 && node.call.http().is_some()))
            .filter_map(|(_, node)| Some((node.call.start, node.key?)))
            .collect();
        waiting.sort_unstable();
        waiting[..waiting.len() / 2].iter().map(|&(_, key)| key).collect()
    }

    pub fn is_crowded(&self) -> bool {
        self.nodes.len() > MAX_HELD_CALLS.max(self.immovable + self.immovable / 4)
    }

    pub fn is_over_half_full(&self) -> bool {
        self.nodes.len() > MAX_HELD_CALLS / 2
    }

    pub fn reset_limit(&mut self) {
        self.immovable = self.nodes.len();
    }
}
