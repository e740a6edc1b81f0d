//! Where this HotSpot has the fields that a walk needs. They have moved between JDK 8 and 25.

use std::{io, ops::Range};

use anyhow::{Context, Result};

use super::tables::{Described, Tables};
use crate::memory::Memory;

/// A number or a pointer in a structure. That of a static field is at offset 0 from nothing.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u64,
    width: Width,
}

#[derive(Clone, Copy)]
enum Width {
    Unsigned16,
    Signed16,
    Signed32,
    Word,
}

impl Field {
    pub fn of(self, structure: u64, memory: &dyn Memory) -> io::Result<u64> {
        let at = structure.wrapping_add(self.offset);
        Ok(match self.width {
            Width::Unsigned16 => u16::from_le_bytes(memory.bytes(at)?).into(),
            Width::Signed16 => i64::from(i16::from_le_bytes(memory.bytes(at)?)).cast_unsigned(),
            Width::Signed32 => i64::from(i32::from_le_bytes(memory.bytes(at)?)).cast_unsigned(),
            Width::Word => memory.word(at)?,
        })
    }

    fn is_pointer(self) -> bool {
        matches!(self.width, Width::Word)
    }
}

/// An address that a code blob has as the sum of some fields, and of its own unless one is a pointer.
pub struct Sum(Vec<Field>);

impl Sum {
    pub fn of(&self, blob: u64, memory: &dyn Memory) -> io::Result<u64> {
        let start = if self.0.iter().any(|field| field.is_pointer()) { 0 } else { blob };
        self.0.iter().try_fold(start, |sum, field| Ok(sum.wrapping_add(field.of(blob, memory)?)))
    }
}

pub enum Heaps {
    One(Field),
    /// A `GrowableArray`, with its length and its data.
    Many(Field, Field, Field),
}

pub struct Layout {
    interpreter: Field,
    queue_buffer: Field,
    queue_length: Field,

    pub heaps: Heaps,
    pub heap_memory: u64,
    pub heap_map: u64,
    pub heap_shift: Field,
    pub space_low: Field,
    pub space_high: Field,
    pub block_size: u64,

    pub blob_name: Field,
    pub blob_frame_words: Field,
    pub blob_frame_complete: Field,
    pub code: Sum,
    pub verified_entry: Sum,
    pub metadata: Sum,
    pub scopes: Sum,
    pub descriptors: Sum,
    pub descriptors_end: Sum,
    pub compiled_method: Field,
    pub compile_id: Field,
    pub descriptor_size: u64,
    pub descriptor_pc: u64,
    pub descriptor_scope: u64,
    /// From JDK 20 on, compressed numbers have no zero bytes.
    pub excludes_zero: bool,

    pub method_constant: Field,
    pub constant_pool: Field,
    pub constant_name: Field,
    pub constant_signature: Field,
    pub pool_size: u64,
    pub pool_class: Field,
    pub class_name: Field,
    pub symbol_length: Field,
    pub symbol_body: u64,
}

impl Layout {
    pub fn read(tables: &Tables) -> Result<Self> {
        let Described { fields, sizes } = tables.described()?;
        let unknown =
            |name: &str| format!("it is not a HotSpot that ajaxtrace knows: it has no {name}");
        let exact = |name: &str| {
            let (offset, kind) = fields.get(name)?;
            let width = match kind.as_str() {
                "u2" | "unsigned short" | "uint16_t" => Width::Unsigned16,
                "int16_t" => Width::Signed16,
                "int" | "uint" | "uint32_t" => Width::Signed32,
                _ => Width::Word,
            };
            Some(Field { offset: *offset, width })
        };
        // Each takes alternatives, of which the first that this JVM has is used.
        let field = |names: &str| names.split('|').find_map(exact).with_context(|| unknown(names));
        let sum = |sums: &str| {
            let terms = |terms: &str| terms.split('+').map(exact).collect::<Option<_>>();
            sums.split('|').find_map(terms).map(Sum).with_context(|| unknown(sums))
        };
        let size = |name: &str| sizes.get(name).copied().with_context(|| unknown(name));
        let version = tables.version()?;
        let major: u32 =
            version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or("").parse()?;
        let heaps = match exact("CodeCache._heap") {
            Some(heap) => Heaps::One(heap),
            None => Heaps::Many(
                field("CodeCache._heaps")?,
                field("GrowableArrayBase._len|GenericGrowableArray._len")?,
                field("GrowableArray<int>._data")?,
            ),
        };
        Ok(Self {
            interpreter: field("AbstractInterpreter._code")?,
            queue_buffer: field("StubQueue._stub_buffer")?,
            queue_length: field("StubQueue._buffer_limit")?,
            // JDK 8 gives the version of its HotSpot, which is 25.
            excludes_zero: major >= 20 && matches!(heaps, Heaps::Many(..)),
            heaps,
            heap_memory: field("CodeHeap._memory")?.offset,
            heap_map: field("CodeHeap._segmap")?.offset,
            heap_shift: field("CodeHeap._log2_segment_size")?,
            space_low: field("VirtualSpace._low_boundary")?,
            space_high: field("VirtualSpace._high_boundary")?,
            block_size: size("HeapBlock")?,
            blob_name: field("CodeBlob._name")?,
            blob_frame_words: field("CodeBlob._frame_size")?,
            blob_frame_complete: field("CodeBlob._frame_complete_offset")?,
            code: sum("CodeBlob._code_begin|CodeBlob._code_offset")?,
            verified_entry: sum(
                "nmethod._verified_entry_point|CodeBlob._code_offset+nmethod._verified_entry_offset",
            )?,
            metadata: match exact("nmethod._immutable_data") {
                Some(_) => sum(
                    "CodeBlob._mutable_data+CodeBlob._relocation_size|CodeBlob._data_offset+nmethod._metadata_offset",
                )?,
                None => sum("nmethod._metadata_offset")?,
            },
            scopes: sum(
                "CompiledMethod._scopes_data_begin|nmethod._immutable_data+nmethod._scopes_data_offset|nmethod._scopes_data_offset",
            )?,
            descriptors: sum(
                "nmethod._immutable_data+nmethod._scopes_pcs_offset|nmethod._scopes_pcs_offset",
            )?,
            descriptors_end: sum(
                "nmethod._immutable_data+nmethod._scopes_data_offset|nmethod._dependencies_offset",
            )?,
            compiled_method: field("nmethod._method|CompiledMethod._method")?,
            compile_id: field("nmethod._compile_id")?,
            descriptor_size: size("PcDesc")?,
            descriptor_pc: field("PcDesc._pc_offset")?.offset,
            descriptor_scope: field("PcDesc._scope_decode_offset")?.offset,
            method_constant: field("Method._constMethod")?,
            constant_pool: field("ConstMethod._constants")?,
            constant_name: field("ConstMethod._name_index")?,
            constant_signature: field("ConstMethod._signature_index")?,
            pool_size: size("ConstantPool")?,
            pool_class: field("ConstantPool._pool_holder")?,
            class_name: field("Klass._name")?,
            symbol_length: field("Symbol._length")?,
            symbol_body: field("Symbol._body")?.offset,
        })
    }

    /// `None` until it has been made.
    pub fn interpreter(&self, memory: &dyn Memory) -> io::Result<Option<Range<u64>>> {
        let queue = self.interpreter.of(0, memory)?;
        if queue == 0 {
            return Ok(None);
        }
        let start = self.queue_buffer.of(queue, memory)?;
        Ok(Some(start..start.saturating_add(self.queue_length.of(queue, memory)?)))
    }
}
