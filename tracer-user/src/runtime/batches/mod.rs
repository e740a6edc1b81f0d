//! What every runtime whose agent sends batches has in common: their format, and their order.

mod tracks;
mod words;

use tracer_common::batch::Header;
use tracer_core::{
    event::{Event, Token},
    time::Time,
};
pub use tracks::Tracks;
pub use words::Note;

use super::Emitter;

/// A JavaScript thread sends its batch within 10 ms unless it is busy, and a request's start at once.
pub const LAG_NS: u64 = 30_000_000;

/// A JavaScript thread numbers its own tokens.
pub fn token(track: u32, own: u32) -> Token {
    Token(u64::from(track) << 32 | u64::from(own))
}

pub enum Item<'a> {
    Event(Event),
    Note(Note<'a>),
}

pub struct Batch<'a> {
    pub header: Header,
    /// The track has no more records from before this.
    pub complete: Time,
    /// With the agent's own function ids.
    pub events: Vec<Event>,
    pub notes: Vec<Note<'a>>,
}

impl<'a> Batch<'a> {
    /// The probe fired at `sent`, and the agent's clock is `clock_offset` ahead of the kernel's.
    /// A malformed batch is counted as lost.
    pub fn parse(
        payload: &'a [u8],
        sent: u64,
        clock_offset: i64,
        out: &mut Emitter,
    ) -> Option<Self> {
        let (header, words) = payload.split_at_checked(size_of::<Header>())?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let to_time = |theirs: u64| out.time(theirs.saturating_sub_signed(clock_offset).min(sent));
        // The kernel's reading of the clock can trail the agent's by a little.
        let their_clock = sent.saturating_add_signed(clock_offset).saturating_add(1_000_000);
        let complete = to_time(header.complete_until);
        let Some((events, notes)) = words::parse(words, their_clock, to_time) else {
            out.loss(header.records.into(), sent);
            return None;
        };
        Some(Self { header, complete, events, notes })
    }

    pub fn in_order(self) -> impl Iterator<Item = Item<'a>> {
        let (mut events, mut notes) = (self.events.into_iter(), self.notes.into_iter().peekable());
        let mut taken = 0;
        std::iter::from_fn(move || {
            notes.next_if(|note| note.place <= taken).map(Item::Note).or_else(|| {
                taken += 1;
                events.next().map(Item::Event)
            })
        })
    }
}
