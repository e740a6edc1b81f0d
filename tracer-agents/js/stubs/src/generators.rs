//! The calls that are suspended. Each is known by its generator object, as an async function's is too.

use alloc::vec::Vec;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::v8::{Handle, Object};

/// Beyond this many, those that have waited longest are given up.
const MAX_SUSPENDED: usize = 50_000;

pub struct Suspended {
    pub generator: Handle,
    pub function: u32,
    pub token: u32,
    pub is_valued: bool,
}

#[derive(Default)]
pub struct Generators {
    /// Each with how many had suspended before it.
    by_address: HashMap<Object, (Suspended, u64), FxBuildHasher>,
    count: u64,
    /// The tokens of those that will never be heard of again.
    pub abandoned: Vec<u32>,
}

impl Generators {
    pub fn add(&mut self, generator: Object, call: Suspended) {
        if self.by_address.len() >= MAX_SUSPENDED {
            let oldest_kept = self.count - MAX_SUSPENDED as u64 / 2;
            self.abandon(|_, number| number < oldest_kept);
        }
        self.count += 1;
        self.by_address.insert(generator, (call, self.count));
    }

    pub fn take(&mut self, generator: Object) -> Option<Suspended> {
        let (call, _) = self.by_address.remove(&generator)?;
        // V8 does not tell of a collection that another's callback sets off.
        if call.generator.object() != Some(generator) {
            self.abandoned.push(call.token);
            return None;
        }
        Some(call)
    }

    pub fn abandon(&mut self, is_meant: impl Fn(&Suspended, u64) -> bool) {
        let meant = self.by_address.extract_if(|_, (call, number)| is_meant(call, *number));
        self.abandoned.extend(meant.map(|(_, (call, _))| call.token));
    }

    /// After a collection, which moves some and frees others.
    pub fn follow(&mut self) {
        let has_changed =
            |was: &Object, it: &mut (Suspended, _)| it.0.generator.object() != Some(*was);
        let changed: Vec<_> = self.by_address.extract_if(has_changed).collect();
        for (_, (call, number)) in changed {
            match call.generator.object() {
                Some(generator) => _ = self.by_address.insert(generator, (call, number)),
                None => self.abandoned.push(call.token),
            }
        }
    }
}
