//! Makes calls of what the stubs see of one isolate.

mod mailbox;
mod throws;

use alloc::{sync::Arc, vec::Vec};

use tracer_common::protocol::{
    batch::tag,
    stubs::{Mailbox, note},
};

use crate::{
    arch::{Frame, Place},
    budget::{self, Budget},
    calls::Calls,
    frames::{Frames, Running},
    functions::{Functions, Identity, News, State},
    generators::{Generators, Suspended},
    isolate,
    napi::Env,
    posix,
    sender::{self, Track},
    throws::Throws,
    v8::{self, Handle, Object},
    values,
};

/// `None` while nothing is recorded, and only the budget is kept.
type Recording<'a, 'b> = &'a mut Option<&'b mut Calls>;

/// The bytecodes that a function may start with.
#[derive(Clone, Copy)]
pub struct Openings {
    /// Of one that can suspend. Its operand holds the generator, if this is a resume.
    pub resumable: u8,
    /// The prefixes for operands of two and of four bytes.
    pub wide: [u8; 2],
}

pub struct Recorder {
    pub track: Arc<Track>,
    pub functions: Functions,
    pub frames: Frames,
    pub budget: Budget,
    pub throws: Throws,
    pub env: Env,
    /// Those to unpin at the next interrupt.
    pub handed_back: Vec<Handle>,
    /// Those that the agent has asked for, and that have not ended.
    pub collections_due: u32,
    generators: Generators,
    isolate: v8::Isolate,
    openings: Openings,
    /// The agent keeps it alive until it has removed the stubs.
    mailbox: *const Mailbox,
    last_serial: u64,
    /// The newest promise that ajaxtrace has been told of.
    made: f64,
    /// When an exception was thrown, if nothing has been seen since.
    thrown_at: Option<u64>,
    /// For each of the agent's bindings that has not ended, how many frames are beneath it.
    bindings: Vec<usize>,
}

impl Recorder {
    pub fn new(env: Env, track: Arc<Track>, openings: Openings, mailbox: *const Mailbox) -> Self {
        Self {
            track,
            functions: Functions::new(),
            frames: Frames::default(),
            budget: Budget::new(0, true, posix::monotonic()),
            handed_back: Vec::new(),
            collections_due: 0,
            generators: Generators::default(),
            throws: Throws::default(),
            env,
            isolate: v8::Isolate::current(),
            openings,
            mailbox,
            last_serial: 1,
            made: 0.0,
            thrown_at: None,
            bindings: Vec::new(),
        }
    }

    #[inline(always)]
    fn mailbox<'a>(&self) -> &'a Mailbox {
        // SAFETY: it is alive, and only this thread's JavaScript writes to it, which is not running.
        unsafe { &*self.mailbox }
    }

    #[inline(always)]
    pub fn show_innermost(&self) {
        self.mailbox().innermost.set(self.frames.0.last().map_or(0, |running| running.serial));
        self.mailbox().is_valued.set(self.frames.is_valued().into());
    }

    /// Whether the entry of this function needs nothing, as that of most untraced ones does.
    #[inline(always)]
    pub fn ignores(&mut self, place: &Place) -> bool {
        self.functions.cached(place.bytecode) == Some(Identity::Untraced)
            && place.frame < self.frames.innermost()
    }

    #[inline(always)]
    pub fn enter(&mut self, place: &Place, calls: Recording) {
        let identity = self.functions.cached(place.bytecode);
        let identity = identity.unwrap_or_else(|| self.identify(place, calls));
        if identity == Identity::Untraced && place.frame < self.frames.innermost() {
            return;
        }
        self.catch_up(self.frames.callers_of(place.frame), calls);
        match identity {
            Identity::Traced(id) if self.keeps(id, place, calls) => self.call(id, place, calls),
            Identity::Implicit(id) => self.run_implicit(id, place.frame.function()),
            Identity::Marker if let Some(recording) = calls => {
                self.read_mailbox(recording);
                self.end_handed_back(calls);
            }
            _ => {}
        }
    }

    #[cold]
    fn identify(&mut self, place: &Place, calls: Recording) -> Identity {
        let (identity, news) = self.functions.identify(place.frame.function(), place.bytecode);
        let track = self.track.batch.track;
        match news {
            Some(News::Defined { id, script, start }) => tell(
                calls,
                format_args!(
                    r#"{{"type":"defined","track":{track},"id":{id},"script":{script},"start":{start}}}"#
                ),
            ),
            Some(News::Full) => tell(
                calls,
                format_args!(
                    r#"{{"type":"skipped","code":"limit","name":"some functions","reason":"{}"}}"#,
                    "a thread has run 100,000 already; choose fewer scripts with --js-include"
                ),
            ),
            None => {}
        }
        identity
    }

    /// Only the outermost `live` frames are left. Any new promises were made by the innermost.
    #[inline(always)]
    fn catch_up(&mut self, live: usize, calls: Recording) {
        if self.mailbox().made != self.made || live < self.frames.0.len() {
            self.catch_up_slowly(live, calls);
        }
        self.thrown_at = None;
    }

    fn catch_up_slowly(&mut self, live: usize, calls: Recording) {
        // After a throw that was caught unseen, they may as well be the catcher's.
        let is_maker_known = live >= self.frames.0.len();
        while self.frames.0.len() > live {
            self.pop(tag::THROW, calls);
        }
        let made = self.mailbox().made;
        if core::mem::replace(&mut self.made, made) != made
            && let Some(calls) = calls
        {
            if is_maker_known {
                calls.name_innermost();
                let id = self.frames.0.last().map_or(0, |running| running.id);
                self.functions.all[id as usize].makes_promises = true;
            }
            let now = calls.clock.now();
            calls.note(note::MADE, now, &[made as u64, is_maker_known.into()]);
        }
        self.end_handed_back(calls);
    }

    /// Returns the call's token, and the handle of its generator.
    #[inline(always)]
    fn pop(&mut self, tag: u8, calls: Recording) -> (u32, Option<Handle>) {
        let Some(running) = self.frames.0.pop() else { return (0, None) };
        if self.bindings.last().is_some_and(|&beneath| beneath > self.frames.0.len()) {
            self.end_bindings(self.frames.0.len() + 1, calls);
        }
        let Some(calls) = calls.as_mut().filter(|_| running.is_recorded) else {
            return (0, running.generator);
        };
        if tag == tag::THROW {
            self.throws.tell(running.serial, self.thrown_at, calls);
        }
        (calls.leave(tag, self.thrown_at), running.generator)
    }

    #[inline(always)]
    fn call(&mut self, id: u32, place: &Place, calls: Recording) {
        let (mut generator, mut is_timed) = (None, false);
        let has_values = self.functions.all[id as usize].has_values;
        let mut is_valued = has_values || self.frames.is_valued();
        if let Some(calls) = calls {
            if calls.is_idle() {
                self.say_what_runs(calls);
            }
            let held = self.generator_register(place);
            // A function starts with `undefined` in its accumulator, and a first run in that register too.
            let resumed = held.filter(|held| held.0 != place.accumulator);
            is_timed = true;
            if let Some(call) = resumed.and_then(|held| self.resume(id, held, calls)) {
                (generator, is_valued) = (Some(call.generator), is_valued || call.is_valued);
            } else if held.is_none() {
                is_timed = calls.enter(id);
            } else if resumed.is_none() {
                calls.enter_timed(tag::ENTER, id, 0);
            }
            if has_values && resumed.is_none() {
                values::record(self.env, place.frame, calls);
            }
        }
        let (frame, is_recorded) = (place.frame, calls.is_some());
        self.last_serial += 2;
        self.frames.0.push(Running {
            serial: self.last_serial,
            frame,
            function: frame.function(),
            id,
            is_recorded,
            is_valued,
            generator,
        });
        self.charge(id, if is_timed { budget::TIMED_CALL } else { budget::MUTED_CALL });
    }

    fn say_what_runs(&self, calls: &mut Calls) {
        let &Mailbox { reaction, listening, reply, owner, is_given, .. } = self.mailbox();
        if owner != 0.0 {
            let now = calls.clock.now();
            calls.note(note::OWNED, now, &[owner as u64, is_given as u64]);
        }
        if reaction != 0.0 || listening != 0.0 {
            let token = |own: f64| if own == 0.0 { 0 } else { calls.qualified(own as u32) };
            let (fields, now) =
                ([reaction as u64, token(listening), token(reply)], calls.clock.now());
            calls.note(note::RUNNING, now, &fields);
        }
    }

    #[inline(always)]
    fn generator_register(&self, place: &Place) -> Option<Object> {
        let Openings { resumable, wide } = self.openings;
        match place.byte(0) {
            code if code == resumable => Some(place.register(0, 1)),
            code if wide.contains(&code) && place.byte(1) == resumable => {
                Some(place.register(1, if code == wide[0] { 2 } else { 4 }))
            }
            _ => None,
        }
    }

    fn resume(&mut self, id: u32, generator: Object, calls: &mut Calls) -> Option<Suspended> {
        let resumed = self.generators.take(generator);
        let token = resumed.as_ref().map_or_else(|| calls.new_token(), |it| it.token);
        calls.enter_timed(tag::RESUME, id, token);
        resumed
    }

    #[inline(always)]
    fn charge(&mut self, id: u32, work: u64) {
        if let Some(function) = self.functions.all.get_mut(id as usize)
            && self.budget.charge(function, work)
        {
            // The pins last until the event loop turns, which a long computation puts off.
            self.budget.is_waived &= !self.track.is_over();
            self.budget.check(&mut self.functions.all[1..], posix::monotonic());
        }
    }

    /// Whether the running function is still traced.
    #[inline(always)]
    fn keeps(&mut self, id: u32, place: &Place, calls: Recording) -> bool {
        let state = self.functions.all[id as usize].state;
        if state == State::TooDear {
            self.hand_back(id, place.frame.function(), calls);
        }
        state == State::Traced
    }

    fn run_implicit(&mut self, id: u32, function: v8::Function) {
        match self.functions.all[id as usize].state {
            State::Traced => self.charge(id, budget::MUTED_CALL),
            State::TooDear => self.unpin(id, function),
            State::HandedBack => {}
        }
    }

    fn unpin(&mut self, id: u32, function: v8::Function) {
        self.functions.all[id as usize].state = State::HandedBack;
        self.handed_back.push(Handle::strong(self.isolate, function.0));
        self.isolate.interrupt(isolate::unpin);
    }

    #[cold]
    fn hand_back(&mut self, id: u32, function: v8::Function, calls: Recording) {
        self.unpin(id, function);
        if self.functions.all[id as usize].makes_promises {
            self.mailbox().is_blind.set(1);
        }
        self.generators.abandon(|call, _| call.function == id);
        let track = self.track.batch.track;
        tell(calls, format_args!(r#"{{"type":"handedBack","track":{track},"id":{id}}}"#));
        self.end_handed_back(calls);
    }

    /// Once such a call runs again, V8 may switch it to compiled code, whose end is not seen.
    #[inline(always)]
    fn end_handed_back(&mut self, calls: Recording) {
        while let Some(running) = self.frames.0.last()
            && self.functions.all[running.id as usize].state == State::HandedBack
            && self.bindings.last() != Some(&self.frames.0.len())
        {
            self.pop(tag::LEFT_OPEN, calls);
        }
    }

    /// A hooked bytecode runs in this frame. Returns its function, if that is traced.
    #[inline(always)]
    fn arrive(&mut self, frame: Frame, calls: Recording) -> Option<u32> {
        let ended = self.frames.0.iter().rev().take_while(|it| it.frame < frame).count();
        self.catch_up(self.frames.0.len() - ended, calls);
        self.frames.0.last().filter(|it| it.frame == frame).map(|it| it.id)
    }

    /// How far a function has come stands for how much of it has run, as in V8's own budget.
    #[inline(always)]
    pub fn on_return(&mut self, place: &Place, first_offset: usize, calls: Recording) {
        let Some(id) = self.arrive(place.frame, calls) else { return };
        let is_async = self.functions.all[id as usize].is_async;
        let has_thrown = is_async && Object(place.accumulator).is_rejected_promise();
        self.pop(if has_thrown { tag::THROW } else { tag::RETURN }, calls);
        self.end_handed_back(calls);
        self.charge(id, (place.offset - first_offset) as u64);
    }

    pub fn on_suspend(&mut self, place: &Place, width: usize, calls: Recording) {
        let Some(function) = self.arrive(place.frame, calls) else { return };
        let is_valued = self.frames.is_valued();
        if let (token @ 1.., handle) = self.pop(tag::SUSPEND, calls) {
            let object = place.register(0, width);
            let generator = handle.unwrap_or_else(|| Handle::weak(self.isolate, object));
            self.generators.add(object, Suspended { generator, function, token, is_valued });
        }
        // A task may go on for ever.
        self.say_abandoned(calls);
        self.end_handed_back(calls);
    }

    /// The operand is how far back it jumps.
    #[inline(always)]
    pub fn on_loop(&mut self, place: &Place, width: usize, calls: Recording) {
        if let Some(id) = self.arrive(place.frame, calls)
            && self.keeps(id, place, calls)
        {
            self.charge(id, place.operand(0, width) as u64);
        }
    }

    pub fn on_catch(&mut self, place: &Place, calls: Recording) {
        self.arrive(place.frame, calls);
    }

    pub fn has_loose_ends(&self) -> bool {
        !(self.frames.0.is_empty()
            && self.bindings.is_empty()
            && self.generators.abandoned.is_empty())
    }

    /// No JavaScript is on the stack.
    pub fn after_task(&mut self, calls: Recording) {
        self.catch_up(0, calls);
        self.end_bindings(0, calls);
        self.say_abandoned(calls);
    }

    /// The agent cannot end a binding if the stack is full, and later work must not be that request's.
    #[cold]
    fn end_bindings(&mut self, from: usize, calls: Recording) {
        while self.bindings.pop_if(|beneath| *beneath >= from).is_some() {
            calls.iter_mut().for_each(|calls| _ = calls.leave(tag::RETURN, None));
        }
    }

    fn say_abandoned(&mut self, calls: Recording) {
        for token in core::mem::take(&mut self.generators.abandoned) {
            if let Some(calls) = calls {
                let now = calls.clock.now();
                calls.note(note::ABANDONED, now, &[calls.qualified(token)]);
            }
        }
    }

    pub fn after_collection(&mut self, is_full: bool) {
        self.frames.after_collection();
        self.generators.follow();
        if is_full {
            self.functions.forget_addresses();
        }
    }
}

fn tell(calls: Recording, message: core::fmt::Arguments) {
    match calls {
        Some(calls) => calls.unwatched(|| sender::tell(message)),
        None => sender::tell(message),
    }
}
