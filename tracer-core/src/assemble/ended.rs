//! Forgets processes that have ended, so that a trace which never does keeps its size.

use rustc_hash::FxHashSet;

use super::Assembler;
use crate::model::{
    event::ProcessId,
    flow::Call,
    function::{Function, FunctionKey, Kind},
};

/// Nothing is forgotten until so many have piled up, which a trace of minutes never sees.
const SPARE_PROCESSES: usize = 1000;
const SPARE_FUNCTIONS: usize = 50_000;

const HEIR: &str = "(functions of ended processes)";

#[derive(Default)]
pub struct Ended {
    pub processes: Vec<ProcessId>,
    /// How many were still in use at the last look.
    kept_processes: usize,
    kept_functions: usize,
}

/// Functions whose keys will be given to others. Whoever keeps anything by key must let go of them.
pub struct Forgotten {
    pub functions: Vec<FunctionKey>,
    /// It stands for them all.
    pub heir: FunctionKey,
}

impl Assembler {
    /// For a caller that has kept no flow, and needs no table of all processes at the end.
    pub fn forget_ended(&mut self) -> Option<Forgotten> {
        // A profile is made at the end, of all that was ever sampled.
        if self.catalog.samples.all.count > 0 {
            return None;
        }
        if self.ended.processes.len() >= self.ended.kept_processes + SPARE_PROCESSES {
            self.forget_processes();
        }
        (self.catalog.function_count() >= self.ended.kept_functions + SPARE_FUNCTIONS)
            .then(|| self.forget_functions())
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.forest.calls().chain(self.finished.iter().flat_map(|flow| &flow.calls))
    }

    fn forget_processes(&mut self) {
        let in_use: FxHashSet<ProcessId> = self.calls().map(|call| call.process).collect();
        for process in self.ended.processes.extract_if(.., |it| !in_use.contains(it)) {
            self.linker.forget(process);
            self.stalls.forget(process);
            self.catalog.processes.remove(&process);
            self.catalog.selected.remove(&process);
            self.catalog.services.remove(&process);
            // That there was one at all decides which flows are kept.
            if self.catalog.pickers.len() > 1 {
                self.catalog.pickers.remove(&process);
            }
        }
        self.ended.kept_processes = self.ended.processes.len();
    }

    fn forget_functions(&mut self) -> Forgotten {
        let heir = self.catalog.intern(Function::named(Kind::Lib, HEIR));
        let called = self.calls().map(|call| call.function).chain(self.stalls.functions());
        let in_use: FxHashSet<FunctionKey> =
            called.chain(self.functions.values().copied()).chain([heir]).collect();
        // Requests have a bound of their own.
        let is_wanted = |key, it: &Function| it.kind == Kind::Http || in_use.contains(&key);
        let functions = self.catalog.retain_functions(is_wanted).to_vec();
        self.ended.kept_functions = self.catalog.function_count();
        Forgotten { functions, heir }
    }
}
