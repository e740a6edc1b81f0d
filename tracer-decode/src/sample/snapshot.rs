//! A thread's registers and stack, as the kernel copied them.

use std::cell::Cell;

use tracer_common::observe::{MAX_STACK_PAGES, PAGE, Sample};

use crate::arch::{PT_REGS, Registers};

pub struct Snapshot<'a> {
    pub head: Sample,
    pub time: u64,
    bytes: &'a [u8],
    was_overrun: Cell<bool>,
    met_absent_page: Cell<bool>,
}

impl<'a> Snapshot<'a> {
    pub fn parse(payload: &'a [u8], time: u64) -> Option<Self> {
        let (head, bytes) = payload.split_at_checked(size_of::<Sample>())?;
        Some(Self {
            head: bytemuck::pod_read_unaligned(head),
            time,
            bytes,
            was_overrun: false.into(),
            met_absent_page: false.into(),
        })
    }

    pub fn registers(&self) -> Registers {
        Registers(PT_REGS.map(|place| Some(self.head.registers[place])))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.head.stack_start)?).ok()?;
        let word = self.bytes.get(offset..).and_then(|rest| rest.first_chunk());
        self.was_overrun.set(self.was_overrun.get() || word.is_none());
        let word = u64::from_le_bytes(*word?);
        // The kernel leaves zeroes for a page that it cannot read. No page with a frame is so.
        let mut pages = self.bytes.chunks(PAGE as usize);
        if word == 0 && pages.nth(offset / PAGE as usize)?.iter().all(|&byte| byte == 0) {
            self.met_absent_page.set(true);
            return None;
        }
        Some(word)
    }

    /// Whether a walk has needed a page that was swapped out, or that the kernel was moving.
    pub fn met_absent_page(&self) -> bool {
        self.met_absent_page.get()
    }

    /// Whether a walk has failed for want of what lies beyond the copy.
    pub fn is_cut(&self) -> bool {
        self.was_overrun.get() && self.bytes.len() == MAX_STACK_PAGES * PAGE as usize
    }

    /// The caller of a frame whose pointer leads to the caller's, with the return address above.
    pub fn by_frame_pointer(&self, own: &Registers) -> Option<Registers> {
        let frame = own.fp().filter(|&frame| frame >= own.sp())?;
        self.above(frame.wrapping_add(8), self.word(frame))
    }

    /// The caller whose return address lies here.
    pub(super) fn above(&self, slot: u64, fp: Option<u64>) -> Option<Registers> {
        Some(Registers::of(self.word(slot)?, slot.wrapping_add(8), fp))
    }

    /// What the kernel found in a JavaScript frame, if it got that far.
    pub(super) fn shared_function(&self, frame: u64) -> Option<u64> {
        let mut seen = self.head.js_frames.iter().take_while(|entry| entry[0] != 0);
        Some(seen.find(|entry| entry[0] == frame)?[1]).filter(|&shared| shared != 0)
    }
}
