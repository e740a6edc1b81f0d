//! One recording among those that are read together.

use std::{
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use rustc_hash::FxHashMap;

use super::Error;
use crate::{
    assemble::{Assembler, clocks::Wall},
    model::{
        Problem, SkipCode,
        event::{Clock, ProcessId, Record},
        time::Time,
    },
    recording::Reader,
};

pub struct Source {
    pub path: PathBuf,
    /// Its place in that file.
    pub part: Range<u64>,
    pub reader: Reader<Box<dyn Read>>,
    pub clock: Clock,
    /// Which of the machines it is from.
    pub host: usize,
    /// Its time zero, by its host's clock.
    pub origin: Wall,
    /// Whether the common timeline is its own.
    pub sets_the_time: bool,
    /// Where it takes up, if its oldest part is gone.
    pub resumes_at: Option<Time>,
    /// On the common timeline.
    pub reached: Time,
    /// The record by which it reached that time. It waits until the others have too.
    pub held_back: Option<Record>,
    /// The ids that its processes have among all the files'.
    processes: FxHashMap<ProcessId, ProcessId>,
}

impl Source {
    pub fn new(
        path: &Path,
        part: Range<u64>,
        mut reader: Reader<Box<dyn Read>>,
    ) -> Result<Self, Problem> {
        let mut resumes_at = None;
        let clock = loop {
            match reader.next_record()? {
                Some(Record::Clock(clock)) => break clock,
                Some(Record::Progress { time, .. }) => resumes_at = Some(time),
                Some(Record::Damage) => {}
                _ => return Err(Problem::NoWholeChunk),
            }
        };
        Ok(Self {
            path: path.to_owned(),
            part,
            reader,
            clock,
            host: 0,
            origin: 0,
            sets_the_time: false,
            resumes_at,
            reached: Time(0),
            held_back: None,
            processes: FxHashMap::default(),
        })
    }

    /// With the recording's own times and ids.
    pub fn next_record(&mut self) -> Result<Option<Record>, Error> {
        let mut record = (self.reader.next_record())
            .map_err(|problem| Error { path: self.path.clone(), problem })?;
        if let Some(Record::Process(process)) = &mut record {
            process.since = process.since.max(self.resumes_at.unwrap_or_default());
        }
        Ok(record)
    }

    /// Moves a record onto the common timeline, and its process to an id that no other file has.
    pub fn adapt(
        &mut self,
        mut record: Record,
        common_time: impl Fn(Wall) -> Time,
        last_process: &mut u32,
    ) -> Record {
        let origin = self.origin;
        let shift = |time: &mut Time| *time = common_time(origin.saturating_add_unsigned(time.0));
        let process = match &mut record {
            Record::Clock(_) | Record::Damage | Record::Skipped { .. } => return record,
            Record::ClockStep(step) => {
                shift(&mut step.time);
                return record;
            }
            Record::Process(process) => {
                shift(&mut process.since);
                &mut process.id
            }
            Record::Run(run) => {
                if !self.sets_the_time {
                    run.events.iter_mut().for_each(|event| shift(&mut event.time));
                }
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
            | Record::Service { process, .. }
            | Record::Listens { process, .. }
            | Record::OneIn { process, .. }
            | Record::AtLeast { process, .. }
            | Record::ProbeCost { process, .. }
            | Record::WatchesCpu { process }
            | Record::Selected { process, .. } => process,
        };
        *process = *self.processes.entry(*process).or_insert_with(|| {
            *last_process += 1;
            ProcessId(*last_process)
        });
        record
    }

    pub fn close(self, assembler: &mut Assembler) {
        let name = self.path.display();
        if self.reader.damaged_places > 0 {
            let reason = "it is damaged there; the chunks that are whole were read";
            assembler.catalog.skip(SkipCode::Damaged, format!("part of {name}"), reason);
        }
        if !self.reader.is_complete {
            let reason =
                "the file is cut short or damaged there; it was read up to its last whole chunk";
            assembler.catalog.skip(SkipCode::Damaged, format!("the end of {name}"), reason);
        }
        if self.reader.is_followed {
            let reason = "recordings that were joined are all read only from a plain file, \
                          with no damage before the joint; give each as a file of its own";
            assembler.catalog.skip(
                SkipCode::Unsupported,
                format!("what follows the recording in {name}"),
                reason,
            );
        }
        let mut processes: Vec<ProcessId> = self.processes.into_values().collect();
        processes.sort_unstable();
        for process in processes {
            assembler.push(Record::Ended { process, time: self.reached });
        }
    }
}
