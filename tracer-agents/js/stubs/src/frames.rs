//! The frames of the traced functions that are running.
//!
//! No bytecode runs when an exception leaves a frame, and compiled code catches it unseen. So a
//! frame is taken to be there only while V8's own chain of frames still leads to it.

use alloc::vec::Vec;

use crate::{
    arch::{Caller, Frame},
    v8::{self, Handle},
};

pub struct Running {
    pub frame: Frame,
    /// What the frame holds, which tells it from a later one at its address.
    pub function: v8::Function,
    pub id: u32,
    /// Tells it from the calls before and after it. It is odd, so that its low half is never 0.
    pub serial: u64,
    /// Whether it is among the recorded calls.
    pub is_recorded: bool,
    /// Whether it is a call that `--values` names, or beneath one.
    pub is_valued: bool,
    /// Of a call that has been resumed.
    pub generator: Option<Handle>,
}

/// What no frame holds.
const ENDED: v8::Function = v8::Function(0);

#[derive(Default)]
pub struct Frames(pub Vec<Running>);

impl Frames {
    #[inline(always)]
    pub fn innermost(&self) -> Frame {
        self.0.last().map_or(Frame::NONE, |running| running.frame)
    }

    #[inline(always)]
    pub fn is_valued(&self) -> bool {
        self.0.last().is_some_and(|running| running.is_valued)
    }

    /// How many are among the callers of a frame that is being entered, or that throws.
    #[inline(always)]
    pub fn callers_of(&self, entered: Frame) -> usize {
        let mut link = entered;
        for (at, running) in self.0.iter().enumerate().rev() {
            while link < running.frame {
                link = match link.caller() {
                    Caller::At(caller) => caller,
                    Caller::Nobody => return 0,
                    Caller::Unknown => return at + 1,
                };
            }
            if link == running.frame && link != entered && link.function() == running.function {
                return at + 1;
            }
        }
        0
    }

    pub fn before_collection(&mut self) {
        let ended = self.0.iter_mut().filter(|it| it.frame.function() != it.function);
        ended.for_each(|running| running.function = ENDED);
    }

    /// V8 has moved the functions, and told the frames.
    pub fn after_collection(&mut self) {
        let live = self.0.iter_mut().filter(|it| it.function != ENDED);
        live.for_each(|running| running.function = running.frame.function());
    }
}
