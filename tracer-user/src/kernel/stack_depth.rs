//! Holds the built uprobe programs to the stack that they can safely have.
//!
//! From Linux 6.13 the verifier rounds each function's frame up to 16 bytes, and gives one of 64 or
//! more a stack for each CPU. Threads that preempt each other in a uprobe's program then share it.

use aya_obj::{Object, ProgramSection, generated::bpf_insn};

const LARGEST_SAFE_FRAME: i64 = 48;

const FRAME_POINTER: usize = 10;
const MOVE_REGISTER: u8 = 0xbf;
const ADD_CONSTANT: u8 = 0x07;
const CALL: u8 = 0x85;

/// The lowest place beneath the frame pointer that any of these functions uses or points at.
fn largest_frame(code: &[bpf_insn]) -> i64 {
    let (mut offsets, mut lowest) = ([None; 16], 0);
    for instruction in code {
        offsets[FRAME_POINTER] = Some(0);
        let (to, from) = (usize::from(instruction.dst_reg()), usize::from(instruction.src_reg()));
        let reached = |base: Option<i64>| base.map_or(0, |it| it + i64::from(instruction.off));
        // The low bits are the class: loads, stores, arithmetic or jumps.
        match (instruction.code, instruction.code & 7) {
            (MOVE_REGISTER, _) => offsets[to] = offsets[from],
            (ADD_CONSTANT, _) => {
                offsets[to] = offsets[to].map(|it| it + i64::from(instruction.imm))
            }
            (CALL, _) => offsets[..6].fill(None),
            (_, 1) => (lowest, offsets[to]) = (lowest.min(reached(offsets[from])), None),
            (_, 2 | 3) => lowest = lowest.min(reached(offsets[to])),
            (_, 0 | 4 | 7) => offsets[to] = None,
            _ => {}
        }
        lowest = lowest.min(offsets[to].unwrap_or(0));
    }
    -lowest
}

#[test]
fn no_function_of_a_uprobes_program_gets_a_shared_stack() -> anyhow::Result<()> {
    let mut object = Object::parse(super::OBJECT)?;
    let sections = object.functions.keys().map(|(section, _)| *section).collect();
    // This appends to each program the functions that it calls.
    object.relocate_calls(&sections)?;
    let frame_of = |name: &str| {
        largest_frame(&object.functions[&object.programs[name].function_key()].instructions)
    };
    let uprobes: Vec<(&str, i64)> = (object.programs.iter())
        .filter(|(_, program)| matches!(program.section, ProgramSection::UProbe { .. }))
        .map(|(name, _)| (name.as_str(), frame_of(name)))
        .collect();
    assert!(uprobes.len() >= 5, "{uprobes:?}");
    assert!(uprobes.iter().all(|&(_, frame)| frame <= LARGEST_SAFE_FRAME), "{uprobes:?}");
    // The kernel guards tracepoints against this. That one's large frame is a callee's.
    assert!(frame_of("sys_enter") > LARGEST_SAFE_FRAME);
    Ok(())
}
