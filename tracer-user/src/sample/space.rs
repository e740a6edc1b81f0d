//! One process's address space, and the walk from a sample's innermost frame to its thread's first.

use std::rc::Rc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tracer_core::model::{
    SkipCode,
    event::FunctionId,
    function::{Function, Kind},
    samples::{NOT_IN_MEMORY, NOT_WALKED, TOO_DEEP},
};
use tracer_decode::{
    Emitter,
    arch::Registers,
    memory::Memory,
    sample::{Namer, Snapshot, Walk, hotspot::Jvm, v8::V8},
};

use super::{
    PRECISE_JAVA,
    maps::{self, Binaries, Library, Mapping},
};
use crate::{
    binary::{Binary, Caller, Rule, demangle, elf::Elf, jvm},
    clock,
    process::Process,
};

const MAX_FRAMES: usize = 500;
const MAX_SITES: usize = 500_000;
/// An address that is in no code has the process looked at anew, but no more often than this.
const REST_NS: u64 = 50_000_000;

fn mapping(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let after = mappings.partition_point(|it| it.range.end <= address);
    mappings.get(after).filter(|it| it.range.contains(&address))
}

fn is_jvm(mapping: &Mapping) -> bool {
    mapping.library.as_ref().is_some_and(|it| it.name.ends_with(jvm::LIBRARY))
}

fn find_v8(library: &Library) -> Option<V8> {
    let constants = Some(&library.binary.symbols.constants).filter(|it| !it.is_empty())?;
    let elf = Elf::open(&library.path).ok()?;
    V8::new(constants, |address| elf.read_u32(address).ok())
}

/// `None` if it has not yet made its interpreter.
fn find_jvm(process: &Process, out: &mut Emitter) -> Result<Option<Jvm>> {
    let (_, tables) = jvm::tables(process)?;
    let found = Jvm::new(&tables)?;
    if found.is_some() && tables.flags(&["DebugNonSafepoints"])?.values().any(|is_set| !is_set) {
        let reason = format!(
            "it records them only at calls and safepoints, so a sample may go to a method that \
             is inlined nearby; start it with {}",
            PRECISE_JAVA.join(" ")
        );
        let name = format!("the exact bounds of inlined methods in {process}");
        out.skip(SkipCode::Unsupported, name, reason);
    }
    Ok(found)
}

/// An instruction of a library.
struct Site {
    binary: Rc<Binary>,
    rule: Option<Rule>,
    /// `None` for the inner workings of V8's interpreter, whose time is the script's.
    function: Option<FunctionId>,
    is_v8_builtin: bool,
}

pub struct Space {
    pub process: Process,
    pub image: u64,
    memory: Box<dyn Memory>,
    mappings: Vec<Mapping>,
    /// When they were read, and how much code there was in the latest sample.
    read_at: u64,
    code_pages: u64,
    sites: FxHashMap<u64, Rc<Site>>,
    jvm: Option<Jvm>,
    jvm_tried_at: u64,
    v8: Option<(Rc<Binary>, V8)>,
    has_v8_news: bool,
    has_mentioned_jit: bool,
}

impl Space {
    pub fn new(process: Process, binaries: &mut Binaries) -> Result<Self> {
        let image = process.proc.stat()?.startstack;
        let mut space = Self {
            memory: process.memory()?,
            process,
            image,
            mappings: Vec::new(),
            read_at: 0,
            code_pages: 0,
            sites: FxHashMap::default(),
            jvm: None,
            jvm_tried_at: 0,
            v8: None,
            has_v8_news: false,
            has_mentioned_jit: false,
        };
        space.refresh(binaries);
        ensure!(!space.mappings.is_empty(), "it has exited");
        Ok(space)
    }

    fn refresh(&mut self, binaries: &mut Binaries) {
        self.read_at = clock::now();
        let new = maps::read(&self.process, binaries).unwrap_or_default();
        // After an exit or an `exec`, what was known stands for the samples that are left.
        if new.is_empty() || self.memory.word(self.image).is_err() {
            return;
        }
        let stays = |old: &Mapping| old.library.is_none() || new.iter().any(|it| it.is_same(old));
        if !self.mappings.iter().all(stays) {
            self.sites.clear();
        }
        self.mappings = new;
        if self.v8.is_none() {
            let mut libraries = self.mappings.iter().filter_map(|it| it.library.as_ref());
            self.v8 = libraries.find_map(|it| Some((it.binary.clone(), find_v8(it)?)));
            self.has_v8_news = self.v8.is_some();
        }
    }

    /// Where a function has its shared part, once after a V8 has been found.
    pub fn take_v8_news(&mut self) -> Option<u32> {
        let (_, v8) = self.v8.as_ref().filter(|_| std::mem::take(&mut self.has_v8_news))?;
        Some(v8.function_shared())
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        mapping(&self.mappings, address)
    }

    pub fn walk(
        &mut self,
        snapshot: &Snapshot,
        binaries: &mut Binaries,
        namer: &mut Namer,
        frames: &mut Vec<FunctionId>,
    ) {
        let has_changed =
            std::mem::replace(&mut self.code_pages, snapshot.head.code_pages) != self.code_pages;
        if has_changed && snapshot.time > self.read_at {
            self.refresh(binaries);
        }
        let (mut registers, mut is_innermost) = (snapshot.registers(), true);
        let root = loop {
            if self.mapping(registers.pc()).is_none() && snapshot.time > self.read_at + REST_NS {
                self.refresh(binaries);
            }
            let caller = self.step(snapshot, registers, is_innermost, namer, frames);
            (registers, is_innermost) = match caller {
                Some(Caller::None) => return,
                _ if frames.len() >= MAX_FRAMES => break TOO_DEEP,
                Some(Caller::At(caller)) if caller.sp() > registers.sp() => (caller, false),
                Some(Caller::Interrupted(caller)) => (caller, true),
                _ if snapshot.is_cut() => break TOO_DEEP,
                _ if snapshot.met_absent_page() => {
                    frames.push(namer.plain(Kind::Lib, NOT_IN_MEMORY));
                    break NOT_WALKED;
                }
                _ => break NOT_WALKED,
            };
        };
        frames.push(namer.plain(Kind::Lib, root));
    }

    /// Adds the functions of one frame.
    fn step(
        &mut self,
        snapshot: &Snapshot,
        registers: Registers,
        is_innermost: bool,
        namer: &mut Namer,
        frames: &mut Vec<FunctionId>,
    ) -> Option<Caller> {
        let pc = registers.pc();
        // A call may be the last instruction of its function.
        let site = self.site(pc.wrapping_sub((!is_innermost).into()), namer);
        if site.is_none() && !self.jvm.as_ref().is_some_and(|jvm| jvm.contains(pc)) {
            self.look_for_jvm(snapshot.time, namer);
        }
        let is_mapped = self.mapping(pc).is_some();
        let mut walk = Walk {
            snapshot,
            memory: &*self.memory,
            namer,
            frames,
            registers,
            is_innermost,
            is_generated: &|at| mapping(&self.mappings, at).is_some_and(|it| it.library.is_none()),
        };
        let by_frame_pointer = || match registers.fp() {
            Some(0) if !is_innermost => Some(Caller::None),
            _ => snapshot.by_frame_pointer(&registers).map(Caller::At),
        };
        match (site, &mut self.jvm, &mut self.v8) {
            (Some(site), _, Some((_, v8))) if site.is_v8_builtin => {
                walk.frames.extend(site.function.filter(|_| is_innermost));
                v8.step(&mut walk, true).map(Caller::At)
            }
            (Some(site), ..) => {
                walk.frames.extend(site.function);
                let Some(rule) = &site.rule else { return by_frame_pointer() };
                site.binary.frames.caller(rule, &registers, &|address| snapshot.word(address))
            }
            (None, Some(jvm), _) if jvm.contains(pc) => jvm.step(&mut walk).map(Caller::At),
            // V8 makes its pages executable as it goes, so the mappings may not have them yet.
            (None, _, Some((_, v8))) if is_mapped || v8.is_in_script(&walk) => {
                v8.step(&mut walk, false).map(Caller::At)
            }
            _ if !is_mapped => None,
            (None, ..) => {
                walk.frames.push(walk.namer.plain(Kind::Lib, "(generated code)"));
                if !self.mappings.iter().any(is_jvm)
                    && !std::mem::replace(&mut self.has_mentioned_jit, true)
                {
                    let reason = "only those in a HotSpot JVM and in Node can be read from outside";
                    walk.namer.out.skip(
                        SkipCode::NoNames,
                        format!("the names of generated code in {}", self.process.name),
                        reason,
                    );
                }
                by_frame_pointer()
            }
        }
    }

    /// Its code cache is there only once it has begun to run Java.
    fn look_for_jvm(&mut self, now: u64, namer: &mut Namer) {
        if self.jvm.is_some()
            || now < self.jvm_tried_at + REST_NS
            || !self.mappings.iter().any(is_jvm)
        {
            return;
        }
        self.jvm_tried_at = now;
        match find_jvm(&self.process, namer.out) {
            Ok(jvm) => self.jvm = jvm,
            Err(_) if self.process.has_exited() => {}
            Err(error) => {
                namer.out.skip(
                    SkipCode::NoNames,
                    format!("the Java frames of {}", self.process),
                    format!("{error:#}"),
                );
                self.jvm_tried_at = u64::MAX - REST_NS;
            }
        }
    }

    fn site(&mut self, address: u64, namer: &mut Namer) -> Option<Rc<Site>> {
        if let Some(site) = self.sites.get(&address) {
            return Some(site.clone());
        }
        let mapping = self.mapping(address)?;
        let (library, own) = (mapping.library.as_ref()?, mapping.file_address(address)?);
        let (binary, symbols) = (library.binary.clone(), &library.binary.symbols);
        let rule = binary.frames.rule(own);
        let is_v8_builtin =
            rule.is_none() && self.v8.as_ref().is_some_and(|it| Rc::ptr_eq(&it.0, &binary));
        // A symbol without a size must not lend its name to the functions after it.
        let start = rule.as_ref().map(|rule| rule.function.start);
        let symbol = symbols
            .containing(own)
            .filter(|it| it.size > 0 || start.is_none_or(|start| it.address >= start));
        let name = match symbol.map(|symbol| symbols.name(symbol)) {
            name if is_v8_builtin => {
                name.filter(|name| !V8::is_interpreter(name)).map(String::from)
            }
            _ if rule.as_ref().is_some_and(|rule| rule.is_signal) => Some("(signal)".into()),
            Some(name) => Some(demangle(&name).into_owned()),
            None => Some(
                start.map_or("(no symbol)".into(), |start| format!("(no symbol at {start:#x})")),
            ),
        };
        let file = Some(library.name.clone());
        let function =
            name.map(|name| namer.id(Function { file, ..Function::named(Kind::Lib, name) }));
        if self.sites.len() >= MAX_SITES {
            self.sites.clear();
        }
        let site = Rc::new(Site { binary, rule, function, is_v8_builtin });
        self.sites.insert(address, site.clone());
        Some(site)
    }
}
