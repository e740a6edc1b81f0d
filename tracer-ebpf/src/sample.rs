//! The timer of each CPU. If a sampled process is running, it sends its registers and its stack.

use core::mem::MaybeUninit;

use aya_ebpf::{
    bindings::{BPF_RB_NO_WAKEUP, pt_regs},
    helpers::generated::{
        bpf_get_current_task, bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_probe_read_user,
        bpf_task_pt_regs,
    },
    macros::{map, perf_event},
    maps::HashMap,
    programs::PerfEventContext,
};
use tracer_common::{
    observe::{IN_USER_CODE, MAX_STACK_PAGES, PAGE, RED_ZONE, Sample, Sampled, scope},
    ring::{Header, kind},
};

use crate::{
    arch,
    descriptor::{KERNEL, member},
    exec::{MAX_LEVEL, PID_NAMESPACE, UPID_NAMESPACE, UPID_SIZE},
    memory::{user_record, user_word},
    ring::{EVENTS, Source, add},
    syscall,
    task::{self, TASK},
};

/// How far up a process's parents are searched for one whose descendants are sampled.
const MAX_GENERATIONS: usize = 10;

/// ajaxtrace sets the size.
#[map]
static SAMPLED: HashMap<u32, Sampled> = HashMap::with_max_entries(1, 0);

#[repr(C)]
struct Record<const PAGES: usize> {
    header: Header,
    sample: Sample,
    stack: [[u8; PAGE as usize]; PAGES],
}

/// Of the namespace that is this many levels down. 0 if that is not ajaxtrace's own.
#[inline(always)]
fn id_at(task: u64, level: u32) -> u32 {
    let kernel = KERNEL.load();
    let ids = member(task, kernel.task_pid);
    let id = ids + u64::from(kernel.pid_numbers + level * UPID_SIZE);
    let is_ours = level <= member(ids, kernel.pid_level) as u32
        && member(member(id, UPID_NAMESPACE), kernel.namespace_inode) as u32
            == PID_NAMESPACE.load();
    if is_ours { member(id, 0) as u32 } else { 0 }
}

#[inline(always)]
fn request_for(mut process: u64, level: u32) -> Option<Sampled> {
    let layout = TASK.load();
    for generation in 0..MAX_GENERATIONS {
        let pid = Some(id_at(process, level)).filter(|&pid| pid != 0)?;
        // SAFETY: the map is preallocated, and the value is copied at once.
        match unsafe { SAMPLED.get(pid) } {
            Some(request) if generation == 0 && request.scope & scope::ITSELF != 0 => {
                return Some(*request);
            }
            Some(request) if generation > 0 && request.scope & scope::DESCENDANTS != 0 => {
                return Some(Sampled { function_shared: 0, ..*request });
            }
            _ => process = member(member(process, layout.parent), layout.leader),
        }
    }
    None
}

/// Gives a copy of which the verifier knows nothing. That of Linux 6.1 would otherwise check all
/// that follows once for each way in which the value could have come about.
#[inline(always)]
fn opaque<T: Copy>(value: T) -> T {
    let mut copy = MaybeUninit::<T>::uninit();
    // SAFETY: the helper copies the whole of a valid value, from this program's own stack.
    unsafe {
        bpf_probe_read_kernel(
            copy.as_mut_ptr().cast(),
            size_of::<T>() as u32,
            (&raw const value).cast(),
        );
        copy.assume_init()
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Subject {
    pid: u32,
    tid: u32,
    memory: u64,
    /// The kernel's copy of the user code's registers.
    registers: u64,
    is_in_kernel: u32,
    function_shared: u32,
    /// The part of the stack to copy.
    low: u64,
    high: u64,
}

#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    take(&context);
    0
}

#[inline(always)]
fn take(context: &PerfEventContext) -> Option<()> {
    let (layout, kernel) = (TASK.load(), KERNEL.load());
    // SAFETY: the helper takes no arguments and cannot fail.
    let task = unsafe { bpf_get_current_task() };
    let memory = Some(member(task, layout.memory)).filter(|&memory| memory != 0)?;
    let deepest = (member(member(task, kernel.task_pid), kernel.pid_level) as u32).min(MAX_LEVEL);
    let (level, tid) =
        (0..=deepest).map(|level| (level, id_at(task, level))).find(|it| it.1 != 0)?;
    let (level, tid) = opaque((level, tid));
    let leader = member(task, layout.leader);
    let request = opaque(request_for(leader, level)?);

    // SAFETY: both helpers take the current task, and the context is the kernel's.
    let (registers, address) = unsafe {
        (
            bpf_task_pt_regs(bpf_get_current_task_btf()) as u64,
            arch::program_counter(&(*context.ctx).regs),
        )
    };
    let pointer = member(registers, arch::STACK_POINTER as u32);
    // A thread's stack ends at its C library's record, and the first thread's at its arguments.
    let image = member(memory, layout.memory_stack_start);
    let used = task::thread_pointer(task).wrapping_sub(pointer).min(image.wrapping_sub(pointer));
    let low = pointer.wrapping_sub(RED_ZONE);
    let length = ((low & (PAGE - 1)) + RED_ZONE).saturating_add(used);
    let subject = opaque(Subject {
        pid: id_at(leader, level),
        tid,
        memory,
        registers,
        is_in_kernel: (address >> 63) as u32,
        function_shared: request.function_shared,
        low,
        high: (low & !(PAGE - 1)).wrapping_add(length.min(MAX_STACK_PAGES as u64 * PAGE)),
    });
    let source = Source::at(request.target)?;
    let sent = match subject.high.wrapping_sub(subject.low & !(PAGE - 1)).div_ceil(PAGE) {
        ..=2 => send::<2>(&source, &subject),
        3..=4 => send::<4>(&source, &subject),
        5..=8 => send::<8>(&source, &subject),
        _ => send::<MAX_STACK_PAGES>(&source, &subject),
    };
    if sent.is_none() {
        add(&mut source.state.lost, 1);
    }
    Some(())
}

#[inline(always)]
fn send<const PAGES: usize>(source: &Source, subject: &Subject) -> Option<()> {
    let mut entry = EVENTS.reserve::<Record<PAGES>>(0)?;
    // SAFETY: the reservation is ours, and any bits are a valid record.
    let record = unsafe { &mut *entry.as_mut_ptr() };
    let start = subject.low & !(PAGE - 1);
    record.header =
        source.header(kind::SAMPLE, size_of::<Sample>() + (subject.high - start) as usize);
    describe(subject, &mut record.sample);
    copy(subject, &mut record.stack);
    find_js_frames(subject, &mut record.sample);
    entry.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}

#[inline(never)]
fn copy<const PAGES: usize>(subject: &Subject, stack: &mut [[u8; PAGE as usize]; PAGES]) {
    let start = subject.low & !(PAGE - 1);
    // One at a time, since a page that was never touched cannot be read, and is left as zeroes.
    for (index, page) in stack.iter_mut().enumerate() {
        let address = start.wrapping_add(index as u64 * PAGE);
        if address >= subject.high {
            break;
        }
        // The verifier of Linux 6.1 follows a mask, but not the comparisons that lead here.
        let last = core::hint::black_box((subject.high - address).min(PAGE) - 1);
        let length = (last & (PAGE - 1)) + 1;
        // SAFETY: the helper checks the address, and writes no more than a page.
        unsafe { bpf_probe_read_user(page.as_mut_ptr().cast(), length as u32, address as _) };
    }
}

#[inline(never)]
fn describe(subject: &Subject, sample: &mut Sample) {
    let layout = TASK.load();
    (sample.pid, sample.tid) = (subject.pid, subject.tid);
    sample.image = member(subject.memory, layout.memory_stack_start);
    sample.code_pages = member(subject.memory, layout.memory_code_pages);
    sample.stack_start = subject.low & !(PAGE - 1);
    // SAFETY: the helper checks the address, and writes the size of the array.
    unsafe {
        let into = sample.registers.as_mut_ptr().cast();
        bpf_probe_read_kernel(into, size_of::<pt_regs>() as u32, subject.registers as _);
    }
    let number = sample.registers[arch::SYSCALL_NUMBER / 8].cast_signed();
    sample.syscall = if subject.is_in_kernel != 0 { number.max(-1) } else { IN_USER_CODE };
    syscall::read_position(&mut sample.position);
}

#[inline(never)]
fn find_js_frames(subject: &Subject, sample: &mut Sample) {
    let mut frame = sample.registers[arch::FRAME_POINTER / 8];
    let mut floor = subject.low;
    for entry in &mut sample.js_frames {
        if subject.function_shared == 0 || frame <= floor || frame >= subject.high {
            entry[0] = 0;
            break;
        }
        // The function, the context, and the caller's frame. Only pointers to objects are odd.
        let mut words = [0u64; 3];
        user_record(frame - 16, &mut words);
        *entry = [frame, 0];
        if words[0] & words[1] & 1 != 0 {
            entry[1] = user_word(words[0] - 1 + u64::from(subject.function_shared));
        }
        (floor, frame) = (frame, words[2]);
    }
}
