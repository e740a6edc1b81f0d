//! The memory of a made-up process. Random bytes would fail a heap reader's first check, so a target
//! builds a sound heap, and the fuzzer's input damages it.

use std::io;

use tracer_common::observe::Sample;
use tracer_core::model::event::{FunctionId, ProcessId};
use tracer_decode::{
    Emitter,
    arch::Registers,
    memory::Memory,
    sample::{Namer, Snapshot, Walk},
};

const BASE: u64 = 1 << 32;
/// A place, a way to change what is there, and a value.
pub type Damage = Vec<(u16, u8, u64)>;

#[derive(Clone, Default)]
pub struct Image(Vec<u8>);

impl Memory for Image {
    fn read_at(&self, bytes: &mut [u8], address: u64) -> io::Result<usize> {
        let rest = self.0.get(address.wrapping_sub(BASE) as usize..).filter(|it| !it.is_empty());
        io::Read::read(&mut rest.ok_or(io::ErrorKind::InvalidInput)?, bytes)
    }
}

impl Image {
    /// The address of what is added next.
    pub fn end(&self) -> u64 {
        BASE + self.0.len() as u64
    }

    /// Adds bytes and at least one NUL. Returns their address.
    pub fn bytes(&mut self, bytes: &[u8]) -> u64 {
        let address = self.end();
        self.0.extend(bytes);
        self.0.resize((self.0.len() + 1).next_multiple_of(8), 0);
        address
    }

    pub fn words(&mut self, words: &[u64]) -> u64 {
        let address = self.end();
        self.0.extend(bytemuck::cast_slice::<u64, u8>(words));
        address
    }

    pub fn damaged(&self, damage: &Damage) -> Self {
        let mut image = self.clone();
        let words = image.0.as_chunks_mut::<8>().0;
        for &(place, way, value) in damage {
            let place = usize::from(place) % words.len();
            let old = u64::from_le_bytes(words[place]);
            let new = match way % 6 {
                0 => value,
                1 => old ^ 1 << (value % 64),
                2 => old.wrapping_add_signed((value as i8).into()),
                3 => old ^ value << 32,
                // Another word's value, which is often a pointer to something else.
                4 => u64::from_le_bytes(words[value as usize % words.len()]),
                _ => BASE + value % (8 * words.len() as u64),
            };
            words[place] = new.to_le_bytes();
        }
        image
    }

    /// Takes one step from each frame, which is the address of its `pc`, `sp` and `fp`: as an
    /// innermost frame, then as a caller. Returns the names that each step found.
    pub fn walk(&self, frames: &[u64], mut step: impl FnMut(&mut Walk)) -> Vec<String> {
        let head = Sample { stack_start: BASE, ..bytemuck::Zeroable::zeroed() };
        let payload = [bytemuck::bytes_of(&head), &self.0].concat();
        let (mut out, mut known, memory): (_, _, &dyn Memory) =
            (Emitter::new(ProcessId(1), 0), Default::default(), self);
        let mut found = Vec::new();
        for (&frame, is_innermost) in frames.iter().flat_map(|it| [(it, true), (it, false)]) {
            // A second later each time, so that what is cached is checked again.
            let snapshot = &Snapshot::parse(&payload, (found.len() as u64) << 30).unwrap();
            let [pc, sp, fp] = [0, 8, 16].map(|offset| memory.word(frame + offset).unwrap());
            let (registers, mut frames) = (Registers::of(pc, sp, Some(fp)), Vec::new());
            let namer = &mut Namer { known: &mut known, out: &mut out };
            let is_generated = &|_| true;
            step(&mut Walk {
                snapshot,
                memory,
                namer,
                frames: &mut frames,
                registers,
                is_innermost,
                is_generated,
            });
            found.push(frames);
        }
        let name = |id: &FunctionId| {
            let (function, _) = known.iter().find(|(_, own)| *own == id).unwrap();
            function.line.map_or(function.name.clone(), |line| format!("{}:{line}", function.name))
        };
        found.iter().map(|ids| ids.iter().map(name).collect::<Vec<_>>().join(" ")).collect()
    }
}
