//! The two checked-in build products, and how to tell that their sources have changed.
//!
//! They let `cargo install` work with no eBPF toolchain and no JDK. The build script of ajaxtrace
//! includes this file, and refuses a product that is stale.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

pub struct Prebuilt {
    /// From the repository's root, as the others are.
    pub file: &'static str,
    /// Whole folders, so that a new file counts without being listed.
    pub sources: &'static [&'static str],
    /// The files among them that do not go into it.
    except: &'static [&'static str],
    /// The xtask that builds it.
    pub task: &'static str,
}

pub const EBPF: Prebuilt = Prebuilt {
    file: "tracer-ebpf/prebuilt/tracer.bpf.o",
    sources: &["tracer-ebpf/Cargo.toml", "tracer-ebpf/src", "tracer-common/src"],
    // These are behind a feature that the kernel programs cannot use.
    except: &[
        "tracer-common/src/protocol/control.rs",
        "tracer-common/src/protocol/note.rs",
        "tracer-common/src/protocol/record.rs",
        "tracer-common/src/sql",
        "tracer-common/src/sql.rs",
        "tracer-common/src/vocabulary.rs",
    ],
    task: "build-ebpf",
};

pub const JAVA: Prebuilt = Prebuilt {
    file: "tracer-agents/jvm/prebuilt/helper.classes",
    sources: &["tracer-agents/jvm/java"],
    except: &[],
    task: "build-java",
};

impl Prebuilt {
    pub fn fingerprint(&self, root: &Path) -> io::Result<String> {
        let mut files = all_files(root, self.sources)?;
        files.retain(|file| !self.except.iter().any(|other| file.starts_with(root.join(other))));
        hash_of(&files)
    }

    /// Holds the fingerprint of the sources that it was built from.
    pub fn stamp(&self, root: &Path) -> PathBuf {
        root.join(self.file).with_file_name("sources.sha256")
    }

    pub fn ensure_current(&self, root: &Path) -> io::Result<()> {
        let stamp = fs::read_to_string(self.stamp(root)).unwrap_or_default();
        if stamp.trim() == self.fingerprint(root)? {
            return Ok(());
        }
        Err(io::Error::other(format!("{} is stale: run `cargo xtask {}`", self.file, self.task)))
    }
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

fn all_files(root: &Path, sources: &[&str]) -> io::Result<Vec<PathBuf>> {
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
