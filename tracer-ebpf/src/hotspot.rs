//! HotSpot's USDT probes `method__entry` and `method__return`, which fire for every Java method.
//!
//! Only those of selected classes, beneath a root, go to the ring.

use aya_ebpf::{
    bindings::pt_regs,
    helpers::{bpf_get_current_pid_tgid, generated::bpf_probe_read_user},
    macros::{map, uprobe},
    maps::{HashMap, LpmTrie, lpm_trie::Key},
    programs::ProbeContext,
};
use tracer_common::{
    hotspot::{Argument, Hit, MAX_FLOWS, MAX_RULES, Method, Name, action, rule},
    ring::{Header, kind},
};

use crate::{
    arch,
    memory::{kernel_word, user_word},
    ring::{Source, add},
    scratch, syscall,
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
fn value_of(argument: &Argument, registers: &pt_regs) -> u64 {
    let register = kernel_word(&raw const *registers as u64 + u64::from(argument.register));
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
    (record.hit.action, record.hit.tid) = (action, bpf_get_current_pid_tgid() as u32);
    record.header = source.header(kind::METHOD, size_of::<Hit>());
    source.send(record);
}

#[inline(always)]
fn this_flow() -> Option<&'static mut Flow> {
    // SAFETY: the map is preallocated, and only the thread that an entry is keyed by writes to it.
    FLOWS.get_ptr_mut(bpf_get_current_pid_tgid()).map(|flow| unsafe { &mut *flow })
}

#[inline(never)]
fn begin_flow(source: &mut Source, stack: u64) {
    if FLOWS.insert(bpf_get_current_pid_tgid(), Flow { stack, open_roots: 0 }, 0).is_err() {
        add(&mut source.state.lost, 1);
    }
    syscall::watch_this_thread(source, 0);
    syscall::set_track(bpf_get_current_pid_tgid() as u32);
}

#[inline(always)]
fn end_flow() {
    let _ = FLOWS.remove(bpf_get_current_pid_tgid());
    syscall::set_track(0);
}

/// Fills in the method that a probe tells of, and returns its rule.
#[inline(never)]
fn identify(source: &Source, registers: &pt_regs, action: u32, method: &mut Method) -> u32 {
    let arguments = &source.state.hotspot[usize::from(action == action::RETURN)];
    for (index, argument) in arguments.iter().enumerate() {
        // A length fills only half of its register.
        let mask = if index % 2 == 0 { u64::MAX } else { 0xffff };
        method.texts[index] = value_of(argument, registers) & mask;
    }
    method.name_bits = 8 * size_of::<Name>() as u32;
    method.name.target = source.index.to_le_bytes();
    read_text(method.texts[0], method.texts[1], &mut method.name.class);
    read_text(method.texts[2], method.texts[3], &mut method.name.method);
    // SAFETY: the count of bits and the name follow each other, as they do in a key.
    let key = unsafe { &*(&raw const method.name_bits).cast::<Key<Name>>() };
    RULES.get(key).map_or(0, |&rule| rule.into())
}

#[inline(never)]
fn report(source: &mut Source, registers: &pt_regs, action: u32, record: &mut Record) {
    let mut flow = this_flow();
    if flow.take_if(|flow| arch::stack_pointer(registers) > flow.stack + STACK_SLACK).is_some() {
        end_flow();
        send(source, record, action::LEFT);
    }
    if flow.is_none() && action == action::RETURN {
        return;
    }
    let rule = identify(source, registers, action, &mut record.hit.method);
    let is_root = rule & u32::from(rule::ROOT) != 0;
    if flow.is_none() && is_root {
        begin_flow(source, arch::stack_pointer(registers));
        flow = this_flow();
    }
    let Some(flow) = flow.filter(|_| rule != 0) else { return };
    if is_root && action == action::ENTRY {
        flow.open_roots += 1;
    } else if is_root {
        flow.open_roots -= 1;
        if flow.open_roots == 0 {
            end_flow();
        }
    }
    send(source, record, action);
}

#[inline(always)]
fn on_method(context: &ProbeContext, action: u32) {
    let Some(mut source) = Source::of_uprobe(context) else { return };
    if action == action::RETURN && this_flow().is_none() {
        return;
    }
    // SAFETY: a uprobe's context is the thread's saved registers, and a record is all integers.
    unsafe {
        scratch::borrow(&mut source, |source, record| {
            report(source, &*context.regs, action, record)
        })
    }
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
