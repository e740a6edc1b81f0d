//! Keeps the memory in which JavaScript threads gather their records, so that it outlives them.

use std::{fs::File, os::unix::fs::FileExt, path::PathBuf};

use rustc_hash::FxHashMap;
use tracer_common::protocol::{batch::BUFFER_BYTES, control::Message};

use crate::process::Process;

/// Each takes a descriptor of ours.
const MAX_BUFFERS: usize = 256;

pub struct Buffers {
    mappings: PathBuf,
    /// By track.
    open: FxHashMap<u32, File>,
    cut_off: Vec<(u32, Option<File>)>,
}

impl Buffers {
    pub fn of(process: &Process) -> Self {
        Self { mappings: process.path("map_files"), open: Default::default(), cut_off: Vec::new() }
    }

    pub fn hear(&mut self, message: &Message) {
        match *message {
            Message::Buffer { track, address } if self.open.len() < MAX_BUFFERS => {
                let length = BUFFER_BYTES.next_multiple_of(rustix::param::page_size());
                let end = address.saturating_add(length as u64);
                // It may be gone already. The target's word could also name a device.
                let path = self.mappings.join(format!("{address:x}-{end:x}"));
                let is_memory = path.read_link().is_ok_and(|it| &it == "/dev/zero (deleted)");
                let file = is_memory.then(|| File::open(path).ok()).flatten();
                self.open.extend(file.map(|file| (track, file)));
            }
            Message::CutOff { track } => self.cut_off.push((track, self.open.remove(&track))),
            Message::Gone { track, .. } => _ = self.open.remove(&track),
            _ => {}
        }
    }

    /// The next track that was cut off, with its buffer if that could be kept.
    pub fn next_cut_off(&mut self) -> Option<(u32, Option<Vec<u8>>)> {
        let (track, file) = self.cut_off.pop()?;
        let mut bytes = vec![0; BUFFER_BYTES];
        Some((track, file.and_then(|file| file.read_exact_at(&mut bytes, 0).ok()).map(|()| bytes)))
    }
}
