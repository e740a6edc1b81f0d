use std::hash::Hash;

use rustc_hash::FxHashMap;

const AT_LEAST: usize = 20_000;

/// A map that keeps the newest `AT_LEAST` keys, and at most twice as many.
pub struct Recent<K, V> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { newer: FxHashMap::default(), older: FxHashMap::default() }
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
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
