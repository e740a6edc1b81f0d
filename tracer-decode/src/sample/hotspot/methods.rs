//! Names a `Method*`.

use std::io;

use tracer_core::model::{
    event::FunctionId,
    function::{Function, Kind},
};

use super::layout::{Field, Layout};
use crate::{
    memory::check,
    sample::{cache::Cache, walk::Walk},
};

pub fn name(
    method: u64,
    layout: &Layout,
    known: &mut Cache<FunctionId>,
    walk: &mut Walk,
) -> Option<FunctionId> {
    let memory = walk.memory;
    let text = |symbol: u64| {
        let length = layout.symbol_length.of(symbol, memory)?;
        check(length > 0)?;
        let bytes =
            memory.run(symbol.wrapping_add(layout.symbol_body), usize::from(length as u16))?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    known.get(method, (memory, walk.snapshot.time), || {
        let constant = layout.method_constant.of(method, memory)?;
        let pool = layout.constant_pool.of(constant, memory)?;
        let slot = |index: Field| {
            let offset = layout.pool_size.wrapping_add(index.of(constant, memory)?.wrapping_mul(8));
            io::Result::Ok(pool.wrapping_add(offset))
        };
        let name_slot = slot(layout.constant_name)?;
        // Older JVMs keep a flag in the lowest bit.
        let [name, signature] =
            [name_slot, slot(layout.constant_signature)?].map(|slot| text(memory.word(slot)? & !1));
        let class = text(layout.class_name.of(layout.pool_class.of(pool, memory)?, memory)?)?;
        let signature = signature?;
        check(signature.starts_with('('))?;
        let function = Function::named(Kind::Java, format!("{}.{}", class_name(&class), name?));
        let id = walk.namer.id(Function { signature: Some(signature), ..function });
        Ok((id, [method.wrapping_add(layout.method_constant.offset), name_slot]))
    })
}

/// A hidden class's name ends with its address, which would keep two runs from being compared.
fn class_name(internal: &str) -> String {
    internal.split("+0x").next().unwrap_or(internal).replace('/', ".")
}
