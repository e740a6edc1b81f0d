//! Finds the tables in which a running HotSpot describes itself.

use anyhow::{Context, Result};
use tracer_decode::sample::hotspot::Tables;

use super::elf::Elf;
use crate::{
    messages::refusal,
    process::{Mapped, Process},
};

pub const LIBRARY: &str = "libjvm.so";

/// Returns the JVM's library too.
pub fn tables(process: &Process) -> Result<(Mapped, Tables)> {
    let library = process.library(LIBRARY)?.context("it has exited")?;
    let (memory, elf) = (process.memory()?, Elf::open(&library.path)?);
    let symbols = elf.symbols(|name| name.starts_with(Tables::PREFIX.as_bytes()));
    let variables = symbols.into_iter().map(|it| {
        (
            it.name[Tables::PREFIX.len()..].to_owned(),
            elf.runtime_address(it.address, library.address),
        )
    });
    let tables = Tables::new(variables.collect(), memory).ok_or_else(|| {
        refusal("it is not a HotSpot JVM", "run it on OpenJDK or another HotSpot build")
    })?;
    Ok((library, tables))
}
