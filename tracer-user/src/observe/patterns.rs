//! From `--native LIB:GLOB` to the functions of a process, and the places for their probes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tracer_core::model::{
    SkipCode, Skipped,
    event::Pid,
    function::{Function, Kind},
    text::counted,
};
use wildmatch::WildMatch;

use super::sites;
use crate::{
    binary::{Binary, Symbol, demangle, elf::Elf},
    kernel::Kernel,
    messages::{self, nothing_matches, refusal, some_of},
    process::{Mapped, Process},
    settings::NativePattern,
};

/// For one pattern. Without multi links, each probe takes 150 ms to detach.
const MAX_FUNCTIONS: usize = 200;
const MAX_FUNCTIONS_SINGLY: usize = 20;
/// Where calls that are left without a `ret` are seen to be over, with the library that has each.
const UNWINDERS: [(&str, &str, Role); 4] = [
    ("libstdc++", "__cxa_begin_catch", Role::Catch),
    ("libc++abi", "__cxa_begin_catch", Role::Catch),
    ("libc.so", "siglongjmp", Role::Longjmp),
    ("libc.so", "__longjmp_chk", Role::Longjmp),
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Catch,
    Longjmp,
}

/// What a probe's hit means. A function of one instruction enters and exits at once.
#[derive(Default)]
pub struct Meaning {
    /// With whether the kernel can emulate the instruction, and need not step it.
    pub enters: Option<(Function, bool)>,
    pub exits: bool,
    /// It exits by a jump, until that has been mentioned.
    pub jumps_away: bool,
    pub unwinds: bool,
    pub is_longjmp: bool,
}

/// By file, and by the offset in that.
pub type Plan = BTreeMap<PathBuf, BTreeMap<u64, Meaning>>;

struct Found {
    file: Mapped,
    binary: Binary,
    /// By address, each under the best name that matches.
    functions: BTreeMap<u64, (String, Symbol)>,
}

/// `libc` is `libc.so.6`, and not `libcrypto.so`.
fn is_named(file: &Mapped, library: &str) -> bool {
    let name = file.name.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix(library).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}

fn files(pattern: &NativePattern, process: &Process) -> Result<Vec<Mapped>> {
    let mut mapped = process.mapped_files()?;
    if pattern.library.contains('/') {
        let name = std::fs::canonicalize(&pattern.library).map_err(|error| {
            refusal(format!("cannot open {}: {error}", pattern.library), "check the path")
        })?;
        return Ok(vec![Mapped { path: name.clone(), name, address: 0 }]);
    }
    let names = mapped
        .iter()
        .filter_map(|file| Some(file.name.file_name()?.to_string_lossy().into_owned()));
    let names: Vec<String> = names.collect();
    mapped.retain(|file| is_named(file, &pattern.library));
    mapped.dedup_by(|one, other| one.name == other.name);
    if mapped.is_empty() {
        let cause = format!(
            "{} is no library of {process}: {}",
            pattern.library,
            nothing_matches(&pattern.library, &names)
        );
        return Err(refusal(
            cause,
            "for one that it loads later, give the path in place of the name",
        ));
    }
    Ok(mapped)
}

fn find(pattern: &NativePattern, process: &Process, limit: usize) -> Result<Vec<Found>> {
    let (glob, mut found, mut names) = (WildMatch::new(&pattern.glob), Vec::new(), Vec::new());
    for file in files(pattern, process)? {
        let binary = Binary::open(&file.path, &file.name, process)?;
        let mut functions = BTreeMap::new();
        for symbol in binary.symbols.iter() {
            let linked = binary.symbols.name(symbol);
            // These are pieces of a function, which only that function reaches.
            if linked.contains(".cold") || linked.contains(".part.") {
                continue;
            }
            let name = demangle(&linked).into_owned();
            if glob.matches(&name) || glob.matches(&linked) {
                functions.insert(symbol.address, (name, *symbol));
            } else {
                names.push(name);
            }
        }
        found.push(Found { file, binary, functions });
    }
    let matching = || found.iter().flat_map(|it| it.functions.values().map(|(name, _)| name));
    match matching().count() {
        0 => {
            names.sort_unstable();
            names.dedup();
            let help =
                "a stripped library has only its exported names; its debug package adds the rest";
            Err(refusal(nothing_matches(&pattern.glob, &names), help))
        }
        count if count > limit => {
            let cause = format!(
                "it matches {}, and the limit is {limit}",
                counted(count as u64, "function", "functions")
            );
            Err(refusal(
                cause,
                format!("narrow it down from {}, or use --sample", some_of(matching())),
            ))
        }
        _ => Ok(found),
    }
}

/// Adds a pattern's probes. Returns the functions that cannot have any.
fn add(
    pattern: &NativePattern,
    process: &Process,
    kernel: &Kernel,
    plan: &mut Plan,
) -> Result<Vec<Skipped>> {
    let limit = if kernel.has_multi_links() { MAX_FUNCTIONS } else { MAX_FUNCTIONS_SINGLY };
    let (mut left_out, mut is_any_probed) = (Vec::new(), false);
    for Found { file, binary, functions } in find(pattern, process, limit)? {
        let elf = Elf::open(&file.path)?;
        let meanings = plan.entry(file.path.clone()).or_default();
        for (name, symbol) in functions.into_values() {
            match sites::of(&name, &symbol, &binary, &elf) {
                Err(reason) => left_out.push(Skipped::new(
                    SkipCode::Unsupported,
                    format!("the native function {name}"),
                    format!("{reason:#}"),
                )),
                Ok(sites) => {
                    let file = Some(file.name.to_string_lossy().into_owned());
                    let function = Function { file, ..Function::named(Kind::Lib, name) };
                    meanings.entry(sites.entry).or_default().enters =
                        Some((function, sites.is_entry_cheap));
                    for (offset, is_jump) in sites.exits {
                        let meaning = meanings.entry(offset).or_default();
                        (meaning.exits, meaning.jumps_away) = (true, is_jump);
                    }
                    is_any_probed = true;
                }
            }
        }
        // It may have a C++ runtime of its own.
        add_unwinder(&file.path, "__cxa_begin_catch", Role::Catch, plan);
    }
    match left_out.first().filter(|_| !is_any_probed) {
        Some(Skipped { name, reason, .. }) => {
            Err(refusal(format!("{name} cannot be probed: {reason}"), "--sample shows its time"))
        }
        None => Ok(left_out),
    }
}

fn add_unwinder(path: &Path, name: &str, role: Role, plan: &mut Plan) -> Option<()> {
    let elf = Elf::open(path).ok()?;
    let symbols =
        elf.symbols(|found| found.split(|&byte| byte == b'@').next() == Some(name.as_bytes()));
    let offset = elf.file_offset(symbols.first()?.address).ok()?;
    let meaning = plan.entry(path.to_owned()).or_default().entry(offset).or_default();
    // If it is probed itself, it has one program, and that must see its own stack pointer.
    if meaning.enters.is_none() {
        (meaning.unwinds, meaning.is_longjmp) = (true, role == Role::Longjmp);
    }
    Some(())
}

/// What cannot be probed in this process is added to `skipped`.
pub fn plan(
    patterns: &[NativePattern],
    process: &Process,
    kernel: &Kernel,
    skipped: &mut Vec<Skipped>,
) -> Plan {
    let mut plan = Plan::new();
    for pattern in patterns {
        match add(pattern, process, kernel, &mut plan) {
            Ok(left_out) => skipped.extend(left_out),
            Err(error) => {
                let help =
                    messages::help_for(&error).map(|help| format!("; {help}")).unwrap_or_default();
                skipped.push(Skipped::new(
                    SkipCode::NoMatch,
                    format!("{pattern} in {process}"),
                    format!("{error:#}{help}"),
                ));
            }
        }
    }
    plan.retain(|_, meanings| meanings.values().any(|meaning| meaning.enters.is_some()));
    for file in process.mapped_files().unwrap_or_default().iter() {
        for (library, name, role) in UNWINDERS {
            if !plan.is_empty() && is_named(file, library) {
                add_unwinder(&file.path, name, role, &mut plan);
            }
        }
    }
    plan
}

/// Before any target is touched: each pattern must be of use in at least one of them. If more are
/// to come, only a library that is given by its path can be looked at yet.
pub fn check_all(
    patterns: &[NativePattern],
    processes: &[&Process],
    expects_more: bool,
    kernel: &Kernel,
) -> Result<()> {
    let own = Process::open(Pid(std::process::id()))?;
    let processes = if expects_more { &[&own] } else { processes };
    for pattern in patterns.iter().filter(|it| !expects_more || it.library.contains('/')) {
        let try_in =
            |&process| Some((process, add(pattern, process, kernel, &mut Plan::new()).err()?));
        let failures = processes.iter().map(try_in).collect::<Option<Vec<_>>>().unwrap_or_default();
        // A process that has the library has more to say than one that lacks it.
        let best = failures.into_iter().min_by_key(|(process, _)| files(pattern, process).is_err());
        if let Some((_, error)) = best {
            return Err(error.context(format!("cannot trace {pattern}")));
        }
    }
    Ok(())
}
