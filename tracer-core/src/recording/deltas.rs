//! Stores each event's time as the step from the one before, which is mostly a byte or two.

use serde::{Deserialize, Deserializer, Serializer};

use crate::{
    event::{Action, Event},
    time::Time,
};

pub fn serialize<S: Serializer>(events: &[Event], serializer: S) -> Result<S::Ok, S::Error> {
    let mut last = 0;
    serializer.collect_seq(events.iter().map(|Event { time, action }| {
        (time.0.wrapping_sub(std::mem::replace(&mut last, time.0)), action)
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Event>, D::Error> {
    let mut time = 0u64;
    let event = |(step, action): (u64, Action)| {
        time = time.wrapping_add(step);
        Event { time: Time(time), action }
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().map(event).collect())
}
