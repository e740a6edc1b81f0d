//! Reads a source map that is a file.

use std::io::Read;

use anyhow::Result;
use tracer_decode::source_map::MAX_BYTES;

use crate::process::open_plain;

/// The script chose the path, so it may be anything.
pub fn read(path: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_plain(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
