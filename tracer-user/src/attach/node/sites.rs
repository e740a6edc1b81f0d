//! Finds where to probe V8's interpreter, and how this V8 lays out its objects.

use anyhow::{Context, Result, ensure};
use tracer_common::v8::Layout;

use super::entry::{self, Entrance};
use crate::{
    arch::code::Code,
    binary::elf::{Elf, Symbol},
    kernel::Site,
    messages::refusal,
};

const TRAMPOLINE: &str = "Builtins_InterpreterEntryTrampoline";
const COLLECTOR: &str = "_ZN2v88internal4Heap24PerformGarbageCollectionE";
const MAX_CODE: u64 = 4096;

type Chooser = fn(&Code) -> Option<u64>;

/// The program, the prefix and suffix of the builtins' names, and the instruction in each.
const BUILTINS: [(&str, &str, &str, Chooser); 5] = [
    ("v8_return", "Builtins_ReturnHandler", "ReturnHandler", Code::first_cheap),
    ("v8_suspend", "Builtins_SuspendGenerator", "Handler", Code::first_cheap),
    ("v8_catch", "Builtins_CEntry_", "", Code::branch_after_unwinding),
    ("v8_reject", "Builtins_AsyncFunctionReject", "FunctionReject", Code::frame_push),
    ("v8_enter", TRAMPOLINE, "EntryTrampoline", Code::frame_push),
];

pub struct V8 {
    pub sites: Vec<Site>,
    pub layout: Layout,
    pub entrance: Entrance,
}

/// `base` is where the process has the file's start.
pub fn find(elf: &Elf, base: u64) -> Result<V8> {
    let prefixes =
        BUILTINS.iter().map(|builtin| builtin.1).chain(["v8dbg_", COLLECTOR]).chain(entry::SYMBOLS);
    let symbols =
        elf.symbols(|name| prefixes.clone().any(|prefix| name.starts_with(prefix.as_bytes())));
    if !symbols.iter().any(|symbol| symbol.name == TRAMPOLINE) {
        let cause = "its binary lacks the symbols of V8's interpreter, as Debian's and Ubuntu's do";
        let help =
            "launch it traced, as in `ajaxtrace -- node app.js`, or use a Node from nodejs.org";
        return Err(refusal(cause, help));
    }
    let unknown = |error| {
        refusal(
            format!("its build is not one that ajaxtrace knows: {error:#}"),
            "use Node 20 to 26",
        )
    };
    Ok(V8 {
        sites: sites(elf, &symbols).map_err(unknown)?,
        layout: layout(elf, &symbols).map_err(unknown)?,
        entrance: Entrance::find(&symbols, elf.runtime_address(0, base)).map_err(unknown)?,
    })
}

fn sites(elf: &Elf, symbols: &[Symbol]) -> Result<Vec<Site>> {
    // A name with a dot is a part that the compiler split off.
    let collector = symbols
        .iter()
        .find(|symbol| symbol.name.starts_with(COLLECTOR) && !symbol.name.ends_with(".cold"));
    let offset = elf.file_offset(collector.context("it has no collector")?.address)?;
    let mut sites = vec![Site { program: "v8_collect", offset }];
    for (program, prefix, suffix, choose) in BUILTINS {
        let before = sites.len();
        for symbol in symbols
            .iter()
            .filter(|symbol| symbol.name.starts_with(prefix) && symbol.name.ends_with(suffix))
        {
            let bytes = elf.read(symbol.address, (symbol.end - symbol.address).min(MAX_CODE))?;
            let chosen = choose(&Code::decode(bytes, symbol.address))
                .with_context(|| format!("{} has no place for a probe", symbol.name))?;
            sites.push(Site { program, offset: elf.file_offset(chosen)? });
        }
        ensure!(sites.len() > before, "it has no {prefix}");
    }
    Ok(sites)
}

fn layout(elf: &Elf, symbols: &[Symbol]) -> Result<Layout> {
    let constant = |prefix: &str| {
        let symbol = symbols.iter().find(|symbol| {
            symbol.name.strip_prefix("v8dbg_").is_some_and(|it| it.starts_with(prefix))
        });
        let address = symbol.with_context(|| format!("it has no v8dbg_{prefix}"))?.address;
        elf.read_u32(address)
    };
    ensure!(constant("TaggedSizeLog2").unwrap_or(3) == 3, "it compresses pointers");
    let has_debug_info_between =
        constant("class_SharedFunctionInfo__script_or_debug_info__").is_ok();
    Ok(Layout {
        function_shared: constant("class_JSFunction__shared__")?,
        shared_script: constant("class_SharedFunctionInfo__script")?,
        map_type: constant("class_Map__instance_type__")?,
        debug_info_type: if has_debug_info_between { constant("type_DebugInfo__")? } else { 0 },
        async_function_type: constant("type_JSAsyncFunctionObject__")?,
        // The table has no symbol. It follows the wrapper, which came with Node 22.
        bytecode_positions: constant("class_BytecodeArray__wrapper__")
            .map_or(32, |wrapper| wrapper.saturating_add(8)),
    })
}
