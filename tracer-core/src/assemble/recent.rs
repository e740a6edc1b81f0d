//! A map that forgets its oldest entries, for callbacks and handed-off work that come late.
//!
//! Most entries are never asked for, so they lie in a ring, and the table holds only their places.

use rustc_hash::FxHashMap;

use super::link::Key;

const CAPACITY: usize = 50_000;

pub struct Recent<T> {
    ring: Vec<Option<(Key, T)>>,
    places: FxHashMap<Key, u32>,
    next: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { ring: Vec::new(), places: FxHashMap::default(), next: 0 }
    }
}

impl<T> Recent<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.ring[*self.places.get(key)? as usize].as_ref().map(|(_, value)| value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.ring.iter().flatten().map(|(_, value)| value)
    }

    pub fn remove(&mut self, key: &Key) -> Option<T> {
        self.ring[self.places.remove(key)? as usize].take().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: Key, value: T) {
        if self.next == self.ring.len() {
            self.ring.push(None);
        }
        if let Some((oldest, _)) = self.ring[self.next].take() {
            self.places.remove(&oldest);
        }
        if let Some(earlier) = self.places.insert(key, self.next as u32) {
            self.ring[earlier as usize] = None;
        }
        self.ring[self.next] = Some((key, value));
        self.next = (self.next + 1) % CAPACITY;
    }
}
