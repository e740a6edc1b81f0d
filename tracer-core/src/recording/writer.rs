use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, Read, Seek, SeekFrom, Write},
};

use rustc_hash::FxHashMap;

use super::{FULL_CHUNK, MAGIC, MARKER, Packed, VERSION};
use crate::model::{
    SkipCode, Skipped,
    event::{FunctionId, ProcessId, Record},
    time::Time,
};

const COMPRESSION_LEVEL: i32 = 1;
/// A limited recording has at least this many chunks, so that it can lose a part of itself.
const FEWEST_CHUNKS: u64 = 8;

struct Definition {
    encoded: Vec<u8>,
    /// The number of the last chunk that has it.
    chunk: u64,
}

/// What a recording needs to drop its oldest part.
struct Limit {
    bytes: u64,
    /// Where each chunk starts, and the latest time in those before it.
    chunks: VecDeque<(u64, Time)>,
    /// The records of what was skipped, which are said only once.
    skipped: Vec<u8>,
}

pub struct Writer<W> {
    out: W,
    written: u64,
    /// Every chunk starts with the clock, and with what is known of the processes that go on.
    clock: Vec<u8>,
    clock_step: Vec<u8>,
    processes: BTreeMap<ProcessId, Vec<u8>>,
    functions: FxHashMap<(ProcessId, FunctionId), Definition>,
    chunk: Vec<u8>,
    chunk_number: u64,
    full_chunk: usize,
    latest: Time,
    latest_written: Time,
    limit: Option<Limit>,
}

pub(super) fn encode(record: &Record, into: &mut Vec<u8>) -> io::Result<()> {
    *into = postcard::to_extend(record, std::mem::take(into)).map_err(io::Error::other)?;
    Ok(())
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first chunk is.
    pub fn new(out: W) -> Self {
        Self {
            out,
            written: 0,
            clock: Vec::new(),
            clock_step: Vec::new(),
            processes: BTreeMap::new(),
            functions: FxHashMap::default(),
            chunk: Vec::new(),
            chunk_number: 1,
            full_chunk: FULL_CHUNK,
            latest: Time(0),
            latest_written: Time(0),
            limit: None,
        }
    }

    /// It stays within the limit if [`Self::keep_newest`] is called whenever it [`Self::is_full`].
    pub fn limited(out: W, bytes: u64) -> Self {
        let limit = Some(Limit { bytes, chunks: VecDeque::new(), skipped: Vec::new() });
        let full_chunk = (bytes / FEWEST_CHUNKS).min(FULL_CHUNK as u64) as usize;
        Self { limit, full_chunk, ..Self::new(out) }
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        if let Some(run) = Packed::of(record)? {
            return self.write_packed(&run);
        }
        self.begin_chunk();
        match record {
            Record::Clock(_) => encode(record, &mut self.clock)?,
            Record::ClockStep(_) => {
                self.clock_step.clear();
                encode(record, &mut self.clock_step)?
            }
            Record::Process(process) => {
                encode(record, self.processes.entry(process.id).or_default())?
            }
            Record::Selected { process, .. }
            | Record::ProbeCost { process, .. }
            | Record::Service { process, .. }
            | Record::Listens { process, .. }
            | Record::OneIn { process, .. }
            | Record::WatchesCpu { process } => {
                self.processes.get_mut(process).map(|known| encode(record, known)).transpose()?;
            }
            Record::Ended { process, .. } => {
                self.processes.remove(process);
                self.functions.retain(|key, _| key.0 != *process);
            }
            Record::Skipped { .. } => {
                let has_room = |limit: &&mut Limit| limit.skipped.len() < self.full_chunk;
                if let Some(limit) = self.limit.as_mut().filter(has_room) {
                    encode(record, &mut limit.skipped)?;
                }
            }
            Record::Function { process, id, .. } => {
                let mut encoded = Vec::new();
                encode(record, &mut encoded)?;
                self.functions
                    .insert((*process, *id), Definition { encoded, chunk: self.chunk_number });
            }
            // Its calls may all lie in chunks that are dropped, so each chunk names it.
            Record::AtLeast { process, function } => {
                let definition = self.functions.get(&(*process, *function));
                if let Some((known, definition)) = self.processes.get_mut(process).zip(definition) {
                    known.extend(&definition.encoded);
                    encode(record, known)?;
                    self.chunk.extend(&definition.encoded);
                }
            }
            Record::Progress { time, .. } => self.latest = self.latest.max(*time),
            _ => {}
        }
        encode(record, &mut self.chunk)?;
        self.flush_if_full()
    }

    pub fn write_packed(&mut self, run: &Packed) -> io::Result<()> {
        self.begin_chunk();
        for &id in &run.functions {
            if let Some(definition) = self.functions.get_mut(&(run.process, id))
                && definition.chunk != self.chunk_number
            {
                definition.chunk = self.chunk_number;
                self.chunk.extend(&definition.encoded);
            }
        }
        self.latest = self.latest.max(run.end);
        self.chunk.extend(&run.bytes);
        self.flush_if_full()
    }

    fn begin_chunk(&mut self) {
        if self.chunk.is_empty() {
            self.chunk.extend(self.clock.iter().chain(&self.clock_step));
            self.chunk.extend(self.processes.values().flatten());
        }
    }

    fn flush_if_full(&mut self) -> io::Result<()> {
        if self.chunk.len() >= self.full_chunk { self.flush() } else { Ok(()) }
    }

    /// Ends the chunk, so that all so far can be read even if nothing more is written.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        let payload = zstd::bulk::compress(&self.chunk, COMPRESSION_LEVEL)?;
        self.chunk.clear();
        self.chunk_number += 1;
        let before = std::mem::replace(&mut self.latest_written, self.latest);
        self.limit.iter_mut().for_each(|limit| limit.chunks.push_back((self.written, before)));
        self.write_chunk(&payload)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.write_chunk(&[])
    }

    /// Whether another chunk might not fit.
    pub fn is_full(&self) -> bool {
        let needed = self.written + self.full_chunk as u64;
        self.limit.as_ref().is_some_and(|limit| needed > limit.bytes && limit.chunks.len() > 1)
    }

    /// Goes on in `new`, with as many of the newest chunks of `old` as fill half of the limit.
    pub fn keep_newest(&mut self, mut old: impl Read + Seek, new: W) -> io::Result<()> {
        let Some(mut limit) = self.limit.take() else { return Ok(()) };
        let too_old =
            limit.chunks.partition_point(|chunk| self.written - chunk.0 > limit.bytes / 2);
        limit.chunks.drain(..too_old.min(limit.chunks.len().saturating_sub(1)));
        let (from, time) = limit.chunks.front().copied().unwrap_or((self.written, self.latest));

        let (process, mut head) = (ProcessId(0), Vec::new());
        encode(&Record::Progress { process, time }, &mut head)?;
        head.extend(&self.clock);
        let name = format!("the first {} of the recording", time - Time(0));
        let skipped = Skipped::new(SkipCode::Limit, name, "--max-size kept only the newest part");
        encode(&Record::Skipped { process, skipped }, &mut head)?;
        head.extend(&limit.skipped);

        let kept = self.written - from;
        (self.out, self.written) = (new, 0);
        self.write_chunk(&zstd::bulk::compress(&head, COMPRESSION_LEVEL)?)?;
        limit.chunks.iter_mut().for_each(|chunk| chunk.0 = chunk.0 - from + self.written);
        self.limit = Some(limit);
        old.seek(SeekFrom::Start(from))?;
        self.written += io::copy(&mut old.take(kept), &mut self.out)?;
        self.out.flush()
    }

    fn write_chunk(&mut self, payload: &[u8]) -> io::Result<()> {
        let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let header = if self.written == 0 { &header[..] } else { &[] };
        let chunk =
            [header, MARKER, &length.to_le_bytes(), &checksum.to_le_bytes(), payload].concat();
        self.written += chunk.len() as u64;
        self.out.write_all(&chunk)?;
        self.out.flush()
    }
}
