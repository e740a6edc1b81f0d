//! Reads a source map that is a file.

use std::{fs::File, io::Read, os::unix::fs::OpenOptionsExt};

use anyhow::{Result, ensure};
use tracer_decode::source_map::MAX_BYTES;

/// The script chose the path, so it may be anything.
pub fn read(path: &str) -> Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
