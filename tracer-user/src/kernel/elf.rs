//! Reads symbols and code from a target's ELF file.
//!
//! With plain reads, since a mapping would fault if the file's owner cut it short.

use std::{fs::File, path::Path};

use anyhow::{Context, Result};
use object::{
    Endianness, ReadCache, ReadRef,
    elf::{FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB},
    read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym},
};

const LITTLE: Endianness = Endianness::Little;

pub struct Symbol {
    pub name: String,
    pub address: u64,
    /// Up to the next symbol, since V8's builtins have no sizes.
    pub end: u64,
}

pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub length: u64,
}

/// The parts of a file that are loaded.
pub fn segments(data: &ReadCache<File>) -> Result<Vec<Segment>> {
    let headers = FileHeader64::<Endianness>::parse(data)?.program_headers(LITTLE, data)?;
    let loaded = headers.iter().filter(|header| header.p_type(LITTLE) == PT_LOAD);
    Ok(loaded
        .map(|header| Segment {
            address: header.p_vaddr(LITTLE),
            offset: header.p_offset(LITTLE),
            length: header.p_filesz(LITTLE),
        })
        .collect())
}

pub struct Elf {
    data: ReadCache<File>,
    segments: Vec<Segment>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        let data = ReadCache::new(
            File::open(path).with_context(|| format!("cannot open {}", path.display()))?,
        );
        let segments = segments(&data)?;
        Ok(Self { data, segments })
    }

    /// The defined symbols whose names are `wanted`, from the full table if the file has one.
    pub fn symbols(&self, wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Symbol>> {
        let sections =
            FileHeader64::<Endianness>::parse(&self.data)?.sections(LITTLE, &self.data)?;
        let mut table = sections.symbols(LITTLE, &self.data, SHT_SYMTAB)?;
        if table.is_empty() {
            table = sections.symbols(LITTLE, &self.data, SHT_DYNSYM)?;
        }
        if table.is_empty() {
            return Ok(Vec::new());
        }
        let names = sections.section(table.string_section())?.data(LITTLE, &self.data)?;
        let defined = || table.iter().filter(|symbol| !symbol.is_undefined(LITTLE));
        let mut addresses: Vec<u64> = defined().map(|symbol| symbol.st_value(LITTLE)).collect();
        addresses.sort_unstable();
        let describe = |symbol: &object::elf::Sym64<Endianness>| {
            let name =
                std::ffi::CStr::from_bytes_until_nul(names.get(symbol.st_name(LITTLE) as usize..)?)
                    .ok()?;
            let name =
                Some(name).filter(|name| wanted(name.to_bytes()))?.to_string_lossy().into_owned();
            let address = symbol.st_value(LITTLE);
            let next = addresses.get(addresses.partition_point(|&other| other <= address));
            Some(Symbol { name, address, end: next.copied().unwrap_or(address) })
        };
        Ok(defined().filter_map(describe).collect())
    }

    pub fn exports(&self, name: &str) -> Result<bool> {
        let names = self.section(".dynstr")?.unwrap_or_default();
        Ok(names.split(|&byte| byte == 0).any(|exported| exported == name.as_bytes()))
    }

    pub fn section(&self, name: &str) -> Result<Option<&[u8]>> {
        let sections =
            FileHeader64::<Endianness>::parse(&self.data)?.sections(LITTLE, &self.data)?;
        let section = sections.section_by_name(LITTLE, name.as_bytes());
        Ok(section.map(|(_, section)| section.data(LITTLE, &self.data)).transpose()?)
    }

    /// Where an address lies in the file, which is how a uprobe is placed.
    pub fn file_offset(&self, address: u64) -> Result<u64> {
        let within = |segment: &Segment| {
            address
                .checked_sub(segment.address)
                .filter(|&at| at < segment.length)?
                .checked_add(segment.offset)
        };
        self.segments
            .iter()
            .find_map(within)
            .with_context(|| format!("{address:#x} is not in the file"))
    }

    pub fn read(&self, address: u64, length: u64) -> Result<&[u8]> {
        self.data
            .read_bytes_at(self.file_offset(address)?, length)
            .ok()
            .context("the file is cut short")
    }

    /// Where an address of the file is in a process that maps the file's start at `base`.
    pub fn runtime_address(&self, address: u64, base: u64) -> u64 {
        let first =
            self.segments.first().map_or(0, |first| first.address.wrapping_sub(first.offset));
        address.wrapping_sub(first).wrapping_add(base)
    }
}
