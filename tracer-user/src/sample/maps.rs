//! Where a process has code, and from which files.

use std::{ops::Range, path::PathBuf, rc::Rc};

use anyhow::Result;
use procfs::process::{MMPermissions, MMapPath};
use rustc_hash::FxHashMap;

use crate::{binary::Binary, process::Process};

/// Beyond this many files, those that no process uses are dropped.
const MAX_BINARIES: usize = 512;

/// With its device.
type Inode = ((i32, i32), u64);

/// Processes share their libraries. `None` if it is not ELF.
#[derive(Default)]
pub struct Binaries(FxHashMap<Inode, Option<Rc<Binary>>>);

pub struct Library {
    /// As the process knows it.
    pub name: String,
    pub binary: Rc<Binary>,
    /// Where we can open it.
    pub path: PathBuf,
    offset: u64,
}

pub struct Mapping {
    pub range: Range<u64>,
    /// `None` for code that was made at run time.
    pub library: Option<Library>,
}

impl Mapping {
    /// In the file's own addresses.
    pub fn file_address(&self, address: u64) -> Option<u64> {
        let library = self.library.as_ref()?;
        library.binary.address_at((address - self.range.start).wrapping_add(library.offset))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let identity =
            |it: &Self| it.library.as_ref().map(|it| (Rc::as_ptr(&it.binary), it.offset));
        self.range == other.range && identity(self) == identity(other)
    }
}

/// In order of their addresses.
pub fn read(process: &Process, Binaries(known): &mut Binaries) -> Result<Vec<Mapping>> {
    if known.len() > MAX_BINARIES {
        known.retain(|_, binary| binary.as_ref().is_some_and(|it| Rc::strong_count(it) > 1));
    }
    let maps = process.proc.maps()?;
    let mapping = |map: procfs::process::MemoryMap| {
        let (start, end) = map.address;
        let path = process.path(&format!("map_files/{start:x}-{end:x}"));
        let found = match &map.pathname {
            MMapPath::Path(name) => {
                let key = (map.dev, map.inode);
                let binary = known.get(&key).cloned().unwrap_or_else(|| {
                    let opened = Binary::open(&path, name, process).ok().map(Rc::new);
                    // It may only have been unmapped since, or its process have exited.
                    if opened.is_some() || path.exists() {
                        known.insert(key, opened.clone());
                    }
                    opened
                });
                binary.zip(Some(name.to_string_lossy().trim_end_matches(" (deleted)").to_owned()))
            }
            MMapPath::Vdso => {
                let binary = known
                    .entry(Default::default())
                    .or_insert_with(|| Binary::vdso().ok().map(Rc::new));
                binary.clone().zip(Some("[vdso]".to_owned()))
            }
            _ => None,
        };
        let library =
            found.map(|(binary, name)| Library { name, binary, path, offset: map.offset });
        Mapping { range: start..end, library }
    };
    Ok(maps
        .into_iter()
        .filter(|map| map.perms.contains(MMPermissions::EXECUTE))
        .map(mapping)
        .collect())
}
