//! Parses `.note.stapsdt`, where an ELF file lists its USDT probes. It comes from the target.

use crate::arch;
use tracer_common::hotspot::Argument;

#[derive(Debug, PartialEq)]
pub struct Note<'a> {
    pub address: u64,
    /// The provider, the name and the arguments.
    pub texts: Vec<&'a [u8]>,
}

/// A note has the lengths of its owner's name and its body, and its type. The body has the
/// probe's address, a base for prelinking and a semaphore, and then the texts.
pub fn notes(mut section: &[u8]) -> impl Iterator<Item = Note<'_>> {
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

/// Reads a list such as `8@%rdx -4@-36(%rbp)`. `None` if one is neither a register nor near one.
pub fn arguments(text: &[u8]) -> Option<Vec<Argument>> {
    let argument = |word: &str| arch::usdt_argument(word.split_once('@')?.1);
    str::from_utf8(text).ok()?.split_whitespace().map(argument).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_argument_is_a_register_or_near_one() {
        let at = |register, is_in_memory, displacement| Argument {
            register,
            is_in_memory,
            displacement,
        };
        let found = arguments(b"8@%rdi -4@%r9d -4@-36(%rbp) 8@(%rsp)");
        assert_eq!(found.unwrap(), [at(112, 0, 0), at(64, 0, 0), at(32, 1, -36), at(152, 1, 0)]);
        assert_eq!(
            [b"8@$1", &b"8@(%rax,%rbx,8)"[..], b"8@name(%rip)"].map(arguments),
            [None, None, None]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn notes_lie_within_their_section(words in prop::collection::vec(prop_oneof![0..48u32, any::<u32>()], 0..40)) {
            let section: &[u8] = bytemuck::cast_slice(&words);
            let texts = notes(section).flat_map(|note| note.texts);
            prop_assert!(texts.map(<[u8]>::len).sum::<usize>() <= section.len());
        }
    }
}
