//! Finds the methods of a class that call themselves, directly or through its other methods.

use std::collections::HashMap;

use super::{
    Class,
    code::Code,
    instructions::op::{INVOKEINTERFACE, INVOKEVIRTUAL},
};

impl Class<'_> {
    /// By each method's index. One that lies between two recursions counts too.
    pub fn recursive_methods(&self) -> Vec<bool> {
        let own_name = self.name().unwrap_or_default();
        let may_be_own = |owner: &str| {
            owner == own_name
                || (owner != "java/lang/Object" && self.supertypes.iter().any(|it| it == owner))
        };
        let indices: HashMap<_, _> = (self.methods.iter().enumerate())
            .map(|(index, method)| ((&*method.name, &*method.descriptor), index))
            .collect();
        let mut calls = Vec::new();
        for (caller, method) in self.methods.iter().enumerate() {
            let Ok(code) = Code::parse(&self.bytes[method.code.clone()], &self.pool) else {
                continue;
            };
            let invocations = (code.instructions.iter())
                .filter(|it| (INVOKEVIRTUAL..=INVOKEINTERFACE).contains(&it.opcode))
                .filter_map(|it| self.pool.callee(u16::from_be_bytes(*it.operands.first_chunk()?)));
            let callees = invocations
                .filter(|[owner, ..]| may_be_own(owner))
                .filter_map(|[_, name, descriptor]| indices.get(&(name, descriptor)));
            calls.extend(callees.map(|&callee| (caller, callee)));
        }
        let follows = after_cycle(self.methods.len(), calls.iter().copied());
        let leads = after_cycle(self.methods.len(), calls.iter().map(|&(from, to)| (to, from)));
        follows.into_iter().zip(leads).map(|(follows, leads)| follows && leads).collect()
    }
}

/// Which nodes a cycle leads to. They are what a topological sort leaves over.
fn after_cycle(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<bool> {
    let (mut next, mut edges_in) = (vec![Vec::new(); nodes], vec![0_usize; nodes]);
    for (from, to) in edges {
        next[from].push(to);
        edges_in[to] += 1;
    }
    let mut free: Vec<usize> = (0..nodes).filter(|&node| edges_in[node] == 0).collect();
    while let Some(node) = free.pop() {
        for &to in &next[node] {
            edges_in[to] -= 1;
            free.extend((edges_in[to] == 0).then_some(to));
        }
    }
    edges_in.into_iter().map(|count| count > 0).collect()
}
