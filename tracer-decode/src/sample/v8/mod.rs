//! V8's frames, which always have frame pointers, by the constants that Node keeps for debuggers.

mod functions;
mod heap;
mod inlining;

use std::rc::Rc;

use heap::{Heap, Layout};
use inlining::Optimised;
use tracer_core::model::{event::FunctionId, function::Kind};

use super::{cache::Cache, walk::Walk};
use crate::arch::Registers;

/// In bytes below a frame pointer. Any frame but a function's has its type for a context.
const CONTEXT: u64 = 8;
const FUNCTION: u64 = 16;

pub struct V8 {
    layout: Layout,
    functions: functions::Functions,
    /// By address, doubled, and with one added for an innermost frame. `None` for other code.
    places: Cache<Option<Rc<Optimised>>>,
    /// What each block of generated code starts with, once one has been found.
    stream_map: Option<u64>,
}

impl V8 {
    /// `constants` are the names and addresses of a binary's `v8dbg_` symbols.
    pub fn new(constants: &[(String, u64)], value_at: impl Fn(u64) -> Option<u32>) -> Option<Self> {
        let (functions, places) = Default::default();
        Some(Self {
            layout: Layout::read(constants, value_at)?,
            functions,
            places,
            stream_map: None,
        })
    }

    pub fn function_shared(&self) -> u32 {
        self.layout.function_shared as u32
    }

    /// Whether a builtin's time is that of the function that it runs.
    pub fn is_interpreter(builtin: &str) -> bool {
        builtin.ends_with("Handler")
            || ["Builtins_Interpreter", "Builtins_Baseline"]
                .iter()
                .any(|it| builtin.starts_with(it))
    }

    /// Whether the frame is a JavaScript function's.
    pub fn is_in_script(&self, walk: &Walk) -> bool {
        let heap = Heap { layout: &self.layout, memory: walk.memory };
        let shared = walk.registers.fp().and_then(|frame| self.shared(frame, walk));
        shared.is_some_and(|shared| heap.is(shared, self.layout.shared_type))
    }

    fn shared(&self, frame: u64, walk: &Walk) -> Option<u64> {
        walk.snapshot.shared_function(frame).or_else(|| {
            walk.snapshot.word(frame.wrapping_sub(CONTEXT)).filter(|context| context & 1 != 0)?;
            let function = walk.snapshot.word(frame.wrapping_sub(FUNCTION))?;
            let heap = Heap { layout: &self.layout, memory: walk.memory };
            // The kernel missed this frame, and a collection may have moved its function since.
            // It is a function's frame all the same, so it gets a 0, which has no name.
            let shared = || heap.field(function, self.layout.function_shared).ok();
            (function & 1 != 0)
                .then(|| heap.is_function(function).then(shared).flatten().unwrap_or(0))
        })
    }

    fn optimised(&mut self, pc: u64, is_innermost: bool, walk: &mut Walk) -> Option<Rc<Optimised>> {
        let heap = Heap { layout: &self.layout, memory: walk.memory };
        self.places.get(
            pc << 1 | u64::from(is_innermost),
            (walk.memory, walk.snapshot.time),
            || {
                let (chain, witnesses) =
                    inlining::at(pc, is_innermost, heap, &mut self.stream_map)?;
                let name = |shared: &u64| self.functions.name(*shared, heap, walk);
                let functions: Option<Vec<FunctionId>> = chain.iter().map(name).collect();
                Ok((
                    functions.filter(|it| !it.is_empty()).map(|it| Rc::new(Optimised(it))),
                    witnesses,
                ))
            },
        )?
    }

    /// Adds the functions of one frame, and returns its caller's.
    pub fn step(&mut self, walk: &mut Walk, is_builtin: bool) -> Option<Registers> {
        let (own, stack) = (walk.registers, walk.snapshot);
        let frame = own.fp().filter(|&frame| frame >= own.sp())?;
        // Until a new frame has its function, that is the caller's frame that is seen next.
        let is_built = frame - own.sp() >= FUNCTION;
        let heap = Heap { layout: &self.layout, memory: walk.memory };
        let shared = self.shared(frame, walk).filter(|_| is_built);
        let function = shared.and_then(|shared| self.functions.name(shared, heap, walk));
        let optimised = match (is_builtin, walk.is_innermost) {
            (false, is_innermost) => self.optimised(own.pc(), is_innermost, walk),
            // Most builtins have no frame, and so have their return address on top.
            (true, true) if function.is_some() => {
                let is_code = |address: &u64| (walk.is_generated)(*address);
                let called_from = stack.word(own.sp()).filter(is_code);
                called_from
                    .and_then(|pc| self.optimised(pc, false, walk))
                    .filter(|it| it.0.last() == function.as_ref())
            }
            (true, _) => None,
        };
        match (optimised, function) {
            (Some(optimised), _) if optimised.0.last() == function.as_ref() => {
                walk.frames.extend(&optimised.0)
            }
            // It is entering or leaving, and the frame is still, or again, its caller's.
            (Some(optimised), _) if walk.is_innermost => {
                walk.frames.extend(optimised.0.last().copied().into_iter().chain(function))
            }
            (_, Some(function)) => walk.frames.push(function),
            _ if shared.is_some() => walk.frames.push(walk.namer.plain(Kind::Js, "(unknown)")),
            _ => {
                let marker = stack.word(frame.wrapping_sub(CONTEXT)).filter(|_| is_built);
                let named =
                    self.layout.named_frames.iter().find(|(kind, _)| marker == Some(2 * kind));
                walk.frames.extend(named.map(|(_, name)| walk.namer.plain(Kind::Native, name)));
            }
        }
        stack.by_frame_pointer(&own)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use tracer_common::observe::Sample;
    use tracer_core::model::{event::ProcessId, function::Function};

    use super::*;
    use crate::{
        Emitter,
        memory::Memory,
        sample::{Namer, Snapshot},
    };

    struct Unmapped;

    impl Memory for Unmapped {
        fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
            Err(io::ErrorKind::InvalidInput.into())
        }
    }

    #[test]
    fn a_frame_whose_function_has_moved_is_kept_without_a_name() {
        let names = "class_JSFunction__shared__ type_JSFunction__ type_SharedFunctionInfo__ \
            class_SharedFunctionInfo__name_or_scope_info__ class_SharedFunctionInfo__script \
            type_Script__ class_Script__name__ class_Script__source__ type_ScopeInfo__ type_Code__ \
            scopeinfo_idx_first_vars DeoptimizationDataLiteralArrayIndex \
            DeoptimizationDataInliningPositionsIndex DeoptimizationDataSharedFunctionInfo";
        let constants: Vec<_> = names.split(' ').map(|name| (name.to_owned(), 0)).collect();
        let mut v8 = V8::new(&constants, |_| Some(8)).unwrap();
        // The function, the context, the caller's frame and the return address.
        let (head, stack): (Sample, [u64; 4]) =
            (bytemuck::Zeroable::zeroed(), [0x101, 0x201, 64, 7]);
        let payload = [bytemuck::bytes_of(&head), bytemuck::bytes_of(&stack)].concat();
        let (mut known, mut frames) = Default::default();
        let caller = v8.step(
            &mut Walk {
                snapshot: &Snapshot::parse(&payload, 0).unwrap(),
                memory: &Unmapped,
                namer: &mut Namer { known: &mut known, out: &mut Emitter::new(ProcessId(1), 0) },
                frames: &mut frames,
                registers: Registers::of(1, 0, Some(16)),
                is_innermost: false,
                is_generated: &|_| true,
            },
            true,
        );
        assert_eq!(frames, [known[&Function::named(Kind::Js, "(unknown)")]]);
        assert_eq!(caller.map(|it| it.pc()), Some(7));
    }
}
