//! Replays the interpreter's events on a shadow stack, and puts them in the common vocabulary.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tracer_common::{
    protocol::{
        note::{self, Note},
        record::{Record, Words},
    },
    v8::{self, Context, action, flavour},
};
use tracer_core::model::{
    SkipCode,
    event::{Action, Callback, End, Event, FunctionId, ThreadId, Token},
    function::{ANONYMOUS, Function, Kind},
    time::Time,
};
use tracer_decode::{
    Decoded, Emitter,
    batch::token,
    notes,
    source_map::{self, Definition, SourceMap},
};

use super::{
    causes::{Causes, Maker},
    suspended::{Suspended, Suspension},
};
use crate::{
    process::Process,
    rewrite::{
        functions::{self, Functions},
        map_file,
    },
};

struct Source {
    path: String,
    /// `None` if it could not be parsed.
    functions: Option<Functions>,
    map: Option<SourceMap>,
}

struct Frame {
    address: u64,
    /// `None` for code that nobody wrote, such as an implicit constructor.
    call: Option<Running>,
}

struct Running {
    token: Token,
    function: FunctionId,
    is_named: bool,
    is_first_run: bool,
    is_rejecting: bool,
    /// The newest promise when this run began.
    made_before: u64,
}

#[derive(Default)]
pub struct Decoder {
    /// 0 for the main thread, or a worker's number.
    thread: u16,
    pub tid: u32,
    scripts: FxHashMap<u32, Source>,
    functions: FxHashMap<(u32, [u8; 8]), Option<FunctionId>>,
    stack: Vec<Frame>,
    /// For each `Bind` that has not ended, its request, unless a call or a request was running.
    bindings: Vec<Option<Token>>,
    causes: Causes,
    suspended: Suspended,
    in_flight: BTreeSet<u64>,
    collections: u16,
    last_call: u64,
    has_lost_generators: bool,
    has_mentioned_generators: bool,
    now: Time,
    events: Vec<Event>,
}

/// The agent numbers requests, and calls are numbered here.
fn call_token(thread: u16, id: u64) -> Token {
    Token(1 << 63 | (u64::from(thread) << 47 ^ id))
}

/// A source position table starts with two zigzag varints: a code offset of one byte, and where
/// the function starts. That has a flag in its lowest bit, and a bias of one.
fn start_position(table: [u8; 8]) -> u32 {
    let length = table[1..].iter().position(|byte| byte & 0x80 == 0).map_or(7, |last| last + 1);
    let value = table[1..=length]
        .iter()
        .rev()
        .fold(0u64, |value, byte| value << 7 | u64::from(byte & 0x7f));
    (value >> 2).saturating_sub(1) as u32
}

impl Decoder {
    pub fn new(thread: u16, tid: u32) -> Self {
        Self { thread, tid, ..Self::default() }
    }

    fn request_tokens(&self) -> impl Fn(u64) -> Token + use<> {
        let thread = self.thread;
        move |id| token(thread.into(), id as u32)
    }

    fn bound_request(&self) -> Option<Token> {
        self.bindings.iter().find_map(|binding| *binding)
    }

    pub fn learn(
        &mut self,
        id: u32,
        path: String,
        source: &str,
        process: &Process,
        out: &mut Emitter,
    ) {
        let functions = functions::find(source);
        if functions.is_none() {
            out.skip(
                SkipCode::NoNames,
                format!("the names in {path}"),
                "it has syntax that ajaxtrace cannot parse",
            );
        }
        let read = |path: &str| process.as_its_user(|| map_file::read(path));
        let map = source_map::url_in(source).map(|url| SourceMap::load(&path, url, read));
        let map = map.and_then(|map| map.map_err(|skipped| out.add_skipped(skipped)).ok());
        self.scripts.insert(id, Source { path, functions, map });
    }

    fn emit(&mut self, action: Action) {
        self.events.push(Event { time: self.now, action });
    }

    pub fn flush(&mut self, out: &mut Emitter) {
        out.run(ThreadId(self.thread.into()), self.tid, std::mem::take(&mut self.events));
    }

    fn function(&mut self, event: &v8::Event, out: &mut Emitter) -> Option<FunctionId> {
        let define = || {
            let Source { path, functions, map } =
                self.scripts.get(&event.script).filter(|it| !it.path.is_empty())?;
            let position = start_position(event.positions);
            let Some(known) = functions else {
                let name = format!("{ANONYMOUS} at {position}");
                return Some(out.define(Function {
                    file: Some(path.clone()),
                    ..Function::named(Kind::Js, name)
                }));
            };
            let top_level =
                Definition { name: "(top level)".into(), line: 1, column: 1, name_at: None };
            let (kind, definition) = match known.by_position.get(&position) {
                Some(found) => (Kind::Js, found),
                None if position == 0 && !known.starts_with_class => (Kind::Script, &top_level),
                None => return None,
            };
            let id = out.define(source_map::function(kind, definition, path, map.as_ref()));
            self.causes.learn(id, (event.script, position), &definition.name, &known.handlers);
            Some(id)
        };
        *self.functions.entry((event.script, event.positions)).or_insert_with(define)
    }

    fn top(&mut self) -> Option<&mut Running> {
        self.stack.iter_mut().rev().find_map(|frame| frame.call.as_mut())
    }

    /// The call on top, or else the request that is being served.
    fn maker(&mut self) -> Option<Maker> {
        let call = self.top().map(|call| (call.token, Some(call.function), call.made_before));
        let (token, function, since) = call.or(self.bound_request().map(|it| (it, None, 0)))?;
        Some(Maker { token, flow: self.causes.flow(), function, since })
    }

    /// Gives the promises made since the last event to the call that is on top.
    fn catch_up(&mut self, context: &Context, time: Time) {
        self.now = self.now.max(time);
        let top = self.maker();
        if self.causes.advance(context.made as u64, top) {
            self.name_top();
        }
    }

    fn name_top(&mut self) -> Option<Token> {
        let call = self.top()?;
        let token = call.token;
        if !std::mem::replace(&mut call.is_named, true) {
            self.emit(Action::HandOff(token));
        }
        Some(token)
    }

    pub fn event(
        &mut self,
        event: &v8::Event,
        time: Time,
        force: bool,
        out: &mut Emitter,
    ) -> Decoded {
        let is_entry = matches!(event.action, action::CALL | action::RESUME);
        if is_entry && !self.scripts.contains_key(&event.script) {
            if !force {
                return Decoded::NotYet;
            }
            out.skip(
                SkipCode::NoNames,
                "the names in a script",
                "Node was too busy to send its source in time",
            );
            self.scripts.insert(
                event.script,
                Source { path: "(unknown)".into(), functions: None, map: None },
            );
        }
        self.catch_up(&event.context, time);
        if std::mem::replace(&mut self.collections, event.collections) != event.collections {
            for token in self.suspended.collected() {
                self.has_lost_generators = true;
                self.emit(Action::Abandon { token, end: End::Open });
            }
        }
        // Whatever lies below this frame has thrown. A catch says so, and any other event implies it.
        let is_unwound = |frame: &mut Frame| {
            frame.address < event.frame || (is_entry && frame.address == event.frame)
        };
        while let Some(frame) = self.stack.pop_if(is_unwound) {
            if frame.call.is_some() {
                self.emit(Action::Exit(End::Throw));
            }
        }
        match event.action {
            action::CALL | action::RESUME => {
                let call =
                    self.function(event, out).map(|function| self.enter(function, event, out));
                self.stack.push(Frame { address: event.frame, call });
            }
            action::RETURN | action::SUSPEND => self.leave(event),
            action::REJECT => self.top().into_iter().for_each(|call| call.is_rejecting = true),
            _ => {}
        }
        Decoded::Yes
    }

    fn enter(&mut self, function: FunctionId, event: &v8::Event, out: &mut Emitter) -> Running {
        let Context { made, running, listening, reply } = event.context;
        let is_outermost = self.top().is_none();
        let is_first_run = event.action == action::CALL;
        let resumed = match is_first_run {
            true => None,
            false => self.suspended.take(
                function,
                event.generator,
                is_outermost.then_some(running as u64),
            ),
        };
        let token = resumed.map(|(token, _)| token).unwrap_or_else(|| {
            self.last_call += 1;
            call_token(self.thread, self.last_call)
        });
        if !is_first_run
            && resumed.is_none()
            && self.has_lost_generators
            && event.flavour != flavour::ASYNC_FUNCTION
        {
            self.mention_generators(out);
        }

        let request_token = self.request_tokens();
        let may_be_callback = is_outermost && self.bound_request().is_none();
        let request = |id: f64| (id != 0.0).then(|| request_token(id as u64));
        let action = if !is_first_run {
            if may_be_callback {
                self.causes.work_for(resumed.map_or(token, |(_, flow)| flow));
            }
            Action::Resume { function, token }
        } else if let Some(cause) = may_be_callback
            .then(|| self.causes.begin(token, function, &event.context, &request_token))
            .flatten()
        {
            let reply = request(reply).filter(|_| listening == 0.0);
            Action::Callback(Box::new(Callback { function, cause, reply }))
        } else {
            Action::Enter(function)
        };
        self.emit(action);
        let is_named = resumed.is_some();
        Running {
            token,
            function,
            is_named,
            is_first_run,
            is_rejecting: false,
            made_before: made as u64,
        }
    }

    fn mention_generators(&mut self, out: &mut Emitter) {
        if !std::mem::replace(&mut self.has_mentioned_generators, true) {
            let reason = "a garbage collection moved them while suspended, so each is counted once, \
                          but ends as open, and its rest is a partial call";
            out.skip(SkipCode::Ambiguous, "the resumes of some generators", reason);
        }
    }

    fn leave(&mut self, event: &v8::Event) {
        let Some(frame) = self.stack.pop_if(|frame| frame.address == event.frame) else {
            // Its entry was lost. With nothing on the stack, this is counted as lost too.
            if self.top().is_none() && self.bound_request().is_none() {
                self.emit(Action::Exit(End::Lost));
            }
            return;
        };
        let Some(call) = frame.call else { return };
        if event.action == action::RETURN {
            return self.emit(Action::Exit(if call.is_rejecting {
                End::Throw
            } else {
                End::Return
            }));
        }
        // With hooks on, an await makes a promise just before it suspends, and resumes in that
        // one's reaction. An async generator awaits at every suspend but its first. A plain one
        // must never be tied so, as `yield promise.then(…)` looks just the same.
        let awaits = event.flavour == flavour::ASYNC_FUNCTION
            || (event.flavour == flavour::ASYNC_GENERATOR && !call.is_first_run);
        let promise =
            Some(event.context.made as u64).filter(|&made| awaits && made > call.made_before);
        self.emit(Action::Suspend(call.token));
        let (function, flow) = (call.function, self.causes.flow());
        let suspension = Suspension { function, flow, address: event.generator, promise };
        if let Some(token) = self.suspended.add(call.token, suspension) {
            self.emit(Action::Abandon { token, end: End::Open });
        }
    }

    pub fn place(&mut self, event: Event) {
        self.events.push(event);
    }

    pub fn syscall(&mut self, syscall: Event) {
        if self.top().is_some() {
            self.events.push(syscall);
        }
    }

    /// The mailbox holds the records of a batch, without their times.
    pub fn mailbox(&mut self, payload: &[u8], time: u64, out: &mut Emitter) {
        let Some((context, words)) = payload.split_at_checked(size_of::<Context>()) else { return };
        let (context, mut words) = (bytemuck::pod_read_unaligned(context), Words(words));
        self.catch_up(&context, out.time(time));
        let mut lineage = None;
        while !words.0.is_empty() {
            match words.record().map(|(record, _)| record) {
                Some(Record::Bind(note::Token(token))) => self.bind(Token(token)),
                Some(Record::Return) if self.bindings.pop().flatten().is_some() => {
                    self.emit(Action::Exit(End::Return))
                }
                Some(Record::Return) => {}
                Some(Record::Note { kind, fields }) if let Some(note) = fields.note(kind) => {
                    self.note(note, &context, &mut lineage, out)
                }
                _ => return out.loss(1, time),
            }
        }
    }

    fn bind(&mut self, request: Token) {
        let is_idle = self.top().is_none() && self.bound_request().is_none();
        self.bindings.push(is_idle.then_some(request));
        if is_idle {
            self.causes.work_for(request);
            self.emit(Action::Bind(request));
        }
    }

    fn note<'a>(
        &mut self,
        mut note: Note<'a>,
        context: &Context,
        lineage: &mut Option<Note<'a>>,
        out: &mut Emitter,
    ) {
        let id = |token: &note::Token| u64::from(token.0 as u32);
        match &mut note {
            Note::Lineage { .. } => return *lineage = Some(note),
            Note::Sent { token, cause, .. } => {
                let lineage = match lineage.take() {
                    Some(Note::Lineage { token: own, repeats, is_known, promises })
                        if own == *token =>
                    {
                        (is_known.then_some(promises), Some(id(&repeats)).filter(|&id| id != 0))
                    }
                    _ => (Some(Vec::new()), None),
                };
                self.name_top();
                let on_stack = self.maker();
                let caller = self.causes.sent(id(token), on_stack, context, lineage);
                cause.0 = caller.map_or(0, |caller| caller.0);
                self.in_flight.insert(id(token));
            }
            Note::Answered { token, status } => self.causes.answered(id(token), *status),
            Note::Completed { token, .. } => _ = self.in_flight.remove(&id(token)),
            _ => {}
        }
        notes::decode(&note, self.now, &mut self.events, out);
    }

    /// Anything that was open may have ended in the gap.
    pub fn gap(&mut self) {
        self.emit(Action::Gap);
        self.abandon_all(End::Lost);
    }

    /// The thread is gone, whatever it was in the middle of.
    pub fn end(&mut self) {
        let calls = self.stack.iter().filter(|frame| frame.call.is_some()).count();
        (0..calls + self.bindings.iter().flatten().count())
            .for_each(|_| self.emit(Action::Exit(End::Open)));
        self.abandon_all(End::Open);
    }

    fn abandon_all(&mut self, end: End) {
        self.stack.clear();
        self.bindings.clear();
        let requests = std::mem::take(&mut self.in_flight).into_iter().map(self.request_tokens());
        for token in self.suspended.take_all().chain(requests) {
            self.emit(Action::Abandon { token, end });
        }
    }
}
