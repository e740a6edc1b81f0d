//! A map that forgets its oldest entries, for callbacks and handed-off work that come late.
//!
//! Most entries are never asked for, so they lie in a ring. The table of their places is too large
//! to stay in a cache, so it is brought up to date only for a look-up that needs that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::link::Key;
use crate::model::event::ProcessId;

const CAPACITY: usize = 50_000;

pub struct Recent<T> {
    ring: Vec<Option<(Key, T)>>,
    places: FxHashMap<Key, u32>,
    next: usize,
    /// How many of the newest entries the table lacks, and whose they are.
    unlisted: usize,
    owners: FxHashSet<ProcessId>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        let (ring, places, next, unlisted, owners) = Default::default();
        Self { ring, places, next, unlisted, owners }
    }
}

impl<T> Recent<T> {
    pub fn get(&mut self, key: &Key) -> Option<&T> {
        self.list_for(key.0);
        self.ring[*self.places.get(key)? as usize].as_ref().map(|(_, value)| value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.ring.iter().flatten().map(|(_, value)| value)
    }

    pub fn remove(&mut self, key: &Key) -> Option<T> {
        self.list_for(key.0);
        self.ring[self.places.remove(key)? as usize].take().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: Key, value: T) {
        if self.next == self.ring.len() {
            self.ring.push(None);
        }
        let oldest = self.ring[self.next].replace((key, value));
        if self.unlisted < CAPACITY {
            self.unlisted += 1;
            oldest.into_iter().for_each(|(key, _)| _ = self.places.remove(&key));
        }
        self.next = (self.next + 1) % CAPACITY;
        // Processes come and go, and nobody may ever ask.
        if self.owners.insert(key.0) && self.owners.len() > CAPACITY {
            self.list_for(key.0);
        }
    }

    fn list_for(&mut self, process: ProcessId) {
        if !self.owners.contains(&process) {
            return;
        }
        self.owners.clear();
        for age in (1..=std::mem::take(&mut self.unlisted)).rev() {
            let place = (self.next + CAPACITY - age) % CAPACITY;
            let Some((key, _)) = self.ring[place] else { continue };
            if let Some(earlier) = self.places.insert(key, place as u32) {
                self.ring[earlier as usize] = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::event::Token;

    #[test]
    fn the_newest_entries_are_found_however_seldom_it_is_asked() {
        let key = |number: usize| (ProcessId(number as u32 % 2), Token(number as u64));
        for between_looks in [1, 777, CAPACITY - 1, CAPACITY, 2 * CAPACITY + 5] {
            let mut recent = Recent::default();
            for number in 0..3 * CAPACITY {
                recent.insert(key(number), number);
                if number % between_looks == 0 {
                    assert_eq!(recent.get(&key(number)), Some(&number));
                }
            }
            let found = (0..3 * CAPACITY).filter_map(|number| recent.get(&key(number)).copied());
            assert!(found.eq(2 * CAPACITY..3 * CAPACITY));
            assert_eq!(recent.places.len(), CAPACITY);

            let last = key(3 * CAPACITY - 1);
            [1, 2].into_iter().for_each(|value| recent.insert(last, value));
            assert_eq!([recent.remove(&last), recent.remove(&last)], [Some(2), None]);
        }
    }
}
