//! Which functions are traced, and their ids.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, BTreeSet},
    vec,
    vec::Vec,
};
use core::ops::Range;

use crate::v8;

/// Ids are below this.
const MAX_FUNCTIONS: usize = 100_000;
const MAX_RANGES: usize = 100_000;
const CACHED_BITS: u32 = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Traced,
    /// The agent calls it to have its mailbox read.
    Marker,
    /// The agent's own. Any function of another kind than the plain one is of those that nobody
    /// writes, such as an implicit constructor.
    Sample,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Traced,
    /// It is handed back when it next runs, since only then is it within reach.
    TooDear,
    HandedBack,
}

pub struct Function {
    pub state: State,
    pub is_async: bool,
    pub makes_promises: bool,
    pub has_values: bool,
    /// What it has cost in the budget's window.
    pub work: u64,
}

impl Function {
    pub fn new(is_async: bool) -> Self {
        Self {
            state: State::Traced,
            is_async,
            makes_promises: is_async,
            has_values: false,
            work: 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    Untraced,
    Marker,
    Traced(u32),
    /// Nobody wrote it, so it is no call. But it is pinned, and so held to the budget.
    Implicit(u32),
}

/// What ajaxtrace must hear of.
pub enum News {
    Defined { id: u32, script: u32, start: u32 },
    Full,
}

pub struct Functions {
    /// By id. The first stands for the agent's samples.
    pub all: Vec<Function>,
    /// By script, start and kind, as a class and its implicit functions may start in one place.
    known: BTreeMap<(u32, u32, u32), Identity>,
    /// By script and start, each with its end.
    ranges: BTreeMap<(u32, u32), (u32, Role)>,
    /// The scripts and starts of those that `--values` names.
    valued: BTreeSet<(u32, u32)>,
    /// By the address of the bytecode, which only a full collection moves or frees.
    cache: Box<[(usize, Identity); 1 << CACHED_BITS]>,
    is_cache_empty: bool,
    /// A bit for each `v8::Function::kind` that nobody writes.
    implicit_kinds: u32,
    is_full: bool,
}

impl Functions {
    pub fn new() -> Self {
        Self {
            all: vec![Function::new(false)],
            known: BTreeMap::new(),
            ranges: BTreeMap::new(),
            valued: BTreeSet::new(),
            cache: Box::new([(0, Identity::Untraced); 1 << CACHED_BITS]),
            is_cache_empty: true,
            implicit_kinds: 0,
            is_full: false,
        }
    }

    /// Returns whether there was room.
    pub fn assign(&mut self, script: u32, starts: Range<u32>, role: Role) -> bool {
        self.forget_addresses();
        let has_room = self.ranges.len() < MAX_RANGES;
        if has_room {
            self.ranges.insert((script, starts.start), (starts.end, role));
        }
        has_room
    }

    pub fn record_values(&mut self, script: u32, start: u32) {
        self.valued.insert((script, start));
        for (_, identity) in self.known.range((script, start, 0)..=(script, start, u32::MAX)) {
            if let &Identity::Traced(id) = identity {
                self.all[id as usize].has_values = true;
            }
        }
    }

    /// For what is no function.
    pub fn new_id(&mut self) -> Option<u32> {
        let id = self.all.len();
        (id < MAX_FUNCTIONS).then(|| self.all.push(Function::new(false))).map(|()| id as u32)
    }

    pub fn has_traced(&self, script: u32) -> bool {
        self.ranges
            .range((script, 0)..=(script, u32::MAX))
            .any(|(_, &(_, role))| role == Role::Traced)
    }

    pub fn forget_addresses(&mut self) {
        if !core::mem::replace(&mut self.is_cache_empty, true) {
            self.cache.fill((0, Identity::Untraced));
        }
    }

    #[inline(always)]
    fn slot(&mut self, bytecode: usize) -> &mut (usize, Identity) {
        &mut self.cache[bytecode.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED_BITS)]
    }

    #[inline(always)]
    pub fn cached(&mut self, bytecode: usize) -> Option<Identity> {
        let &mut (known, identity) = self.slot(bytecode);
        (known == bytecode).then_some(identity)
    }

    pub fn identify(
        &mut self,
        function: v8::Function,
        bytecode: usize,
    ) -> (Identity, Option<News>) {
        let (identity, news) = self.look_up(function);
        *self.slot(bytecode) = (bytecode, identity);
        self.is_cache_empty = false;
        (identity, news)
    }

    fn role(&self, script: u32, start: u32) -> Option<Role> {
        let (_, &(end, role)) = self.ranges.range((script, 0)..=(script, start)).next_back()?;
        (start < end).then_some(role)
    }

    /// It may be a bound function or a proxy too, which has no script.
    pub fn is_traced(&self, function: v8::Function) -> bool {
        let script = function.script();
        self.has_traced(script) && self.role(script, function.start()) == Some(Role::Traced)
    }

    fn look_up(&mut self, function: v8::Function) -> (Identity, Option<News>) {
        let (script, start) = (function.script(), function.start());
        let kind = 1 << function.kind();
        let known = match self.role(script, start) {
            Some(Role::Marker) => Some(Identity::Marker),
            Some(Role::Sample) if kind == 1 => Some(Identity::Traced(0)),
            Some(Role::Sample) => {
                self.implicit_kinds |= kind;
                Some(Identity::Untraced)
            }
            Some(_) => self.known.get(&(script, start, kind)).copied(),
            None => Some(Identity::Untraced),
        };
        if let Some(identity) = known {
            return (identity, None);
        }
        if self.all.len() == MAX_FUNCTIONS {
            let is_news = !core::mem::replace(&mut self.is_full, true);
            return (Identity::Untraced, is_news.then_some(News::Full));
        }
        let id = self.all.len() as u32;
        let has_values = self.valued.contains(&(script, start));
        self.all.push(Function { has_values, ..Function::new(function.is_async()) });
        let (identity, news) = match self.implicit_kinds & kind {
            0 => (Identity::Traced(id), Some(News::Defined { id, script, start })),
            _ => (Identity::Implicit(id), None),
        };
        self.known.insert((script, start, kind), identity);
        (identity, news)
    }
}
