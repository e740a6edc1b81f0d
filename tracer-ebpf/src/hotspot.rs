//! HotSpot's USDT probes `method__entry` and `method__return`, which fire for every Java method.
//!
//! Only those of selected classes, beneath a root, go to the ring.

use aya_ebpf::{
    helpers::{bpf_get_current_pid_tgid, generated::bpf_probe_read_user},
    macros::{map, uprobe},
    maps::{HashMap, LpmTrie},
    programs::ProbeContext,
};
use tracer_common::{
    hotspot::{Argument, Hit, MAX_FLOWS, MAX_RULES, Name, action, rule},
    ring::{Header, kind},
};

use crate::{
    memory::{kernel_word, user_word},
    ring::{Source, add},
    syscall,
};

/// A frame changes its size when it is compiled, by less than this.
const STACK_SLACK: u64 = 512;

#[repr(C)]
struct Flow {
    /// The stack pointer at the root's entry.
    stack: u64,
    open_roots: u64,
}

#[map]
static RULES: LpmTrie<Name, u8> = LpmTrie::with_max_entries(MAX_RULES, 0);

/// Keyed by process and thread id together.
#[map]
static FLOWS: HashMap<u64, Flow> = HashMap::with_max_entries(MAX_FLOWS, 0);

#[repr(C)]
struct Record {
    header: Header,
    hit: Hit,
}

#[inline(always)]
fn value_of(argument: &Argument, context: &ProbeContext) -> u64 {
    let register = kernel_word(context.regs as u64 + u64::from(argument.register));
    match argument.is_in_memory {
        0 => register,
        _ => user_word(register.wrapping_add_signed(argument.displacement.into())),
    }
}

#[inline(always)]
fn read_text(address: u64, length: u64, into: &mut [u8]) {
    // Without this the compiler may move the bound to where the verifier cannot see it.
    let length = core::hint::black_box(length).min(into.len() as u64);
    // SAFETY: the helper checks the address, and writes no more than the slice holds.
    unsafe { bpf_probe_read_user(into.as_mut_ptr().cast(), length as u32, address as _) };
}

#[inline(always)]
fn send(source: &mut Source, record: &mut Record, action: u32) {
    record.hit.action = action;
    record.header = source.header(kind::METHOD, size_of::<Hit>());
    source.send(record);
}

#[inline(always)]
fn end_flow(id: u64) {
    let _ = FLOWS.remove(id);
    syscall::set_track(0);
}

#[inline(always)]
fn on_method(context: &ProbeContext, action: u32) -> Option<()> {
    let mut source = Source::of_uprobe(context)?;
    let id = bpf_get_current_pid_tgid();
    // SAFETY: a uprobe's context is the thread's saved registers, and a record is all integers.
    let (stack, mut record): (_, Record) = unsafe { ((*context.regs).rsp, core::mem::zeroed()) };
    record.hit.tid = id as u32;

    // SAFETY: the map is preallocated, and only the thread that an entry is keyed by writes to it.
    let this_flow = || FLOWS.get_ptr_mut(id).map(|flow| unsafe { &mut *flow });
    let mut flow = this_flow();
    if flow.take_if(|flow| stack > flow.stack + STACK_SLACK).is_some() {
        end_flow(id);
        send(&mut source, &mut record, action::LEFT);
    }
    if flow.is_none() && action == action::RETURN {
        return None;
    }

    let method = &mut record.hit.method;
    for (index, argument) in source.state.hotspot[action as usize].iter().enumerate() {
        // A length fills only half of its register.
        let mask = if index % 2 == 0 { u64::MAX } else { 0xffff };
        method.texts[index] = value_of(argument, context) & mask;
    }
    method.name_bits = 8 * size_of::<Name>() as u32;
    method.name.target = source.index.to_le_bytes();
    read_text(method.texts[0], method.texts[1], &mut method.name.class);
    read_text(method.texts[2], method.texts[3], &mut method.name.method);
    // SAFETY: the count of bits and the name follow each other, as they do in a key.
    let rule = *RULES.get(unsafe {
        &*(&raw const method.name_bits).cast::<aya_ebpf::maps::lpm_trie::Key<Name>>()
    })?;
    let is_root = rule & rule::ROOT != 0;

    if flow.is_none() && is_root {
        if FLOWS.insert(id, Flow { stack, open_roots: 0 }, 0).is_err() {
            add(&mut source.state.lost, 1);
        }
        flow = this_flow();
        syscall::watch_this_thread(&mut source, 0);
        syscall::set_track(id as u32);
    }
    let flow = flow.filter(|_| rule != 0)?;
    if is_root && action == action::ENTRY {
        flow.open_roots += 1;
    } else if is_root {
        flow.open_roots -= 1;
        if flow.open_roots == 0 {
            end_flow(id);
        }
    }
    send(&mut source, &mut record, action);
    None
}

#[uprobe]
pub fn method_entry(context: ProbeContext) -> u32 {
    on_method(&context, action::ENTRY);
    0
}

#[uprobe]
pub fn method_return(context: ProbeContext) -> u32 {
    on_method(&context, action::RETURN);
    0
}
