//! Which functions an instruction of optimised code belongs to.
//!
//! Node has V8 keep a source position for every instruction, and a position names its inlining.

use std::io;

use tracer_core::model::event::FunctionId;

use super::heap::{Heap, address};
use crate::{
    memory::{check, malformed},
    sample::cache::Witnesses,
};

const PAGE: u64 = 4096;
const MAX_CODE_PAGES: u64 = 256;
const MAX_INLINED: usize = 100;
/// An inlining is the position of its call, then its function's place among the literals.
const INLINING_SIZE: usize = 16;
/// What lies between the start of a block of code and its first instruction is less than this.
const MAX_HEADER: u64 = 256;
const STREAM_CODE: u64 = 8;
/// A `SharedFunctionInfoWrapper` has it here.
const WRAPPED: u64 = 8;

/// Innermost first.
pub struct Optimised(pub Vec<FunctionId>);

/// Searches backwards for the header of the `InstructionStream` that holds an instruction.
fn stream_of(pc: u64, heap: Heap, known_map: &mut Option<u64>) -> io::Result<u64> {
    let is_map = |word: u64| match *known_map {
        Some(map) => word == map,
        None => {
            let may_point = word & 7 == 1 && (1 << 32..1 << 47).contains(&word);
            may_point
                && heap.type_in_map(word).is_ok_and(|kind| kind == heap.layout.stream_type)
                && heap
                    .field(word, 0)
                    .is_ok_and(|meta| heap.field(meta, 0).is_ok_and(|it| it == meta))
        }
    };
    for page in (0..MAX_CODE_PAGES).map(|back| (pc & !(PAGE - 1)).wrapping_sub(back * PAGE)) {
        let bytes = heap.memory.run(page, pc.wrapping_sub(page).min(PAGE) as usize)?;
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        if let Some((place, map)) = words.enumerate().rfind(|&(_, word)| is_map(word)) {
            *known_map = Some(map);
            return Ok(page + 8 * place as u64 + 1);
        }
    }
    Err(malformed())
}

/// The `SharedFunctionInfo`s at an instruction, innermost first. None if the code is not optimised.
pub fn at(
    pc: u64,
    is_innermost: bool,
    heap: Heap,
    known_map: &mut Option<u64>,
) -> io::Result<(Vec<u64>, Witnesses)> {
    let layout = heap.layout;
    let stream = stream_of(pc, heap, known_map)?;
    let code = heap.field(stream, STREAM_CODE)?;
    let witnesses = [address(stream, 0), address(stream, STREAM_CODE)];
    check(heap.is(code, layout.code_type))?;
    // The positions follow the data.
    let data_at = if layout.version < 12 { 16 } else { 8 };
    let data = heap.field(code, data_at)?;
    let Ok(outermost) = heap.element(data, layout.data_shared) else {
        return Ok((Vec::new(), witnesses));
    };
    if !layout.data_types.iter().any(|&kind| heap.is(data, kind)) {
        return Ok((Vec::new(), witnesses));
    }
    let outermost = if heap.is(outermost, layout.shared_type) {
        outermost
    } else {
        heap.field(outermost, WRAPPED)?
    };

    let mut fields = (1..8).filter_map(|place| heap.field(code, 8 * place).ok());
    let entry = fields
        .find(|word| word & 1 == 0 && word.wrapping_sub(stream) < MAX_HEADER)
        .ok_or_else(malformed)?;
    // A return address is that of the instruction after the call.
    let offset = pc.saturating_sub(entry).saturating_sub((!is_innermost).into());
    let mut position =
        position_at(offset, &heap.bytes(heap.field(code, data_at + 8)?)?, layout.version);

    let mut chain = Vec::new();
    if inlining_of(position).is_some() {
        let inlinings = heap.bytes(heap.element(data, layout.data_inlinings)?)?;
        let literals = heap.element(data, layout.data_literals)?;
        while let Some(index) = inlining_of(position) {
            check(chain.len() < MAX_INLINED)?;
            let inlining =
                inlinings.as_chunks::<INLINING_SIZE>().0.get(index).ok_or_else(malformed)?;
            let [call, function]: [u64; 2] = bytemuck::pod_read_unaligned(inlining);
            // A function that is inlined into itself has -1.
            chain.push(match u64::try_from(function as i32) {
                Ok(place) => heap.element(literals, place)? & !2,
                Err(_) => outermost,
            });
            position = call;
        }
    }
    chain.push(outermost);
    Ok((chain, witnesses))
}

fn inlining_of(position: u64) -> Option<usize> {
    usize::from((position >> 31) as u16).checked_sub(1)
}

/// The table has pairs of varints: steps of the offset, with flags, and zigzag steps of the position.
fn position_at(wanted: u64, table: &[u8], version: u64) -> u64 {
    let mut numbers = table.split_inclusive(|byte| byte & 0x80 == 0).map(|bytes| {
        bytes.iter().rev().fold(0u64, |value, byte| value << 7 | u64::from(byte & 0x7f))
    });
    let flags = if version < 14 { 1 } else { 2 };
    // The offset starts at -1, which stands for the function's entry.
    let (mut after, mut position) = (0u64, 0u64);
    while let Some((step, change)) = numbers.next().zip(numbers.next()) {
        after = after.saturating_add(step >> flags);
        if after > wanted.saturating_add(1) {
            break;
        }
        position = position.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
    }
    position
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_instruction_has_the_last_position_that_starts_at_or_before_it() {
        // Position 100 at the entry, and 60 from offset 9 on.
        for (version, table) in [(12, [0, 200, 1, 20, 79]), (14, [0, 200, 1, 40, 79])] {
            assert_eq!(
                [0, 8, 9, 99].map(|at| position_at(at, &table, version)),
                [100, 100, 60, 60]
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_follows_the_wanted_offset_changes_nothing(rest: Vec<u8>, wanted in 0..50u64) {
            prop_assert_eq!(position_at(wanted, &[&[0, 6, 120, 2], &rest[..]].concat(), 12), 3);
        }
    }
}
