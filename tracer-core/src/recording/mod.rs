//! The `.ajt` format. `docs/formats.md` describes it for users.
//!
//! ```text
//! file   = MAGIC version:u32 chunk* last
//! chunk  = MARKER length:u32 crc32:u32 payload     integers are little-endian
//! last   = a chunk of length 0
//! ```
//!
//! A payload is a Zstandard frame of [`crate::model::event::Record`]s in postcard's encoding. Each chunk
//! repeats the clock, the processes and the functions that it uses, so it can be read without
//! those before it. A recording whose oldest part was dropped starts with a
//! [`crate::model::event::Record::Progress`] before its clock, which says where it takes up.

mod packed;
mod reader;
pub(crate) mod version_1;
mod writer;

pub use packed::Packed;
pub use reader::{Reader, starts_in};
pub use writer::Writer;

pub const MAGIC: &[u8; 8] = b"\x89AJT\r\n\x1a\n";
pub const VERSION: u32 = 2;

const MARKER: &[u8; 4] = b"AJTc";
const CHUNK_HEADER: usize = 12;
/// The writer ends a chunk at this size before compression, however young it is.
const FULL_CHUNK: usize = 4 << 20;
/// The reader takes a larger one, compressed or not, for damage.
const MAX_CHUNK: usize = 64 << 20;
