//! Reads another process's memory.

use std::{fs::File, io, os::unix::fs::FileExt};

pub struct Memory(pub(super) File);

impl Memory {
    /// The file reads as empty once the address space is gone, which is before the process is.
    fn fill(&self, bytes: &mut [u8], address: u64) -> io::Result<()> {
        self.0.read_exact_at(bytes, address).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("it ended before it could be read"),
            _ => error,
        })
    }

    pub fn bytes<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes, address).map(|()| bytes)
    }

    pub fn run(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.fill(&mut bytes, address).map(|()| bytes)
    }

    pub fn word(&self, address: u64) -> io::Result<u64> {
        self.bytes(address).map(u64::from_le_bytes)
    }

    /// As many of them as can be read.
    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let mut words = vec![0; count];
        let length = self.0.read_at(bytemuck::cast_slice_mut(&mut words), address).unwrap_or(0);
        words.truncate(length / size_of::<u64>());
        words
    }

    /// A C string, cut at 64 bytes.
    pub fn text(&self, address: u64) -> io::Result<String> {
        let mut bytes = [0; 64];
        let length = self.0.read_at(&mut bytes, address)?;
        let text = bytes[..length].split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}
