//! What can be wrong with a saved trace.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not an ajaxtrace recording or JSON export")]
    UnknownKind,
    #[error("the recording is cut short or damaged before the end of its first chunk")]
    NoWholeChunk,
    #[error(
        "it has {format} version {found}, and this ajaxtrace reads up to {known}; use a newer one"
    )]
    Version { format: &'static str, found: u32, known: u32 },
    #[error(
        "it holds records that this ajaxtrace does not know, or too large ones; use a newer one"
    )]
    UnknownRecord,
    #[error("{0}")]
    Refused(String),
    #[error("it is JSON, but not an ajaxtrace export: {0}")]
    Json(String),
    #[error("its JSON is malformed or cut short: {0}")]
    Syntax(String),
    #[error("recordings from several hosts are read twice, and this is a pipe; save it as a file")]
    ReadOnce,
}
