//! A run in the recording's encoding, a tenth of its size in memory.

use std::io;

use super::writer::encode;
use crate::model::{
    event::{Action, FunctionId, ProcessId, Record},
    time::Time,
};

pub struct Packed {
    pub(super) process: ProcessId,
    /// Those that it mentions, most of them once.
    pub(super) functions: Vec<FunctionId>,
    pub(super) end: Time,
    pub(super) bytes: Vec<u8>,
}

impl Packed {
    /// `None` unless the record is a run.
    pub fn of(record: &Record) -> io::Result<Option<Self>> {
        let Record::Run(run) = record else { return Ok(None) };
        let (mut functions, mut recent) = (Vec::with_capacity(16), [None; 64]);
        let mut mention = |id: FunctionId| {
            if recent[id.0 as usize % recent.len()].replace(id) != Some(id) {
                functions.push(id);
            }
        };
        for event in &run.events {
            match &event.action {
                Action::Exit(_) => {}
                Action::Enter(id) => mention(*id),
                other => other.functions().for_each(&mut mention),
            }
        }
        let mut bytes = Vec::new();
        encode(record, &mut bytes)?;
        let end = run.events.last().map_or(Time(0), |last| last.time);
        Ok(Some(Self { process: run.process, functions, end, bytes }))
    }
}
