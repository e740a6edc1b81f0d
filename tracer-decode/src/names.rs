//! The functions that agents have named. Each is defined at its first call, so that a recording
//! names only what it uses.

use std::ops::Range;

use anyhow::Context;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::protocol::{
    batch::{NO_TRACK, OPERAND_BITS},
    control::{Handling, Named},
};
use tracer_core::model::{
    event::FunctionId,
    function::{Function, Kind},
};

use crate::{
    Emitter,
    node::Roles,
    source_map::{self, SourceMap},
};

/// A track, or `NO_TRACK` for the whole process, and the agent's id.
type Key = (u32, u32);

/// Gives the functions that ajaxtrace has numbered itself, as it rewrote their sources.
pub type LookUp = Box<dyn Fn(u32) -> Option<Function>>;

struct Entry {
    function: Function,
    is_root: bool,
    map: Option<u32>,
    name_at: Option<(u32, u32)>,
    handling: Option<Handling>,
    id: Option<FunctionId>,
}

#[derive(Default)]
pub struct Names {
    entries: FxHashMap<Key, Box<Entry>>,
    /// By the agent's id, for those of the whole process. Nearly every event looks here.
    quick: Vec<Option<FunctionId>>,
    /// `None` for one that is missing or broken.
    maps: FxHashMap<Key, Option<SourceMap>>,
    pub roots: FxHashSet<FunctionId>,
    pub roles: Roles,
    pub look_up: Option<LookUp>,
}

impl Names {
    pub fn learn(&mut self, track: u32, class: Option<&str>, file: Option<String>, named: Named) {
        let Named { id, kind, name, signature, line, column, is_root, map, name_at, handling } =
            named;
        let name = class.map(|class| format!("{class}.{name}")).unwrap_or(name);
        let function = Function { kind, name, signature, file, line, column };
        if self.entries.get(&(track, id)).is_none_or(|known| known.function != function) {
            let is_root = is_root == Some(true);
            let entry = Entry { function, is_root, map, name_at, handling, id: None };
            self.entries.insert((track, id), entry.into());
            self.quick.get_mut(id as usize).map(Option::take);
        }
    }

    pub fn learn_map(
        &mut self,
        key: Key,
        script: &str,
        url: &str,
        content: Option<String>,
        out: &mut Emitter,
    ) {
        let fetched = |_: &str| content.map(String::into_bytes).context("it could not be fetched");
        let map = SourceMap::load(script, url, fetched);
        self.maps.insert(key, map.map_err(|skipped| out.add_skipped(skipped)).ok());
    }

    pub fn map(&self, key: Key) -> Option<&SourceMap> {
        self.maps.get(&key)?.as_ref()
    }

    /// The name of a function of which no call has been recorded.
    pub fn name_if_uncalled(&self, id: u32) -> Option<&str> {
        Some(&self.entries.get(&(NO_TRACK, id)).filter(|it| it.id.is_none())?.function.name)
    }

    pub fn name(&self, key: Key) -> Option<&str> {
        Some(&self.entries.get(&key)?.function.name)
    }

    /// The trace's id for one of the agent's. `None` if its name or its map has yet to come, unless
    /// there is a kind to make do with.
    #[inline]
    pub fn function(
        &mut self,
        key: Key,
        or_else: Option<Kind>,
        out: &mut Emitter,
    ) -> Option<FunctionId> {
        let known = match key {
            (NO_TRACK, id) => self.quick.get(id as usize).copied().flatten(),
            _ => self.entries.get(&key).and_then(|entry| entry.id),
        };
        known.or_else(|| self.define(key, or_else, out))
    }

    fn define(&mut self, key: Key, or_else: Option<Kind>, out: &mut Emitter) -> Option<FunctionId> {
        if let Some(function) = self.look_up.as_ref().and_then(|look_up| look_up(key.1)) {
            return Some(self.remember(key.1, out.define(function)));
        }
        if !self.entries.contains_key(&key) {
            let unknown = Named { is_root: Some(true), ..Named::new(key.1, or_else?, "(unknown)") };
            self.learn(key.0, None, None, unknown);
        }
        let entry = self.entries.get_mut(&key)?;
        if entry.id.is_none() {
            let map = entry.map.map(|id| self.maps.get(&(key.0, id)));
            if matches!(map, Some(None)) {
                or_else?;
            }
            let map = map.flatten().and_then(Option::as_ref);
            entry.id =
                Some(out.define(source_map::original(entry.function.clone(), entry.name_at, map)));
            self.roots.extend(entry.id.filter(|_| entry.is_root));
            self.roles.extend(entry.id.zip(entry.handling.take()));
        }
        entry.id.map(|id| if key.0 == NO_TRACK { self.remember(key.1, id) } else { id })
    }

    fn remember(&mut self, own: u32, id: FunctionId) -> FunctionId {
        // A position's ids are whole words of the target's memory.
        if own < 1 << OPERAND_BITS {
            self.quick.resize(self.quick.len().max(own as usize + 1), None);
            self.quick[own as usize] = Some(id);
        }
        id
    }

    pub fn forget(&mut self, tracks: &Range<u32>) {
        for (_, entry) in self.entries.extract_if(|(track, _), _| tracks.contains(track)) {
            entry.id.map(|id| self.roles.remove(&id));
        }
        self.maps.retain(|(track, _), _| !tracks.contains(track));
    }
}
