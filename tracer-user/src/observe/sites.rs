//! Finds where a native function begins, and every instruction by which it can leave.
//!
//! A probe in the middle of an instruction would corrupt the target, so a function is probed only
//! if all of it decodes, from the start that its unwind table gives.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::{
    arch::code::{Branch, Code},
    binary::{Binary, Symbol, elf::Elf},
};

const MAX_BYTES: u64 = 1 << 20;
/// The function, its cold part, and the functions that it ends by jumping to.
const MAX_PIECES: usize = 64;
const MAX_STUB: u64 = 16;
/// As offsets in the file.
pub struct Sites {
    pub entry: u64,
    pub is_entry_cheap: bool,
    /// Each with whether it is a jump to where there are no probes, and no `ret`.
    pub exits: Vec<(u64, bool)>,
}

fn decode(extent: &Range<u64>, elf: &Elf) -> Result<Code> {
    let length = extent.end.checked_sub(extent.start).filter(|&it| it <= MAX_BYTES);
    let code =
        Code::decode(elf.read(extent.start, length.context("it is too long")?)?, extent.start);
    ensure!(code.is_sound(extent), "its code cannot be told from data");
    Ok(code)
}

pub fn of(name: &str, symbol: &Symbol, binary: &Binary, elf: &Elf) -> Result<Sites> {
    ensure!(
        !symbol.is_indirect,
        "it only chooses among others for this processor; name those, by their debug symbols"
    );
    ensure!(!name.ends_with("clock_gettime"), "the probes of ajaxtrace call it themselves");
    let own = binary.frames.extent(symbol.address).filter(|extent| extent.start == symbol.address);
    let mut pieces = vec![own.context("no unwind table says where it ends")?];
    let (mut cheap, mut exits, mut next) = (None, Vec::new(), 0);
    while let Some(piece) = pieces.get(next).cloned() {
        let code = decode(&piece, elf)?;
        cheap = if next == 0 { code.cheap_entry() } else { cheap };
        next += 1;
        for (address, branch) in code.branches() {
            let Branch::Jump { to, is_conditional } = branch else {
                exits.push((address, branch == Branch::TailCall));
                continue;
            };
            if pieces.iter().any(|piece| piece.contains(&to)) {
                continue;
            }
            match elf.read(to, MAX_STUB).ok().and_then(|it| Code::decode(it, to).plt_jump()) {
                Some(jump) => exits.push((if is_conditional { jump } else { address }, true)),
                None => {
                    ensure!(pieces.len() < MAX_PIECES, "it can end in too many other functions");
                    let piece = binary.frames.extent(to);
                    pieces.push(piece.context("it ends in code that has no unwind table")?);
                }
            }
        }
    }
    Ok(Sites {
        entry: elf.file_offset(cheap.unwrap_or(symbol.address))?,
        is_entry_cheap: cheap.is_some(),
        exits: exits
            .into_iter()
            .map(|(address, is_jump)| Ok((elf.file_offset(address)?, is_jump)))
            .collect::<Result<_>>()?,
    })
}
