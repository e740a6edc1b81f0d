//! Numbers the traced functions.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    sync::Mutex,
};

use tracer_common::protocol::batch::OPERAND_BITS;

/// Ids last for the JVM's life, so that code left from an earlier session cannot take another's.
/// They go by a hash of the name, so that a million take under 40 MB.
static FUNCTION_IDS: Mutex<Option<HashMap<u64, u32>>> = Mutex::new(None);

pub fn function_id(key: String) -> Option<u32> {
    let mut ids = FUNCTION_IDS.lock().ok()?;
    let ids = ids.get_or_insert_default();
    let mut hasher = DefaultHasher::new();
    hasher.write(key.as_bytes());
    let (key, next) = (hasher.finish(), Some(ids.len() as u32 + 1));
    let next = next.filter(|&id| id < 1 << OPERAND_BITS);
    ids.get(&key).copied().or_else(|| Some(*ids.entry(key).or_insert(next?)))
}

pub fn method_id(class: &str, name: &str, descriptor: &str) -> Option<u32> {
    function_id(format!("{class}.{name}{descriptor}"))
}
