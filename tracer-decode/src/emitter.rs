//! Collects one process's records, with what every decoder needs to make them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tracer_common::syscall::{SYSCALL_LIMIT, Syscall};
use tracer_core::model::{
    SkipCode, Skipped,
    event::{
        self, Action, Event, FunctionId, ObjectChange, ProcessId, Record, Run, Span, ThreadId,
    },
    function::{Function, Kind},
    time::{Nanos, Time},
    url,
};

use crate::syscall;

/// A program chooses the names of its measures, and may put ids in them.
const MAX_SPAN_NAMES: usize = 1000;

/// In bytes, of a function's name, file or signature.
const MAX_NAME: usize = 4096;

fn shorten(text: &mut String) {
    if text.len() > MAX_NAME {
        *text = format!("{}…", &text[..text.floor_char_boundary(MAX_NAME)]);
    }
}

/// Whatever a runtime calls a file, or says went wrong, may hold a URL.
fn masked(text: &str) -> String {
    url::within(text).into_owned()
}

/// The clocks, in nanoseconds, as whoever drives the decoder last read them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Now {
    pub unix: u64,
    /// It is read second, so that a time that is converted errs late.
    pub monotonic: u64,
}

pub struct Emitter {
    pub now: Now,
    process: ProcessId,
    /// The monotonic time at which the recording starts.
    origin: u64,
    progress: Time,
    last_function: u32,
    syscall_functions: Vec<Option<FunctionId>>,
    sockets: syscall::Sockets,
    span_functions: FxHashMap<Function, FunctionId>,
    pub records: Vec<Record>,
}

impl Emitter {
    pub fn new(process: ProcessId, origin: u64) -> Self {
        let syscall_functions = vec![None; SYSCALL_LIMIT + 1];
        Self {
            now: Now::default(),
            process,
            origin,
            progress: Time(0),
            last_function: 0,
            syscall_functions,
            sockets: Default::default(),
            span_functions: FxHashMap::default(),
            records: Vec::new(),
        }
    }

    pub fn process(&self) -> ProcessId {
        self.process
    }

    pub fn time(&self, monotonic: u64) -> Time {
        Time(monotonic.saturating_sub(self.origin))
    }

    pub fn present(&self) -> Time {
        self.time(self.now.monotonic)
    }

    pub fn define(&mut self, mut function: Function) -> FunctionId {
        function.file = function.file.as_deref().map(masked);
        if matches!(function.kind, Kind::Script | Kind::Measure) {
            function.name = masked(&function.name);
        }
        let texts = [Some(&mut function.name), function.file.as_mut(), function.signature.as_mut()];
        texts.into_iter().flatten().for_each(shorten);
        self.last_function += 1;
        let id = FunctionId(self.last_function);
        self.records.push(Record::Function { process: self.process, id, function });
        id
    }

    pub fn run(&mut self, thread: ThreadId, tid: u32, events: Vec<Event>) {
        if !events.is_empty() {
            self.records.push(Record::Run(Run { process: self.process, thread, tid, events }));
        }
    }

    pub fn progress(&mut self, time: Time) {
        if time > self.progress {
            self.progress = time;
            self.records.push(Record::Progress { process: self.process, time });
        }
    }

    /// What was lost happened after the last progress, and by this time.
    pub fn loss(&mut self, count: u64, monotonic: u64) {
        let (process, from, to) = (self.process, self.progress, self.time(monotonic));
        self.records.push(Record::Loss { process, count, from, to });
    }

    pub fn skip(&mut self, code: SkipCode, name: impl Into<String>, reason: impl ToString) {
        self.add_skipped(Skipped::new(code, name, reason));
    }

    pub fn add_skipped(&mut self, Skipped { name, reason, code }: Skipped) {
        let skipped = Skipped::new(code, masked(&name), masked(&reason));
        self.records.push(Record::Skipped { process: self.process, skipped });
    }

    /// A measure, layout or a collection.
    pub(crate) fn span(&mut self, kind: Kind, name: &str, ago: Nanos, duration: Nanos) -> Action {
        let kind = if matches!(kind, Kind::Layout | Kind::Gc) { kind } else { Kind::Measure };
        Action::Span(Box::new(Span { function: self.named(kind, name), ago, duration }))
    }

    /// The id of what an agent tells of by its name alone.
    pub(crate) fn named(&mut self, kind: Kind, name: &str) -> FunctionId {
        self.known(Function::named(kind, name))
    }

    pub(crate) fn known(&mut self, mut named: Function) -> FunctionId {
        let is_full = self.span_functions.len() >= MAX_SPAN_NAMES;
        if is_full && !self.span_functions.contains_key(&named) {
            match named.kind {
                Kind::Wait => named.signature = None,
                Kind::Measure => named.name = "(other measures)".into(),
                Kind::Lib => named.name = "(other libraries)".into(),
                _ => {}
            }
        }
        self.span_functions.get(&named).copied().unwrap_or_else(|| {
            let id = self.define(named.clone());
            *self.span_functions.entry(named).or_insert(id)
        })
    }

    pub fn objects(&mut self, time: Time, mut changes: Vec<ObjectChange>) {
        for ObjectChange { site, .. } in &mut changes {
            site.file = site.file.as_deref().map(masked);
        }
        self.records.push(Record::Objects { process: self.process, time, changes });
    }

    /// A syscall that lasted until `end`, and then either returned or was left running.
    pub fn syscall(
        &mut self,
        call: &Syscall,
        end: u64,
        has_returned: bool,
        muted_callers: Vec<FunctionId>,
    ) -> Event {
        // The program chooses the number, so all invalid ones share a function.
        let number = (call.number as usize).min(SYSCALL_LIMIT);
        let function = self.syscall_functions[number].unwrap_or_else(|| {
            let id = self.define(Function::named(Kind::Syscall, syscall::name(number as u32)));
            *self.syscall_functions[number].insert(id)
        });
        let detail = syscall::detail(call, &mut self.sockets);
        let syscall = event::Syscall {
            function,
            duration: Nanos(end.saturating_sub(call.start)),
            result: has_returned.then_some(call.result),
            is_on_disk: detail.as_ref().is_some_and(|detail| syscall::is_on_disk(call, detail)),
            detail,
            muted_callers,
        };
        Event { time: self.time(call.start), action: Action::Syscall(Box::new(syscall)) }
    }
}
