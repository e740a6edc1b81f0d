//! Reads recordings and JSON exports, told apart by their content, as one stream of flows.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use crate::{
    calltree::Assembler,
    catalog::Catalog,
    event::{Clock, ProcessId, Record},
    export::json,
    flow::Flow,
    recording::{self, Reader},
    time::{Nanos, Time},
};

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not an ajaxtrace recording or JSON export")]
    UnknownKind,
    #[error("the recording is cut short or damaged before the end of its first chunk")]
    NoWholeChunk,
    #[error(
        "it has {format} version {found}, and this ajaxtrace reads version {known}; use a newer one"
    )]
    Version { format: &'static str, found: u32, known: u32 },
    #[error("it holds records that this ajaxtrace does not know; use a newer one")]
    UnknownRecord,
    #[error("it is JSON, but not an ajaxtrace export: {0}")]
    Json(String),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

/// A recording that is being read.
struct Source {
    path: PathBuf,
    reader: Reader<Box<dyn Read>>,
    clock: Clock,
    /// From the earliest recording's start to its own.
    shift: Nanos,
    reached: Time,
    /// The record by which it reached that time. It waits until the others have too.
    held_back: Option<Record>,
    /// Its processes in order of appearance, with the ids that they have among all the files'.
    processes: Vec<(ProcessId, ProcessId)>,
}

pub struct Input {
    recordings: Vec<Source>,
    exports: Vec<json::Document>,
    assembler: Assembler,
    last_process: u32,
    ready: std::vec::IntoIter<Flow>,
    last_ids: Option<(u64, u64)>,
}

enum Opened {
    Recording(Reader<Box<dyn Read>>),
    Export(json::Document),
}

fn open(path: &Path) -> Result<Opened, Problem> {
    let mut file: Box<dyn BufRead> = Box::new(BufReader::new(File::open(path)?));
    if file.fill_buf()?.starts_with(b"\x1f\x8b") {
        file = Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file)));
    }
    match file.fill_buf()? {
        [] => Err(Problem::Empty),
        [first, ..] if *first == recording::MAGIC[0] => {
            Ok(Opened::Recording(Reader::new(Box::new(file) as _)?))
        }
        _ => json::Document::read(file).map(Opened::Export),
    }
}

impl Input {
    pub fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let (mut recordings, mut exports) = (Vec::new(), Vec::new());
        for path in paths {
            let fail = |problem| Error { path: path.clone(), problem };
            match open(path).map_err(fail)? {
                Opened::Recording(reader) => {
                    recordings.push(Source::new(path, reader).map_err(fail)?)
                }
                Opened::Export(document) => exports.push(document),
            }
        }
        exports.reverse();

        let mut assembler = Assembler::default();
        let earliest =
            recordings.iter().map(|source| source.clock.clone()).min_by_key(|clock| clock.unix_ns);
        let starts = exports.iter().map(json::Document::started_unix_ns);
        let started = starts.chain(earliest.as_ref().map(|clock| clock.unix_ns)).min().unwrap_or(0);
        assembler.catalog.started_unix_ns = started;
        for (source, earliest) in recordings.iter_mut().zip(earliest.iter().cycle()) {
            let clock = &source.clock;
            // The monotonic clock is the exact one, where the two share it.
            source.shift = Nanos(earliest.unix_ns - started)
                + if clock.boot == earliest.boot {
                    Nanos(clock.monotonic_ns) - Nanos(earliest.monotonic_ns)
                } else {
                    let reason =
                        "they come from different hosts or boots, whose clocks do not compare";
                    assembler.catalog.skip("links between these recordings", reason);
                    Nanos(clock.unix_ns - earliest.unix_ns)
                };
        }
        let ready = Vec::new().into_iter();
        Ok(Self { recordings, exports, assembler, last_process: 0, ready, last_ids: None })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.assembler.catalog
    }

    pub fn next_flow(&mut self) -> Result<Option<Flow>, Error> {
        loop {
            if let Some(flow) = self.ready.next() {
                return Ok(Some(flow));
            }
            self.ready = if !self.recordings.is_empty() {
                self.read_record()?;
                self.assembler.take_flows()
            } else if let Some(export) = self.exports.pop() {
                let last_ids = self.last_ids.get_or_insert_with(|| self.assembler.last_ids());
                export.into_flows(&mut self.assembler.catalog, last_ids)
            } else {
                return Ok(None);
            }
            .into_iter();
        }
    }

    /// Takes a record from the recording that is furthest behind.
    fn read_record(&mut self) -> Result<(), Error> {
        let behind = |&index: &usize| self.recordings[index].reached;
        let Some(index) = (0..self.recordings.len()).min_by_key(behind) else { return Ok(()) };
        let source = &mut self.recordings[index];
        if let Some(record) = source.held_back.take() {
            self.assembler.push(record);
            return Ok(());
        }
        match source
            .reader
            .next_record()
            .map_err(|problem| Error { path: source.path.clone(), problem })?
        {
            Some(Record::Clock(_)) => {}
            Some(record) => match source.adapt(record, &mut self.last_process) {
                record @ (Record::Progress { .. } | Record::Ended { .. }) => {
                    source.held_back = Some(record)
                }
                record => self.assembler.push(record),
            },
            None => {
                self.recordings.remove(index).close(&mut self.assembler);
                if self.recordings.is_empty() {
                    self.assembler.finish();
                }
            }
        }
        Ok(())
    }
}

impl Source {
    fn new(path: &Path, mut reader: Reader<Box<dyn Read>>) -> Result<Self, Problem> {
        let clock = loop {
            match reader.next_record()? {
                Some(Record::Clock(clock)) => break clock,
                Some(Record::Damage) => {}
                _ => return Err(Problem::NoWholeChunk),
            }
        };
        let (path, processes) = (path.to_owned(), Vec::new());
        Ok(Self {
            path,
            reader,
            clock,
            shift: Nanos::ZERO,
            reached: Time(0),
            held_back: None,
            processes,
        })
    }

    /// Moves a record onto the common timeline, and its process to an id that no other file has.
    fn adapt(&mut self, mut record: Record, last_process: &mut u32) -> Record {
        let shift = |time: &mut Time| *time = *time + self.shift;
        let process = match &mut record {
            Record::Clock(_) | Record::Damage => return record,
            Record::Process(process) => {
                shift(&mut process.since);
                &mut process.id
            }
            Record::Run(run) => {
                run.events.iter_mut().for_each(|event| shift(&mut event.time));
                &mut run.process
            }
            Record::Progress { process, time } | Record::Ended { process, time } => {
                shift(time);
                self.reached = self.reached.max(*time);
                process
            }
            Record::Loss { process, from, to, .. } => {
                shift(from);
                shift(to);
                process
            }
            Record::Objects { process, time, .. } => {
                shift(time);
                process
            }
            Record::Function { process, .. }
            | Record::ProbeCost { process, .. }
            | Record::Selected { process, .. }
            | Record::Skipped { process, .. } => process,
        };
        *process = match self.processes.iter().find(|(own, _)| own == process) {
            Some(&(_, common)) => common,
            None => {
                *last_process += 1;
                self.processes.push((*process, ProcessId(*last_process)));
                ProcessId(*last_process)
            }
        };
        record
    }

    fn close(self, assembler: &mut Assembler) {
        let name = self.path.display();
        if self.reader.damaged_places > 0 {
            let reason = "it is damaged there; the chunks that are whole were read";
            assembler.catalog.skip(format!("part of {name}"), reason);
        }
        if !self.reader.is_complete {
            let reason =
                "the file is cut short or damaged there; it was read up to its last whole chunk";
            assembler.catalog.skip(format!("the end of {name}"), reason);
        }
        for (_, process) in self.processes {
            assembler.push(Record::Ended { process, time: self.reached });
        }
    }
}
