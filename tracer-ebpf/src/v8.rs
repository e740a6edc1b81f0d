//! Uprobes on V8's interpreter, to which the Node agent has pinned the traced scripts.
//!
//! For x86-64 without pointer compression. Node's own code passes here too until it is compiled,
//! so each program first asks the agent's bitmap whether the function's script is traced.

use aya_ebpf::{
    bindings::pt_regs,
    helpers::bpf_get_current_pid_tgid,
    macros::{map, uprobe},
    maps::HashMap,
    programs::ProbeContext,
};
use tracer_common::{
    ring::{Header, kind},
    v8::{Context, Event, MAX_WORKERS, State, action, flavour, mailbox},
};

use crate::{
    memory::{user_record, user_word},
    ring::{Source, add},
    syscall,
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
    handle(&mut Isolate { source, state }, registers);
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
#[inline(always)]
fn meet_worker(context: &ProbeContext) -> Option<()> {
    let mut source = Source::of_uprobe(context)?;
    // SAFETY: a uprobe's context is the thread's saved registers.
    let registers = unsafe { &*context.regs };
    // A small integer is in the upper half of its word.
    (user_word(registers.rsp + 24) == mailbox::GREETING << 32).then_some(())?;
    let main = &source.state.v8;
    let state = State {
        layout: main.layout,
        marker_script: script_of(main, registers.rdi),
        collections: 0,
        mailbox: Some(find_mailbox(user_word(registers.rsp + 16))).filter(|&data| data != 0)?,
        outermost: 0,
        target: source.index.into(),
        thread: (user_word(registers.rsp + 32) >> 32) as u32,
    };
    if WORKERS.insert(bpf_get_current_pid_tgid(), state, 0).is_err() {
        add(&mut source.state.lost, 1);
    }
    syscall::watch_this_thread(&mut source, 0);
    Some(())
}

#[repr(C)]
struct Record {
    header: Header,
    event: Event,
}

#[inline(always)]
fn event(action: u8, frame: u64) -> Event {
    let context = Context { made: 0.0, running: 0.0, listening: 0.0, reply: 0.0 };
    Event {
        action,
        flavour: flavour::NONE,
        collections: 0,
        script: 0,
        frame,
        positions: [0; 8],
        generator: 0,
        context,
    }
}

#[inline(always)]
fn send(Isolate { source, state }: &mut Isolate, event: Event) {
    let mut record = Record { header: source.header(kind::V8_EVENT, size_of::<Event>()), event };
    record.event.collections = state.collections as u16;
    user_record(state.mailbox + mailbox::CONTEXT, &mut record.event.context);
    source.send(&record);
}

/// Sends the event by which `frame`, and all below it, leave the stack.
#[inline(always)]
fn leave(isolate: &mut Isolate, event: Event) {
    if event.frame >= isolate.state.outermost {
        isolate.state.outermost = 0;
        syscall::set_track(0);
    }
    send(isolate, event);
}

#[inline(always)]
fn send_note(Isolate { source, state }: &mut Isolate, buffer: u64) {
    if state.mailbox == 0 {
        state.mailbox = find_mailbox(buffer);
        syscall::watch_this_thread(source, 0);
    }
    let length = user_word(state.mailbox + mailbox::NOTE_LENGTH) & 0xffff_ffff;
    let length = size_of::<Context>() as u64 + length;
    source.forward(kind::V8_NOTE, state.mailbox + mailbox::CONTEXT, length, 1);
}

/// At the `push %rbp` of `InterpreterEntryTrampoline`: rdi is the function, r12 its bytecode, and
/// rdx `new.target` or a generator. The stack holds the return address, receiver and arguments.
#[uprobe]
pub fn v8_enter(context: ProbeContext) -> u32 {
    let known = in_isolate(&context, |isolate, registers| {
        let state = &mut *isolate.state;
        let script = script_of(state, registers.rdi);
        if script == state.marker_script {
            return send_note(isolate, user_word(registers.rsp + 16));
        }
        if !is_traced(state, script) {
            return;
        }
        let frame = registers.rsp - 8;
        if state.outermost == 0 {
            syscall::set_track(state.thread + 1);
        }
        state.outermost = state.outermost.max(frame);
        let flavour = flavour_of(state, registers.rdx);
        let action = if flavour == flavour::NONE { action::CALL } else { action::RESUME };
        let table = field(registers.r12, state.layout.bytecode_positions);
        let positions = field(table, BYTE_ARRAY_DATA).to_le_bytes();
        let generator = registers.rdx;
        send(isolate, Event { flavour, script, positions, generator, ..event(action, frame) });
    });
    known.or_else(|| meet_worker(&context));
    0
}

#[uprobe]
pub fn v8_return(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        let state = &*isolate.state;
        if state.outermost != 0
            && is_traced_function(state, user_word(registers.rbp - FRAME_FUNCTION))
        {
            leave(isolate, event(action::RETURN, registers.rbp));
        }
    });
    0
}

/// r12 + r9 is the bytecode instruction. Its first operand is the generator's slot in the frame,
/// which is one of the first, so the low byte serves for the wide forms too.
#[uprobe]
pub fn v8_suspend(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        let state = &*isolate.state;
        if state.outermost != 0
            && is_traced_function(state, user_word(registers.rbp - FRAME_FUNCTION))
        {
            let slot = user_word(registers.r12 + registers.r9 + 1) as i8;
            let generator = user_word(registers.rbp.wrapping_add_signed(i64::from(slot) * 8));
            let flavour = flavour_of(state, generator);
            leave(isolate, Event { flavour, generator, ..event(action::SUSPEND, registers.rbp) });
        }
    });
    0
}

/// In `CEntry`, once it has unwound the stack to a handler.
#[uprobe]
pub fn v8_catch(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, registers| {
        if isolate.state.outermost != 0 {
            leave(isolate, event(action::CATCH, registers.rsp));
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
            send(isolate, event(action::REJECT, 0));
        }
    });
    0
}

#[uprobe]
pub fn v8_collect(context: ProbeContext) -> u32 {
    in_isolate(&context, |isolate, _| isolate.state.collections += 1);
    0
}
