//! A class is refused, or comes out readable.
#![no_main]

use tracer_classfile::{Class, Probe, Wiring};

const WIRING: Wiring = Wiring {
    arguments: [None, Some(0), Some(2)],
    boxes_arguments: true,
    boxes_result: true,
    replaced: Some(0),
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut class) = Class::parse(bytes) else { return };
    for method in 0..class.methods.len() {
        let _ = match method % 2 {
            0 => class.add_probe(method, Probe::Call(40_000), "a/Probe", Some(&mut |_, _| Some(7))),
            _ => class.add_probe(method, Probe::Hook(7, WIRING), "a/Probe", None),
        };
    }
    if let Some(rewritten) = class.finish() {
        assert!(Class::parse(&rewritten).is_ok());
    }
});
