//! Uprobes on V8's interpreter, to which the Node agent has pinned the traced scripts.
//!
//! For x86-64 without pointer compression. Node's own code passes here too until it is compiled,
//! so each program first asks the agent's bitmap whether the function's script is traced.

use aya_ebpf::{
    bindings::pt_regs,
    helpers::bpf_get_current_pid_tgid,
    macros::{map, uprobe},
    maps::{Array, HashMap},
    programs::ProbeContext,
};
use tracer_common::{
    ring::{Header, MAX_TARGETS, kind},
    v8::{Context, Event, MAX_WORKERS, State, action, flavour, mailbox},
};

use crate::{
    memory::{user_record, user_word},
    ring::{EVENTS, NO_WAKEUP, Source, add},
    scratch, syscall,
};

// Offsets that have no `v8dbg_` symbol, and are the same from Node 20 to 26.
const SCRIPT_ID: u32 = 64;
const DEBUG_INFO_SCRIPT: u32 = 24;
const BYTE_ARRAY_DATA: u32 = 16;
const GENERATOR_FUNCTION: u32 = 24;
const FRAME_FUNCTION: u64 = 16;

/// Keyed by process and thread id together.
#[map]
static WORKERS: HashMap<u64, State> = HashMap::with_max_entries(MAX_WORKERS, 0);

/// What was read about a function. Every read is a checked copy, and these are most of a call's.
#[repr(C)]
#[derive(Clone, Copy)]
struct Known {
    bytecode: u64,
    /// Nothing moves or is freed but in a collection, so it holds while their count does.
    collections: u32,
    process: u32,
    script: u32,
    /// If not, the script may yet come to be, and the positions were not read.
    is_traced: u32,
    positions: u64,
}

const KNOWN_PER_TARGET: u32 = 128;

/// Of main threads, by target and the bytecode's address.
#[map]
static KNOWN: Array<Known> = Array::with_max_entries(MAX_TARGETS * KNOWN_PER_TARGET, 0);

/// Heap pointers are tagged: they point one byte past the object's start.
#[inline(always)]
fn field(object: u64, offset: u32) -> u64 {
    user_word(object - 1 + u64::from(offset))
}

#[inline(always)]
fn type_of(state: &State, object: u64) -> u32 {
    u32::from(field(field(object, 0), state.layout.map_type) as u16)
}

/// Generators, async functions and async generators have consecutive instance types.
#[inline(always)]
fn flavour_of(state: &State, object: u64) -> u8 {
    match type_of(state, object).wrapping_sub(state.layout.async_function_type - 1) {
        distance @ ..3 => flavour::GENERATOR + distance as u8,
        _ => flavour::NONE,
    }
}

#[inline(always)]
fn script_of(state: &State, function: u64) -> u32 {
    let layout = &state.layout;
    let mut script = field(field(function, layout.function_shared), layout.shared_script);
    if layout.debug_info_type != 0 && type_of(state, script) == layout.debug_info_type {
        script = field(script, DEBUG_INFO_SCRIPT);
    }
    (field(script, SCRIPT_ID) >> 32) as u32
}

#[inline(always)]
fn is_traced(state: &State, script: u32) -> bool {
    let script = u64::from(script);
    state.mailbox != 0
        && script < mailbox::MAX_SCRIPTS
        && user_word(state.mailbox + mailbox::SCRIPTS + script / 64 * 8) >> (script % 64) & 1 != 0
}

#[inline(always)]
fn is_traced_function(state: &State, function: u64) -> bool {
    is_traced(state, script_of(state, function))
}

/// A thread that runs traced JavaScript. Each has a heap, script ids and a mailbox of its own.
struct Isolate {
    source: Source,
    state: &'static mut State,
    process: u32,
}

impl Isolate {
    #[inline(always)]
    fn place_of(&self, bytecode: u64) -> Option<&'static mut Known> {
        (self.state.thread == 0).then_some(())?;
        let hash = (bytecode.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        let index = u32::from(self.source.index) * KNOWN_PER_TARGET + hash % KNOWN_PER_TARGET;
        // SAFETY: an array's values live as long as the program, and only one thread uses these.
        KNOWN.get_ptr_mut(index).map(|known| unsafe { &mut *known })
    }

    #[inline(always)]
    fn holds(&self, known: &Known, bytecode: u64) -> bool {
        known.bytecode == bytecode
            && known.collections == self.state.collections
            && known.process == self.process
    }

    /// A function that is being entered.
    #[inline(always)]
    fn identify(&self, function: u64, bytecode: u64) -> Known {
        let (state, place) = (&*self.state, self.place_of(bytecode));
        let script = match place.as_deref().filter(|known| self.holds(known, bytecode)) {
            Some(known) if known.is_traced != 0 || known.script == state.marker_script => {
                return *known;
            }
            Some(known) => known.script,
            None => script_of(state, function),
        };
        let is_traced = is_traced(state, script);
        let known = Known {
            bytecode,
            collections: state.collections,
            process: self.process,
            script,
            is_traced: is_traced.into(),
            positions: match is_traced {
                true => field(field(bytecode, state.layout.bytecode_positions), BYTE_ARRAY_DATA),
                false => 0,
            },
        };
        if let Some(place) = place {
            *place = known;
        }
        known
    }

    /// In a bytecode's handler, where r12 is the running function's bytecode.
    #[inline(always)]
    fn is_in_traced_frame(&self, registers: &pt_regs) -> bool {
        self.state.outermost != 0
            && match self.place_of(registers.r12).filter(|known| self.holds(known, registers.r12)) {
                Some(known) => known.is_traced != 0,
                None => is_traced_function(self.state, user_word(registers.rbp - FRAME_FUNCTION)),
            }
    }
}

#[inline(always)]
fn in_isolate(context: &ProbeContext, handle: impl FnOnce(&mut Isolate, &pt_regs)) -> Option<()> {
    let mut source = Source::of_uprobe(context)?;
    let id = bpf_get_current_pid_tgid();
    let is_main = id >> 32 == id & 0xffff_ffff;
    let state = if is_main { &raw mut source.state.v8 } else { WORKERS.get_ptr_mut(id)? };
    // SAFETY: both maps are preallocated, and only its own thread writes to a state. A uprobe's
    // context is the thread's saved registers.
    let (state, registers) = unsafe { (&mut *state, &*context.regs) };
    source.thread = state.thread as u16;
    handle(&mut Isolate { source, state, process: (id >> 32) as u32 }, registers);
    Some(())
}

/// The field of the marker's argument that points at the magic is the mailbox's data.
#[inline(always)]
fn find_mailbox(buffer: u64) -> u64 {
    (3..12)
        .map(|offset| field(buffer, offset * 8))
        .find(|&data| user_word(data) == mailbox::MAGIC)
        .unwrap_or(0)
}

/// Script ids say nothing on an unknown thread, so its agent is known by the marker's arguments.
#[inline(never)]
fn meet_worker(context: &ProbeContext) {
    // SAFETY: a uprobe's context is the thread's saved registers.
    let registers = unsafe { &*context.regs };
    // A small integer is in the upper half of its word.
    if user_word(registers.rsp + 24) == mailbox::GREETING << 32
        && let Some(mut source) = Source::of_uprobe(context)
    {
        // SAFETY: a state is all integers.
        unsafe {
            scratch::borrow(&mut source, |source, state| add_worker(source, registers, state))
        }
    }
}

#[inline(never)]
fn add_worker(source: &mut Source, registers: &pt_regs, state: &mut State) {
    state.mailbox = find_mailbox(user_word(registers.rsp + 16));
    if state.mailbox == 0 {
        return;
    }
    state.layout = source.state.v8.layout;
    state.marker_script = script_of(state, registers.rdi);
    state.target = source.index.into();
    state.thread = (user_word(registers.rsp + 32) >> 32) as u32;
    if WORKERS.insert(bpf_get_current_pid_tgid(), state, 0).is_err() {
        add(&mut source.state.lost, 1);
    }
    syscall::watch_this_thread(source, 0);
}

#[repr(C)]
struct Record {
    header: Header,
    event: Event,
}

/// The event is made in the ring, since it is too large for the stack. `fill` adds what only some have.
#[inline(always)]
fn send(
    source: &mut Source,
    state: &mut State,
    action: u8,
    frame: u64,
    fill: impl FnOnce(&mut Event, &mut State),
) {
    let Some(mut entry) = EVENTS.reserve::<Record>(0) else {
        return add(&mut source.state.lost, 1);
    };
    // SAFETY: the record is all numbers, so whatever the ring held there is a valid one.
    let Record { header, event } = unsafe { &mut *entry.as_mut_ptr() };
    *header = source.header(kind::V8_EVENT, size_of::<Event>());
    (event.action, event.frame, event.collections) = (action, frame, state.collections as u16);
    (event.flavour, event.script, event.positions, event.generator) = (flavour::NONE, 0, [0; 8], 0);
    fill(event, state);
    user_record(state.mailbox + mailbox::CONTEXT, &mut event.context);
    entry.submit(NO_WAKEUP);
}

/// Sends the event by which `frame`, and all below it, leave the stack.
#[inline(always)]
fn leave(isolate: &mut Isolate, action: u8, frame: u64, fill: impl FnOnce(&mut Event, &mut State)) {
    if frame >= isolate.state.outermost {
        isolate.state.outermost = 0;
        syscall::set_track(0);
    }
    send(&mut isolate.source, isolate.state, action, frame, fill);
}

/// For a function of its own: looking the target up again takes less stack than passing it on.
#[inline(always)]
fn source_of(target: u16, state: &State) -> Option<Source> {
    Some(Source { thread: state.thread as u16, ..Source::at(target)? })
}

#[inline(never)]
fn send_note(target: u16, state: &mut State, buffer: u64) {
    let Some(mut source) = source_of(target, state) else { return };
    if state.mailbox == 0 {
        state.mailbox = find_mailbox(buffer);
        syscall::watch_this_thread(&mut source, 0);
    }
    let length = user_word(state.mailbox + mailbox::NOTE_LENGTH) & 0xffff_ffff;
    let length = size_of::<Context>() as u64 + length;
    source.forward(kind::V8_NOTE, state.mailbox + mailbox::CONTEXT, length, 1);
}

/// Of the function that is being entered.
#[inline(never)]
fn entered_flavour(state: &mut State, new_target: u64) -> u8 {
    let is_plain = new_target == state.plain_target;
    let flavour = if is_plain { flavour::NONE } else { flavour_of(state, new_target) };
    if flavour == flavour::NONE {
        state.plain_target = new_target;
    }
    flavour
}

#[inline(never)]
fn send_entry(target: u16, state: &mut State, registers: &pt_regs, script: u32, positions: u64) {
    let Some(mut source) = source_of(target, state) else { return };
    send(&mut source, state, action::CALL, 0, |event, state| {
        (event.script, event.positions) = (script, positions.to_le_bytes());
        (event.frame, event.generator) = (registers.rsp - 8, registers.rdx);
        event.flavour = entered_flavour(state, registers.rdx);
        if event.flavour != flavour::NONE {
            event.action = action::RESUME;
        }
    });
}

/// At the `push %rbp` of `InterpreterEntryTrampoline`: rdi is the function, r12 its bytecode, and
/// rdx `new.target` or a generator. The stack holds the return address, receiver and arguments.
#[uprobe]
pub fn v8_enter(context: ProbeContext) -> u32 {
    let known = in_isolate(&context, |isolate, registers| {
        let Known { script, is_traced, positions, .. } =
            isolate.identify(registers.rdi, registers.r12);
        let (target, state) = (isolate.source.index, &mut *isolate.state);
        if script == state.marker_script {
            send_note(target, state, user_word(registers.rsp + 16));
        } else if is_traced != 0 {
            if state.outermost == 0 {
                syscall::set_track(state.thread + 1);
            }
            state.outermost = state.outermost.max(registers.rsp - 8);
            send_entry(target, state, registers, script, positions);
        }
    });
    if known.is_none() {
        meet_worker(&context);
    }
    0
}

#[uprobe]
pub fn v8_return(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        if isolate.is_in_traced_frame(registers) {
            leave(isolate, action::RETURN, registers.rbp, |_, _| {});
        }
    });
    0
}

/// r12 + r9 is the bytecode instruction. Its first operand is the generator's slot in the frame,
/// which is one of the first, so the low byte serves for the wide forms too.
#[uprobe]
pub fn v8_suspend(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        if isolate.is_in_traced_frame(registers) {
            let slot = user_word(registers.r12 + registers.r9 + 1) as i8;
            let generator = user_word(registers.rbp.wrapping_add_signed(i64::from(slot) * 8));
            let flavour = flavour_of(isolate.state, generator);
            leave(isolate, action::SUSPEND, registers.rbp, |event, _| {
                (event.flavour, event.generator) = (flavour, generator);
            });
        }
    });
    0
}

/// In `CEntry`, once it has unwound the stack to a handler.
#[uprobe]
pub fn v8_catch(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        if isolate.state.outermost != 0 {
            leave(isolate, action::CATCH, registers.rsp, |_, _| {});
        }
    });
    0
}

/// At the start of `AsyncFunctionReject`: rax is the async function's object.
#[uprobe]
pub fn v8_reject(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        let state = &*isolate.state;
        if is_traced_function(state, field(registers.rax, GENERATOR_FUNCTION)) {
            send(&mut isolate.source, isolate.state, action::REJECT, 0, |_, _| {});
        }
    });
    0
}

#[uprobe]
pub fn v8_collect(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, _| {
        isolate.state.collections += 1;
        isolate.state.plain_target = 0;
    });
    0
}
