//! What lies at an address of the code cache: which methods, and in what kind of frame.

use std::{io, ops::Range};

use tracer_core::model::{event::FunctionId, function::Kind};

use super::{
    layout::{Heaps, Layout},
    methods,
};
use crate::{
    arch::{self, Shape},
    memory::{Memory, check, malformed},
    sample::{
        cache::{Cache, Witnesses},
        walk::Walk,
    },
};

/// Each is more than any sound JVM has.
const MAX_HEAPS: u64 = 16;
const MAX_HOPS: usize = 4096;
const MAX_DESCRIPTOR_BYTES: u64 = 4 << 20;
const MAX_INLINED: usize = 100;
const MAX_PROLOGUE: u64 = 256;
const MAX_EPILOGUE: usize = 48;
/// In the map of a heap's segments. Any other value is how far to go back towards a block's start.
const FREE: u8 = 0xff;

pub struct Heap {
    pub range: Range<u64>,
    map: u64,
    shift: u32,
}

pub fn heaps(layout: &Layout, memory: &dyn Memory) -> io::Result<Vec<Heap>> {
    let addresses = match layout.heaps {
        Heaps::One(heap) => vec![heap.of(0, memory)?],
        Heaps::Many(array, length, data) => {
            let array = array.of(0, memory)?;
            let (length, data) =
                (length.of(array, memory)?.min(MAX_HEAPS), data.of(array, memory)?);
            (0..length)
                .map(|index| memory.word(data.wrapping_add(8 * index)))
                .collect::<io::Result<_>>()?
        }
    };
    let heap = |heap: u64| {
        let space = heap.wrapping_add(layout.heap_memory);
        Ok(Heap {
            range: layout.space_low.of(space, memory)?..layout.space_high.of(space, memory)?,
            map: layout.space_low.of(heap.wrapping_add(layout.heap_map), memory)?,
            shift: layout.heap_shift.of(heap, memory)? as u32 % 32,
        })
    };
    addresses.into_iter().map(heap).collect()
}

pub struct Place {
    /// Innermost first.
    pub functions: Vec<FunctionId>,
    pub shape: Option<Shape>,
    /// Whether a call can return here.
    pub is_call: bool,
}

pub struct Reader<'a, 'b, 'c> {
    pub layout: &'a Layout,
    pub methods: &'a mut Cache<FunctionId>,
    pub walk: &'a mut Walk<'b, 'c>,
}

impl Reader<'_, '_, '_> {
    fn blob(&self, heap: &Heap, pc: u64) -> io::Result<u64> {
        let mut segment = (pc - heap.range.start) >> heap.shift;
        for _ in 0..MAX_HOPS {
            match self.walk.memory.bytes(heap.map.wrapping_add(segment))? {
                [0] => {
                    return Ok((heap.range.start + (segment << heap.shift))
                        .wrapping_add(self.layout.block_size));
                }
                [FREE] => break,
                [back] => segment = segment.checked_sub(back.into()).ok_or_else(malformed)?,
            }
        }
        Err(malformed())
    }

    pub fn place(
        &mut self,
        heap: &Heap,
        pc: u64,
        is_innermost: bool,
    ) -> io::Result<(Place, Witnesses)> {
        let (layout, memory) = (self.layout, self.walk.memory);
        let blob = self.blob(heap, pc)?;
        let name = memory.text(layout.blob_name.of(blob, memory)?)?;
        let offset = pc.checked_sub(layout.code.of(blob, memory)?).ok_or_else(malformed)?;
        let whole = layout.blob_frame_words.of(blob, memory)?.cast_signed();
        let whole = (whole > 0).then(|| Shape::of_size(whole as u64));
        // For code that never has a complete frame this is -1.
        let is_complete = !is_innermost || offset >= layout.blob_frame_complete.of(blob, memory)?;
        let at = |offset: u64| blob.wrapping_add(offset);

        if !name.ends_with("nmethod") {
            // As a caller, a stub only leads from one method to another, or into the JVM.
            let stub = match is_innermost {
                true => Some(format!("({name})")),
                // A virtual thread that was resumed returns here, to fetch its next frame.
                false => name.contains("continuation").then(|| "(frames on the heap)".into()),
            };
            let stub = stub.map(|name| self.walk.namer.plain(Kind::Lib, &name));
            let shape = if is_innermost {
                whole.filter(|_| is_complete)
            } else {
                whole.or(Some(Shape::Linked))
            };
            let place = Place { functions: stub.into_iter().collect(), shape, is_call: true };
            return Ok((place, [at(layout.blob_name.offset), at(layout.blob_frame_words.offset)]));
        }
        let scope = self.scope(blob, offset)?;
        // A call of a stub is no safepoint, and may have no descriptor.
        let is_call = scope.is_some_and(|(_, is_exact)| is_exact)
            || arch::ends_with_call(memory.bytes(pc.wrapping_sub(arch::CALL_LENGTH as u64))?);
        let epilogue = || Shape::before_epilogue(&memory.bytes::<MAX_EPILOGUE>(pc).ok()?);
        let returning = is_innermost.then(epilogue).flatten();
        let shape = if is_complete { returning.or(whole) } else { Some(self.prologue(blob, pc)?) };
        let methods = match scope.filter(|_| {
            (is_call && !is_innermost) || (is_innermost && is_complete && returning.is_none())
        }) {
            Some((scope, _)) => self.inlined(blob, scope)?,
            None => vec![layout.compiled_method.of(blob, memory)?],
        };
        let name = |method| methods::name(method, layout, self.methods, self.walk);
        let functions =
            methods.into_iter().map(name).collect::<Option<_>>().ok_or_else(malformed)?;
        let witnesses = [at(layout.compiled_method.offset), at(layout.compile_id.offset)];
        Ok((Place { functions, shape, is_call }, witnesses))
    }

    /// Of the first descriptor at or after an offset, with whether it is exactly there.
    fn scope(&self, blob: u64, offset: u64) -> io::Result<Option<(u64, bool)>> {
        let (layout, memory) = (self.layout, self.walk.memory);
        let start = layout.descriptors.of(blob, memory)?;
        let length = layout.descriptors_end.of(blob, memory)?.wrapping_sub(start);
        check(length <= MAX_DESCRIPTOR_BYTES && layout.descriptor_size > 0)?;
        let table = memory.run(start, length as usize)?;
        Ok(table.chunks_exact(layout.descriptor_size as usize).find_map(|descriptor| {
            let number = |at: u64| {
                u64::try_from(i32::from_le_bytes(*descriptor.get(at as usize..)?.first_chunk()?))
                    .ok()
            };
            let (pc, scope) = (number(layout.descriptor_pc)?, number(layout.descriptor_scope)?);
            (pc >= offset && scope != 0).then_some((scope, pc == offset))
        }))
    }

    /// A scope is its caller's scope, then its method's place in the metadata, counted from 1.
    fn inlined(&self, blob: u64, mut scope: u64) -> io::Result<Vec<u64>> {
        let (layout, memory) = (self.layout, self.walk.memory);
        let (scopes, metadata) =
            (layout.scopes.of(blob, memory)?, layout.metadata.of(blob, memory)?);
        let mut methods = Vec::new();
        while scope != 0 {
            check(methods.len() < MAX_INLINED)?;
            let mut bytes = memory.bytes::<10>(scopes.wrapping_add(scope))?.into_iter();
            scope = compressed(&mut bytes, layout.excludes_zero);
            let index = compressed(&mut bytes, layout.excludes_zero);
            methods.push(memory.word(metadata.wrapping_add(8 * index).wrapping_sub(8))?);
        }
        Ok(methods)
    }

    fn prologue(&self, blob: u64, pc: u64) -> io::Result<Shape> {
        let entry = self.layout.verified_entry.of(blob, self.walk.memory)?;
        let length = pc.saturating_sub(entry).min(MAX_PROLOGUE) as usize;
        Ok(Shape::after_prologue(&self.walk.memory.run(entry, length)?))
    }
}

/// HotSpot's UNSIGNED5: a byte below 192 is the last, and each is worth 64 times the one before.
fn compressed(bytes: &mut impl Iterator<Item = u8>, excludes_zero: bool) -> u64 {
    let mut sum = 0;
    for (place, byte) in bytes.take(5).enumerate() {
        sum += u64::from(byte.saturating_sub(excludes_zero.into())) << (6 * place);
        if byte < 192 {
            break;
        }
    }
    sum
}
