//! Parses the words of a batch. The target wrote them, so every length is checked.

use tracer_common::batch::{OPERAND_BITS, TIME_BITS, tag};
use tracer_core::{
    event::{
        Action, Callback, Counted, End, Event, FunctionId, Served, Socket, Token, TraceParent,
    },
    time::{Nanos, Time},
    url::MaskedUrl,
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
            tag::COUNTED => {
                let counted = Action::Counted(Box::new(Counted {
                    function: FunctionId(operand),
                    level: (low as u8).into(),
                    count: word(&mut bytes)?,
                    estimate: Nanos(word(&mut bytes)?),
                }));
                if low >> 8 == 0 {
                    counted
                } else {
                    events.push(Event { time, action: counted });
                    Action::Threw(low >> 8)
                }
            }
            tag::SERVED => Action::Served(served(&mut bytes)?),
            tag::BIND => Action::Bind(Token(word(&mut bytes)?)),
            tag::FINISHED => {
                Action::Finished { token: Token(word(&mut bytes)?), status: operand as u16 }
            }
            tag::HAND_OFF => Action::HandOff(Token(word(&mut bytes)?)),
            tag::TAKE_UP => match word(&mut bytes)? {
                0 => Action::StepAway,
                cause => Action::TakeUp(Token(cause)),
            },
            tag::CALLBACK => Action::Callback(Box::new(Callback {
                function: FunctionId(operand),
                cause: Token(word(&mut bytes)?),
                reply: Some(Token(word(&mut bytes)?)).filter(|reply| reply.0 != 0),
            })),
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

fn field<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = u16::from_le_bytes(*bytes.first_chunk()?);
    str::from_utf8(&text(bytes, 2 + u32::from(length))?[2..]).ok()
}

fn served(bytes: &mut &[u8]) -> Option<Box<Served>> {
    let (token, ports) = (Token(word(bytes)?), word(bytes)?);
    let (method, target, protocol) = (field(bytes)?, field(bytes)?, field(bytes)?);
    let traceparent = Some(field(bytes)?).filter(|header| !header.is_empty());
    let (client, server) = ((field(bytes)?, (ports >> 16) as u16), (field(bytes)?, ports as u16));
    Some(Box::new(Served {
        token,
        method: method.into(),
        target: MaskedUrl::new(target),
        socket: Socket::parse(client, server).filter(|_| client.1 != 0 && server.1 != 0),
        traceparent: traceparent.and_then(TraceParent::parse),
        multiplexed: !protocol.starts_with("HTTP/1"),
    }))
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
        let mut bytes = [1u64, 5 << 16 | 80].map(u64::to_le_bytes).concat();
        for text in ["GET", "/a?key=1", "HTTP/1.1", "", "::ffff:127.0.0.1", "0:0:0:0:0:0:0:1%lo"] {
            bytes.extend((text.len() as u16).to_le_bytes().into_iter().chain(text.bytes()));
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        let request = served(&mut &bytes[..]).unwrap();
        assert_eq!(&*request.target, "/a?key=***");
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
