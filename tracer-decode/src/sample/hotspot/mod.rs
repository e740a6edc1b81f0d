//! HotSpot's frames: interpreted, compiled, inlined and stubs, by the tables that it keeps for debuggers.

mod code;
mod layout;
mod methods;
mod tables;

use std::{ops::Range, rc::Rc};

use anyhow::Result;
use code::Place;
use layout::Layout;
pub use tables::Tables;
use tracer_core::model::event::FunctionId;

use super::{cache::Cache, walk::Walk};
use crate::arch::{Registers, Shape};

/// Where an interpreted frame has these, in bytes below its frame pointer.
const CALLERS_STACK_POINTER: u64 = 8;
const METHOD: u64 = 24;

pub struct Jvm {
    layout: Layout,
    heaps: Vec<code::Heap>,
    interpreter: Range<u64>,
    methods: Cache<FunctionId>,
    /// By address, doubled, and with one added for an innermost frame.
    places: Cache<Rc<Place>>,
}

impl Jvm {
    /// `None` if it has not yet made its interpreter.
    pub fn new(tables: &Tables) -> Result<Option<Self>> {
        let (layout, memory) = (Layout::read(tables)?, &*tables.memory);
        let Some(interpreter) = layout.interpreter(memory)? else { return Ok(None) };
        let (heaps, (methods, places)) = (code::heaps(&layout, memory)?, Default::default());
        Ok(Some(Self { layout, heaps, interpreter, methods, places }))
    }

    pub fn contains(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&address))
    }

    fn place(&mut self, pc: u64, is_innermost: bool, walk: &mut Walk) -> Option<Rc<Place>> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&pc))?;
        let source = (walk.memory, walk.snapshot.time);
        self.places.get(pc << 1 | u64::from(is_innermost), source, || {
            let mut reader =
                code::Reader { layout: &self.layout, methods: &mut self.methods, walk };
            reader
                .place(heap, pc, is_innermost)
                .map(|(place, witnesses)| (Rc::new(place), witnesses))
        })
    }

    /// Adds the methods of one frame, and returns its caller's.
    pub fn step(&mut self, walk: &mut Walk) -> Option<Registers> {
        let (own, stack) = (walk.registers, walk.snapshot);
        if self.interpreter.contains(&own.pc()) {
            let frame = own.fp().filter(|frame| frame.wrapping_sub(METHOD) >= own.sp())?;
            let method = stack.word(frame.wrapping_sub(METHOD))?;
            let method = methods::name(method, &self.layout, &mut self.methods, walk)?;
            walk.frames.push(method);
            // An adapter may have moved the stack pointer of a compiled caller.
            let sp = stack.word(frame.wrapping_sub(CALLERS_STACK_POINTER))?;
            let caller = stack.by_frame_pointer(&own)?;
            return Some(Registers::of(caller.pc(), sp, caller.fp()));
        }
        let place = self.place(own.pc(), walk.is_innermost, walk)?;
        walk.frames.extend(&place.functions);
        let caller = |shape: Shape| match shape {
            Shape::Linked => stack.by_frame_pointer(&own),
            Shape::Unsaved(bytes) => stack.above(own.sp().wrapping_add(bytes), own.fp()),
            Shape::Saved(bytes) => {
                let slot = own.sp().wrapping_add(bytes);
                stack.above(slot, stack.word(slot.wrapping_sub(8)))
            }
        };
        if !walk.is_innermost {
            return caller(place.shape?);
        }
        // A stub says nothing of its frame. Only what leads to a call in Java code is accepted.
        let shapes = place.shape.into_iter().chain(Shape::GUESSES);
        shapes.filter_map(caller).find(|caller| {
            self.interpreter.contains(&caller.pc())
                || self.place(caller.pc(), false, walk).is_some_and(|place| place.is_call)
        })
    }
}
