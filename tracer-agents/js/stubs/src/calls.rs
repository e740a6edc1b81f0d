//! One thread's stack of recorded calls, and their muting. It follows `shared/stack.js`.

use alloc::{sync::Arc, vec, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tracer_common::protocol::batch::{
    LEVEL_BITS, MAX_MUTED_LEVELS, NOTE_LENGTH_BITS, POSITION_LEVELS, POSITION_TRACK, tag,
};

use crate::{
    batch::{Batch, head},
    clock::Clock,
    sender,
};

/// This many calls decide whether to mute, and one in this many muted calls is timed.
const WINDOW: u32 = 100;
const MUTE_BELOW_NANOS: u64 = 10_000;
const MAX_PATHS: usize = 20_000;
/// Stands for every path that there was no room for. It is never muted, so its calls are all recorded.
const UNKEPT: u32 = 0;
/// The agent's JavaScript numbers requests below this.
const FIRST_TOKEN: u32 = 1 << 31;

/// A `batch::Position`, which the kernel copies onto this thread's syscalls.
pub type Position = [AtomicU32; 2 + MAX_MUTED_LEVELS];

/// One call path beneath the running root.
#[derive(Clone, Default)]
struct Path {
    id: u32,
    /// The latest to be called comes first.
    first_child: u32,
    next_sibling: u32,
    is_muted: bool,
    has_counted_children: bool,
    /// Of a muted path, how many until one is timed. Of another, how many were in this window.
    calls: u32,
    /// Of a muted path, the mean. Of another, the sum in this window.
    nanos: u64,
    /// Muted calls that have ended and are not yet recorded, and how many of those threw.
    counted: u64,
    thrown: u32,
}

impl Path {
    /// Learns from a timed call whether to count the next ones only.
    #[inline(always)]
    fn measured(&mut self, nanos: u64) {
        if self.is_muted {
            self.is_muted = nanos < MUTE_BELOW_NANOS;
            let mean = (7 * self.nanos + nanos) / 8;
            (self.calls, self.nanos) = if self.is_muted { (WINDOW, mean) } else { (0, 0) };
            return;
        }
        self.nanos += nanos;
        self.calls += 1;
        if self.calls == WINDOW {
            let mean = self.nanos / u64::from(WINDOW);
            self.is_muted = mean < MUTE_BELOW_NANOS;
            (self.calls, self.nanos) = if self.is_muted { (WINDOW, mean) } else { (0, 0) };
        }
    }
}

struct Call {
    id: u32,
    path: u32,
    /// How far it lies beneath the innermost timed call: 0 if it is timed itself.
    level: u32,
    /// 0 until something refers to it.
    token: u32,
    /// When it began, or 0 if its time says nothing about the next.
    start: u64,
}

pub struct Calls {
    pub clock: Clock,
    batch: Arc<Batch>,
    mutes: bool,
    position: Option<Arc<Position>>,
    stack: Vec<Call>,
    paths: Vec<Path>,
    last_token: u32,
}

impl Calls {
    pub fn new(
        batch: Arc<Batch>,
        clock: Clock,
        mutes: bool,
        position: Option<Arc<Position>>,
    ) -> Self {
        let (stack, paths) = (Vec::new(), vec![Path::default()]);
        Self { clock, batch, mutes, position, stack, paths, last_token: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.stack.is_empty()
    }

    #[inline(always)]
    fn write(&mut self, tag: u8, operand: u32, time: u64, rest: &[u64]) {
        if !self.batch.add(head(tag, operand, time), rest) {
            self.write_to_next_batch(head(tag, operand, time), rest);
        }
    }

    #[cold]
    fn write_to_next_batch(&mut self, head: u64, rest: &[u64]) {
        self.unwatched(|| sender::send_full(&self.batch));
        self.batch.add(head, rest);
    }

    /// The work is ours, and its syscalls are not the program's.
    pub fn unwatched(&self, work: impl FnOnce()) {
        self.set_position(POSITION_TRACK / 4, 0);
        work();
        self.set_position(POSITION_TRACK / 4, if self.is_idle() { 0 } else { self.batch.track });
    }

    #[inline(always)]
    fn set_position(&self, index: usize, value: u32) {
        if let Some(word) = self.position.as_ref().and_then(|it| it.get(index)) {
            word.store(value, Relaxed);
        }
    }

    /// With the track in it, a token is unique in the whole program.
    pub fn qualified(&self, token: u32) -> u64 {
        u64::from(self.batch.track) << 32 | u64::from(token)
    }

    pub fn note(&mut self, kind: u32, time: u64, fields: &[u64]) {
        self.write(tag::NOTE, kind << NOTE_LENGTH_BITS | fields.len() as u32, time, fields);
    }

    /// As `note-writer.js` has them, each text follows its length in two bytes.
    pub fn note_with_texts(
        &mut self,
        kind: u32,
        time: Option<u64>,
        numbers: &[u64],
        texts: &[&[u8]],
    ) {
        let mut fields = numbers.to_vec();
        for text in texts {
            let bytes = [&(text.len() as u16).to_le_bytes()[..], text].concat();
            let word =
                |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &it| word << 8 | u64::from(it));
            fields.extend(bytes.chunks(8).map(word));
        }
        let time = time.unwrap_or_else(|| self.clock.now());
        self.note(kind, time, &fields);
    }

    /// Whether the innermost call is.
    pub fn is_timed(&self) -> bool {
        self.stack.last().is_some_and(|call| call.level == 0)
    }

    #[inline(always)]
    fn path_of(&mut self, id: u32) -> u32 {
        let parent = match self.stack.last() {
            _ if !self.mutes => return UNKEPT,
            Some(caller) => caller.path,
            None => return self.root_path(id),
        };
        let first = self.paths[parent as usize].first_child;
        if first != UNKEPT && self.paths[first as usize].id == id {
            return first;
        }
        self.find_child(parent, id)
    }

    fn root_path(&mut self, id: u32) -> u32 {
        self.paths.truncate(1);
        self.paths.push(Path { id, ..Path::default() });
        1
    }

    fn find_child(&mut self, parent: u32, id: u32) -> u32 {
        if parent == UNKEPT {
            return UNKEPT;
        }
        let first = self.paths[parent as usize].first_child;
        let (mut before, mut child) = (UNKEPT, first);
        while child != UNKEPT && self.paths[child as usize].id != id {
            (before, child) = (child, self.paths[child as usize].next_sibling);
        }
        if child != UNKEPT {
            self.paths[before as usize].next_sibling = self.paths[child as usize].next_sibling;
        } else if self.paths.len() < MAX_PATHS {
            child = self.paths.len() as u32;
            self.paths.push(Path { id, ..Path::default() });
        } else {
            return UNKEPT;
        }
        self.paths[child as usize].next_sibling = first;
        self.paths[parent as usize].first_child = child;
        child
    }

    /// A plain function is called. Returns whether the call is timed.
    #[inline(always)]
    pub fn enter(&mut self, id: u32) -> bool {
        let index = self.path_of(id);
        let above = self.stack.last().map_or(0, |caller| caller.level);
        let path = &mut self.paths[index as usize];
        if path.is_muted {
            path.calls = path.calls.saturating_sub(1);
            // A check waits for a timed caller, or it would have to time the muted calls above it too.
            if (path.calls > 0 || above > 0) && above < MAX_MUTED_LEVELS as u32 {
                let level = above + 1;
                self.set_position(POSITION_LEVELS / 4 + level as usize, id);
                self.set_position(POSITION_LEVELS / 4, level);
                self.stack.push(Call { id, path: index, level, token: 0, start: 0 });
                return false;
            }
        }
        let start = self.begin(tag::ENTER, id, index, &[]);
        let start = if index == UNKEPT { 0 } else { start };
        self.stack.push(Call { id, path: index, level: 0, token: 0, start });
        true
    }

    /// A call that is never muted. Any tag but `ENTER` has a token.
    pub fn enter_timed(&mut self, tag: u8, id: u32, token: u32) {
        let (path, rest) = (self.path_of(id), [self.qualified(token)]);
        self.begin(tag, id, path, if tag == tag::ENTER { &[] } else { &rest });
        self.stack.push(Call { id, path, level: 0, token, start: 0 });
    }

    #[inline(always)]
    fn begin(&mut self, tag: u8, id: u32, path: u32, rest: &[u64]) -> u64 {
        self.unmute();
        if self.paths[path as usize].counted > 0 {
            self.record_counted(path, 0);
        }
        let now = self.clock.now();
        self.write(tag, id, now, rest);
        self.set_position(POSITION_TRACK / 4, self.batch.track);
        now
    }

    /// Makes timed calls of the running muted ones, since something beneath them needs a parent.
    #[inline(always)]
    pub fn unmute(&mut self) {
        if let Some(&Call { level: levels @ 1.., .. }) = self.stack.last() {
            self.unmute_levels(levels as usize);
        }
    }

    fn unmute_levels(&mut self, levels: usize) {
        // Before the time is read, or a syscall in here would put these calls beneath themselves.
        self.set_position(POSITION_LEVELS / 4, 0);
        for at in self.stack.len().saturating_sub(levels)..self.stack.len() {
            let Call { id, path, .. } = self.stack[at];
            if self.paths[path as usize].counted > 0 {
                self.record_counted(path, 0);
            }
            let now = self.clock.now();
            self.write(tag::ENTER, id, now, &[]);
            self.stack[at].level = 0;
        }
    }

    pub fn new_token(&mut self) -> u32 {
        self.last_token = self.last_token.wrapping_add(1) | FIRST_TOKEN;
        self.last_token
    }

    /// Gives the innermost call a token, if it has none.
    pub fn name_innermost(&mut self) {
        if let Some(Call { token: 0, .. }) = self.stack.last() {
            self.unmute();
            let (token, now) = (self.new_token(), self.clock.now());
            self.write(tag::HAND_OFF, 0, now, &[self.qualified(token)]);
            self.stack.last_mut().into_iter().for_each(|call| call.token = token);
        }
    }

    /// The innermost call leaves the stack, now or at an earlier `time`. Returns its token, which
    /// one that suspends always has.
    #[inline(always)]
    pub fn leave(&mut self, tag: u8, time: Option<u64>) -> u32 {
        let Some(Call { path, level, mut token, start, .. }) = self.stack.pop() else { return 0 };
        if let Some(caller) = self.stack.last().filter(|_| level > 0) {
            self.paths[caller.path as usize].has_counted_children = true;
            let path = &mut self.paths[path as usize];
            path.counted += 1;
            path.thrown = path.thrown.saturating_add((tag == tag::THROW).into());
            self.set_position(POSITION_LEVELS / 4, level - 1);
            return 0;
        }
        // Before the time is read, or a syscall could fall after the end of its flow.
        if self.stack.is_empty() {
            self.set_position(POSITION_TRACK / 4, 0);
        }
        let now = time.unwrap_or_else(|| self.clock.now());
        if self.paths[path as usize].has_counted_children {
            self.record_counted_children(path, 0);
        }
        if tag == tag::SUSPEND {
            token = if token == 0 { self.new_token() } else { token };
            self.write(tag, 0, now, &[self.qualified(token)]);
        } else {
            self.write(tag, 0, now, &[]);
        }
        if start != 0 {
            self.paths[path as usize].measured(now.saturating_sub(start));
        }
        token
    }

    /// Records the calls that are running as open, with their counts.
    pub fn leave_open(&mut self) {
        self.unmute();
        while !self.is_idle() {
            self.leave(tag::LEFT_OPEN, None);
        }
    }

    fn record_counted(&mut self, index: u32, level: u64) {
        let path = &mut self.paths[index as usize];
        let (id, has_children) = (path.id, path.has_counted_children);
        let count = core::mem::take(&mut path.counted);
        let threw = u64::from(core::mem::take(&mut path.thrown));
        let rest = [count, count.saturating_mul(path.nanos)];
        self.write(tag::COUNTED, id, threw << LEVEL_BITS | level, &rest);
        if has_children {
            self.record_counted_children(index, level + 1);
        }
    }

    fn record_counted_children(&mut self, parent: u32, level: u64) {
        let (mut child, mut is_any_left) = (self.paths[parent as usize].first_child, false);
        while child != UNKEPT {
            if self.paths[child as usize].counted > 0 {
                self.record_counted(child, level);
            }
            // What is left belongs to a call that is still running.
            is_any_left |= self.paths[child as usize].has_counted_children;
            child = self.paths[child as usize].next_sibling;
        }
        self.paths[parent as usize].has_counted_children = is_any_left;
    }
}
