//! A program or library as the sampler and `--native` need it: its functions, and how to unwind them.

mod debug_file;
mod symbols;
mod unwind;

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use object::{
    Endianness, ReadCache,
    elf::FileHeader64,
    read::elf::{FileHeader, SectionHeader, SectionTable},
};
pub use symbols::{Symbol, Symbols, demangle};
pub use unwind::{Caller, Frames, REGISTERS, Registers, Rule};

use crate::{
    kernel::elf::{Segment, segments},
    process::Process,
};

const LITTLE: Endianness = Endianness::Little;
/// The file's owner chooses its sizes.
const MAX_SECTION: u64 = 512 << 20;

type Header = FileHeader64<Endianness>;

/// A parsed file. It is read, not mapped, since a mapping would fault if the file were cut short.
struct Sections<'a> {
    data: &'a ReadCache<File>,
    table: SectionTable<'a, Header, &'a ReadCache<File>>,
}

impl<'a> Sections<'a> {
    fn parse(data: &'a ReadCache<File>) -> Result<Self> {
        Ok(Self { data, table: Header::parse(data)?.sections(LITTLE, data)? })
    }

    fn contents(&self, section: &<Header as FileHeader>::SectionHeader) -> Option<&'a [u8]> {
        (section.sh_size(LITTLE) <= MAX_SECTION).then(|| section.data(LITTLE, self.data).ok())?
    }

    /// With its address.
    fn named(&self, name: &str) -> Option<(u64, &'a [u8])> {
        let (_, section) = self.table.section_by_name(LITTLE, name.as_bytes())?;
        Some((section.sh_addr(LITTLE), self.contents(section)?))
    }
}

/// Addresses are the file's own.
pub struct Binary {
    pub symbols: Symbols,
    pub frames: Frames,
    segments: Vec<Segment>,
}

impl Binary {
    /// `name` is the path by which the process knows it, near which a debug file may lie.
    pub fn open(path: &Path, name: &Path, process: &Process) -> Result<Self> {
        // Opening a device may have effects.
        ensure!(fs::metadata(path)?.is_file(), "{} is not a file", name.display());
        let file = File::open(path).with_context(|| format!("cannot open {}", name.display()))?;
        Self::read(file, |sections| debug_file::symbols(sections, name, process))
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
        Self::read(copy, |_| None)
    }

    fn read(file: File, debug: impl FnOnce(&Sections) -> Option<Symbols>) -> Result<Self> {
        let data = ReadCache::new(file);
        let segments = segments(&data)?;
        let sections = Sections::parse(&data)?;
        let symbols = Symbols::full(&sections)
            .or_else(|| debug(&sections))
            .or_else(|| Symbols::exported(&sections))
            .unwrap_or_default();
        Ok(Self { symbols, frames: Frames::read(&sections), segments })
    }

    pub fn address_at(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|it| {
            offset.checked_sub(it.offset).filter(|&at| at < it.length)?.checked_add(it.address)
        })
    }
}
