//! The Java half of the agent: defines its classes, binds their native methods, and calls them.

use std::{
    ffi::{CStr, c_void},
    mem::MaybeUninit,
};

use tracer_common::{
    protocol::{
        batch::{Header, MAX_WORDS},
        control::Settings,
    },
    vocabulary::{SkipCode, Skipped},
};

use crate::{
    classes::with_rewriter,
    classfile::Class,
    heap,
    hooks::Hooks,
    jni::{
        Argument::{self, Flag, Number},
        Env, Object, Result, Returned,
    },
    statements, usdt,
};

const SOURCE_PACKAGE: &str = "java/ajaxtrace/";
const TICKS_CLASS: &str = "java/lang/AjaxtraceTicks";

/// Differs between builds of the agent, as a JVM keeps the classes of every one it has seen.
const VERSION: &str = match option_env!("AJAXTRACE_AGENT_VERSION") {
    Some(version) => version,
    None => "0",
};

/// The compiled `java/` folder: each class file after its length, as `cargo xtask build-java`
/// writes them.
pub fn class_files() -> impl Iterator<Item = &'static [u8]> {
    let mut rest: &[u8] = include_bytes!("../prebuilt/helper.classes");
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let class;
        (class, rest) = after.split_at(u32::from_be_bytes(*length) as usize);
        Some(class)
    })
}

/// The internal name that one of the agent's classes has in the JVM.
pub fn class_name(simple_name: &str) -> String {
    format!("{SOURCE_PACKAGE}v{VERSION}/{simple_name}")
}

fn versioned(text: &str) -> String {
    text.replace(SOURCE_PACKAGE, &class_name(""))
        .replace(TICKS_CLASS, &format!("{TICKS_CLASS}{VERSION}"))
}

/// Defines the classes. This must succeed at most once in a JVM.
pub fn install(env: Env) -> Result<()> {
    let mut undefined = Vec::new();
    let mut names = Vec::new();
    for bytes in class_files() {
        let class = Class::parse(bytes).map_err(|error| error.to_string())?;
        let name = class.name().map_err(|error| error.to_string())?;
        names.extend(name.starts_with(SOURCE_PACKAGE).then(|| versioned(&name)));
        undefined.push(class.renamed(versioned));
    }
    // A class can be defined only after its supertypes.
    while !undefined.is_empty() {
        let before = undefined.len();
        undefined.retain(|bytes| env.scoped(|| env.define_in_boot_loader(bytes)).is_err());
        if undefined.len() == before {
            return Err("it would not define the agent's classes".into());
        }
    }
    // Initialised now, or an application's thread might do it with no stack to spare.
    for name in names {
        env.scoped(|| env.find_class(&name).map(drop))?;
    }
    let natives: [(_, _, _, *mut c_void); _] = [
        ("Records", c"send", c"(IIIIJLjava/nio/ByteBuffer;[JII)V", send as _),
        ("Records", c"currentTid", c"()I", current_tid as _),
        ("Probe", c"tag", c"(Ljava/lang/Object;I)V", heap::tag as _),
        ("Clock", c"counterFunction", c"()J", counter_function as _),
        (
            "Getter",
            c"makeAccessible",
            c"(Ljava/lang/reflect/AccessibleObject;)V",
            make_accessible as _,
        ),
        ("Threads", c"isTraced", c"(Ljava/lang/String;)Z", is_traced as _),
        ("Statements", statements::NATIVE.0, statements::NATIVE.1, statements::NATIVE.2),
    ];
    natives.into_iter().try_for_each(|(class, name, descriptor, function)| {
        let class = env.find_class(&class_name(class))?;
        // SAFETY: each function above has the parameters and result of its descriptor.
        unsafe { env.register(class, name, descriptor, function) }
    })
}

/// If this fails, the use of the member does, which is reported.
extern "system" fn make_accessible(env: Env, _class: Object, member: Object) {
    let _ = env.set_flag(member, c"override");
}

extern "system" fn is_traced(env: Env, _class: Object, name: Object) -> bool {
    env.text(name).is_ok_and(|name| with_rewriter(|it| it.traced.contains(&name)) == Some(true))
}

const HEADER_WORDS: usize = size_of::<Header>() / 8;

extern "system" fn send(
    env: Env,
    _class: Object,
    track: u32,
    tid: u32,
    first_record: u32,
    records: u32,
    complete_until: u64,
    position: Option<Object>,
    words: Object,
    from: i32,
    to: i32,
) {
    let position = position.map_or(0, |buffer| env.buffer_address(buffer));
    let header = Header { track, tid, first_record, records, complete_until, position };
    let length = HEADER_WORDS + (to.saturating_sub(from).max(0) as usize).min(MAX_WORDS);
    let mut memory = [MaybeUninit::<u64>::uninit(); HEADER_WORDS + MAX_WORDS];
    memory[..length].fill(MaybeUninit::new(0));
    // SAFETY: the line above initialised these words.
    let batch = unsafe { memory[..length].assume_init_mut() };
    batch[..HEADER_WORDS].copy_from_slice(bytemuck::cast_slice(&[header]));
    if env.read_longs(words, from, &mut batch[HEADER_WORDS..]).is_ok() {
        usdt::fire(batch.as_ptr().cast(), size_of_val(batch));
    }
}

extern "system" fn current_tid(_env: Env, _class: Object) -> i32 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

extern "system" fn counter_function(_env: Env, _class: Object) -> extern "C" fn() -> u64 {
    extern "C" fn read_counter() -> u64 {
        // SAFETY: the instruction touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }
    read_counter
}

fn call_integrations(
    env: Env,
    name: &CStr,
    descriptor: &CStr,
    arguments: &[Argument],
) -> Result<Returned> {
    env.call_static(env.find_class(&class_name("Integrations"))?, name, descriptor, arguments)
}

/// Whether a line of hooks fits the release that a class's loader has. Any thread may ask.
pub fn fits(env: Env, line: u32, loader: Option<Object>, internal_name: &str) -> Result<bool> {
    let arguments = [Number(line as i32), Argument::Loader(loader), env.new_text(internal_name)?];
    let descriptor = c"(ILjava/lang/ClassLoader;Ljava/lang/String;)J";
    Ok(call_integrations(env, c"fits", descriptor, &arguments)?.number != 0)
}

/// The static methods of `Session.java`, `Integrations.java` and `Launch.java`.
pub struct Helper {
    env: Env,
    session: Object,
    launch: Object,
}

impl Helper {
    pub fn find(env: Env) -> Result<Self> {
        let session = env.find_class(&class_name("Session"))?;
        Ok(Self { env, session, launch: env.find_class(&class_name("Launch"))? })
    }

    fn call(&self, name: &CStr, descriptor: &CStr, arguments: &[Argument]) -> Result<Returned> {
        self.env.call_static(self.session, name, descriptor, arguments)
    }

    fn texts(&self, name: &CStr, descriptor: &CStr, arguments: &[Argument]) -> Result<Vec<String>> {
        self.env.scoped(|| {
            let array = self.call(name, descriptor, arguments)?.object;
            array.map_or(Ok(Vec::new()), |array| self.env.texts(array))
        })
    }

    fn launch_fact(&self, name: &CStr) -> Result<Option<String>> {
        let text = self.env.call_static(self.launch, name, c"()Ljava/lang/String;", &[])?.object;
        text.map(|text| self.env.text(text)).transpose()
    }

    pub fn main_class(&self) -> Result<Option<String>> {
        self.launch_fact(c"mainClass")
    }

    pub fn java_version(&self) -> Result<String> {
        self.launch_fact(c"javaVersion").map(Option::unwrap_or_default)
    }

    pub fn prepare(&self, settings: &Settings) -> Result<Hooks> {
        let origins = self.env.new_text(&settings.propagate.join(" "))?;
        let arguments =
            [Flag(settings.mute), Flag(settings.syscalls), Number(settings.one_in as i32), origins];
        let fields =
            self.texts(c"prepare", c"(ZZILjava/lang/String;)[Ljava/lang/String;", &arguments)?;
        Ok(Hooks::new(&fields))
    }

    pub fn calibrate(&self, may_use_counter: bool) -> Result<u64> {
        Ok(self.call(c"calibrate", c"(Z)J", &[Flag(may_use_counter)])?.number as u64)
    }

    pub fn start(&self) -> Result<()> {
        self.switch_off_failures()?;
        self.call(c"start", c"()V", &[]).map(drop)
    }

    /// Returns how many calls have been dropped so far.
    pub fn flush(&self, even_if_empty: bool) -> Result<u64> {
        Ok(self.call(c"flush", c"(Z)J", &[Flag(even_if_empty)])?.number as u64)
    }

    /// All that is going untraced.
    pub fn limits(&self) -> Result<Vec<Skipped>> {
        self.switch_off_failures()?;
        let (libraries, others) =
            (self.tend(false)?, self.texts(c"limits", c"()[Ljava/lang/String;", &[])?);
        let library =
            |[name, reason]: &[String; 2]| Skipped::new(SkipCode::UnknownRelease, name, reason);
        let other = |[code, name, reason]: &[String; 3]| {
            Some(Skipped::new(*SkipCode::ALL.iter().find(|it| it.name() == code)?, name, reason))
        };
        Ok(libraries
            .as_chunks()
            .0
            .iter()
            .map(library)
            .chain(others.as_chunks().0.iter().filter_map(other))
            .collect())
    }

    fn switch_off_failures(&self) -> Result<()> {
        let failures = with_rewriter(|rewriter| rewriter.hooks.take_failures());
        failures.into_iter().flatten().try_for_each(|(line, cause)| {
            self.env.scoped(|| {
                let arguments = [Number(line as i32), self.env.new_text(&cause)?];
                let descriptor = c"(ILjava/lang/String;)V";
                call_integrations(self.env, c"switchOff", descriptor, &arguments).map(drop)
            })
        })
    }

    fn tend(&self, is_last: bool) -> Result<Vec<String>> {
        self.env.scoped(|| {
            let descriptor = c"(Z)[Ljava/lang/String;";
            let array = call_integrations(self.env, c"tend", descriptor, &[Flag(is_last)])?.object;
            array.map_or(Ok(Vec::new()), |array| self.env.texts(array))
        })
    }

    /// Returns the functions that ran outside any flow.
    pub fn stop(&self) -> Result<Vec<u32>> {
        // Tracing must end even if this fails.
        let _ = self.tend(true);
        let array = self.call(c"stop", c"()[J", &[])?.object.ok_or("stop returned null")?;
        let mut bits = vec![0; self.env.length(array)];
        self.env.read_longs(array, 0, &mut bits)?;
        let is_set = |id: &u32| bits[*id as usize / 64] >> (id % 64) & 1 != 0;
        Ok((0..bits.len() as u32 * 64).filter(is_set).collect())
    }
}
