//! Reads an ELF file. It is not mapped, since a mapping would fault if the file were cut short.

use std::{ffi::CStr, fs::File, path::Path};

use anyhow::{Context, Result};
use object::{
    Endianness, ReadCache, ReadRef,
    elf::{FileHeader64, PT_LOAD, SHT_DYNSYM, SHT_SYMTAB, SectionHeader64, Sym64},
    read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym},
};

pub(super) const LITTLE: Endianness = Endianness::Little;
/// The file's owner chooses its sizes.
const MAX_SECTION: u64 = 512 << 20;

pub struct Symbol {
    pub name: String,
    pub address: u64,
    /// Up to the next symbol, since V8's builtins have no sizes.
    pub end: u64,
}

/// A part of a file that is loaded.
pub struct Segment {
    pub address: u64,
    pub offset: u64,
    pub length: u64,
}

pub struct Elf {
    data: ReadCache<File>,
    pub(super) segments: Vec<Segment>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?)
    }

    pub fn new(file: File) -> Result<Self> {
        let data = ReadCache::new(file);
        let headers = FileHeader64::<Endianness>::parse(&data)?.program_headers(LITTLE, &data)?;
        let loaded = headers.iter().filter(|it| it.p_type(LITTLE) == PT_LOAD).map(|it| Segment {
            address: it.p_vaddr(LITTLE),
            offset: it.p_offset(LITTLE),
            length: it.p_filesz(LITTLE),
        });
        Ok(Self { segments: loaded.collect(), data })
    }

    fn sections(&self) -> Option<SectionTable<'_, FileHeader64<Endianness>, &ReadCache<File>>> {
        FileHeader64::parse(&self.data).ok()?.sections(LITTLE, &self.data).ok()
    }

    fn contents(&self, section: &SectionHeader64<Endianness>) -> Option<&[u8]> {
        (section.sh_size(LITTLE) <= MAX_SECTION).then(|| section.data(LITTLE, &self.data).ok())?
    }

    /// Its address and its contents.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        let (_, section) = self.sections()?.section_by_name(LITTLE, name.as_bytes())?;
        Some((section.sh_addr(LITTLE), self.contents(section)?))
    }

    /// The defined symbols of the table of this type, and the bytes of their names.
    pub(super) fn symbol_table(&self, kind: u32) -> Option<(Vec<&Sym64<Endianness>>, &[u8])> {
        let sections = self.sections()?;
        self.contents(sections.iter().find(|it| it.sh_type(LITTLE) == kind)?)?;
        let table = sections.symbols(LITTLE, &self.data, kind).ok().filter(|it| !it.is_empty())?;
        let names = self.contents(sections.section(table.string_section()).ok()?)?;
        Some((table.iter().filter(|symbol| !symbol.is_undefined(LITTLE)).collect(), names))
    }

    /// The defined symbols whose names are `wanted`, from the full table if the file has one.
    pub fn symbols(&self, wanted: impl Fn(&[u8]) -> bool) -> Vec<Symbol> {
        let table = self.symbol_table(SHT_SYMTAB).or_else(|| self.symbol_table(SHT_DYNSYM));
        let (defined, names) = table.unwrap_or_default();
        let mut addresses: Vec<u64> = defined.iter().map(|it| it.st_value(LITTLE)).collect();
        addresses.sort_unstable();
        let describe = |symbol: &Sym64<Endianness>| {
            let name = CStr::from_bytes_until_nul(names.get(symbol.st_name(LITTLE) as usize..)?);
            let name = name.ok().filter(|name| wanted(name.to_bytes()))?.to_string_lossy().into();
            let address = symbol.st_value(LITTLE);
            let next = addresses.get(addresses.partition_point(|&other| other <= address));
            Some(Symbol { name, address, end: next.copied().unwrap_or(address) })
        };
        defined.into_iter().filter_map(describe).collect()
    }

    pub fn exports(&self, name: &str) -> bool {
        let (_, names) = self.section(".dynstr").unwrap_or_default();
        names.split(|&byte| byte == 0).any(|exported| exported == name.as_bytes())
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

    pub fn read_u32(&self, address: u64) -> Result<u32> {
        Ok(u32::from_le_bytes(self.read(address, 4)?.try_into()?))
    }

    /// Where an address of the file is in a process that maps the file's start at `base`.
    pub fn runtime_address(&self, address: u64, base: u64) -> u64 {
        let first =
            self.segments.first().map_or(0, |first| first.address.wrapping_sub(first.offset));
        address.wrapping_sub(first).wrapping_add(base)
    }
}
