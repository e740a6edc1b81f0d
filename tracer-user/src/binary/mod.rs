//! A program or library as the sampler and `--native` need it: its functions, and how to unwind them.

mod debug_file;
pub mod elf;
pub mod jvm;
mod symbols;
mod unwind;

use std::{fs::File, path::Path};

use anyhow::{Context, Result};
use elf::{Elf, Segment};
pub use symbols::{Symbol, Symbols, demangle};
pub use unwind::{Caller, Frames, Rule};

use crate::process::{Process, open_plain};

/// Addresses are the file's own.
pub struct Binary {
    pub symbols: Symbols,
    pub frames: Frames,
    segments: Vec<Segment>,
}

impl Binary {
    /// `name` is the path by which the process knows it, near which a debug file may lie.
    pub fn open(path: &Path, name: &Path, process: &Process) -> Result<Self> {
        let file = open_plain(path).with_context(|| format!("cannot open {}", name.display()))?;
        Ok(Self::read(Elf::new(file)?, |elf| debug_file::symbols(elf, name, process)))
    }

    /// The kernel's own library, which is the same in every process.
    pub fn vdso() -> Result<Self> {
        let own = procfs::process::Process::myself()?;
        let is_vdso =
            |map: &procfs::process::MemoryMap| map.pathname == procfs::process::MMapPath::Vdso;
        let (start, end) = own.maps()?.into_iter().find(is_vdso).context("no vDSO")?.address;
        // SAFETY: the vDSO is readable, and stays mapped and unchanged for the life of the process.
        let bytes =
            unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) };
        let mut copy =
            File::from(rustix::fs::memfd_create("vdso", rustix::fs::MemfdFlags::CLOEXEC)?);
        std::io::Write::write_all(&mut copy, bytes)?;
        Ok(Self::read(Elf::new(copy)?, |_| None))
    }

    fn read(elf: Elf, debug: impl FnOnce(&Elf) -> Option<Symbols>) -> Self {
        let symbols =
            Symbols::full(&elf).or_else(|| debug(&elf)).or_else(|| Symbols::exported(&elf));
        Self {
            symbols: symbols.unwrap_or_default(),
            frames: Frames::read(&elf),
            segments: elf.segments,
        }
    }

    pub fn address_at(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|it| {
            offset.checked_sub(it.offset).filter(|&at| at < it.length)?.checked_add(it.address)
        })
    }
}
