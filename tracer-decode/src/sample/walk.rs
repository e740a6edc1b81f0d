//! The state of a walk up one stack.

use rustc_hash::FxHashMap;
use tracer_core::model::{
    event::FunctionId,
    function::{Function, Kind},
};

use super::snapshot::Snapshot;
use crate::{Emitter, arch::Registers, memory::Memory};

/// Gives each function one id.
pub struct Namer<'a> {
    pub known: &'a mut FxHashMap<Function, FunctionId>,
    pub out: &'a mut Emitter,
}

impl Namer<'_> {
    pub fn id(&mut self, function: Function) -> FunctionId {
        *self.known.entry(function).or_insert_with_key(|function| self.out.define(function.clone()))
    }

    pub fn plain(&mut self, kind: Kind, name: &str) -> FunctionId {
        self.id(Function::named(kind, name))
    }
}

/// What a step of the walk has to work with.
pub struct Walk<'a, 'b> {
    pub snapshot: &'a Snapshot<'a>,
    pub memory: &'a dyn Memory,
    pub namer: &'a mut Namer<'b>,
    /// Innermost first.
    pub frames: &'a mut Vec<FunctionId>,
    pub registers: Registers,
    /// Whether the frame was interrupted, and is not in a call.
    pub is_innermost: bool,
    /// Whether an address is in code that was made at run time.
    pub is_generated: &'a dyn Fn(u64) -> bool,
}
