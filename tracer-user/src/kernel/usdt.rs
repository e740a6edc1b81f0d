//! Finds USDT probes by their notes, which aya cannot do.

use anyhow::{Context, Result, bail, ensure};
use tracer_common::{
    hotspot::Argument,
    protocol::batch::{PROBE, PROVIDER},
};
use tracer_decode::usdt::{arguments, notes};

use super::Site;
use crate::{
    arch::{BATCH_ARGUMENTS, NOP},
    binary::elf::Elf,
};

/// Each place where a probe fires: its offset in the file, and its arguments.
fn sites<'a>(elf: &'a Elf, provider: &str, name: &str) -> Result<Vec<(u64, &'a [u8])>> {
    let mut sites = Vec::new();
    for note in notes(elf.section(".note.stapsdt").unwrap_or_default().1) {
        if let [its_provider, its_name, arguments] = note.texts[..]
            && [its_provider, its_name] == [provider, name].map(str::as_bytes)
        {
            ensure!(
                elf.read(note.address, NOP.len() as u64)? == NOP,
                "the probe {name} is not where its note says"
            );
            sites.push((elf.file_offset(note.address)?, arguments));
        }
    }
    Ok(sites)
}

pub fn batch_sites(elf: &Elf) -> Result<Vec<Site>> {
    let mut sites = sites(elf, PROVIDER, PROBE)?;
    sites.retain(|&(_, arguments)| arguments == BATCH_ARGUMENTS.as_bytes());
    ensure!(!sites.is_empty(), "the agent lacks the probe {PROVIDER}:{PROBE}");
    Ok(sites.into_iter().map(|(offset, _)| Site { program: "batch", offset }).collect())
}

/// The offset and arguments of a probe that fires in one place, if the file has it.
pub fn only_site(elf: &Elf, provider: &str, name: &str) -> Result<Option<(u64, Vec<Argument>)>> {
    match sites(elf, provider, name)?[..] {
        [] => Ok(None),
        [(offset, text)] => {
            let unknown = || format!("the probe {name} has arguments of an unknown form");
            Ok(Some((offset, arguments(text).with_context(unknown)?)))
        }
        _ => bail!("the probe {name} fires in several places"),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_jvm_agent_has_one_batch_probe() {
        let elf = Elf::open(Path::new(env!("AJAXTRACE_JVM_AGENT"))).unwrap();
        assert_eq!(batch_sites(&elf).unwrap().len(), 1);
    }

    #[test]
    fn a_note_that_is_cut_anywhere_is_not_read() {
        let elf = Elf::open(Path::new(env!("AJAXTRACE_JVM_AGENT"))).unwrap();
        let section = elf.section(".note.stapsdt").unwrap().1;
        for length in 0..section.len() - 3 {
            assert_eq!(notes(&section[..length]).next(), None, "{length}");
        }
    }
}
