//! Reads recordings and JSON exports, told apart by their content, as one stream of flows.

mod source;

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use source::Source;

use crate::{
    assemble::{
        Assembler,
        clocks::{self, Alignment, Correction, Host, Sightings, Wall},
    },
    export::json,
    model::{Problem, SkipCode, catalog::Catalog, event::Record, flow::Flow, time::Time},
    recording::{self, Reader},
};

const GZIP: &[u8] = b"\x1f\x8b";
/// Of each, in all the recordings that are read together.
const MAX_FUNCTIONS_OR_PROCESSES: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub problem: Problem,
}

/// How far the reading has come, for another thread to show.
#[derive(Default)]
pub struct Progress {
    read: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// In bytes, and of how many, if that is known.
    pub fn so_far(&self) -> (u64, Option<u64>) {
        let [read, total] = [&self.read, &self.total].map(|bytes| bytes.load(Ordering::Relaxed));
        (read, (read <= total).then_some(total))
    }
}

struct Metered(io::Take<File>, Arc<Progress>);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

pub struct Input {
    recordings: Vec<Source>,
    /// By host.
    corrections: Vec<Correction>,
    exports: Vec<json::Document>,
    assembler: Assembler,
    last_process: u32,
    ready: std::vec::IntoIter<Flow>,
    last_ids: Option<(u64, u64)>,
}

enum Opened {
    Recording(Box<Source>),
    Exports(Vec<json::Document>),
}

/// The stretches of a file that each hold a recording, or else the whole of it.
fn parts_of(path: &Path) -> Vec<Range<u64>> {
    let is_plain = fs::metadata(path).is_ok_and(|file| file.is_file());
    let starts = is_plain.then(|| File::open(path).and_then(recording::starts_in).ok()).flatten();
    let later = starts.unwrap_or_default().into_iter().filter(|&start| start > 0);
    let bounds: Vec<u64> = [0].into_iter().chain(later).chain([u64::MAX]).collect();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn open(path: &Path, part: Range<u64>, progress: &Arc<Progress>) -> Result<Opened, Error> {
    let opened = || {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len().min(part.end).saturating_sub(part.start);
        progress.total.fetch_add(length, Ordering::Relaxed);
        if part.start > 0 {
            file.seek(SeekFrom::Start(part.start))?;
        }
        let mut file = Metered(file.take(part.end - part.start), progress.clone());
        // A pipe may give its first bytes one by one.
        let mut magic = Vec::new();
        file.by_ref().take(GZIP.len() as u64).read_to_end(&mut magic)?;
        let is_gzipped = magic == GZIP;
        let mut file: Box<dyn BufRead> =
            Box::new(BufReader::new(io::Cursor::new(magic).chain(file)));
        if is_gzipped {
            file = Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file)));
        }
        Ok(match file.fill_buf()? {
            [] => return Err(Problem::Empty),
            [first, ..] if *first == recording::MAGIC[0] => Opened::Recording(
                Source::new(path, part, Reader::new(Box::new(file) as _)?)?.into(),
            ),
            _ => Opened::Exports(json::Document::read(file)?),
        })
    };
    opened().map_err(|problem| Error { path: path.to_owned(), problem })
}

/// Gives each recording its host and its origin. Returns the hosts' boot ids.
fn sort_into_hosts(recordings: &mut [Source]) -> Vec<String> {
    let clocks: Vec<_> = recordings.iter().map(|source| source.clock.clone()).collect();
    let mut boots: Vec<String> = Vec::new();
    for source in recordings {
        let own = &source.clock;
        source.host = boots.iter().position(|boot| *boot == own.boot).unwrap_or_else(|| {
            boots.push(own.boot.clone());
            boots.len() - 1
        });
        // The monotonic clock is the exact one, where recordings share it.
        let of_host = clocks.iter().filter(|clock| clock.boot == own.boot);
        let earliest = of_host.min_by_key(|clock| clock.monotonic_ns).unwrap_or(own);
        let origin = earliest.unix_ns.saturating_add(own.monotonic_ns - earliest.monotonic_ns);
        source.origin = origin.try_into().unwrap_or(Wall::MAX);
    }
    boots
}

/// Reads the recordings a first time, if they are from several hosts, for their requests alone.
fn align(
    recordings: &mut [Source],
    catalog: &mut Catalog,
    progress: &Arc<Progress>,
) -> Result<Alignment, Error> {
    let host = |boot| Host { boot, sightings: Sightings::default() };
    let mut hosts: Vec<Host> = sort_into_hosts(recordings).into_iter().map(host).collect();
    if hosts.len() < 2 {
        return Ok(Alignment { corrections: vec![Correction::default()], bridges: Vec::new() });
    }
    for source in recordings {
        if !fs::metadata(&source.path).is_ok_and(|file| file.is_file()) {
            return Err(Error { path: source.path.clone(), problem: Problem::ReadOnce });
        }
        let Opened::Recording(mut again) = open(&source.path, source.part.clone(), progress)?
        else {
            continue;
        };
        let sightings = &mut hosts[source.host].sightings;
        sightings.begin_recording();
        while let Some(record) = again.next_record()? {
            sightings.add(&record, source.origin);
        }
    }
    Ok(clocks::align(hosts, catalog))
}

fn common_time(time: Wall, correction: &Correction, catalog: &Catalog) -> Time {
    Time(correction.apply(time).max(0).cast_unsigned().saturating_sub(catalog.started_unix_ns))
}

impl Input {
    pub fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        Self::open_with_progress(paths, &Arc::default())
    }

    pub fn open_with_progress(paths: &[PathBuf], progress: &Arc<Progress>) -> Result<Self, Error> {
        let (mut recordings, mut exports) = (Vec::new(), Vec::new());
        for path in paths {
            for part in parts_of(path) {
                match open(path, part, progress)? {
                    Opened::Recording(source) => recordings.push(*source),
                    Opened::Exports(documents) => exports.extend(documents),
                }
            }
        }
        exports.reverse();

        let mut assembler = Assembler::default();
        let catalog = &mut assembler.catalog;
        catalog.lacks_causes = recordings.iter().any(|it| it.reader.version == 1);
        let Alignment { corrections, bridges } = align(&mut recordings, catalog, progress)?;
        let start_of = |it: &Source| corrections[it.host].apply(it.origin).max(0).cast_unsigned();
        let starts = exports.iter().map(json::Document::started_unix_ns);
        catalog.started_unix_ns = starts.chain(recordings.iter().map(start_of)).min().unwrap_or(0);
        for source in &mut recordings {
            let first =
                source.origin.saturating_add_unsigned(source.resumes_at.unwrap_or_default().0);
            source.reached = common_time(first, &corrections[source.host], catalog);
            source.sets_the_time = corrections[source.host].is_none()
                && u64::try_from(source.origin) == Ok(catalog.started_unix_ns);
        }
        if !exports.is_empty() && exports.len() + recordings.len() > 1 {
            let reason = "an export holds finished trees; only recordings are linked to each other";
            catalog.skip(
                SkipCode::Unsupported,
                "links between a JSON export and the other files",
                reason,
            );
        }
        assembler.bridge(bridges);
        Ok(Self {
            recordings,
            corrections,
            exports,
            assembler,
            last_process: 0,
            ready: Vec::new().into_iter(),
            last_ids: None,
        })
    }

    /// See [`Assembler::build_only`].
    pub fn build_only(&mut self, wanted: Option<crate::assemble::Wanted>) {
        self.assembler.build_only(wanted);
    }

    pub fn catalog(&self) -> &Catalog {
        &self.assembler.catalog
    }

    pub fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.assembler.catalog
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

    /// Takes back a flow that is done with, to use its memory again.
    pub fn recycle(&mut self, flow: Flow) {
        self.assembler.recycle(flow);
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
        let Some(record) = source.next_record()? else {
            self.recordings.remove(index).close(&mut self.assembler);
            if self.recordings.is_empty() {
                self.assembler.finish();
            }
            return Ok(());
        };
        let (correction, catalog) = (&self.corrections[source.host], &self.assembler.catalog);
        if catalog.function_count().max(catalog.processes.len()) > MAX_FUNCTIONS_OR_PROCESSES {
            let millions = MAX_FUNCTIONS_OR_PROCESSES / 1_000_000;
            let problem = format!("it has over {millions} million functions or processes");
            return Err(Error { path: source.path.clone(), problem: Problem::Refused(problem) });
        }
        let lost_before = catalog.lost_events;
        let common_time = |time| common_time(time, correction, catalog);
        match source.adapt(record, common_time, &mut self.last_process) {
            Record::Clock(_) => {}
            // The first host's clock is the one that is kept.
            Record::ClockStep(_) if source.host != 0 => {}
            record @ (Record::Progress { .. } | Record::Ended { .. }) => {
                source.held_back = Some(record)
            }
            // The ends of calls that began in the part that is gone are no losses.
            record @ Record::Run(_) if source.resumes_at.is_some() => {
                self.assembler.push(record);
                self.assembler.catalog.lost_events = lost_before;
            }
            record => self.assembler.push(record),
        }
        Ok(())
    }
}
