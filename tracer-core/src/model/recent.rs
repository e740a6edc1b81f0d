//! A map that forgets what was not put in lately, so that an endless trace stays small.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Keeps the newest `AT_LEAST` keys, and at most twice as many.
pub struct Recent<K, V, const AT_LEAST: usize = 50_000> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V, const AT_LEAST: usize> Default for Recent<K, V, AT_LEAST> {
    fn default() -> Self {
        Self { newer: FxHashMap::default(), older: FxHashMap::default() }
    }
}

impl<K: Hash + Eq, V, const AT_LEAST: usize> Recent<K, V, AT_LEAST> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.newer.len() == AT_LEAST {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }
}
