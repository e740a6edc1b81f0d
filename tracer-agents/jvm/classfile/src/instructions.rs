//! Walks a method's instructions (§6.5), and writes them out again at new offsets.

use super::{
    Error, Result,
    bytes::{Reader, Writer},
};

pub mod op {
    pub const ACONST_NULL: u8 = 0x01;
    pub const SIPUSH: u8 = 0x11;
    pub const LDC_W: u8 = 0x13;
    pub const ILOAD: u8 = 0x15;
    pub const ALOAD: u8 = 0x19;
    pub const ISTORE: u8 = 0x36;
    pub const ASTORE: u8 = 0x3a;
    pub const ASTORE_0: u8 = 0x4b;
    pub const DUP: u8 = 0x59;
    pub const DUP2: u8 = 0x5c;
    pub const IINC: u8 = 0x84;
    pub const I2L: u8 = 0x85;
    pub const F2D: u8 = 0x8d;
    pub const TABLESWITCH: u8 = 0xaa;
    pub const LOOKUPSWITCH: u8 = 0xab;
    pub const INVOKEVIRTUAL: u8 = 0xb6;
    pub const INVOKESPECIAL: u8 = 0xb7;
    pub const INVOKESTATIC: u8 = 0xb8;
    pub const INVOKEINTERFACE: u8 = 0xb9;
    pub const NEW: u8 = 0xbb;
    pub const NEWARRAY: u8 = 0xbc;
    pub const ANEWARRAY: u8 = 0xbd;
    pub const ATHROW: u8 = 0xbf;
    pub const CHECKCAST: u8 = 0xc0;
    pub const INSTANCEOF: u8 = 0xc1;
    pub const WIDE: u8 = 0xc4;
    pub const MULTIANEWARRAY: u8 = 0xc5;
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub offset: usize,
    pub opcode: u8,
    /// Without a switch's padding.
    pub operands: &'a [u8],
}

pub fn with_operand(opcode: u8, operand: u16) -> Vec<u8> {
    let [high, low] = operand.to_be_bytes();
    vec![opcode, high, low]
}

pub fn on_local(opcode: u8, slot: u16) -> Vec<u8> {
    match u8::try_from(slot) {
        Ok(slot) => vec![opcode, slot],
        Err(_) => [vec![op::WIDE], with_operand(opcode, slot)].concat(),
    }
}

/// A switch's operands start at a multiple of four.
fn padding(opcode: u8, offset: usize) -> usize {
    if matches!(opcode, op::TABLESWITCH | op::LOOKUPSWITCH) { 3 - offset % 4 } else { 0 }
}

pub fn parse(code: &[u8]) -> Result<Vec<Instruction<'_>>> {
    let mut reader = Reader::new(code);
    let mut instructions = Vec::new();
    while reader.position() < code.len() {
        let offset = reader.position();
        let opcode = reader.u8()?;
        reader.take(padding(opcode, offset))?;
        let length = operand_length(opcode, Reader::at(code, reader.position()))?;
        instructions.push(Instruction { offset, opcode, operands: reader.take(length)? });
    }
    Ok(instructions)
}

fn operand_length(opcode: u8, mut ahead: Reader) -> Result<usize> {
    let count = |count: i64| usize::try_from(count).map_err(|_| Error::Malformed);
    Ok(match opcode {
        0x10 | 0x12 | 0x15..=0x19 | 0x36..=0x3a | 0xa9 | op::NEWARRAY => 1,
        0x11 | 0x13 | 0x14 | op::IINC | 0x99..=0xa8 | 0xb2..=0xb8 => 2,
        op::NEW | op::ANEWARRAY | 0xc0 | 0xc1 | 0xc6 | 0xc7 => 2,
        op::MULTIANEWARRAY => 3,
        0xb9 | 0xba | 0xc8 | 0xc9 => 4,
        op::WIDE if ahead.u8()? == op::IINC => 5,
        op::WIDE => 3,
        op::TABLESWITCH => {
            let (_default, low, high) = (ahead.i32()?, ahead.i32()?, ahead.i32()?);
            12 + 4 * count(i64::from(high) - i64::from(low) + 1)?
        }
        op::LOOKUPSWITCH => {
            let (_default, pairs) = (ahead.i32()?, ahead.i32()?);
            8 + 8 * count(pairs.into())?
        }
        0xca.. => return Err(Error::TooNew),
        _ => 0,
    })
}

impl Instruction<'_> {
    pub fn is_return(&self) -> bool {
        matches!(self.opcode, 0xac..=0xb1)
    }

    pub fn length_at(&self, offset: usize) -> usize {
        1 + padding(self.opcode, offset) + self.operands.len()
    }

    /// Appends the instruction, with `moved` giving the new place of each jump's target.
    pub fn write(&self, out: &mut Vec<u8>, moved: impl Fn(usize) -> Result<u16>) -> Result<()> {
        let here = out.len();
        let jump = |distance: i32| {
            let target = self.offset.checked_add_signed(distance as isize);
            Ok(i32::from(moved(target.ok_or(Error::Malformed)?)?) - here as i32)
        };
        out.push(self.opcode);
        out.resize(out.len() + padding(self.opcode, here), 0);
        let mut operands = Reader::new(self.operands);
        match self.opcode {
            0x99..=0xa8 | 0xc6 | 0xc7 => {
                let distance = jump(i32::from(operands.u16()? as i16))?;
                out.put_u16(i16::try_from(distance).map_err(|_| Error::MethodTooLarge)? as u16);
            }
            0xc8 | 0xc9 | op::TABLESWITCH | op::LOOKUPSWITCH => {
                for word in 0..self.operands.len() / 4 {
                    let is_jump = match self.opcode {
                        op::TABLESWITCH => word == 0 || word > 2,
                        _ => word == 0 || (word > 1 && word % 2 == 1),
                    };
                    let value = operands.i32()?;
                    out.put_u32(if is_jump { jump(value)? } else { value } as u32);
                }
            }
            _ => out.extend(self.operands),
        }
        Ok(())
    }
}
