//! Refuses JSON that is beyond any real export, as it streams by. `docs/formats.md` states the limits.

use std::io::{self, Read};

const MAX_BYTES: u64 = 8 << 30;
/// Nearly all of an export's objects are calls.
const MAX_OBJECTS: u64 = 20_000_000;
const MAX_DEPTH: u32 = 64;
/// Of a string or a number, with the blanks around it.
const MAX_VALUE: u64 = 1 << 20;
/// `jq` may put fields of its own first, but one of these must come within so many bytes.
const OWN_FIELDS: [&[u8]; 5] = [b"schema", b"calls", b"functions", b"samples", b"objects"];
const MAX_FOREIGN: u64 = 16 << 20;
const LONGEST_FIELD: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Outside,
    InString,
    InEscape,
}

#[derive(Default)]
struct Scan {
    place: Place,
    bytes: u64,
    objects: u64,
    depth: u32,
    /// Where the last comma, colon or bracket was.
    value_start: u64,
    /// The start of the last string at the top level, until one of our own fields has come.
    field: Vec<u8>,
    is_export: bool,
}

pub struct Limited<R> {
    source: R,
    scan: Scan,
}

impl<R> Limited<R> {
    pub fn new(source: R) -> Self {
        Self { source, scan: Scan::default() }
    }
}

impl Scan {
    fn take(&mut self, byte: u8) -> Result<(), String> {
        self.bytes += 1;
        match (self.place, byte) {
            (Place::InString, b'"') => self.place = Place::Outside,
            (Place::InString, b'\\') => self.place = Place::InEscape,
            (Place::InString | Place::InEscape, _) => {
                self.place = Place::InString;
                if !self.is_export && self.field.len() < LONGEST_FIELD {
                    self.field.push(byte);
                }
            }
            (Place::Outside, b'"') => self.place = Place::InString,
            (Place::Outside, b',' | b':' | b'{' | b'}' | b'[' | b']') => {
                return self.punctuate(byte);
            }
            (Place::Outside, _) => {}
        }
        Ok(())
    }

    fn punctuate(&mut self, byte: u8) -> Result<(), String> {
        match byte {
            b':' if !self.is_export => {
                self.is_export = self.depth == 1 && OWN_FIELDS.contains(&&self.field[..]);
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.field.clear();
        self.objects += u64::from(byte == b'{');
        if self.depth > MAX_DEPTH {
            return Err(format!(
                "it is JSON that nests over {MAX_DEPTH} deep, which no export does"
            ));
        }
        self.check_value()?;
        self.value_start = self.bytes;
        Ok(())
    }

    fn check_value(&self) -> Result<(), String> {
        if self.bytes - self.value_start > MAX_VALUE {
            let megabytes = MAX_VALUE >> 20;
            return Err(format!(
                "it is JSON with a value of over {megabytes} MB, which no export has"
            ));
        }
        Ok(())
    }

    fn check_size(&self) -> Result<(), String> {
        if !self.is_export && self.bytes > MAX_FOREIGN {
            let megabytes = MAX_FOREIGN >> 20;
            return Err(format!(
                "it is JSON, but not an ajaxtrace export: its first {megabytes} MB have no `schema` or `calls`"
            ));
        }
        if self.bytes > MAX_BYTES || self.objects > MAX_OBJECTS {
            let (gigabytes, millions) = (MAX_BYTES >> 30, MAX_OBJECTS / 1_000_000);
            return Err(format!(
                "an export is read up to {gigabytes} GB or {millions} million calls; \
                 read the recording, which streams"
            ));
        }
        self.check_value()
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let scanned = buffer[..count].iter().try_for_each(|&byte| self.scan.take(byte));
        scanned.and_then(|()| self.scan.check_size()).map_err(io::Error::other)?;
        Ok(count)
    }
}
