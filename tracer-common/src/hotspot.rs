//! What the programs on HotSpot's own method probes are told, and what they report.

use bytemuck::{Pod, Zeroable};

pub const MAX_RULES: u32 = 4096;
/// How many threads can be in flows at once.
pub const MAX_FLOWS: u32 = 16 * 1024;

/// The bits of a rule, which holds for the methods whose [`Name`] starts with its key.
pub mod rule {
    pub const TRACE: u8 = 1;
    pub const ROOT: u8 = 2;
}

pub mod action {
    pub const ENTRY: u32 = 0;
    pub const RETURN: u32 = 1;
    /// The thread is above its flow's root, whose return never came.
    pub const LEFT: u32 = 2;
}

/// Where a probe has one of its arguments.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Argument {
    /// The register's offset in `pt_regs`.
    pub register: u16,
    /// If not 0, the value is in memory, this far from where the register points.
    pub is_in_memory: u16,
    pub displacement: i32,
}

/// The address and length of the class's name, then of the method's, then of its signature.
pub type Arguments = [Argument; 6];

/// Each part is cut, or padded with NULs.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Name {
    pub target: [u8; 2],
    pub class: [u8; 90],
    pub method: [u8; 32],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Method {
    /// The values of the probe's [`Arguments`].
    pub texts: [u64; 6],
    /// With the name, this is the key by which a rule is looked up.
    pub name_bits: u32,
    pub name: Name,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Hit {
    pub action: u32,
    pub tid: u32,
    pub method: Method,
}
