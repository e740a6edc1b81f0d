//! The way out to userspace, and the count of what did not fit.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{
    EbpfContext,
    bindings::BPF_RB_NO_WAKEUP,
    helpers::generated::{bpf_get_attach_cookie, bpf_ktime_get_ns, bpf_probe_read_user},
    macros::map,
    maps::{Array, RingBuf},
    programs::ProbeContext,
};
use tracer_common::ring::{Header, MAX_PAYLOAD, MAX_TARGETS, Target};

/// ajaxtrace sets the size, and polls: a wake-up would cost the target more than the probe does.
#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
static TARGETS: Array<Target> = Array::with_max_entries(MAX_TARGETS, 0);

pub const NO_WAKEUP: u64 = BPF_RB_NO_WAKEUP as u64;

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments and cannot fail.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn add(counter: &mut u64, amount: u64) {
    // SAFETY: the counter is an aligned word in a map's value.
    unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(counter, amount) };
}

/// A traced process.
pub struct Source {
    pub index: u16,
    pub state: &'static mut Target,
}

impl Source {
    #[inline(always)]
    pub fn at(index: u16) -> Option<Self> {
        // SAFETY: an array's values live as long as the program. Threads of one target share
        // only the counters, which they change atomically.
        let state = unsafe { &mut *TARGETS.get_ptr_mut(u32::from(index))? };
        Some(Self { index, state })
    }

    #[inline(always)]
    pub fn of_uprobe(context: &ProbeContext) -> Option<Self> {
        // SAFETY: this is the context that the kernel passed to the program.
        Self::at(unsafe { bpf_get_attach_cookie(context.as_ptr()) } as u16)
    }

    #[inline(always)]
    pub fn header(&self, kind: u16, length: usize) -> Header {
        Header {
            kind,
            target: self.index,
            length: length as u16,
            padding: 0,
            time: now(),
            lost: self.state.lost,
        }
    }

    /// Sends a record that starts with its header and stands for one event.
    #[inline(always)]
    pub fn send<T: ?Sized>(&mut self, record: &T) {
        if EVENTS.output::<T>(record, NO_WAKEUP).is_err() {
            add(&mut self.state.lost, 1);
        }
    }

    /// Sends a payload straight from the target's memory. Returns whether it got through.
    ///
    /// A uprobe's program can be preempted, so a per-CPU scratch buffer would not be safe. The
    /// verifier needs a constant size for a reservation, hence the steps.
    #[inline(always)]
    pub fn forward(&mut self, kind: u16, address: u64, length: u64, events: u64) -> bool {
        let sent = match length {
            ..=128 => self.copy::<128>(kind, address, length),
            129..=512 => self.copy::<512>(kind, address, length),
            513..=1536 => self.copy::<1536>(kind, address, length),
            1537..=4096 => self.copy::<4096>(kind, address, length),
            4097..=8192 => self.copy::<8192>(kind, address, length),
            _ => self.copy::<MAX_PAYLOAD>(kind, address, length),
        };
        if !sent {
            add(&mut self.state.lost, events);
        }
        sent
    }

    #[inline(always)]
    fn copy<const SIZE: usize>(&self, kind: u16, address: u64, length: u64) -> bool {
        // Without this the compiler drops the check below, which the verifier needs.
        let length = core::hint::black_box(length);
        if length > SIZE as u64 {
            return false;
        }
        let Some(mut entry) = EVENTS.reserve::<Reservation<SIZE>>(0) else { return false };
        let record = entry.as_mut_ptr();
        // SAFETY: the reservation holds a whole record, `length` is at most `SIZE`, and
        // the helper checks the target's address.
        let failed = unsafe {
            (*record).header = self.header(kind, length as usize);
            bpf_probe_read_user((&raw mut (*record).payload).cast(), length as u32, address as _)
        } != 0;
        if failed {
            entry.discard(NO_WAKEUP);
        } else {
            entry.submit(NO_WAKEUP);
        }
        !failed
    }
}

#[repr(C)]
struct Reservation<const SIZE: usize> {
    header: Header,
    payload: [u8; SIZE],
}
