//! The recording of a capture, kept within `--max-size`.

use std::path::Path;

use anyhow::{Context, Result};
use tracer_core::{
    model::{
        SkipCode, Skipped,
        event::{ProcessId, Record},
        time::Time,
    },
    recording::{Packed, Writer},
};

use super::saved::{Saved, UNREAD};
use crate::{
    messages::refusal,
    output::{Destination, Sink},
};

pub const LEFT_OUT: &str = "a part of the recording";

pub struct Recorder {
    pub saved: Saved,
    writer: Writer<Sink>,
    /// How many events have been left out since there was last room, if there is none now.
    gap: Option<u64>,
    pub has_gaps: bool,
}

impl Recorder {
    pub fn create(path: &Path, max_size: Option<u64>, is_only_output: bool) -> Result<Self> {
        let (saved, sink) = Saved::create(path, is_only_output)?;
        if max_size.is_some() && saved.destination.file().is_none() {
            let cause =
                format!("--max-size cannot shorten {}: it is no plain file", path.display());
            return Err(refusal(cause, "give -o the name of a file"));
        }
        let writer = match max_size {
            Some(bytes) => Writer::limited(sink, bytes),
            None => Writer::new(sink),
        };
        Ok(Self { saved, writer, gap: None, has_gaps: false })
    }

    /// Whether a record with so many events is to be written. If not, they are counted.
    fn admits(&mut self, events: usize) -> Result<bool> {
        if self.saved.has_room() {
            return self.mark_gap().map(|()| true);
        }
        *self.gap.get_or_insert(0) += events as u64;
        self.has_gaps = true;
        self.saved.check().map(|()| false).with_context(|| self.saved.destination.failure())
    }

    fn mark_gap(&mut self) -> Result<()> {
        let Some(count) = self.gap.take() else { return Ok(()) };
        let (process, skipped) =
            (ProcessId::default(), Skipped::new(SkipCode::FellBehind, LEFT_OUT, UNREAD));
        let loss = Record::Loss { process, count, from: Time(0), to: Time(0) };
        let marks = [loss, Record::Skipped { process, skipped }, Record::Damage];
        let written = marks.iter().try_for_each(|mark| self.writer.write(mark));
        written.with_context(|| self.saved.destination.failure())
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        let is_admitted = match record {
            Record::Run(run) => self.admits(run.events.len())?,
            Record::Progress { .. } | Record::Objects { .. } => self.admits(0)?,
            // Or its open calls would seem to have lasted until then.
            Record::Ended { .. } => self.mark_gap().map(|()| true)?,
            _ => true,
        };
        if is_admitted {
            self.writer.write(record).with_context(|| self.saved.destination.failure())?;
        }
        self.make_room()
    }

    pub fn write_packed(&mut self, run: &Packed, events: usize) -> Result<()> {
        if self.admits(events)? {
            self.writer.write_packed(run).with_context(|| self.saved.destination.failure())?;
        }
        self.make_room()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().with_context(|| self.saved.destination.failure())?;
        self.make_room()
    }

    pub fn finish(&mut self) -> Result<()> {
        self.mark_gap()?;
        self.writer.finish().with_context(|| self.saved.destination.failure())
    }

    /// The shorter file replaces the old in one step, so a reader finds a whole one at any time.
    fn make_room(&mut self) -> Result<()> {
        let Some(old) = self.saved.destination.file().filter(|_| self.writer.is_full()) else {
            return Ok(());
        };
        let (mut shorter, sink) = Destination::create(self.saved.destination.path())?;
        self.writer.keep_newest(old, sink).with_context(|| shorter.failure())?;
        if self.saved.destination.is_published() {
            shorter.publish()?;
        }
        self.saved.destination = shorter;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Read, os::fd::AsRawFd, sync::atomic::AtomicBool};

    use tracer_core::{
        model::event::{Action, Event, Run, ThreadId, Token},
        recording::Reader,
    };

    use super::*;

    #[test]
    fn a_pipe_that_is_not_read_costs_events_and_the_recording_counts_them() -> Result<()> {
        let (mut reader, writer) = std::io::pipe()?;
        let path = format!("/proc/self/fd/{}", writer.as_raw_fd());
        let mut recorder = Recorder::create(path.as_ref(), None, false)?;
        drop(writer);
        let (mut noise, mut given) = (1u64, 0);
        while recorder.gap.is_none_or(|count| count < 5000) {
            let event = |_| {
                noise = noise.wrapping_mul(6364136223846793005).wrapping_add(1);
                Event { time: Time(noise), action: Action::HandOff(Token(noise.swap_bytes())) }
            };
            let events = (0..1000).map(event).collect();
            let run = Run { process: ProcessId(1), thread: ThreadId(0), tid: 0, events };
            recorder.write(&Record::Run(run))?;
            given += 1000;
        }
        recorder.finish()?;
        let mut bytes = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| reader.read_to_end(&mut bytes));
            recorder.saved.finish(&AtomicBool::new(false))
        })?;

        let (mut recording, mut kept, mut lost) = (Reader::new(&bytes[..])?, 0, 0);
        while let Some(record) = recording.next_record()? {
            match record {
                Record::Run(run) => kept += run.events.len() as u64,
                Record::Loss { count, .. } => lost += count,
                _ => {}
            }
        }
        assert_eq!((kept + lost, lost, recording.is_complete), (given, 5000, true));
        Ok(())
    }
}
