//! Uprobes on V8's interpreter, to which the Node agent has pinned the traced scripts.
//!
//! For x86-64 without pointer compression. Node's own code passes here too until it is compiled,
//! so each program first asks the agent's bitmap whether the function's script is traced.

use aya_ebpf::{
    bindings::pt_regs, helpers::bpf_get_current_pid_tgid, macros::uprobe, programs::ProbeContext,
};
use tracer_common::{
    ring::{Header, kind},
    v8::{Context, Event, State, action, flavour, mailbox},
};

use crate::{
    memory::{user_record, user_word},
    ring::Source,
    syscall,
};

// Offsets that have no `v8dbg_` symbol, and are the same from Node 20 to 26.
const SCRIPT_ID: u32 = 64;
const DEBUG_INFO_SCRIPT: u32 = 24;
const BYTE_ARRAY_DATA: u32 = 16;
const GENERATOR_FUNCTION: u32 = 24;
const FRAME_FUNCTION: u64 = 16;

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

/// A Worker has a heap and script ids of its own, and is not pinned.
#[inline(always)]
fn on_main_thread(context: &ProbeContext, handle: impl FnOnce(&mut Source, &pt_regs)) -> u32 {
    let Some(mut source) = Source::of_uprobe(context) else { return 0 };
    let id = bpf_get_current_pid_tgid();
    if id >> 32 == id & 0xffff_ffff {
        // SAFETY: a uprobe's context is the thread's saved registers.
        handle(&mut source, unsafe { &*context.regs });
    } else {
        source.state.v8.has_workers = 1;
    }
    0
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
fn send(source: &mut Source, event: Event) {
    let mut record = Record { header: source.header(kind::V8_EVENT, size_of::<Event>()), event };
    record.event.collections = source.state.v8.collections as u16;
    user_record(source.state.v8.mailbox + mailbox::CONTEXT, &mut record.event.context);
    source.send(&record);
}

/// Sends the event by which `frame`, and all below it, leave the stack.
#[inline(always)]
fn leave(source: &mut Source, event: Event) {
    if event.frame >= source.state.v8.outermost {
        source.state.v8.outermost = 0;
    }
    send(source, event);
}

/// The marker's argument is the mailbox. The field that points at the magic is its data.
#[inline(always)]
fn send_note(source: &mut Source, buffer: u64) {
    if source.state.v8.mailbox == 0 {
        for offset in 3..12 {
            let data = field(buffer, offset * 8);
            if user_word(data) == mailbox::MAGIC {
                source.state.v8.mailbox = data;
            }
        }
        syscall::watch_this_thread(source, 0);
    }
    let address = source.state.v8.mailbox;
    let length = user_word(address + mailbox::NOTE_LENGTH) & 0xffff_ffff;
    let length = size_of::<Context>() as u64 + length;
    source.forward(kind::V8_NOTE, address + mailbox::CONTEXT, length, 1);
}

/// At the `push %rbp` of `InterpreterEntryTrampoline`: rdi is the function, r12 its bytecode, and
/// rdx `new.target` or a generator. The stack holds the return address, receiver and arguments.
#[uprobe]
pub fn v8_enter(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, registers| {
        let state = &mut source.state.v8;
        let script = script_of(state, registers.rdi);
        if script == state.marker_script {
            return send_note(source, user_word(registers.rsp + 16));
        }
        if !is_traced(state, script) {
            return;
        }
        let frame = registers.rsp - 8;
        state.outermost = state.outermost.max(frame);
        let flavour = flavour_of(state, registers.rdx);
        let action = if flavour == flavour::NONE { action::CALL } else { action::RESUME };
        let table = field(registers.r12, state.layout.bytecode_positions);
        let positions = field(table, BYTE_ARRAY_DATA).to_le_bytes();
        let generator = registers.rdx;
        send(source, Event { flavour, script, positions, generator, ..event(action, frame) });
    })
}

#[uprobe]
pub fn v8_return(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, registers| {
        let state = &source.state.v8;
        if state.outermost != 0
            && is_traced_function(state, user_word(registers.rbp - FRAME_FUNCTION))
        {
            leave(source, event(action::RETURN, registers.rbp));
        }
    })
}

/// r12 + r9 is the bytecode instruction. Its first operand is the generator's slot in the frame,
/// which is one of the first, so the low byte serves for the wide forms too.
#[uprobe]
pub fn v8_suspend(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, registers| {
        let state = &source.state.v8;
        if state.outermost != 0
            && is_traced_function(state, user_word(registers.rbp - FRAME_FUNCTION))
        {
            let slot = user_word(registers.r12 + registers.r9 + 1) as i8;
            let generator = user_word(registers.rbp.wrapping_add_signed(i64::from(slot) * 8));
            let flavour = flavour_of(state, generator);
            leave(source, Event { flavour, generator, ..event(action::SUSPEND, registers.rbp) });
        }
    })
}

/// In `CEntry`, once it has unwound the stack to a handler.
#[uprobe]
pub fn v8_catch(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, registers| {
        if source.state.v8.outermost != 0 {
            leave(source, event(action::CATCH, registers.rsp));
        }
    })
}

/// At the start of `AsyncFunctionReject`: rax is the async function's object.
#[uprobe]
pub fn v8_reject(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, registers| {
        let state = &source.state.v8;
        if is_traced_function(state, field(registers.rax, GENERATOR_FUNCTION)) {
            send(source, event(action::REJECT, 0));
        }
    })
}

#[uprobe]
pub fn v8_collect(context: ProbeContext) -> u32 {
    on_main_thread(&context, |source, _| source.state.v8.collections += 1)
}
