//! Finds where a native function begins, and every instruction by which it can leave.
//!
//! A probe in the middle of an instruction would corrupt the target, so a function is probed only
//! if all of it decodes, from the start that its unwind table gives.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use crate::{
    binary::{Binary, Symbol},
    kernel::elf::Elf,
};

const MAX_BYTES: u64 = 1 << 20;
/// The function, its cold part, and the functions that it ends by jumping to.
const MAX_PIECES: usize = 64;
const MAX_STUB: u64 = 16;
/// A jump table's address is added to its entry within this many instructions of the jump.
const TABLE_REACH: usize = 4;

/// As offsets in the file.
pub struct Sites {
    pub entry: u64,
    pub is_entry_cheap: bool,
    /// Each with whether it is a jump to where there are no probes, and no `ret`.
    pub exits: Vec<(u64, bool)>,
}

fn target(instruction: &Instruction) -> Option<u64> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    jumps.then(|| instruction.near_branch_target())
}

fn decode(extent: &Range<u64>, elf: &Elf) -> Result<Vec<Instruction>> {
    let length = extent
        .end
        .checked_sub(extent.start)
        .filter(|&it| it <= MAX_BYTES)
        .context("it is too long")?;
    let decoder =
        Decoder::with_ip(64, elf.read(extent.start, length)?, extent.start, DecoderOptions::NONE);
    let code: Vec<Instruction> = decoder.into_iter().collect();
    // glibc jumps over the `lock` of an instruction when it has only one thread.
    let is_start = |address: u64| match code.binary_search_by_key(&address, Instruction::ip) {
        Ok(_) => true,
        Err(after) => code[after - 1].has_lock_prefix() && code[after - 1].ip() + 1 == address,
    };
    let mut inner = code.iter().filter_map(target).filter(|address| extent.contains(address));
    ensure!(
        !code.iter().any(Instruction::is_invalid) && inner.all(is_start),
        "its code cannot be told from data"
    );
    Ok(code)
}

/// If the address is a PLT's stub, which leads to another library: its jump.
fn stub_jump(address: u64, elf: &Elf) -> Option<u64> {
    let decoder =
        Decoder::with_ip(64, elf.read(address, MAX_STUB).ok()?, address, DecoderOptions::NONE);
    let first = decoder.into_iter().find(|it| it.code() != Code::Endbr64)?;
    (first.code() == Code::Jmp_rm64 && first.is_ip_rel_memory_operand()).then(|| first.ip())
}

/// Whether the last instruction, an indirect jump, is a `switch` and not a call in tail position.
fn is_table_jump(code: &[Instruction]) -> bool {
    let Some((jump, before)) = code.split_last() else { return false };
    let is_indexed = |it: &Instruction| it.memory_index_scale() == 8;
    let mut makers = before.iter().rev().take(TABLE_REACH).filter(|it| {
        jump.op0_kind() == OpKind::Register && it.op0_register() == jump.op0_register()
    });
    is_indexed(jump)
        || makers.next().is_some_and(|it| it.mnemonic() == Mnemonic::Add || is_indexed(it))
}

/// The kernel emulates a `push` or a jump in a microsecond, and steps anything else in ten. So the
/// entry's probe moves on to one of those, if nothing before it jumps or moves the stack pointer.
fn cheap_entry(code: &[Instruction]) -> Option<u64> {
    let is_plain = |it: &&Instruction| {
        it.flow_control() == FlowControl::Next
            && !it.is_stack_instruction()
            && it.op0_register() != Register::RSP
    };
    let first = code.iter().find(|it| !is_plain(it))?;
    let is_cheap = first.code() == Code::Push_r64 || target(first).is_some();
    let is_looped_to =
        code.iter().filter_map(target).any(|to| (code[0].ip()..=first.ip()).contains(&to));
    (is_cheap && !is_looped_to).then(|| first.ip())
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
        cheap = if next == 0 { cheap_entry(&code) } else { cheap };
        next += 1;
        for (place, instruction) in code.iter().enumerate() {
            let leaves_to =
                target(instruction).filter(|to| !pieces.iter().any(|it| it.contains(to)));
            match (instruction.flow_control(), leaves_to) {
                (FlowControl::Return, _) => exits.push((instruction.ip(), false)),
                (FlowControl::IndirectBranch, _) if !is_table_jump(&code[..=place]) => {
                    exits.push((instruction.ip(), true))
                }
                (flow, Some(to)) => match stub_jump(to, elf) {
                    Some(_) if flow == FlowControl::UnconditionalBranch => {
                        exits.push((instruction.ip(), true))
                    }
                    Some(jump) => exits.push((jump, true)),
                    None => {
                        ensure!(
                            pieces.len() < MAX_PIECES,
                            "it can end in too many other functions"
                        );
                        pieces.push(
                            binary
                                .frames
                                .extent(to)
                                .context("it ends in code that has no unwind table")?,
                        );
                    }
                },
                _ => {}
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
