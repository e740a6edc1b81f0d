//! Finds a frame's caller by `.eh_frame`, which code has whether or not it keeps frame pointers.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};
use tracer_decode::arch::{PC, PRESERVED, REGISTERS, Registers, SP};

use super::elf::Elf;

const MAX_OPERATIONS: u32 = 64;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub enum Caller {
    At(Registers),
    /// By a signal, so that its program counter is not a return address.
    Interrupted(Registers),
    /// The frame is its thread's first.
    None,
}

/// How to get from one instruction's frame to its caller's.
pub struct Rule {
    /// The function that the instruction is in.
    pub function: Range<u64>,
    frame: CfaRule<usize>,
    saved: Vec<(usize, RegisterRule<usize>)>,
    encoding: Encoding,
    pub is_signal: bool,
}

#[derive(Default)]
pub struct Frames {
    bases: BaseAddresses,
    table: Vec<u8>,
    index: Vec<u8>,
}

impl Frames {
    pub fn read(elf: &Elf) -> Self {
        let [table, index] =
            [".eh_frame", ".eh_frame_hdr"].map(|it| elf.section(it).unwrap_or_default());
        let bases = BaseAddresses::default().set_eh_frame(table.0).set_eh_frame_hdr(index.0);
        Self { bases, table: table.1.to_vec(), index: index.1.to_vec() }
    }

    fn section(&self) -> EhFrame<Bytes<'_>> {
        EhFrame::new(&self.table, LittleEndian)
    }

    fn entry(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        let index = EhFrameHdr::new(&self.index, LittleEndian).parse(&self.bases, 8).ok();
        let (section, bases) = (self.section(), &self.bases);
        match index.as_ref().and_then(|index| index.table()) {
            Some(index) => {
                index.fde_for_address(&section, bases, address, EhFrame::cie_from_offset)
            }
            None => section.fde_for_address(bases, address, EhFrame::cie_from_offset),
        }
        .ok()
    }

    /// The function, or the piece of one, that holds an address.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row = entry
            .unwind_info_for_address(&self.section(), &self.bases, &mut context, address)
            .ok()?;
        let saved = row.registers().map(|(register, rule)| (usize::from(register.0), rule.clone()));
        Some(Rule {
            function: entry.initial_address()..entry.end_address(),
            frame: row.cfa().clone(),
            saved: saved.filter(|(register, _)| *register < REGISTERS).collect(),
            encoding: entry.cie().encoding(),
            is_signal: entry.is_signal_trampoline(),
        })
    }

    /// `word` reads the stack. `None` if something that the rule needs is unknown.
    pub fn caller(
        &self,
        rule: &Rule,
        own: &Registers,
        word: &impl Fn(u64) -> Option<u64>,
    ) -> Option<Caller> {
        let register = |number: gimli::Register| *own.0.get(usize::from(number.0))?;
        let evaluate = |expression: &UnwindExpression<usize>, start: Option<u64>| {
            let mut evaluation = expression.get(&self.section()).ok()?.evaluation(rule.encoding);
            evaluation.set_max_iterations(MAX_OPERATIONS);
            start.into_iter().for_each(|value| evaluation.set_initial_value(value));
            let mut state = evaluation.evaluate();
            loop {
                state = match state.ok()? {
                    EvaluationResult::RequiresMemory { address, .. } => {
                        evaluation.resume_with_memory(Value::Generic(word(address)?))
                    }
                    EvaluationResult::RequiresRegister { register: number, .. } => {
                        evaluation.resume_with_register(Value::Generic(register(number)?))
                    }
                    EvaluationResult::Complete => match evaluation.as_result().first()?.location {
                        Location::Address { address } => return Some(address),
                        _ => return None,
                    },
                    _ => return None,
                }
            }
        };
        let frame = match &rule.frame {
            CfaRule::RegisterAndOffset { register: base, offset } => {
                register(*base)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = Registers::default();
        PRESERVED.into_iter().for_each(|number| caller.0[number] = own.0[number]);
        caller.0[SP] = Some(frame);
        let mut has_caller = false;
        for (number, place) in &rule.saved {
            has_caller |= *number == PC && *place != RegisterRule::Undefined;
            caller.0[*number] = match place {
                RegisterRule::SameValue => own.0[*number],
                RegisterRule::Offset(offset) => word(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => register(*other),
                RegisterRule::Expression(expression) => {
                    evaluate(expression, Some(frame)).and_then(word)
                }
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame)),
                _ => None,
            };
        }
        match (has_caller, caller.0[PC]) {
            (false, _) => Some(Caller::None),
            (true, None) => None,
            (true, Some(_)) if rule.is_signal => Some(Caller::Interrupted(caller)),
            (true, Some(_)) => Some(Caller::At(caller)),
        }
    }
}
