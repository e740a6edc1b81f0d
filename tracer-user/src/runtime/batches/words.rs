//! Parses the words of a batch. The target wrote them, so every length is checked.

use tracer_common::batch::{OPERAND_BITS, TIME_BITS, tag};
use tracer_core::{
    event::{Action, End, Event, FunctionId, Served, Socket, Token, TraceParent},
    time::{Nanos, Time},
    url,
};

const TIME_MASK: u64 = (1 << TIME_BITS) - 1;

pub struct Note<'a> {
    /// How many of the batch's events come before it.
    pub place: usize,
    pub time: Time,
    pub json: &'a [u8],
}

/// The events and notes of a batch, or `None` if it is malformed.
///
/// `sent` is the agent's clock when the probe fired, and `to_time` converts from that clock.
pub fn parse(
    mut bytes: &[u8],
    sent: u64,
    to_time: impl Fn(u64) -> Time,
) -> Option<(Vec<Event>, Vec<Note<'_>>)> {
    let mut notes = Vec::new();
    let mut events = Vec::with_capacity(bytes.len() / 8);
    // Counts have no time of their own, and stay where they are among the records that do.
    let mut time = Time(0);
    while !bytes.is_empty() {
        let head = word(&mut bytes)?;
        let (operand, low) =
            ((head >> TIME_BITS) as u32 & ((1 << OPERAND_BITS) - 1), head & TIME_MASK);
        let tag = (head >> (TIME_BITS + OPERAND_BITS)) as u8;
        if tag != tag::COUNTED {
            time = to_time(sent.saturating_sub(sent.wrapping_sub(low) & TIME_MASK));
        }
        let action = match tag {
            tag::ENTER => Action::Enter(FunctionId(operand)),
            tag::RETURN | tag::UNBIND => Action::Exit(End::Return),
            tag::THROW => Action::Exit(End::Throw),
            tag::LEFT_OPEN => Action::Exit(End::Open),
            tag::COUNTED => Action::Counted {
                function: FunctionId(operand),
                level: low.try_into().ok()?,
                count: word(&mut bytes)?,
                estimate: Nanos(word(&mut bytes)?),
            },
            tag::SERVED => {
                let token = Token(word(&mut bytes)?);
                let fields = String::from_utf8_lossy(text(&mut bytes, operand)?);
                Action::Served(Box::new(served(token, &fields)?))
            }
            tag::BIND => Action::Bind(Token(word(&mut bytes)?)),
            tag::FINISHED => {
                Action::Finished { token: Token(word(&mut bytes)?), status: operand as u16 }
            }
            tag::HAND_OFF => Action::HandOff(Token(word(&mut bytes)?)),
            tag::TAKE_UP => {
                Action::TakeUp(Some(Token(word(&mut bytes)?)).filter(|cause| cause.0 != 0))
            }
            tag::CALLBACK => Action::Callback {
                function: FunctionId(operand),
                cause: Token(word(&mut bytes)?),
                reply: Some(Token(word(&mut bytes)?)).filter(|reply| reply.0 != 0),
            },
            tag::SUSPEND => Action::Suspend(Token(word(&mut bytes)?)),
            tag::RESUME => {
                Action::Resume { function: FunctionId(operand), token: Token(word(&mut bytes)?) }
            }
            tag::NOTE => {
                notes.push(Note { place: events.len(), time, json: text(&mut bytes, operand)? });
                continue;
            }
            _ => return None,
        };
        events.push(Event { time, action });
    }
    Some((events, notes))
}

fn text<'a>(bytes: &mut &'a [u8], length: u32) -> Option<&'a [u8]> {
    bytes.split_off(..(length as usize).next_multiple_of(8))?.get(..length as usize)
}

fn word(bytes: &mut &[u8]) -> Option<u64> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_le_bytes(*word))
}

/// The fields are in the order in which `Incoming.java` writes them.
fn served(token: Token, text: &str) -> Option<Served> {
    let mut fields = text.split('\0');
    let (method, target, protocol, traceparent) =
        (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let mut end = || Some((fields.next()?, fields.next()?.parse().ok()?));
    Some(Served {
        token,
        method: method.to_owned(),
        target: url::for_storage(target),
        socket: end().zip(end()).and_then(|(client, server)| Socket::parse(client, server)),
        traceparent: TraceParent::parse(traceparent),
        multiplexed: !protocol.starts_with("HTTP/1"),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn head(tag: u8, operand: u64, time: u64) -> u64 {
        (u64::from(tag) << OPERAND_BITS | operand) << TIME_BITS | time & TIME_MASK
    }

    #[test]
    fn times_are_whole_across_the_wrap_of_their_low_bits() {
        let wrap = 7 << TIME_BITS;
        let words = [head(tag::ENTER, 5, wrap - 10), head(tag::THROW, 0, wrap + 10)];
        let (events, _) = parse(bytemuck::cast_slice(&words), wrap + 99, Time).unwrap();
        assert_eq!(
            events,
            [
                Event { time: Time(wrap - 10), action: Action::Enter(FunctionId(5)) },
                Event { time: Time(wrap + 10), action: Action::Exit(End::Throw) },
            ]
        );
    }

    #[test]
    fn a_request_is_masked_and_its_socket_normalised() {
        let text = [
            "GET",
            "/a?key=1",
            "HTTP/1.1",
            "",
            "::ffff:127.0.0.1",
            "5",
            "0:0:0:0:0:0:0:1%lo",
            "80",
            "",
        ];
        let request = served(Token(1), &text.join("\0")).unwrap();
        assert_eq!(request.target, "/a?key=***");
        assert_eq!(request.socket, Socket::parse(("127.0.0.1", 5), ("::1", 80)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_words_give_at_most_an_event_each(heads in prop::collection::vec((0..16u8, 0..40u64, any::<u64>()), 0..12), sent: u64) {
            let words: Vec<u64> = heads.into_iter().map(|(tag, operand, time)| head(tag, operand, time)).collect();
            let (events, notes) = parse(bytemuck::cast_slice(&words), sent, Time).unwrap_or_default();
            prop_assert!(events.len() + notes.len() <= words.len());
            prop_assert!(events.iter().all(|event| event.time <= Time(sent)));
        }
    }
}
