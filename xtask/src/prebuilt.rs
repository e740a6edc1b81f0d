//! The two checked-in build products, and how to tell that their sources have changed.
//!
//! They let `cargo install` work with no eBPF toolchain and no JDK. The build script of ajaxtrace
//! includes this file, and refuses a product that is stale.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

/// Paths are from the repository's root.
pub const EBPF: &str = "tracer-ebpf/prebuilt/tracer.bpf.o";
/// Holds the fingerprint of the sources that it was built from.
pub const EBPF_STAMP: &str = "tracer-ebpf/prebuilt/sources.sha256";
/// Whole folders, so that a new file counts without being listed.
pub const EBPF_SOURCES: &[&str] =
    &["tracer-ebpf/Cargo.toml", "tracer-ebpf/src", "tracer-common/src"];
/// The kernel programs do not use these.
const NOT_IN_EBPF: &[&str] = &[
    "tracer-common/src/protocol/control.rs",
    "tracer-common/src/protocol/note.rs",
    "tracer-common/src/protocol/record.rs",
    "tracer-common/src/protocol/stubs.rs",
    "tracer-common/src/sql",
    "tracer-common/src/sql.rs",
    "tracer-common/src/vocabulary.rs",
];

/// A file for each source, so that changes to two sources never conflict. It has the source's hash
/// on a line, and then each of its classes after its length.
pub const JAVA: &str = "tracer-agents/jvm/prebuilt";
pub const JAVA_SOURCES: &[&str] = &["tracer-agents/jvm/integrations", "tracer-agents/jvm/probe"];

pub fn ebpf_fingerprint(root: &Path) -> io::Result<String> {
    let mut files = all_files(root, EBPF_SOURCES)?;
    files.retain(|file| !NOT_IN_EBPF.iter().any(|other| file.starts_with(root.join(other))));
    hash_of(&files)
}

/// The files that belong in [`JAVA`], each with its first line.
pub fn java_heads(root: &Path) -> io::Result<BTreeMap<PathBuf, Vec<u8>>> {
    let head = |source: PathBuf| {
        let file = root.join(JAVA).join(source.file_name().unwrap_or_default());
        Ok((file.with_extension("classes"), (hash_of(&[source])? + "\n").into_bytes()))
    };
    all_files(root, JAVA_SOURCES)?.into_iter().map(head).collect()
}

pub fn ensure_current(root: &Path) -> io::Result<()> {
    let stale = |file: &Path, task| {
        let file = file.strip_prefix(root).unwrap_or(file).display();
        Err(io::Error::other(format!("{file} is stale: run `cargo xtask {task}`")))
    };
    let stamp = fs::read_to_string(root.join(EBPF_STAMP)).unwrap_or_default();
    if stamp.trim() != ebpf_fingerprint(root)? {
        return stale(EBPF.as_ref(), "build-ebpf");
    }
    let (heads, present) = (java_heads(root)?, files_in(&root.join(JAVA))?);
    let is_current = |file: &&PathBuf| {
        heads.get(*file).is_some_and(|head| fs::read(file).is_ok_and(|it| it.starts_with(head)))
    };
    heads
        .keys()
        .chain(&present)
        .find(|it| !is_current(it))
        .map_or(Ok(()), |it| stale(it, "build-java"))
}

/// Every file at or beneath a path, in a fixed order, except hidden ones.
pub fn files_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.extend(files_in(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

pub fn fingerprint(root: &Path, sources: &[&str]) -> io::Result<String> {
    hash_of(&all_files(root, sources)?)
}

pub fn all_files(root: &Path, sources: &[&str]) -> io::Result<Vec<PathBuf>> {
    let lists: io::Result<Vec<_>> = sources.iter().map(|it| files_in(&root.join(it))).collect();
    Ok(lists?.concat())
}

fn hash_of(files: &[PathBuf]) -> io::Result<String> {
    let mut hash = Sha256::new();
    for file in files {
        hash.update(fs::read(file)?);
    }
    Ok(format!("{:x}", hash.finalize()))
}
