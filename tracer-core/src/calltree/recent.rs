//! A map that forgets its oldest entries, for callbacks and handed-off work that come late.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::link::Key;

const CAPACITY: usize = 50_000;

pub struct Recent<T> {
    values: FxHashMap<Key, T>,
    order: VecDeque<Key>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { values: FxHashMap::default(), order: VecDeque::new() }
    }
}

impl<T> Recent<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.values.get(key)
    }

    pub fn remove(&mut self, key: &Key) -> Option<T> {
        self.values.remove(key)
    }

    pub fn insert(&mut self, key: Key, value: T) {
        if self.order.len() == CAPACITY
            && let Some(oldest) = self.order.pop_front()
        {
            self.values.remove(&oldest);
        }
        self.values.insert(key, value);
        self.order.push_back(key);
    }
}
