//! A class is refused, or comes out readable.
#![no_main]

#[allow(dead_code, unused_imports, reason = "the agent uses the rest")]
#[path = "../../tracer-agents/jvm/src/classfile/mod.rs"]
mod classfile;

use classfile::{Class, Probe};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut class) = Class::parse(bytes) else { return };
    for method in 0..class.methods.len() {
        let _ = class.add_probe(method, Probe::Call(40_000), "a/Probe", Some(&mut |_, _| Some(7)));
    }
    if let Some(rewritten) = class.finish() {
        assert!(Class::parse(&rewritten).is_ok());
    }
});
