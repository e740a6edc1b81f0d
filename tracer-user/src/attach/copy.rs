//! A target's copy of one of our libraries, which it holds by a descriptor.

use std::{
    fs::File,
    io::{self, Read},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

/// `None` unless the file has just this content. The target chose it, so it may be anything.
pub fn open(path: &Path, content: &[u8]) -> io::Result<Option<File>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut found = Vec::new();
    (&file).take(content.len() as u64 + 1).read_to_end(&mut found)?;
    Ok((found == content).then_some(file))
}

/// It leads to this very file, whatever the target does with its descriptor.
pub fn own_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
