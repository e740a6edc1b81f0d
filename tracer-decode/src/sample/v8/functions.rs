//! Names a `SharedFunctionInfo`, with its script and its line.

use std::{io, rc::Rc};

use tracer_core::model::{
    event::FunctionId,
    function::{ANONYMOUS, Function, Kind},
    url,
};

use super::heap::{Heap, address};
use crate::{
    memory::check,
    sample::{cache::Cache, walk::Walk},
};

// These have no `v8dbg_` symbol, and are the same from Node 20 to 26.
const SCRIPT_ID: u64 = 64;
const DEBUG_INFO_SCRIPT: u64 = 24;
const SCOPE_LOCAL_COUNT: u64 = 24;
/// Only in a scope with 5 fixed slots. One with 3 has it after the names.
const SCOPE_START: u64 = 32;
/// In a scope with 3 fixed slots.
const SCOPE_FLAGS: u64 = 8;
const FUNCTION_SCOPE: u64 = 2;
/// From this many on, a scope has its locals' names in one table.
const MANY_LOCALS: u64 = 75;

const MAX_SOURCE: u64 = 32 << 20;

struct Script {
    name: String,
    /// Empty if its source could not be read.
    line_starts: Vec<u32>,
}

#[derive(Default)]
pub struct Functions {
    known: Cache<FunctionId>,
    scripts: Cache<Rc<Script>>,
}

/// The top level of a script or a module has no name, and starts at 0.
fn name_and_start(scope: u64, heap: Heap) -> io::Result<(String, u64)> {
    let (locals, fixed) =
        (heap.small_integer(scope, SCOPE_LOCAL_COUNT)?, heap.layout.scope_fixed_slots);
    let names = 8 * (1 + fixed + locals + if locals < MANY_LOCALS { locals } else { 1 });
    let start = match fixed {
        4.. => heap.small_integer(scope, SCOPE_START)?,
        _ if heap.small_integer(scope, SCOPE_FLAGS)? & 0xf != FUNCTION_SCOPE => {
            return Ok(Default::default());
        }
        _ => heap.small_integer(scope, names + 24)?,
    };
    let text = |offset| heap.text(scope, offset).ok().filter(|it| !it.is_empty());
    // V8 infers a name for a function that is assigned to something.
    Ok((text(names).or_else(|| text(names + 16).filter(|_| start > 0)).unwrap_or_default(), start))
}

fn script(script: u64, heap: Heap) -> Script {
    let name = heap.text(script, heap.layout.script_name).unwrap_or_default();
    let name = if name.contains("://") {
        url::for_storage(name.trim_start_matches("file://"))
    } else {
        name
    };
    let source = heap.units(script, heap.layout.script_source, MAX_SOURCE);
    let line_starts = source.map_or(Vec::new(), |units| {
        let breaks = (1..).zip(units).filter(|&(_, unit)| unit == u16::from(b'\n'));
        std::iter::once(0).chain(breaks.map(|(next, _)| next)).collect()
    });
    Script { name: if name.is_empty() { "(evaluated)".into() } else { name }, line_starts }
}

impl Functions {
    pub fn name(&mut self, shared: u64, heap: Heap, walk: &mut Walk) -> Option<FunctionId> {
        let (layout, source) = (heap.layout, (heap.memory, walk.snapshot.time));
        self.known.get(shared, source, || {
            check(heap.is(shared, layout.shared_type))?;
            let name = heap.newest(heap.field(shared, layout.shared_name)?);
            let found = match heap.is(name, layout.scope_type) {
                true => name_and_start(name, heap).map(|(name, start)| (name, Some(start)))?,
                false => (heap.text(shared, layout.shared_name).unwrap_or_default(), None),
            };
            let owner = heap.newest(heap.field(shared, layout.shared_script)?);
            let owners = [owner, heap.field(owner, DEBUG_INFO_SCRIPT).unwrap_or(0)];
            let script =
                owners.into_iter().find(|&it| heap.is(it, layout.script_type)).and_then(|at| {
                    let witnesses = [address(at, 0), address(at, SCRIPT_ID)];
                    self.scripts.get(at, source, || Ok((script(at, heap).into(), witnesses)))
                });
            let (kind, name, start) = match found {
                (name, start) if !name.is_empty() => (Kind::Js, name, start),
                // CommonJS wraps a module in a function.
                (_, Some(0)) => (Kind::Script, "(top level)".into(), Some(0)),
                (_, start) => (Kind::Js, ANONYMOUS.into(), start),
            };
            let function = match script {
                None => Function::named(Kind::Native, name),
                Some(script) => {
                    let line = start.map(|start| {
                        script.line_starts.partition_point(|&it| u64::from(it) <= start)
                    });
                    let line = line.filter(|&line| line > 0).map(|line| line as u32);
                    Function {
                        file: Some(script.name.clone()),
                        line,
                        ..Function::named(kind, name)
                    }
                }
            };
            let witnesses =
                [layout.shared_name, layout.shared_script].map(|it| address(shared, it));
            Ok((walk.namer.id(function), witnesses))
        })
    }
}
