//! Whatever V8's heap holds, a frame is named or passed over, in bounded time and memory.
#![no_main]

use std::sync::LazyLock;

use fuzz::image::{Damage, Image};
use tracer_decode::{memory::Memory, sample::v8::V8};

const CONSTANTS: [(&str, u64); 17] = [
    ("_ZN2v88internal7Version6major_E", 12),
    ("class_JSFunction__shared__", 8),
    ("class_SharedFunctionInfo__name_or_scope_info__", 8),
    ("class_SharedFunctionInfo__script", 16),
    ("class_Script__source__", 8),
    ("class_Script__name__", 16),
    ("scopeinfo_idx_first_vars", 5),
    ("DeoptimizationDataLiteralArrayIndex", 0),
    ("DeoptimizationDataInliningPositionsIndex", 1),
    ("DeoptimizationDataSharedFunctionInfo", 2),
    // `build` makes a map of each, in this order.
    ("type_Script__", 130),
    ("type_ScopeInfo__", 131),
    ("type_SharedFunctionInfo__", 132),
    ("type_FixedArray__", 133),
    ("type_Code__", 134),
    ("type_InstructionStream__", 135),
    ("type_JSFunction__", 136),
];

struct Heap {
    image: Image,
    constants: Vec<(String, u64)>,
    frame: u64,
}

/// The frame of an optimised `outer`, where `inner` is inlined. Its texts are strings of every kind.
fn build() -> Heap {
    let mut image = Image::default();
    let constants = CONSTANTS.map(|(name, value)| (name.to_owned(), image.words(&[value]))).into();
    // A pointer is to an object's second byte, and a small integer is in a word's upper half.
    let mut object = |words: &[u64]| image.words(words) + 1;
    let meta = object(&[]);
    object(&[meta]);
    let [
        flat,
        joined,
        external,
        sliced,
        thin,
        script,
        scope,
        shared,
        array,
        code,
        stream,
        function,
    ] = [8, 9, 10, 11, 13, 130, 131, 132, 133, 134, 135, 136]
        .map(|kind| object(&[meta, kind << 32]));
    let text = |text: &[u8; 8]| u64::from_le_bytes(*text);

    let lines = object(&[text(b"a\nb\nc\nd\n")]) - 1;
    let lines = object(&[external, 8 << 32, 0, lines]);
    let source = object(&[joined, 16 << 32, lines, lines]);
    let file = object(&[flat, 4 << 32, text(b"a.js    ")]);
    let script = object(&[script, source, file]);
    let outer = object(&[flat, 8 << 32, text(b"an outer")]);
    let outer = object(&[sliced, 5 << 32, outer, 3 << 32]);
    let inner = object(&[flat, 5 << 32, text(b"inner   ")]);
    let inner = object(&[thin, 5 << 32, inner]);
    let [outer, inner] = [(outer, 2), (inner, 10)].map(|(name, start)| {
        let scope = object(&[scope, 0, 0, 0, start << 32, 0, name]);
        object(&[shared, scope, script])
    });

    let (literals, inlinings) =
        (object(&[array, 1 << 32, inner]), object(&[array, 16 << 32, 0, 0]));
    let data = object(&[array, 3 << 32, literals, inlinings, outer]);
    // From the entry on, the position is that of the first inlining.
    let positions = object(&[array, 6 << 32, text(b"\0\x80\x80\x80\x80\x10\0\0")]);
    let entry = object(&[]) - 1 + 6 * 8;
    let code = object(&[code, data, positions, entry]);
    object(&[stream, code, 0, 0]);

    let function = object(&[function, outer]);
    let sp = image.words(&[entry + 8, function, meta, 0, 0]);
    let frame = image.words(&[entry + 8, sp, sp + 24]);
    Heap { image, constants, frame }
}

fn names(heap: &Heap, damage: &Damage) -> Option<Vec<String>> {
    let image = heap.image.damaged(damage);
    let value_at = |address| (&image as &dyn Memory).bytes(address).ok().map(u32::from_le_bytes);
    let (mut v8, mut steps) = (V8::new(&heap.constants, value_at)?, 0);
    Some(image.walk(&[heap.frame; 2], |walk| {
        steps += 1;
        v8.is_in_script(walk);
        v8.step(walk, steps > 2);
    }))
}

static HEAP: LazyLock<Heap> = LazyLock::new(|| {
    let (heap, both) = (build(), "inner:6 outer:2");
    assert_eq!(names(&heap, &Damage::new()).unwrap(), [both, both, both, "outer:2"]);
    heap
});

libfuzzer_sys::fuzz_target!(|damage: Damage| {
    names(&HEAP, &damage);
});
