//! Finds the symbols of a stripped file in a separate one, where gdb would.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io::{BufRead, BufReader},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{elf::Elf, symbols::Symbols};
use crate::process::{Process, open_plain};

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A note's three lengths, and `GNU`.
const NOTE_HEADER: usize = 16;

fn build_id(elf: &Elf) -> Option<&[u8]> {
    elf.section(".note.gnu.build-id")?.1.get(NOTE_HEADER..).filter(|id| id.len() > 1)
}

/// The file's name, and its checksum.
fn link(elf: &Elf) -> Option<(&OsStr, u32)> {
    let (name, checksum) = elf.section(".gnu_debuglink")?.1.split_last_chunk()?;
    let name = Path::new(OsStr::from_bytes(CStr::from_bytes_until_nul(name).ok()?.to_bytes()));
    Some((name.file_name()?, u32::from_le_bytes(*checksum)))
}

fn checksum(file: &File) -> Option<u32> {
    let (mut reader, mut sum) = (BufReader::new(file), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        sum.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
    Some(sum.finalize())
}

pub(super) fn symbols(elf: &Elf, name: &Path, process: &Process) -> Option<Symbols> {
    let (id, link) = (build_id(elf), link(elf));
    let by_id = id.map(|id| {
        let hex = data_encoding::HEXLOWER.encode(id);
        PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", &hex[..2], &hex[2..]))
    });
    let folder = name.parent()?;
    let mirrored = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
    let linked = link.into_iter().flat_map(|(file, _)| {
        [folder.join(file), folder.join(".debug").join(file), mirrored.join(file)]
    });
    let paths: Vec<PathBuf> = by_id.iter().cloned().chain(linked).collect();
    let open = |path: &PathBuf| open_plain(path).ok();
    let theirs = process.as_its_user(|| Ok(paths.iter().filter_map(open).collect::<Vec<_>>()));

    // A container seldom has debug files, and its host may.
    theirs.unwrap_or_default().into_iter().chain(by_id.iter().filter_map(open)).find_map(|file| {
        (id.is_some() || checksum(&file) == Some(link?.1)).then_some(())?;
        let debug = Elf::new(file).ok()?;
        (build_id(&debug) == id).then(|| Symbols::full(&debug))?
    })
}
