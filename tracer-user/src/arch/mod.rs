//! What is particular to the processor.

/// The batch's address and its length in bytes, as the probe's note must describe them.
pub const BATCH_ARGUMENTS: &str = "8@%rdi 8@%rsi";
