//! What is particular to the processor. Each has a file, with the same names in it.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// A frame's registers by DWARF's numbers, as far as they are known.
#[derive(Clone, Copy, Default)]
pub struct Registers(pub [Option<u64>; REGISTERS]);

impl Registers {
    /// With nothing else known.
    pub fn of(pc: u64, sp: u64, fp: Option<u64>) -> Self {
        let mut registers = Self::default();
        (registers.0[PC], registers.0[SP], registers.0[FP]) = (Some(pc), Some(sp), fp);
        registers
    }

    pub fn pc(&self) -> u64 {
        self.0[PC].unwrap_or(0)
    }

    pub fn sp(&self) -> u64 {
        self.0[SP].unwrap_or(0)
    }

    pub fn fp(&self) -> Option<u64> {
        self.0[FP]
    }
}
