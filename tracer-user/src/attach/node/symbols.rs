//! Finds what the stubs call in V8, and refuses a V8 that they do not fit.

use anyhow::{Context, Result, ensure};
use tracer_common::protocol::stubs::Symbol as Wanted;

use super::entry::{self, Entrance};
use crate::{
    binary::{
        demangle,
        elf::{Elf, Symbol},
    },
    messages::refusal,
};

const CONSTANT: &str = "v8dbg_";
/// What the stubs take for granted: whole pointers, and the frames that `stubs/src/x86_64.rs` reads.
const ASSUMED: [(&str, i32); 5] = [
    ("v8dbg_TaggedSize", 8),
    ("v8dbg_off_fp_function", -16),
    ("v8dbg_off_fp_args", 16),
    ("v8dbg_frametype_EntryFrame", 1),
    ("v8dbg_frametype_ConstructEntryFrame", 2),
];

pub struct V8 {
    /// In the order of `stubs::Symbol`.
    pub symbols: Vec<u64>,
    pub entrance: Entrance,
}

/// `base` is where the process has the file's start. A stripped file exports all that is needed.
pub fn find(elf: &Elf, base: u64) -> Result<V8> {
    let names = Wanted::NAMES.iter().chain(&entry::SYMBOLS).chain(ASSUMED.iter().map(|it| &it.0));
    let found = elf.symbols(|name| names.clone().any(|wanted| name == wanted.as_bytes()));
    let bias = elf.runtime_address(0, base);
    let v8 = for_stubs(elf, &found, bias)
        .and_then(|symbols| Ok(V8 { symbols, entrance: Entrance::find(&found, bias)? }));
    v8.map_err(|error| {
        refusal(
            format!("its build is not one that ajaxtrace knows: {error:#}"),
            "use Node 18 to 26, or launch it traced: ajaxtrace -- node …",
        )
    })
}

fn for_stubs(elf: &Elf, found: &[Symbol], bias: u64) -> Result<Vec<u64>> {
    let value = |name: &str| {
        let symbol = found.iter().find(|symbol| symbol.name == name);
        let address = symbol.with_context(|| format!("it has no {}", demangle(name)))?.address;
        match name.starts_with(CONSTANT) {
            true => elf.read_u32(address).map(u64::from),
            false => Ok(address.wrapping_add(bias)),
        }
    };
    for (name, assumed) in ASSUMED {
        let actual = value(name)? as i32;
        ensure!(actual == assumed, "its {name} is {actual}, and not {assumed}");
    }
    let mut values: Vec<_> = Wanted::NAMES.iter().map(|name| value(name)).collect();
    let has_newer = values[Wanted::Globalize as usize].is_ok();
    values[if has_newer { Wanted::GlobalizeSlot } else { Wanted::Globalize } as usize] = Ok(0);
    values.into_iter().collect()
}
