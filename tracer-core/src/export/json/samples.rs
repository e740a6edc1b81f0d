//! The export's `samples`, written and read.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Text;
use crate::{
    model::{
        catalog::Catalog,
        event::ProcessId,
        flow::{Flow, Stage},
        function::{Function, FunctionKey, Kind},
        samples::{StackId, Tally},
        time::Nanos,
    },
    view::json::{FunctionRow, function_id},
};

/// For a row that has lost its time: that of a sample at the default rate.
const USUAL_PERIOD: Nanos = Nanos::millis(1);

#[derive(Serialize, Deserialize)]
pub struct SampleRow<'a> {
    #[serde(default)]
    pub process: ProcessId,
    #[serde(default)]
    pub tid: u32,
    count: u64,
    cpu_ns: Option<Nanos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    stack: Vec<Text<'a>>,
    /// The same frames, as ids in `functions`.
    #[serde(default)]
    functions: Vec<u64>,
}

enum Frames {
    Stack(StackId),
    /// Of a profile, which filters may have thinned. Innermost first.
    Listed(Vec<FunctionKey>),
}

/// A row, until the end of the document.
pub struct Held {
    thread: (ProcessId, u32),
    call: Option<u64>,
    frames: Frames,
    tally: Tally,
}

impl Held {
    pub fn of_calls(flow: &Flow) -> impl Iterator<Item = Self> {
        flow.calls.iter().filter(|call| call.stage == Stage::Final).flat_map(|call| {
            call.samples().into_iter().flatten().map(|(&stack, &tally)| {
                let thread = (call.process, call.tid);
                Self { thread, call: Some(call.id), frames: Frames::Stack(stack), tally }
            })
        })
    }

    pub fn of_profile(flow: &Flow) -> impl Iterator<Item = Self> {
        flow.calls.iter().filter(|call| call.count > 0).map(|call| {
            let lineage =
                std::iter::successors(Some(call), |it| Some(&flow.calls[it.parent_index()?]));
            Self {
                thread: (call.process, call.tid),
                call: None,
                frames: Frames::Listed(lineage.map(|it| it.function).collect()),
                tally: Tally { count: call.count, time: call.exclusive },
            }
        })
    }

    pub fn loose(catalog: &Catalog) -> impl Iterator<Item = Self> {
        catalog.samples.loose.iter().flat_map(|(&thread, samples)| {
            samples.iter().map(move |(&stack, &tally)| Self {
                thread,
                call: None,
                frames: Frames::Stack(stack),
                tally,
            })
        })
    }

    /// Innermost first.
    pub fn functions(&self, catalog: &Catalog) -> Vec<FunctionKey> {
        match &self.frames {
            Frames::Stack(stack) => catalog.samples.functions(*stack).collect(),
            Frames::Listed(functions) => functions.clone(),
        }
    }

    pub fn row<'a>(&self, catalog: &'a Catalog) -> SampleRow<'a> {
        let keys = self.functions(catalog);
        SampleRow {
            process: self.thread.0,
            tid: self.thread.1,
            count: self.tally.count,
            cpu_ns: Some(self.tally.time),
            call: self.call,
            stack: keys.iter().rev().map(|&key| catalog[key].name.as_str().into()).collect(),
            functions: keys.iter().rev().copied().map(function_id).collect(),
        }
    }
}

impl SampleRow<'_> {
    /// Counts it in the catalog. The names decide, since `jq` may have changed them.
    pub fn count_in(
        &self,
        functions: &FxHashMap<u64, &FunctionRow>,
        catalog: &mut Catalog,
    ) -> Option<(StackId, Tally)> {
        let intern = |(place, name): (usize, &Text)| {
            let row = self.functions.get(place).and_then(|id| functions.get(id));
            catalog.intern(match row.filter(|row| row.name == *name) {
                Some(row) => row.function(),
                None => Function::named(Kind::Lib, &**name),
            })
        };
        let stack: Vec<FunctionKey> = self.stack.iter().enumerate().map(intern).collect();
        let time = self.cpu_ns.unwrap_or(USUAL_PERIOD.times(self.count));
        let tally = Tally { count: self.count, time };
        Some((catalog.count_samples(&stack, tally)?, tally))
    }
}
