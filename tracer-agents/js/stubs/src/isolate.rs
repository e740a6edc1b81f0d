//! Puts the stubs into one isolate's dispatch table, and takes them out.
//!
//! Only data is written, and only by the isolate's own thread.

use alloc::{boxed::Box, format, string::String, sync::Arc, vec::Vec};
use core::{cell::Cell, ffi::CStr};

use bytemuck::Zeroable;
use tracer_common::protocol::{
    batch::{Header, NO_TRACK},
    stubs::{Mailbox, Symbol},
};

use crate::{
    arch::{self, CODES, ENTRIES, Frame, Place, SPARE},
    batch::{self, Batch},
    budget::Budget,
    calls::{Calls, Position},
    clock::Clock,
    napi::Env,
    posix,
    recorder::{Openings, Recorder},
    sender::{self, Track},
    throws::Exception,
    v8::{self, Callbacks, Isolate},
};

#[derive(Clone, Copy)]
pub enum Hook {
    Return,
    Suspend,
    Loop,
    Catch,
}

/// Each with its bytecode, and the row of the table for the width of its operands.
pub const HOOKS: [(Hook, &CStr, usize); 8] = [
    (Hook::Return, c"Return", 0),
    (Hook::Suspend, c"SuspendGenerator", 0),
    (Hook::Suspend, c"SuspendGenerator", 1),
    (Hook::Suspend, c"SuspendGenerator", 2),
    (Hook::Loop, c"JumpLoop", 0),
    (Hook::Loop, c"JumpLoop", 1),
    (Hook::Loop, c"JumpLoop", 2),
    (Hook::Catch, c"SetPendingMessage", 0),
];

/// V8's handlers lie closer together than this.
const HANDLERS_WITHIN: usize = 4 << 20;

const CALLBACKS: Callbacks = Callbacks { before_collection, after_collection, after_task };

/// What the stubs find in r15.
#[repr(C)]
pub struct Tables {
    /// The table that a function runs on, once it has been entered.
    body: [usize; ENTRIES],
    /// V8's handler for each of `HOOKS`.
    pub hooked: [usize; HOOKS.len()],
    /// Where a function's bytecode starts.
    pub first_offset: usize,
    /// The innermost traced frame.
    pub innermost: Frame,
    original: [usize; ENTRIES],
    unwinder: &'static Cell<usize>,
    /// `None` once the stubs are out. A frame that is running may still be on `body` then.
    recorder: Option<Recorder>,
    position: Option<Arc<Position>>,
    options: Options,
    env: Env,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub mailbox: *const Mailbox,
    pub track: u32,
    /// Whether to mute calls, and to keep to the budget.
    pub mutes: bool,
    pub has_position: bool,
    pub uses_counter: bool,
}

impl Tables {
    /// Only on the isolate's thread, and not while another such reference is in use.
    fn of<'a>(isolate: Isolate) -> Option<&'a mut Self> {
        let table = table_of(isolate);
        // SAFETY: if the spare entry differs from its neighbour, `install` has put a box there.
        (table[SPARE] != table[SPARE - 1]).then(|| unsafe { &mut *(table[SPARE] as *mut Self) })
    }

    #[inline(always)]
    fn step(&mut self, step: impl FnOnce(&mut Recorder, &mut Option<&mut Calls>)) {
        if let Some(recorder) = &mut self.recorder {
            // SAFETY: the recorder keeps the track alive, and no step gives it another.
            let track = unsafe { &*Arc::as_ptr(&recorder.track) };
            track.with(|mut calls| step(recorder, &mut calls));
            self.innermost = recorder.frames.innermost();
            recorder.show_innermost();
        }
    }
}

fn table_of<'a>(isolate: Isolate) -> &'a mut [usize; ENTRIES] {
    // SAFETY: the table has this size in every V8 that ajaxtrace accepts, lives as long as the
    // isolate, and is read only by this thread.
    unsafe { &mut *isolate.dispatch_table().cast() }
}

pub extern "C" fn on_enter(tables: &mut Tables, place: &Place) {
    if tables.recorder.as_mut().is_some_and(|recorder| !recorder.ignores(place)) {
        tables.step(
            #[inline(always)]
            |recorder, calls| recorder.enter(place, calls),
        );
    }
}

pub extern "C" fn on_hook<const INDEX: usize>(tables: &mut Tables, place: &Place) {
    let ((hook, _, row), first_offset) = (HOOKS[INDEX], tables.first_offset);
    tables.step(
        #[inline(always)]
        |recorder, calls| match hook {
            Hook::Return => recorder.on_return(place, first_offset, calls),
            Hook::Suspend => recorder.on_suspend(place, 1 << row, calls),
            Hook::Loop => recorder.on_loop(place, 1 << row, calls),
            Hook::Catch => recorder.on_catch(place, calls),
        },
    );
}

/// V8 calls it for every exception, whoever throws, to find the handler.
pub extern "C" fn on_unwind(count: i32, arguments: usize, isolate: Isolate, from: Frame) -> usize {
    with(|recorder| recorder.throws.calibrate(isolate));
    let mut unread = None;
    if let Some(tables) = Tables::of(isolate).filter(|it| it.innermost != Frame::NONE) {
        tables.step(|recorder, calls| unread = recorder.on_throw(from, calls));
    }
    let start = unread.map_or(0, |_| posix::monotonic());
    if let Some(slot) = unread
        && let Some((env, has_time, is_valued)) =
            with(|it| (it.env, it.throws.has_time(start), it.frames.is_valued()))
    {
        // A collection needs the recorder, so this is between two steps.
        let exception = Exception::read(env, slot, has_time, is_valued);
        if let Some(tables) = Tables::of(isolate) {
            tables.step(|recorder, calls| {
                recorder.add_exception(exception, (start, has_time), calls)
            });
        }
    }
    isolate.unwind(count, arguments)
}

/// The work must run no JavaScript, and nothing of V8's that may collect.
pub fn with<R>(work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    Tables::of(Isolate::current())?.recorder.as_mut().map(work)
}

extern "C" fn before_collection(_: Isolate, _: u32, _: u32) {
    with(|recorder| recorder.frames.before_collection());
}

extern "C" fn after_collection(_: Isolate, kind: u32, _: u32) {
    with(|recorder| recorder.after_collection(kind == v8::FULL_COLLECTION));
}

extern "C" fn after_task(isolate: Isolate) {
    let Some(tables) = Tables::of(isolate) else { return };
    match &tables.recorder {
        Some(recorder) if recorder.has_loose_ends() => tables.step(Recorder::after_task),
        Some(_) => {}
        None => {
            tables.env.remove_cleanup(on_exit);
            free(isolate);
        }
    }
}

pub extern "C" fn unpin(isolate: Isolate, _: usize) {
    while let Some(function) = with(|recorder| recorder.handed_back.pop()).flatten() {
        isolate.unpin(&function);
    }
}

/// Returns the entries of `HOOKS`, if the table is as the stubs expect it.
fn check(table: &[usize; ENTRIES]) -> Result<(Vec<usize>, Openings), String> {
    let names = (0..u8::MAX - 1).map(v8::bytecode_name).take_while(|&name| name != c"Illegal");
    let names: Vec<_> = names.collect();
    let code = |name: &CStr| {
        let code = names.iter().position(|&it| it == name);
        code.ok_or_else(|| format!("its interpreter has no bytecode {}", name.to_string_lossy()))
    };
    if table[SPARE] != table[SPARE - 1] {
        return Err("another ajaxtrace has its stubs in there".into());
    }
    let simplest = table[code(arch::SIMPLEST)?];
    let is_handler = |entry: usize| entry.abs_diff(simplest) < HANDLERS_WITHIN;
    let entries = HOOKS.map(|(_, name, row)| Ok(row * CODES + code(name)?));
    let entries: Vec<usize> = entries.into_iter().collect::<Result<_, String>>()?;
    let is_as_expected = simplest != 0
        && table[..names.len()].iter().all(|&entry| is_handler(entry))
        && entries.iter().all(|&at| is_handler(table[at]) && table[at] != table[SPARE]);
    if !is_as_expected {
        return Err("its interpreter's table is not as in Node 18 to 26".into());
    }
    // SAFETY: V8 itself jumps there.
    if !unsafe { arch::has_our_registers(simplest) } {
        return Err("its interpreter's registers are not as in Node 18 to 26".into());
    }
    let resumable = code(c"SwitchOnGeneratorState")? as u8;
    Ok((entries, Openings { resumable, wide: [code(c"Wide")? as u8, code(c"ExtraWide")? as u8] }))
}

fn new_track(options: &Options, track: u32, position: Option<Arc<Position>>) -> Option<Arc<Track>> {
    let (batch, clock) =
        (Arc::new(Batch::new(track, posix::tid())?), Clock::new(options.uses_counter));
    let mutes = options.mutes && track != NO_TRACK;
    Some(Arc::new(Track::new(batch.clone(), Calls::new(batch, clock, mutes, position))))
}

/// Has the kernel read this thread's position from there.
fn announce(track: u32, position: &Position) {
    batch::send_header(Header { track, position: position.as_ptr() as u64, ..Header::zeroed() });
}

pub fn install(env: Env, options: Options, lease: &[u8]) -> Result<(), String> {
    let isolate = Isolate::current();
    let table = table_of(isolate);
    let (entries, openings) = check(table)?;
    let unwinder = isolate.unwinder().ok_or("it does not throw as Node 18 to 26 do")?;
    let position = options.has_position.then(Arc::<Position>::default);
    let track = new_track(&options, options.track, position.clone());
    let track = track.ok_or("it may map no more memory")?;
    sender::start(lease)?;

    sender::tell(format_args!(
        r#"{{"type":"buffer","track":{},"address":{}}}"#,
        options.track,
        track.batch.address()
    ));
    position.iter().for_each(|position| announce(NO_TRACK, position));
    let mut tables = Box::new(Tables {
        body: *table,
        hooked: core::array::from_fn(|index| table[entries[index]]),
        // A tagged pointer is one past its object.
        first_offset: v8::value_of(Symbol::BytecodeData) - 1,
        innermost: Frame::NONE,
        original: *table,
        unwinder,
        recorder: Some(Recorder::new(env, track, openings, options.mailbox)),
        position,
        options,
        env,
    });
    entries.iter().zip(arch::HOOKS).for_each(|(&at, stub)| tables.body[at] = stub as usize);
    table[SPARE] = Box::into_raw(tables) as usize;
    table[..CODES].fill(arch::enter as *const () as usize);
    unwinder.set(arch::unwind as *const () as usize);
    isolate.subscribe(&CALLBACKS);
    env.add_cleanup(on_exit);
    Ok(())
}

/// Times `calls`, which makes so many calls of a sample, and starts the budget.
pub fn calibrate(calls: impl Fn() -> f64) -> Option<u64> {
    let options = Tables::of(Isolate::current())?.options;
    let scratch = new_track(&options, NO_TRACK, None)?;
    scratch.record_unsent();
    let own = with(|recorder| core::mem::replace(&mut recorder.track, scratch.clone()))?;
    let once = |_| {
        let start = posix::monotonic();
        let count = calls();
        ((posix::monotonic() - start) as f64 / count) as u64
    };
    let nanos = (0..20).map(once).min().filter(|_| scratch.batch.has_news());
    with(|recorder| {
        recorder.track = own;
        recorder.budget = Budget::new(nanos.unwrap_or(0), !options.mutes, posix::monotonic());
    });
    nanos
}

/// Ends the recording, and gives V8 its handlers back.
pub fn remove() {
    let isolate = Isolate::current();
    let Some(tables) = Tables::of(isolate) else { return };
    let Some(recorder) = tables.recorder.take() else { return };
    table_of(isolate)[..CODES].copy_from_slice(&tables.original[..CODES]);
    tables.body = tables.original;
    tables.unwinder.set(v8::value_of(Symbol::Unwind));
    if sender::finish(|track| Arc::ptr_eq(track, &recorder.track)) {
        let track = tables.options.track;
        sender::tell(format_args!(r#"{{"type":"gone","track":{track},"hasExited":false}}"#));
    }
    if tables.position.is_some() {
        static NOWHERE: Position = [const { core::sync::atomic::AtomicU32::new(0) }; _];
        announce(NO_TRACK, &NOWHERE);
    }
}

/// Only after `remove`, and with no JavaScript on the stack.
fn free(isolate: Isolate) {
    let table = table_of(isolate);
    let unused = table[SPARE - 1];
    isolate.unsubscribe(&CALLBACKS);
    // SAFETY: `install` made the box, and no stub or frame refers to it any more.
    drop(unsafe { Box::from_raw(core::mem::replace(&mut table[SPARE], unused) as *mut Tables) });
}

/// The isolate is about to go, as when a worker ends.
extern "C" fn on_exit(_: usize) {
    remove();
    free(Isolate::current());
}
