use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use zstd::bulk::Decompressor;

use super::{CHUNK_HEADER, MAGIC, MARKER, MAX_CHUNK, VERSION, version_1};
use crate::model::{Problem, event::Record};

/// How many bytes may be searched or checked in vain, in all, before the rest is given up.
const MAX_WASTE: usize = 1 << 30;
/// How many recordings one file may hold. Each is read with a descriptor and a chunk of its own.
const MAX_JOINED: usize = 256;

/// Where each recording starts, in a file that `cat` may have joined. It goes from chunk to chunk,
/// so it sees no further than the first damage.
pub fn starts_in(mut file: impl Read + Seek) -> io::Result<Vec<u64>> {
    let (mut starts, mut place, mut header) = (Vec::new(), 0, [0; CHUNK_HEADER]);
    while starts.len() < MAX_JOINED && file.read_exact(&mut header).is_ok() {
        if header.starts_with(MAGIC) {
            starts.push(place);
        } else if header.starts_with(MARKER) {
            place += u64::from(word(&header[4..]));
        } else {
            break;
        }
        // The file's own header is as long as a chunk's.
        place = file.seek(SeekFrom::Start(place + CHUNK_HEADER as u64))?;
    }
    Ok(starts)
}

/// Reads the records of every whole chunk, and a [`Record::Damage`] where chunks are missing.
pub struct Reader<R> {
    source: R,
    pub version: u32,
    /// Read and not yet used, from `start` on.
    ahead: Vec<u8>,
    start: usize,
    chunk: Vec<u8>,
    position: usize,
    /// How many stretches of the file had to be passed over.
    pub damaged_places: usize,
    /// Whether the chunk that ends a recording has been seen.
    pub is_complete: bool,
    /// Whether something follows that is no part of this recording, and was not read.
    pub is_followed: bool,
    waste: usize,
}

enum Chunk {
    /// Its records are now the reader's `chunk`.
    Whole,
    Last,
    Bad,
    EndOfFile,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R) -> Result<Self, Problem> {
        let mut reader = Self {
            source,
            version: VERSION,
            ahead: Vec::new(),
            start: 0,
            chunk: Vec::new(),
            position: 0,
            damaged_places: 0,
            is_complete: false,
            is_followed: false,
            waste: 0,
        };
        let header = reader.peek(MAGIC.len() + 4)?.ok_or(Problem::NoWholeChunk)?;
        let version = header.strip_prefix(MAGIC).map(word).ok_or(Problem::UnknownKind)?;
        if !(1..=VERSION).contains(&version) {
            return Err(Problem::Version {
                format: "recording format",
                found: version,
                known: VERSION,
            });
        }
        reader.version = version;
        reader.start += MAGIC.len() + 4;
        Ok(reader)
    }

    pub fn next_record(&mut self) -> Result<Option<Record>, Problem> {
        let mut is_skipping = false;
        while self.position == self.chunk.len() {
            match self.next_chunk()? {
                Chunk::Whole => {}
                Chunk::Bad => {
                    is_skipping = true;
                    let rest = &self.ahead[self.start + 1..];
                    let next = rest.iter().position(|&byte| byte == MARKER[0] || byte == MAGIC[0]);
                    let passed = 1 + next.unwrap_or(rest.len());
                    self.start += passed;
                    self.waste += passed.max(CHUNK_HEADER);
                }
                Chunk::Last => {
                    self.is_complete = true;
                    self.is_followed = self.peek(1)?.is_some();
                    break;
                }
                Chunk::EndOfFile => return Ok(None),
            }
        }
        if is_skipping {
            self.damaged_places += 1;
            return Ok(Some(Record::Damage));
        }
        if self.is_complete {
            return Ok(None);
        }
        // The checksum held, so this is what its writer meant.
        let bytes = &self.chunk[self.position..];
        let read = match self.version {
            1 => version_1::record(bytes),
            _ => postcard::take_from_bytes(bytes),
        };
        let (record, rest) = read.map_err(|_| Problem::UnknownRecord)?;
        self.position = self.chunk.len() - rest.len();
        Ok(Some(record))
    }

    fn next_chunk(&mut self) -> io::Result<Chunk> {
        if self.is_complete {
            return Ok(Chunk::Last);
        }
        if self.waste > MAX_WASTE {
            return Ok(Chunk::EndOfFile);
        }
        let Some(header) = self.peek(CHUNK_HEADER)? else { return Ok(Chunk::EndOfFile) };
        // Its chunks are whole, but its processes and times are not ours.
        if header.starts_with(MAGIC) {
            self.is_followed = true;
            return Ok(Chunk::EndOfFile);
        }
        let (length, checksum) = (word(&header[4..]) as usize, word(&header[8..]));
        if !header.starts_with(MARKER) || length > MAX_CHUNK {
            return Ok(Chunk::Bad);
        }
        let is_there = self.peek(CHUNK_HEADER + length)?.is_some();
        let payload = is_there.then(|| &self.ahead[self.start + CHUNK_HEADER..][..length]);
        let chunk = match payload.filter(|payload| crc32fast::hash(payload) == checksum) {
            Some([]) => Some(Chunk::Last),
            Some(payload) => {
                // Only the pages that are written take memory, and the next chunk has them again.
                self.chunk.clear();
                self.chunk.reserve_exact(MAX_CHUNK);
                self.position = 0;
                let unpacked = Decompressor::new()?.decompress_to_buffer(payload, &mut self.chunk);
                unpacked.inspect_err(|_| self.chunk.clear()).ok().map(|_| Chunk::Whole)
            }
            None => None,
        };
        let Some(chunk) = chunk else {
            self.waste += length;
            return Ok(Chunk::Bad);
        };
        self.start += CHUNK_HEADER + length;
        Ok(chunk)
    }

    /// The next `length` bytes, or `None` if the file ends first.
    fn peek(&mut self, length: usize) -> io::Result<Option<&[u8]>> {
        let available = self.ahead.len() - self.start;
        if available < length {
            self.ahead.drain(..std::mem::take(&mut self.start));
            let wanted = (length - available).max(64 << 10);
            match self.source.by_ref().take(wanted as u64).read_to_end(&mut self.ahead) {
                // A gzip stream that is cut short is a file that is.
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                _ => {}
            }
        }
        Ok(self.ahead[self.start..].get(..length))
    }
}

fn word(bytes: &[u8]) -> u32 {
    bytes.first_chunk().copied().map_or(0, u32::from_le_bytes)
}
