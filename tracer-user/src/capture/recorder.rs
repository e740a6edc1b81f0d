//! The recording of a capture, kept within `--max-size`.

use std::path::Path;

use anyhow::{Context, Result};
use tracer_core::{
    event::Record,
    recording::{Packed, Writer},
};

use crate::{
    messages::refusal,
    output::{Destination, Sink},
};

pub struct Recorder {
    destination: Destination,
    writer: Writer<Sink>,
}

impl Recorder {
    pub fn create(path: &Path, max_size: Option<u64>) -> Result<Self> {
        let (destination, sink) = Destination::create(path)?;
        if max_size.is_some() && destination.file().is_none() {
            let cause =
                format!("--max-size cannot shorten {}: it is no plain file", path.display());
            return Err(refusal(cause, "give -o the name of a file"));
        }
        let writer = match max_size {
            Some(bytes) => Writer::limited(sink, bytes),
            None => Writer::new(sink),
        };
        Ok(Self { destination, writer })
    }

    pub fn publish(&mut self) -> Result<()> {
        self.destination.publish()
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        self.writer.write(record).with_context(|| self.destination.failure())?;
        self.make_room()
    }

    pub fn write_packed(&mut self, run: &Packed) -> Result<()> {
        self.writer.write_packed(run).with_context(|| self.destination.failure())?;
        self.make_room()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush().with_context(|| self.destination.failure())?;
        self.make_room()
    }

    pub fn finish(&mut self) -> Result<()> {
        self.writer.finish().with_context(|| self.destination.failure())
    }

    /// The shorter file replaces the old in one step, so a reader finds a whole one at any time.
    fn make_room(&mut self) -> Result<()> {
        let Some(old) = self.destination.file().filter(|_| self.writer.is_full()) else {
            return Ok(());
        };
        let (mut shorter, sink) = Destination::create(self.destination.path())?;
        self.writer.keep_newest(old, sink).with_context(|| shorter.failure())?;
        if self.destination.is_published() {
            shorter.publish()?;
        }
        self.destination = shorter;
        Ok(())
    }
}
