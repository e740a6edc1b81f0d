//! Finds where to probe V8's interpreter, and how this V8 lays out its objects.
//!
//! The kernel emulates a probed `push` or conditional jump in a microsecond, and single-steps any
//! other instruction in ten, so each site is one of those.

use anyhow::{Context, Result, ensure};
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use tracer_common::v8::Layout;

use super::entry::{self, Entrance};
use crate::{
    kernel::{
        Site,
        elf::{Elf, Symbol},
    },
    messages::refusal,
};

const TRAMPOLINE: &str = "Builtins_InterpreterEntryTrampoline";
const COLLECTOR: &str = "_ZN2v88internal4Heap24PerformGarbageCollectionE";
const MAX_CODE: u64 = 4096;

type Chooser = fn(&[Instruction]) -> Option<&Instruction>;

/// The program, the prefix and suffix of the builtins' names, and the instruction in each.
const BUILTINS: [(&str, &str, &str, Chooser); 5] = [
    ("v8_return", "Builtins_ReturnHandler", "ReturnHandler", first_cheap),
    ("v8_suspend", "Builtins_SuspendGenerator", "Handler", first_cheap),
    ("v8_catch", "Builtins_CEntry_", "", branch_after_unwinding),
    ("v8_reject", "Builtins_AsyncFunctionReject", "FunctionReject", frame_push),
    ("v8_enter", TRAMPOLINE, "EntryTrampoline", frame_push),
];

pub struct V8 {
    pub sites: Vec<Site>,
    pub layout: Layout,
    pub entrance: Entrance,
}

fn first_cheap(code: &[Instruction]) -> Option<&Instruction> {
    code.iter().find(|at| at.code() == Code::Push_r64 || at.is_jcc_short_or_near())
}

fn frame_push(code: &[Instruction]) -> Option<&Instruction> {
    code.iter().find(|at| at.code() == Code::Push_r64 && at.op0_register() == Register::RBP)
}

/// After rsp and rbp have been reloaded from the isolate, at which r13 points.
fn branch_after_unwinding(code: &[Instruction]) -> Option<&Instruction> {
    let reloads = |at: &Instruction, register| {
        at.mnemonic() == Mnemonic::Mov
            && at.op0_register() == register
            && at.op1_kind() == OpKind::Memory
            && at.memory_base() == Register::R13
    };
    let start = code
        .windows(2)
        .position(|pair| reloads(&pair[0], Register::RSP) && reloads(&pair[1], Register::RBP))?;
    code[start..].iter().find(|at| at.is_jcc_short_or_near() || at.mnemonic() == Mnemonic::Jmp)
}

/// `base` is where the process has the file's start.
pub fn find(elf: &Elf, base: u64) -> Result<V8> {
    let prefixes =
        BUILTINS.iter().map(|builtin| builtin.1).chain(["v8dbg_", COLLECTOR]).chain(entry::SYMBOLS);
    let symbols =
        elf.symbols(|name| prefixes.clone().any(|prefix| name.starts_with(prefix.as_bytes())))?;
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
            let code: Vec<Instruction> =
                Decoder::with_ip(64, bytes, symbol.address, DecoderOptions::NONE)
                    .into_iter()
                    .collect();
            let chosen = choose(&code)
                .with_context(|| format!("{} has no place for a probe", symbol.name))?;
            sites.push(Site { program, offset: elf.file_offset(chosen.ip())? });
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
        Ok::<_, anyhow::Error>(u32::from_le_bytes(elf.read(address, 4)?.try_into()?))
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
