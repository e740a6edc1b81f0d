//! Turns the records of one batch into events.

use tracer_common::protocol::{
    batch::{OPERAND_BITS, TIME_BITS, tag},
    note::{self, Note},
    record::{Record, TIME_MASK, Words},
};
use tracer_core::model::{
    event::{Action, Callback, Counted, End, Event, FunctionId, Token},
    time::{Nanos, Time},
};

use crate::{Emitter, notes};

/// A JavaScript thread numbers its own tokens.
pub fn token(track: u32, own: u32) -> Token {
    Token(u64::from(track) << 32 | u64::from(own))
}

/// The kernel's reading of the clock can trail the agent's by a little.
const CLOCK_SLACK_NS: u64 = 1_000_000;

/// Turns an agent's times into the kernel's.
#[derive(Clone, Copy)]
pub(crate) struct AgentClock {
    /// When the probe fired, by the kernel's clock.
    pub sent: u64,
    /// What the agent's clock is ahead of the kernel's.
    pub offset: i64,
}

impl AgentClock {
    pub fn time(self, theirs: u64, out: &Emitter) -> Time {
        out.time(theirs.saturating_sub_signed(self.offset).min(self.sent))
    }

    /// The latest time before the probe fired that has these low bits.
    fn complete(self, low: u64, out: &Emitter) -> Time {
        let sent = self.sent.saturating_add_signed(self.offset).saturating_add(CLOCK_SLACK_NS);
        self.time(sent.saturating_sub(sent.wrapping_sub(low) & TIME_MASK), out)
    }
}

#[derive(Default)]
pub(crate) struct Batch<'a> {
    /// With the agent's own function ids.
    pub events: Vec<Event>,
    /// The steps of attempts, if they were to be set apart.
    pub steps: Vec<Event>,
    /// Those that mean nothing alone, each with its time and how many events come before it.
    pub notes: Vec<(usize, Time, Note<'a>)>,
    pub bad_notes: u64,
}

impl<'a> Batch<'a> {
    /// `None` if it is malformed.
    pub fn parse(
        mut words: Words<'a>,
        clock: AgentClock,
        sets_steps_apart: bool,
        out: &mut Emitter,
    ) -> Option<Self> {
        let mut batch = Self { events: Vec::with_capacity(words.0.len() / 8), ..Self::default() };
        // Counts have no time of their own, and stay where they are among the records that do.
        let mut time = Time(0);
        while !words.0.is_empty() {
            if let Some(last) = batch.take_plain(&mut words, clock, out) {
                time = last;
                continue;
            }
            let (record, low) = words.record()?;
            if let Some(low) = low {
                time = clock.complete(low, out);
            }
            let action = match record {
                Record::Enter { function } => Action::Enter(FunctionId(function)),
                Record::Return => Action::Exit(End::Return),
                Record::Throw => Action::Exit(End::Throw),
                Record::LeftOpen => Action::Exit(End::Open),
                Record::Counted { function, level, threw, count, nanos } => {
                    let (function, level) = (FunctionId(function), level.into());
                    let counted = Counted { function, level, count, estimate: Nanos(nanos) };
                    batch.events.push(Event { time, action: Action::Counted(counted.into()) });
                    if threw == 0 {
                        continue;
                    }
                    Action::Threw(threw.into())
                }
                Record::Bind(token) => Action::Bind(Token(token.0)),
                Record::HandOff(token) => Action::HandOff(Token(token.0)),
                Record::TakeUp(note::Token(0)) => Action::StepAway,
                Record::TakeUp(cause) => Action::TakeUp(Token(cause.0)),
                Record::Callback { function, cause, reply } => {
                    let (function, reply) = (FunctionId(function), notes::optional(reply));
                    Action::Callback(Callback { function, cause: Token(cause.0), reply }.into())
                }
                Record::Suspend(token) => Action::Suspend(Token(token.0)),
                Record::Resume { function, token } => {
                    Action::Resume { function: FunctionId(function), token: Token(token.0) }
                }
                Record::Note { kind, fields } => {
                    batch.add_note(fields.note(kind), time, sets_steps_apart, out);
                    continue;
                }
            };
            batch.events.push(Event { time, action });
        }
        Some(batch)
    }

    /// Takes a stretch of entries and returns, which is most of a batch, with no branch on which
    /// each is. Returns the time of the last.
    fn take_plain(&mut self, words: &mut Words, clock: AgentClock, out: &Emitter) -> Option<Time> {
        let tag_of = |word: u64| (word >> (TIME_BITS + OPERAND_BITS)) as u8;
        let all = words.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let is_plain = |&word: &u64| matches!(tag_of(word), tag::ENTER | tag::RETURN);
        let count @ 1.. = all.clone().take_while(is_plain).count() else { return None };
        self.events.extend(all.take(count).map(|word| {
            let function = FunctionId((word >> TIME_BITS) as u32 % (1 << OPERAND_BITS));
            let is_entry = tag_of(word) == tag::ENTER;
            let action = if is_entry { Action::Enter(function) } else { Action::Exit(End::Return) };
            Event { time: clock.complete(word & TIME_MASK, out), action }
        }));
        words.0 = &words.0[8 * count..];
        self.events.last().map(|last| last.time)
    }

    fn add_note(
        &mut self,
        note: Option<Note<'a>>,
        time: Time,
        sets_steps_apart: bool,
        out: &mut Emitter,
    ) {
        let Some(note) = note else { return self.bad_notes += 1 };
        let is_apart = sets_steps_apart && notes::is_step(&note);
        let events = if is_apart { &mut self.steps } else { &mut self.events };
        if !notes::decode(&note, time, events, out) {
            self.notes.push((self.events.len(), time, note));
        }
    }
}
