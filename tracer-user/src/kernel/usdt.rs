//! Finds the agents' USDT probe by its note, which aya cannot do.

use anyhow::{Context, Result, ensure};
use tracer_common::batch::{ARGUMENTS, PROBE, PROVIDER};

use super::{Site, elf::Elf};

const NOP: u8 = 0x90;

#[derive(Debug, PartialEq)]
struct Note<'a> {
    address: u64,
    /// The provider, the name and the arguments.
    texts: Vec<&'a [u8]>,
}

/// A note has the lengths of its owner's name and its body, and its type. The body has the
/// probe's address, a base for prelinking and a semaphore, and then the texts.
fn notes(mut section: &[u8]) -> impl Iterator<Item = Note<'_>> {
    std::iter::from_fn(move || {
        let (header, rest) = section.split_first_chunk::<12>()?;
        let [owner, body, _type]: [u32; 3] = bytemuck::cast(*header);
        let rest = rest.get((owner as usize).next_multiple_of(4)..)?;
        let body = rest.get(..body as usize)?;
        section = rest.get(body.len().next_multiple_of(4)..).unwrap_or_default();
        let address = u64::from_le_bytes(*body.first_chunk()?);
        Some(Note { address, texts: body.get(24..)?.split(|&byte| byte == 0).take(3).collect() })
    })
}

pub fn batch_sites(elf: &Elf) -> Result<Vec<Site>> {
    let section = elf.section(".note.stapsdt")?.context("the agent has no USDT probes")?;
    let mut sites = Vec::new();
    for note in
        notes(section).filter(|note| note.texts == [PROVIDER, PROBE, ARGUMENTS].map(str::as_bytes))
    {
        ensure!(
            elf.read(note.address, 1)? == [NOP],
            "the agent's probe is not where its note says"
        );
        sites.push(Site { program: "batch", offset: elf.file_offset(note.address)? });
    }
    ensure!(!sites.is_empty(), "the agent lacks the probe {PROVIDER}:{PROBE}");
    Ok(sites)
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
        let section = elf.section(".note.stapsdt").unwrap().unwrap();
        for length in 0..section.len() - 3 {
            assert_eq!(notes(&section[..length]).next(), None, "{length}");
        }
    }
}
