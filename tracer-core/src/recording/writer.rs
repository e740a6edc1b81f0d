use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::{FULL_CHUNK, MAGIC, MARKER, VERSION};
use crate::event::{FunctionId, ProcessId, Record};

const COMPRESSION_LEVEL: i32 = 1;

struct Definition {
    encoded: Vec<u8>,
    /// The number of the last chunk that has it.
    chunk: u64,
}

pub struct Writer<W> {
    out: W,
    header: Vec<u8>,
    /// The clock and the processes, with which every chunk starts.
    preamble: Vec<u8>,
    functions: FxHashMap<(ProcessId, FunctionId), Definition>,
    chunk: Vec<u8>,
    chunk_number: u64,
}

fn encode(record: &Record, into: &mut Vec<u8>) -> io::Result<()> {
    postcard::to_io(record, into).map(drop).map_err(io::Error::other)
}

impl<W: Write> Writer<W> {
    /// Nothing is written until the first chunk is.
    pub fn new(out: W) -> Self {
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        let functions = FxHashMap::default();
        Self { out, header, preamble: Vec::new(), functions, chunk: Vec::new(), chunk_number: 1 }
    }

    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        if self.chunk.is_empty() {
            self.chunk.extend(&self.preamble);
        }
        match record {
            Record::Clock(_) | Record::Process(_) => encode(record, &mut self.preamble)?,
            Record::Function { process, id, .. } => {
                let mut encoded = Vec::new();
                encode(record, &mut encoded)?;
                self.functions
                    .insert((*process, *id), Definition { encoded, chunk: self.chunk_number });
            }
            Record::Run(run) => {
                for id in run.events.iter().flat_map(|event| event.action.functions()) {
                    if let Some(definition) = self.functions.get_mut(&(run.process, id))
                        && definition.chunk != self.chunk_number
                    {
                        definition.chunk = self.chunk_number;
                        self.chunk.extend(&definition.encoded);
                    }
                }
            }
            _ => {}
        }
        encode(record, &mut self.chunk)?;
        if self.chunk.len() >= FULL_CHUNK { self.flush() } else { Ok(()) }
    }

    /// Ends the chunk, so that all so far can be read even if nothing more is written.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        let payload = zstd::bulk::compress(&self.chunk, COMPRESSION_LEVEL)?;
        self.chunk.clear();
        self.chunk_number += 1;
        self.write_chunk(&payload)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.write_chunk(&[])
    }

    fn write_chunk(&mut self, payload: &[u8]) -> io::Result<()> {
        let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
        let header = std::mem::take(&mut self.header);
        let chunk =
            [&header[..], MARKER, &length.to_le_bytes(), &checksum.to_le_bytes(), payload].concat();
        self.out.write_all(&chunk)?;
        self.out.flush()
    }
}
