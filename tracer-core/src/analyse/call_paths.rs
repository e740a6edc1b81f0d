//! Exclusive time summed by call path, which is what a flame graph draws.
//!
//! A path runs from a flow's root, across requests and threads. Memory follows the number of
//! distinct paths, which is capped, and not the number of calls.

use rustc_hash::FxHashMap;

use crate::model::{
    SkipCode, catalog::Catalog, flow::Flow, function::FunctionKey, text::counted, time::Nanos,
};

const MAX_DEPTH: u16 = 512;
const MAX_PATHS: usize = 500_000;

pub struct Path {
    /// Always an earlier path.
    pub parent: Option<u32>,
    pub function: FunctionKey,
    pub calls: u64,
    pub exclusive: Nanos,
    depth: u16,
}

#[derive(Default)]
pub struct CallPaths {
    pub paths: Vec<Path>,
    known: FxHashMap<(Option<u32>, FunctionKey), u32>,
    /// Calls beyond a limit. Each has a path of just its function.
    uprooted: u64,
}

impl CallPaths {
    /// Returns each call's path.
    pub fn add(&mut self, flow: &Flow) -> Vec<u32> {
        let mut found: Vec<u32> = Vec::with_capacity(flow.calls.len());
        for call in &flow.calls {
            let parent = call.parent_index().map(|parent| found[parent]);
            // A callback that comes again from the same function is a loop, and must not deepen
            // with each round. One library may well run both a click and its reply.
            let earlier_round = parent.filter(|_| call.is_async).and_then(|parent| {
                let step = [call.function, self.paths[parent as usize].function];
                self.lineage(parent).find(|&at| self.functions(at).take(2).eq(step))
            });
            let index = earlier_round.unwrap_or_else(|| self.path(parent, call.function));
            found.push(index);
            if call.is_counted() {
                let path = &mut self.paths[index as usize];
                path.calls = path.calls.saturating_add(call.count);
                path.exclusive += call.exclusive;
            }
        }
        found
    }

    fn path(&mut self, mut parent: Option<u32>, function: FunctionKey) -> u32 {
        if let Some(&index) = self.known.get(&(parent, function)) {
            return index;
        }
        let mut depth = parent.map_or(1, |parent| self.paths[parent as usize].depth + 1);
        if parent.is_some() && (depth > MAX_DEPTH || self.paths.len() >= MAX_PATHS) {
            (parent, depth) = (None, 1);
            self.uprooted += 1;
        }
        *self.known.entry((parent, function)).or_insert_with(|| {
            self.paths.push(Path { parent, function, calls: 0, exclusive: Nanos::ZERO, depth });
            self.paths.len() as u32 - 1
        })
    }

    /// The path, its parent, and so on.
    pub fn lineage(&self, index: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(index), |&at| self.paths[at as usize].parent)
    }

    /// Innermost first.
    pub fn functions(&self, index: u32) -> impl Iterator<Item = FunctionKey> {
        self.lineage(index).map(|at| self.paths[at as usize].function)
    }

    /// Those that have calls of their own, with their indices.
    pub fn counted(&self) -> impl Iterator<Item = (u32, &Path)> {
        (0..).zip(&self.paths).filter(|(_, path)| path.calls > 0)
    }

    /// Says so if a limit was hit.
    pub fn note_limits(&self, catalog: &mut Catalog) {
        if self.uprooted > 0 {
            catalog.skip(
                SkipCode::Limit,
                format!("the callers of {}", counted(self.uprooted, "call", "calls")),
                format!(
                    "a stack holds {MAX_DEPTH} calls and a profile {MAX_PATHS} stacks, \
                     so these begin stacks of their own"
                ),
            );
        }
    }
}
