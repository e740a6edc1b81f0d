//! The functions that each thread's agent has named, by way of their source maps.

use std::ops::Range;

use anyhow::Context;
use rustc_hash::FxHashMap;
use tracer_core::event::{Function, FunctionId, Kind};

use super::message::{Map, Named};
use crate::{
    js::{
        functions::Definition,
        source_map::{self, SourceMap},
    },
    runtime::Emitter,
};

/// A track, and the agent's id.
type Key = (u32, u32);

#[derive(Default)]
pub struct Names {
    unused: FxHashMap<Key, Named>,
    defined: FxHashMap<Key, FunctionId>,
    /// `None` for one that is missing or broken.
    maps: FxHashMap<Key, Option<SourceMap>>,
}

impl Names {
    pub fn learn(&mut self, named: Named) {
        self.unused.insert((named.track, named.id), named);
    }

    pub fn learn_map(&mut self, Map { track, id, script, url, content }: Map, out: &mut Emitter) {
        let fetched = |_: &str| content.map(String::into_bytes).context("it could not be fetched");
        let map = SourceMap::load(&script, &url, fetched);
        self.maps.insert((track, id), map.map_err(|(name, reason)| out.skipped(name, reason)).ok());
    }

    /// `None` if its name or its map has yet to come. Then `insist` makes do without.
    pub fn function(&mut self, key: Key, insist: bool, out: &mut Emitter) -> Option<FunctionId> {
        if let Some(&id) = self.defined.get(&key) {
            return Some(id);
        }
        let map =
            self.unused.get(&key).map(|named| named.map.map(|id| self.maps.get(&(key.0, id))));
        if matches!(map, None | Some(Some(None))) && !insist {
            return None;
        }
        let function = match self.unused.remove(&key) {
            Some(Named { kind, name, file: Some(file), line, column, name_at, .. }) => {
                let definition = Definition {
                    name,
                    line: line.unwrap_or(0),
                    column: column.unwrap_or(1),
                    name_at,
                };
                let kind = if kind == Kind::Script { kind } else { Kind::Js };
                source_map::function(
                    kind,
                    &definition,
                    &file,
                    map.flatten().flatten().and_then(Option::as_ref),
                )
            }
            Some(built_in) => Function::named(Kind::Native, built_in.name),
            None => Function::named(Kind::Js, "(unknown)"),
        };
        Some(*self.defined.entry(key).or_insert(out.define(function)))
    }

    pub fn forget(&mut self, tracks: &Range<u32>) {
        self.unused.retain(|(track, _), _| !tracks.contains(track));
        self.defined.retain(|(track, _), _| !tracks.contains(track));
        self.maps.retain(|(track, _), _| !tracks.contains(track));
    }
}
