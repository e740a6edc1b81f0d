//! What the analysis allocates must follow the runs and the flows, not the events.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use tracer_core::{
    analyse::totals::Totals,
    assemble::Assembler,
    recording::{Reader, Writer},
};

use crate::script::*;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller has promised the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller has promised the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations_for(calls: u64) -> u64 {
    let mut script = Script::new();
    ["outer", "inner"].into_iter().for_each(|name| _ = script.function(name));
    script.enter(0, "main");
    for time in (0..calls / 2).map(|pair| 4 * pair) {
        script.enter(time, "outer").call(time + 1, time + 2, "inner").exit(time + 3);
    }
    script.exit(2 * calls).join_runs();

    let before = ALLOCATIONS.get();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    script.records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();

    let (mut reader, mut assembler) = (Reader::new(&bytes[..]).unwrap(), Assembler::default());
    while let Some(record) = reader.next_record().unwrap() {
        assembler.push(record);
    }
    assembler.finish();
    let mut totals = Totals::default();
    assembler.take_flows().iter().for_each(|flow| totals.add(flow, &assembler.catalog));
    assert_eq!(totals.calls(), calls + 1);
    ALLOCATIONS.get() - before
}

#[test]
fn a_call_is_recorded_read_and_totalled_without_an_allocation() {
    let [few, many] = [1000, 64_000].map(allocations_for);
    // A few vectors double six more times.
    assert!(many < few + 40, "{few} and {many}");
}
