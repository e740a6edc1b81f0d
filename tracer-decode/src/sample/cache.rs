//! Remembers what was read at an address of a runtime, which may put something else there later.

use std::io::{self, ErrorKind};

use rustc_hash::FxHashMap;

use crate::memory::Memory;

/// Code or a method that was just running is not freed, replaced and run again within this time.
const TRUST_NS: u64 = 100_000_000;
const MAX_ENTRIES: usize = 200_000;

/// The addresses of words that change if the thing is replaced.
pub type Witnesses = [u64; 2];

struct Entry<T> {
    value: T,
    witnesses: [(u64, u64); 2],
    checked: u64,
}

pub struct Cache<T>(FxHashMap<u64, Entry<T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Clone> Cache<T> {
    pub fn get(
        &mut self,
        key: u64,
        (memory, now): (&dyn Memory, u64),
        read: impl FnOnce() -> io::Result<(T, Witnesses)>,
    ) -> Option<T> {
        if let Some(entry) = self.0.get_mut(&key) {
            if now.saturating_sub(entry.checked) < TRUST_NS {
                return Some(entry.value.clone());
            }
            // A process that has exited reads as empty, and what was known of it stands.
            let is_same = |&(address, word): &(u64, u64)| {
                memory
                    .word(address)
                    .map_or_else(|it| it.kind() == ErrorKind::UnexpectedEof, |it| it == word)
            };
            if entry.witnesses.iter().all(is_same) {
                entry.checked = now;
                return Some(entry.value.clone());
            }
        }
        let (value, [first, second]) = read().ok()?;
        let witnesses = [(first, memory.word(first).ok()?), (second, memory.word(second).ok()?)];
        if self.0.len() >= MAX_ENTRIES {
            self.0.clear();
        }
        self.0.insert(key, Entry { value: value.clone(), witnesses, checked: now });
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has one byte everywhere, or is a process that has exited.
    struct Filled(Option<u8>);

    impl Memory for Filled {
        fn read_at(&self, bytes: &mut [u8], _: u64) -> io::Result<usize> {
            self.0.inspect(|&byte| bytes.fill(byte));
            Ok(self.0.map_or(0, |_| bytes.len()))
        }
    }

    #[test]
    fn an_entry_is_read_again_if_its_memory_changes_but_outlives_its_process() {
        let mut cache = Cache::default();
        let found = [(1, Some(7)), (2, Some(7)), (3, Some(8)), (4, None)].map(|(round, byte)| {
            cache.get(0, (&Filled(byte), round * TRUST_NS), || Ok((round, [0, 8])))
        });
        assert_eq!(found, [Some(1), Some(1), Some(3), Some(3)]);
    }
}
