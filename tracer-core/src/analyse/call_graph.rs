//! Who calls whom, summed over any number of flows.

use rustc_hash::FxHashMap;

use super::recursion::Recursion;
use crate::model::{flow::Flow, function::FunctionKey, time::Nanos};

/// The calls that one function made of another. The times are the callee's.
#[derive(Clone, Copy)]
pub struct Edge {
    /// `None` for the roots of flows.
    pub caller: Option<FunctionKey>,
    pub callee: FunctionKey,
    pub calls: u64,
    /// As in the totals, without calls that began within another of the same function.
    pub inclusive: Nanos,
    pub exclusive: Nanos,
    /// Whether the caller waited for none of them on its stack.
    pub is_async: bool,
    pub is_estimate: bool,
    pub has_muted_callees: bool,
}

#[derive(Default)]
pub struct CallGraph {
    edges: FxHashMap<(Option<FunctionKey>, FunctionKey), Edge>,
    recursion: Recursion,
}

impl CallGraph {
    pub fn add(&mut self, flow: &Flow) {
        self.recursion.visit(flow, |call, is_recursive| {
            if !call.is_counted() {
                return;
            }
            let caller = call.parent_index().map(|parent| flow.calls[parent].function);
            let edge = self.edges.entry((caller, call.function)).or_insert(Edge {
                caller,
                callee: call.function,
                calls: 0,
                inclusive: Nanos::ZERO,
                exclusive: Nanos::ZERO,
                is_async: true,
                is_estimate: false,
                has_muted_callees: false,
            });
            edge.calls = edge.calls.saturating_add(call.count);
            edge.exclusive += call.exclusive;
            if !is_recursive {
                edge.inclusive += call.inclusive;
            }
            edge.is_async &= call.is_async;
            edge.is_estimate |= call.muted;
            edge.has_muted_callees |= call.has_muted_callees;
        });
    }

    /// The longest first.
    pub fn edges(&self) -> Vec<Edge> {
        let mut edges: Vec<Edge> = self.edges.values().copied().collect();
        edges.sort_by_key(|edge| {
            let functions = (edge.caller.map(FunctionKey::index), edge.callee.index());
            (std::cmp::Reverse((edge.inclusive, edge.calls)), functions)
        });
        edges
    }
}
