//! Keeps a stack for each thread from HotSpot's probes, and heals it where returns are missing.

use rustc_hash::FxHashMap;
use tracer_common::hotspot::{Hit, Method, action, rule};
use tracer_core::model::{
    SkipCode,
    event::{Action, End, Event, FunctionId, ThreadId},
    function::{Function, Kind},
    time::Time,
};
use tracer_decode::{Emitter, memory::Memory};

use super::rules::Rules;

#[derive(Default)]
struct Thread {
    stack: Vec<FunctionId>,
    events: Vec<Event>,
}

#[derive(Clone, Copy)]
struct Traced {
    function: FunctionId,
    is_root: bool,
}

pub struct Decoder {
    rules: Rules,
    memory: Box<dyn Memory>,
    methods: FxHashMap<Method, Option<Traced>>,
    threads: FxHashMap<u32, Thread>,
    has_healed: bool,
}

impl Decoder {
    pub fn new(rules: Rules, memory: Box<dyn Memory>) -> Self {
        Self {
            rules,
            memory,
            methods: FxHashMap::default(),
            threads: FxHashMap::default(),
            has_healed: false,
        }
    }

    fn method(&mut self, method: &Method, out: &mut Emitter) -> Option<Traced> {
        // The JVM's memory has the whole text, for as long as the JVM lives.
        let text = |index: usize, start: &[u8]| {
            let (address, length) = (method.texts[2 * index], method.texts[2 * index + 1] as usize);
            let whole = start
                .get(..length)
                .map(<[u8]>::to_vec)
                .or_else(|| self.memory.run(address, length).ok());
            String::from_utf8_lossy(whole.as_deref().unwrap_or(start)).into_owned()
        };
        let define = || {
            let (class, name) =
                (text(0, &method.name.class).replace('/', "."), text(1, &method.name.method));
            let rule = Some(self.rules.of(&class, &name)).filter(|&rule| rule != 0)?;
            let named = Function::named(Kind::Java, format!("{class}.{name}"));
            let function = out.define(Function { signature: Some(text(2, &[])), ..named });
            Some(Traced { function, is_root: rule & rule::ROOT != 0 })
        };
        *self.methods.entry(*method).or_insert_with(define)
    }

    pub fn hit(&mut self, hit: &Hit, time: Time, out: &mut Emitter) {
        if hit.action == action::LEFT {
            return self.heal(hit.tid, 0, time, out);
        }
        let Some(Traced { function, is_root }) = self.method(&hit.method, out) else { return };
        let thread = self.threads.entry(hit.tid).or_default();
        if hit.action == action::ENTRY {
            if is_root || !thread.stack.is_empty() {
                thread.stack.push(function);
                thread.events.push(Event { time, action: Action::Enter(function) });
            }
        } else if let Some(depth) = thread.stack.iter().rposition(|&running| running == function) {
            self.heal(hit.tid, depth + 1, time, out);
            let thread = self.threads.entry(hit.tid).or_default();
            thread.stack.pop();
            thread.events.push(Event { time, action: Action::Exit(End::Return) });
        }
    }

    /// Ends the calls deeper than this, whose returns never came.
    fn heal(&mut self, tid: u32, depth: usize, time: Time, out: &mut Emitter) {
        let Some(thread) = self.threads.get_mut(&tid).filter(|it| it.stack.len() > depth) else {
            return;
        };
        let lost =
            thread.stack.drain(depth..).map(|_| Event { time, action: Action::Exit(End::Lost) });
        thread.events.extend(lost);
        if !std::mem::replace(&mut self.has_healed, true) {
            let reason = "HotSpot reports none where compiled code throws, so those calls end as lost \
                          with their callers, and may have later calls muted_callers them";
            out.skip(SkipCode::Unsupported, "the returns of some Java methods", reason);
        }
    }

    pub fn place(&mut self, tid: u32, event: Event) {
        self.threads.entry(tid).or_default().events.push(event);
    }

    pub fn syscall(&mut self, tid: u32, syscall: Event) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| !thread.stack.is_empty()) {
            thread.events.push(syscall);
        }
    }

    pub fn gap(&mut self) {
        for thread in self.threads.values_mut() {
            thread.stack.clear();
            thread.events.push(Event { time: Time(0), action: Action::Gap });
        }
    }

    pub fn flush(&mut self, out: &mut Emitter) {
        self.threads.retain(|&tid, thread| {
            out.run(ThreadId(tid), tid, std::mem::take(&mut thread.events));
            !thread.stack.is_empty()
        });
    }
}
