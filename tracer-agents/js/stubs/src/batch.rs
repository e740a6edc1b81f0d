//! One thread's batch. That thread adds to it with no lock, and any thread may send what is whole.

use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use tracer_common::protocol::batch::{HEADER_BYTES, Header, MAX_WORDS, OPERAND_BITS, TIME_BITS};

use crate::{posix::SharedWords, usdt};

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
    /// As `batch::BUFFER_BYTES` describes it.
    buffer: SharedWords<{ HEADER_WORDS + MAX_WORDS }>,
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
    pub fn new(track: u32, tid: u32) -> Option<Self> {
        let (whole, sent) = Default::default();
        let batch = Self { track, tid, buffer: SharedWords::new()?, whole, sent };
        batch.clear();
        Some(batch)
    }

    pub fn address(&self) -> usize {
        self.buffer.get().as_ptr() as usize
    }

    fn words(&self) -> &[AtomicU64] {
        &self.buffer.get()[HEADER_WORDS..]
    }

    /// Of the records between these.
    fn header(&self, from: Extent, to: Extent) -> [u64; HEADER_WORDS] {
        bytemuck::cast(Header {
            track: self.track,
            tid: self.tid,
            first_record: from.records(),
            records: to.records().wrapping_sub(from.records()),
            complete_until: 0,
            position: 0,
        })
    }

    /// Only on its own thread. Returns false if there is no room.
    #[inline(always)]
    pub fn add(&self, head: u64, rest: &[u64]) -> bool {
        let whole = Extent(self.whole.load(Relaxed));
        let length = 1 + rest.len();
        let Some(room) = self.words().get(whole.words()..whole.words() + length) else {
            return false;
        };
        room[1..].iter().zip(rest).for_each(|(slot, &word)| slot.store(word, Relaxed));
        room[0].store(head, Release);
        self.whole.store(whole.0.wrapping_add((1 << 32) + length as u64), Release);
        true
    }

    pub fn has_news(&self) -> bool {
        self.whole.load(Relaxed) != self.sent.load(Relaxed)
    }

    /// Only under the sender's lock.
    pub fn send(&self) {
        let whole = Extent(self.whole.load(Acquire));
        let sent = Extent(self.sent.swap(whole.0, Relaxed));
        let mut copy = [core::mem::MaybeUninit::uninit(); HEADER_WORDS + MAX_WORDS];
        let words = self.words().get(sent.words()..whole.words()).unwrap_or_default();
        let header = self.header(sent, whole);
        copy.iter_mut().zip(header).for_each(|(slot, word)| _ = slot.write(word));
        let rest = copy[HEADER_WORDS..].iter_mut().zip(words);
        rest.for_each(|(slot, word)| _ = slot.write(word.load(Relaxed)));
        usdt::fire(copy.as_ptr().cast(), HEADER_BYTES + 8 * words.len());
    }

    /// Only on its own thread, under the sender's lock. What was not sent is dropped.
    pub fn clear(&self) {
        let emptied = u64::from(Extent(self.sent.load(Relaxed)).records()) << 32;
        let used = Extent(self.whole.swap(emptied, Relaxed)).words();
        self.words()[..used].iter().for_each(|word| word.store(0, Release));
        let header = self.header(Extent(emptied), Extent(emptied));
        self.buffer.get().iter().zip(header).for_each(|(slot, word)| slot.store(word, Release));
        self.sent.store(emptied, Relaxed);
    }
}
