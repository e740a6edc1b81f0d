//! What every runtime whose agent sends batches has in common: their format, and their order.

mod tracks;
mod words;

use tracer_common::batch::Header;
use tracer_core::{event::Event, time::Time};
pub use tracks::Tracks;
pub use words::Note;

use super::Emitter;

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
}
