//! Reads another process's memory, which may hold anything and change at any time.

use std::io::{self, ErrorKind};

pub trait Memory: Send + Sync {
    /// Returns how many bytes it could read. That is 0 once the address space is gone, which is
    /// before the process is. An address that is not mapped is an error.
    fn read_at(&self, bytes: &mut [u8], address: u64) -> io::Result<usize>;
}

impl dyn Memory + '_ {
    fn fill(&self, mut bytes: &mut [u8], mut address: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            let length @ 1.. = self.read_at(bytes, address)? else {
                let cause = "it ended before it could be read";
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            };
            (bytes, address) = (&mut bytes[length..], address.wrapping_add(length as u64));
        }
        Ok(())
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
        let length = self.read_at(bytemuck::cast_slice_mut(&mut words), address).unwrap_or(0);
        words.truncate(length / size_of::<u64>());
        words
    }

    /// A C string, cut at 64 bytes.
    pub fn text(&self, address: u64) -> io::Result<String> {
        let mut bytes = [0; 64];
        let length = self.read_at(&mut bytes, address)?;
        let text = bytes[..length].split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}

/// What a target's memory holds is not what it should.
pub(crate) fn malformed() -> io::Error {
    ErrorKind::InvalidData.into()
}

pub(crate) fn check(is_sound: bool) -> io::Result<()> {
    if is_sound { Ok(()) } else { Err(malformed()) }
}
