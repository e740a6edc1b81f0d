//! Reads V8's objects, for 64 bits without pointer compression.

use std::io;

use crate::memory::{Memory, check, malformed};

// These are the same from Node 20 to 26.
const MAP_TYPE: u64 = 12;
const ARRAY_LENGTH: u64 = 8;
const ARRAY_DATA: u64 = 16;
const STRING_LENGTH: u64 = 12;
const STRING_FIRST: u64 = 16;
const STRING_SECOND: u64 = 24;
const FIRST_NONSTRING: u64 = 128;
const ONE_BYTE: u64 = 8;
const UNCACHED: u64 = 16;
const FUNCTION_TYPES: u64 = 17;

const MAX_ARRAY: u64 = 16 << 20;
const MAX_PIECES: usize = 10_000;
/// A string is young for two collections, and grows old in the second.
const MAX_READS: usize = 3;

pub struct Layout {
    pub version: u64,
    pub function_shared: u64,
    function_type: u64,
    pub shared_type: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    pub script_type: u64,
    pub script_name: u64,
    pub script_source: u64,
    pub scope_type: u64,
    pub scope_fixed_slots: u64,
    pub stream_type: u64,
    pub code_type: u64,
    /// Of an optimised function's deoptimisation data, and the places in that.
    pub data_types: Vec<u64>,
    pub data_literals: u64,
    pub data_inlinings: u64,
    pub data_shared: u64,
    /// The types of frames that are shown though they have no function.
    pub named_frames: Vec<(u64, &'static str)>,
}

impl Layout {
    pub fn read(
        constants: &[(String, u64)],
        value_at: impl Fn(u64) -> Option<u32>,
    ) -> Option<Self> {
        // The first of some alternatives. A field's name ends with its type, which changes.
        let constant = |prefixes: &str| {
            let (_, address) = prefixes.split('|').find_map(|prefix| {
                constants
                    .iter()
                    .find(|(name, _)| name.trim_start_matches("v8dbg_").starts_with(prefix))
            })?;
            value_at(*address).map(u64::from)
        };
        (constant("TaggedSizeLog2").unwrap_or(3) == 3).then_some(())?;
        let frames = [
            ("frametype_IrregexpFrame", "(regular expression)"),
            ("frametype_WasmFrame", "(WebAssembly)"),
        ];
        let arrays =
            ["type_FixedArray__", "type_TrustedFixedArray__", "type_ProtectedFixedArray__"];
        let protected = constant("type_ProtectedFixedArray__");
        Some(Self {
            version: constant("_ZN2v88internal7Version6major_E")
                .unwrap_or(if protected.is_some() { 12 } else { 11 }),
            function_shared: constant("class_JSFunction__shared__")?,
            function_type: constant("type_JSFunction__")?,
            shared_type: constant("type_SharedFunctionInfo__")?,
            shared_name: constant("class_SharedFunctionInfo__name_or_scope_info__")?,
            shared_script: constant("class_SharedFunctionInfo__script")?,
            script_type: constant("type_Script__")?,
            script_name: constant("class_Script__name__")?,
            script_source: constant("class_Script__source__")?,
            scope_type: constant("type_ScopeInfo__")?,
            scope_fixed_slots: constant("scopeinfo_idx_first_vars")?,
            stream_type: constant("type_InstructionStream__").unwrap_or(0),
            code_type: constant("type_Code__")?,
            data_types: arrays.into_iter().filter_map(constant).collect(),
            data_literals: constant("DeoptimizationDataLiteralArrayIndex")?,
            data_inlinings: constant("DeoptimizationDataInliningPositionsIndex")?,
            data_shared: constant(
                "DeoptimizationDataSharedFunctionInfo|DeoptimizationDataWrappedShared",
            )?,
            named_frames: frames
                .into_iter()
                .filter_map(|(kind, name)| Some((constant(kind)?, name)))
                .collect(),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
}

/// A pointer is to an object's second byte, and has the next bit set too if it is weak.
pub fn address(object: u64, offset: u64) -> u64 {
    (object & !3).wrapping_add(offset)
}

impl Heap<'_> {
    pub fn field(self, object: u64, offset: u64) -> io::Result<u64> {
        check(object & 1 != 0)?;
        self.memory.word(address(object, offset))
    }

    pub fn small_integer(self, object: u64, offset: u64) -> io::Result<u64> {
        Ok(self.field(object, offset)? >> 32)
    }

    /// While a collection moves an object, the old copy has the new one's address for a map.
    pub fn newest(self, object: u64) -> u64 {
        self.field(object, 0).ok().filter(|map| map & 1 == 0).map_or(object, |moved| moved + 1)
    }

    pub fn type_in_map(self, map: u64) -> io::Result<u64> {
        Ok(self.field(map, MAP_TYPE)? & 0xffff)
    }

    fn type_of(self, object: u64) -> io::Result<u64> {
        self.type_in_map(self.field(object, 0)?)
    }

    pub fn is(self, object: u64, wanted: u64) -> bool {
        self.type_of(object).is_ok_and(|found| found == wanted)
    }

    pub fn is_function(self, object: u64) -> bool {
        self.type_of(object)
            .is_ok_and(|it| it.wrapping_sub(self.layout.function_type) < FUNCTION_TYPES)
    }

    pub fn element(self, array: u64, index: u64) -> io::Result<u64> {
        check(index < self.small_integer(array, ARRAY_LENGTH)?)?;
        self.field(array, ARRAY_DATA + 8 * index)
    }

    pub fn bytes(self, array: u64) -> io::Result<Vec<u8>> {
        let length = self.small_integer(array, ARRAY_LENGTH)?;
        check(length <= MAX_ARRAY)?;
        self.memory.run(address(array, ARRAY_DATA), length as usize)
    }

    /// The first UTF-16 units of the string in a field, up to `limit`.
    pub fn units(self, object: u64, offset: u64, limit: u64) -> io::Result<Vec<u16>> {
        for _ in 0..MAX_READS {
            let string = self.field(object, offset)?;
            let units = self.units_of(string, limit);
            // If it has moved meanwhile, then what was read may be another object's.
            if self.field(object, offset)? == string {
                return units;
            }
        }
        Err(malformed())
    }

    fn units_of(self, string: u64, limit: u64) -> io::Result<Vec<u16>> {
        let mut units = Vec::new();
        // Each piece with where to start in it, and how much of it to take at most.
        let mut pieces = vec![(string, 0, limit)];
        for _ in 0..MAX_PIECES {
            let Some((piece, from, most)) = pieces.pop() else { return Ok(units) };
            let piece = self.newest(piece);
            let kind = self.type_of(piece)?;
            check(kind < FIRST_NONSTRING)?;
            let length = (self.field(piece, STRING_LENGTH)? & 0xffff_ffff).saturating_sub(from);
            let length = length.min(most).min(limit - units.len() as u64);
            let first = || self.field(piece, STRING_FIRST);
            // Sequential, joined, external, sliced, and thin.
            let data = match kind & 7 {
                _ if length == 0 => continue,
                0 => address(piece, STRING_FIRST),
                1 if from == 0 => {
                    pieces.extend([
                        (self.field(piece, STRING_SECOND)?, 0, most),
                        (first()?, 0, most),
                    ]);
                    continue;
                }
                2 if kind & UNCACHED == 0 => self.field(piece, STRING_SECOND)?,
                3 | 5 => {
                    let skipped =
                        if kind & 7 == 3 { self.small_integer(piece, STRING_SECOND)? } else { 0 };
                    pieces.push((first()?, from + skipped, length));
                    continue;
                }
                _ => break,
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            let bytes =
                self.memory.run(data.wrapping_add(from * width), (length * width) as usize)?;
            let unit = |bytes: &[u8]| u16::from_le_bytes([bytes[0], *bytes.get(1).unwrap_or(&0)]);
            units.extend(bytes.chunks(width as usize).map(unit));
        }
        Err(malformed())
    }

    pub fn text(self, object: u64, offset: u64) -> io::Result<String> {
        const MAX_NAME: u64 = 1000;
        self.units(object, offset, MAX_NAME).map(|units| String::from_utf16_lossy(&units))
    }
}
