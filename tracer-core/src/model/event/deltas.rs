//! A run's events as bytes. Nearly all are entries and returns, which take two or three.
//!
//! ```text
//! events = count event*                     numbers are LEB128, as postcard's are
//! event  = step*4                           a return
//!        | step*4+1 function                an entry
//!        | 2 step action                    any event, with its action in postcard's encoding
//! ```
//!
//! A step is the time since the event before, or for the first since zero. It wraps around.

use serde::{Deserialize, Deserializer, Serializer, de, ser};

use super::{Action, End, Event, FunctionId};
use crate::model::time::Time;

const RETURN: u64 = 0;
const ENTRY: u64 = 1;
const ANY: u64 = 2;
const KIND_BITS: u32 = 2;
/// An event takes 24 times as much memory as its shortest encoding. A round of a capture has far fewer.
const MAX_EVENTS: usize = 8 << 20;

pub fn serialize<S: Serializer>(events: &[Event], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(&encode(events).map_err(ser::Error::custom)?)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Event>, D::Error> {
    let events = decode(Deserialize::deserialize(deserializer)?, postcard::take_from_bytes);
    events.ok_or_else(|| de::Error::custom("bad events"))
}

fn encode(events: &[Event]) -> postcard::Result<Vec<u8>> {
    let (mut bytes, mut last) = (Vec::with_capacity(5 * events.len() + 128), 0);
    put(events.len() as u64, &mut bytes);
    for Event { time, action } in events {
        let step = time.0.wrapping_sub(std::mem::replace(&mut last, time.0));
        let fits = step.leading_zeros() >= KIND_BITS;
        match action {
            Action::Exit(End::Return) if fits => put(step << KIND_BITS | RETURN, &mut bytes),
            Action::Enter(function) if fits => {
                put(step << KIND_BITS | ENTRY, &mut bytes);
                put(function.0.into(), &mut bytes);
            }
            _ => {
                put(ANY, &mut bytes);
                put(step, &mut bytes);
                bytes = postcard::to_extend(action, bytes)?;
            }
        }
    }
    Ok(bytes)
}

pub fn decode<'a>(
    mut bytes: &'a [u8],
    read_action: impl Fn(&'a [u8]) -> postcard::Result<(Action, &'a [u8])>,
) -> Option<Vec<Event>> {
    let count = take(&mut bytes).filter(|&count| count <= MAX_EVENTS as u64)?;
    let count = count.min(bytes.len() as u64);
    let (mut events, mut time) = (Vec::with_capacity(count as usize), 0u64);
    for _ in 0..count {
        let head = take(&mut bytes)?;
        let mut after = |step| {
            time = time.wrapping_add(step);
            Time(time)
        };
        match head % (1 << KIND_BITS) {
            RETURN => events
                .push(Event { time: after(head >> KIND_BITS), action: Action::Exit(End::Return) }),
            ENTRY => {
                let action = Action::Enter(FunctionId(take(&mut bytes)?.try_into().ok()?));
                events.push(Event { time: after(head >> KIND_BITS), action });
            }
            ANY => {
                let time = after(take(&mut bytes)?);
                let (action, rest) = read_action(bytes).ok()?;
                events.push(Event { time, action });
                bytes = rest;
            }
            _ => return None,
        }
    }
    bytes.is_empty().then_some(events)
}

#[inline(always)]
fn put(mut number: u64, bytes: &mut Vec<u8>) {
    // Whether a step takes one byte or two is a toss-up, so no branch may depend on it.
    if number < 1 << 14 {
        let is_short = number < 0x80;
        bytes.extend_from_slice(&[number as u8 | u8::from(!is_short) << 7, (number >> 7) as u8]);
        return bytes.truncate(bytes.len() - usize::from(is_short));
    }
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline(always)]
fn take(bytes: &mut &[u8]) -> Option<u64> {
    if let [low, high, ..] = **bytes
        && low & high < 0x80
    {
        let more = low >> 7;
        *bytes = &bytes[1 + usize::from(more)..];
        return Some(u64::from(low & 0x7f) | u64::from(high * more) << 7);
    }
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn events_come_back_whatever_their_times(all in prop::collection::vec((any::<u64>(), 0..64u32, 0..4usize), 0..20)) {
            let event = |(number, shift, kind): (u64, u32, usize)| {
                let function = FunctionId((number >> shift) as u32);
                let actions = [Action::Enter(function), Action::Exit(End::Return), Action::Exit(End::Throw), Action::Gap];
                Event { time: Time(number >> shift), action: actions[kind].clone() }
            };
            let events: Vec<Event> = all.into_iter().map(event).collect();
            prop_assert_eq!(decode(&encode(&events).unwrap(), postcard::take_from_bytes), Some(events));
        }

        #[test]
        fn any_bytes_reserve_no_more_than_an_event_each(bytes: Vec<u8>) {
            prop_assert!(decode(&bytes, postcard::take_from_bytes).unwrap_or_default().capacity() <= 2 * bytes.len() + 4);
        }
    }
}
