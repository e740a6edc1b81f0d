//! Finds the call that a resume belongs to.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_core::model::event::{FunctionId, Token};

/// Beyond this many suspended calls, the oldest are given up.
const MAX_SUSPENDED: usize = 100_000;

pub struct Suspension {
    pub function: FunctionId,
    pub flow: Token,
    /// Of its generator object, until the next collection moves that.
    pub address: u64,
    /// In whose reaction it will go on, if it awaits.
    pub promise: Option<u64>,
}

#[derive(Default)]
pub struct Suspended {
    calls: BTreeMap<Token, Suspension>,
    by_address: FxHashMap<u64, Token>,
    by_promise: FxHashMap<u64, Token>,
}

impl Suspended {
    /// Returns a call that had to be given up to make room.
    pub fn add(&mut self, token: Token, suspension: Suspension) -> Option<Token> {
        self.by_address.insert(suspension.address, token);
        self.by_promise.extend(suspension.promise.map(|promise| (promise, token)));
        self.calls.insert(token, suspension);
        let oldest = *self.calls.keys().next().filter(|_| self.calls.len() > MAX_SUSPENDED)?;
        self.remove(oldest);
        Some(oldest)
    }

    fn remove(&mut self, token: Token) {
        let Some(Suspension { address, promise, .. }) = self.calls.remove(&token) else { return };
        if self.by_address.get(&address) == Some(&token) {
            self.by_address.remove(&address);
        }
        promise.map(|promise| self.by_promise.remove(&promise));
    }

    /// The call that is resuming and its flow, by its generator or by the reaction that runs it.
    pub fn take(
        &mut self,
        function: FunctionId,
        address: u64,
        reaction: Option<u64>,
    ) -> Option<(Token, Token)> {
        let candidates =
            [self.by_address.get(&address), reaction.and_then(|id| self.by_promise.get(&id))];
        let is_of_function =
            |token: &&Token| self.calls.get(token).is_some_and(|call| call.function == function);
        let token = *candidates.into_iter().flatten().find(is_of_function)?;
        let flow = self.calls.get(&token)?.flow;
        self.remove(token);
        Some((token, flow))
    }

    /// Objects may have moved. Returns the calls that nothing else identifies.
    pub fn collected(&mut self) -> Vec<Token> {
        let mut untied: Vec<Token> = self.by_address.drain().map(|(_, token)| token).collect();
        untied.retain(|token| self.calls.get(token).is_some_and(|call| call.promise.is_none()));
        untied.sort_unstable();
        untied.iter().for_each(|token| _ = self.calls.remove(token));
        untied
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Token> + use<> {
        std::mem::take(self).calls.into_keys()
    }
}
