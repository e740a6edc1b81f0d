//! Reads from a held thread's stack whose poll it is in, and which `Environment` it runs.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result};
use tracer_decode::{arch::Registers, memory::Memory};

use super::{Entrance, hold::Held};
use crate::{
    binary::{Caller, Frames, elf::Elf},
    messages::refusal,
    process::{Mapped, Process},
};

/// Up to three are libc's, and two libuv's. A loop that JavaScript runs, as for `spawnSync`, lies
/// far deeper, and the one that closes the handles at the exit has other callers.
const MAX_FRAMES: usize = 6;
/// On either side of the loop's stack pointer: its own frame, and the registers that it had saved.
const NEARBY_WORDS: usize = 32;
/// More than an `Environment` has.
const ENVIRONMENT_WORDS: usize = 600;
/// From libuv 1's ABI: a handle's type follows its loop, and here a loop has its epoll descriptor.
const UV_CHECK: u32 = 2;
const BACKEND_FD: u64 = 64;

/// Reads a library's tables only once a thread is found in it, since Node's are megabytes.
#[derive(Default)]
pub struct Unwinder {
    files: Vec<Mapped>,
    /// By where the file starts, each with what the process has added to its addresses.
    tables: HashMap<u64, Option<(Frames, u64)>>,
}

impl Unwinder {
    /// The frame of Node's event loop, if that is what called the poll.
    pub fn event_loop(
        &mut self,
        process: &Process,
        memory: &dyn Memory,
        held: &Held,
        code: &Range<u64>,
    ) -> Option<Registers> {
        if self.files.is_empty() {
            self.files = process.mapped_files().ok()?;
        }
        let mut frame = held.registers.frame();
        for _ in 0..MAX_FRAMES {
            frame = self.caller(memory, &frame)?;
            if code.contains(&frame.pc()) {
                return Some(frame);
            }
        }
        None
    }

    fn caller(&mut self, memory: &dyn Memory, frame: &Registers) -> Option<Registers> {
        let word = |address| memory.word(address).ok();
        // Every frame here has just made a call or a syscall.
        let pc = frame.pc().checked_sub(1)?;
        let file = self.files.iter().filter(|it| it.address <= pc).max_by_key(|it| it.address)?;
        let read = || {
            let elf = Elf::open(&file.path).ok()?;
            Some((Frames::read(&elf), elf.runtime_address(0, file.address)))
        };
        let (frames, bias) = self.tables.entry(file.address).or_insert_with(read).as_ref()?;
        let Some(rule) = frames.rule(pc.wrapping_sub(*bias)) else {
            // musl has no tables, and Node keeps frame pointers.
            let link = frame.fp().filter(|&link| link > frame.sp())?;
            let above = link.checked_add(16)?;
            return Some(Registers::of(word(link + 8)?, above, word(link)));
        };
        match frames.caller(&rule, frame, &word)? {
            Caller::At(caller) => Some(caller),
            Caller::Interrupted(_) | Caller::None => None,
        }
    }
}

/// The addresses of a `node::Environment` and of its `inspector::Agent`.
pub struct Environment {
    pub address: u64,
    pub inspector: u64,
}

/// No layout is assumed that is not checked: objects are known by their classes, and by pointing
/// at each other.
pub fn environment(
    memory: &dyn Memory,
    held: &Held,
    event_loop: &Registers,
    entrance: &Entrance,
) -> Result<Environment> {
    let starts_with = |object: u64, word: u64| memory.word(object).is_ok_and(|it| it == word);
    // A worker's stack also points at its parent's.
    let is_of_this_loop = |field: &[u64]| {
        field[1] as u32 == UV_CHECK
            && memory
                .bytes(field[0].wrapping_add(BACKEND_FD))
                .is_ok_and(|it| u32::from_le_bytes(it) == held.registers.syscall().1 as u32)
    };
    let nearby =
        memory.words(event_loop.sp().wrapping_sub(8 * NEARBY_WORDS as u64), 2 * NEARBY_WORDS);
    let (address, fields) = (event_loop.0.into_iter().flatten().chain(nearby))
        .filter(|&word| starts_with(word, entrance.environment_class))
        .map(|address| (address, memory.words(address, ENVIRONMENT_WORDS)))
        .find(|(_, fields)| fields.windows(2).any(is_of_this_loop))
        .context("its event loop is not laid out as in Node 18 to 26")?;

    let is_inspector = |&field: &u64| {
        starts_with(field, address)
            && memory.words(field, 4).into_iter().any(|it| starts_with(it, entrance.client_class))
    };
    let inspector = fields.into_iter().find(is_inspector).ok_or_else(|| {
        refusal("it has no inspector, as under --permission", "restart it without that flag")
    })?;
    Ok(Environment { address, inspector })
}
