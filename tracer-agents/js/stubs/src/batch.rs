//! One thread's batch. That thread adds to it with no lock, and any thread may send what is whole.

use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use tracer_common::protocol::batch::{HEADER_BYTES, Header, MAX_WORDS, OPERAND_BITS, TIME_BITS};

use crate::usdt;

const HEADER_WORDS: usize = HEADER_BYTES / 8;

/// How many words there are, below how many records there have ever been.
#[derive(Clone, Copy, Default)]
struct Extent(u64);

impl Extent {
    fn words(self) -> usize {
        self.0 as u32 as usize
    }

    fn records(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

pub struct Batch {
    pub track: u32,
    tid: u32,
    words: [AtomicU64; MAX_WORDS],
    whole: AtomicU64,
    /// It changes only under the sender's lock.
    sent: AtomicU64,
}

pub fn head(tag: u8, operand: u32, time: u64) -> u64 {
    (u64::from(tag) << OPERAND_BITS | u64::from(operand)) << TIME_BITS
        | time & ((1 << TIME_BITS) - 1)
}

/// Fires a batch that has no records.
pub fn send_header(header: Header) {
    usdt::fire((&raw const header).cast(), HEADER_BYTES);
}

impl Batch {
    pub fn new(track: u32, tid: u32) -> Self {
        let words = [const { AtomicU64::new(0) }; MAX_WORDS];
        Self { track, tid, words, whole: AtomicU64::new(0), sent: AtomicU64::new(0) }
    }

    /// Only on its own thread. Returns false if there is no room.
    #[inline(always)]
    pub fn add(&self, head: u64, rest: &[u64]) -> bool {
        let whole = Extent(self.whole.load(Relaxed));
        let length = 1 + rest.len();
        let Some(room) = self.words.get(whole.words()..whole.words() + length) else {
            return false;
        };
        room[0].store(head, Relaxed);
        room[1..].iter().zip(rest).for_each(|(slot, &word)| slot.store(word, Relaxed));
        self.whole.store(whole.0.wrapping_add((1 << 32) + length as u64), Release);
        true
    }

    pub fn has_news(&self) -> bool {
        self.whole.load(Relaxed) != self.sent.load(Relaxed)
    }

    /// Only under the sender's lock.
    pub fn send(&self, complete_until: u64) {
        let whole = Extent(self.whole.load(Acquire));
        let sent = Extent(self.sent.swap(whole.0, Relaxed));
        let header = Header {
            track: self.track,
            tid: self.tid,
            first_record: sent.records(),
            records: whole.records().wrapping_sub(sent.records()),
            complete_until,
            position: 0,
        };
        let mut copy = [core::mem::MaybeUninit::uninit(); HEADER_WORDS + MAX_WORDS];
        let words = self.words.get(sent.words()..whole.words()).unwrap_or_default();
        let header: [u64; HEADER_WORDS] = bytemuck::cast(header);
        copy.iter_mut().zip(header).for_each(|(slot, word)| _ = slot.write(word));
        let rest = copy[HEADER_WORDS..].iter_mut().zip(words);
        rest.for_each(|(slot, word)| _ = slot.write(word.load(Relaxed)));
        usdt::fire(copy.as_ptr().cast(), HEADER_BYTES + 8 * words.len());
    }

    /// Only on its own thread, under the sender's lock. What was not sent is dropped.
    pub fn clear(&self) {
        let emptied = u64::from(Extent(self.sent.load(Relaxed)).records()) << 32;
        self.whole.store(emptied, Relaxed);
        self.sent.store(emptied, Relaxed);
    }
}
