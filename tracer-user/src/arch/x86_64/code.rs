//! Finds the instructions on which to put uprobes.
//!
//! The kernel emulates a probed `push` or jump in a microsecond, and single-steps any other
//! instruction in ten. The first kind are called cheap here.

use std::ops::Range;

use iced_x86::{
    Code::{Endbr64, Jmp_rm64, Push_r64},
    Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

/// A jump table's address is added to its entry within this many instructions of the jump.
const TABLE_REACH: usize = 4;

/// An instruction by which a function may be left.
#[derive(PartialEq)]
pub enum Branch {
    Return,
    /// Through a pointer.
    TailCall,
    Jump {
        to: u64,
        is_conditional: bool,
    },
}

pub struct Code(Vec<Instruction>);

fn target(instruction: &Instruction) -> Option<u64> {
    let jumps = matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    );
    jumps.then(|| instruction.near_branch_target())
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

impl Code {
    pub fn decode(bytes: &[u8], address: u64) -> Self {
        Self(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().collect())
    }

    /// Whether all of it is instructions, and every jump within it leads to the start of one.
    pub fn is_sound(&self, extent: &Range<u64>) -> bool {
        let code = &self.0;
        // glibc jumps over the `lock` of an instruction when it has only one thread.
        let is_start = |address: u64| match code.binary_search_by_key(&address, Instruction::ip) {
            Ok(_) => true,
            Err(after) => code[after - 1].has_lock_prefix() && code[after - 1].ip() + 1 == address,
        };
        let mut inner = code.iter().filter_map(target).filter(|address| extent.contains(address));
        !code.iter().any(Instruction::is_invalid) && inner.all(is_start)
    }

    /// Each with its address.
    pub fn branches(&self) -> impl Iterator<Item = (u64, Branch)> {
        self.0.iter().enumerate().filter_map(|(place, it)| {
            let is_conditional = it.flow_control() == FlowControl::ConditionalBranch;
            let branch = match it.flow_control() {
                FlowControl::Return => Branch::Return,
                FlowControl::IndirectBranch if !is_table_jump(&self.0[..=place]) => {
                    Branch::TailCall
                }
                _ => Branch::Jump { to: target(it)?, is_conditional },
            };
            Some((it.ip(), branch))
        })
    }

    /// If this is a PLT's stub, which leads to another library: its jump.
    pub fn plt_jump(&self) -> Option<u64> {
        let first = self.0.iter().find(|it| it.code() != Endbr64)?;
        (first.code() == Jmp_rm64 && first.is_ip_rel_memory_operand()).then(|| first.ip())
    }

    /// A cheap instruction that can stand for the entry: it runs once a call, and nothing before it
    /// jumps or moves the stack pointer.
    pub fn cheap_entry(&self) -> Option<u64> {
        let is_plain = |it: &&Instruction| {
            it.flow_control() == FlowControl::Next
                && !it.is_stack_instruction()
                && it.op0_register() != Register::RSP
        };
        let first = self.0.iter().find(|it| !is_plain(it))?;
        let is_cheap = first.code() == Push_r64 || target(first).is_some();
        let is_looped_to =
            self.0.iter().filter_map(target).any(|to| (self.0[0].ip()..=first.ip()).contains(&to));
        (is_cheap && !is_looped_to).then(|| first.ip())
    }
}
