//! The Java half of the agent: defines its classes, and calls them.

use std::ffi::CStr;

use tracer_classfile::{Class, Wiring, agent::Integration};
use tracer_common::{
    protocol::control::Settings,
    vocabulary::{SkipCode, Skipped},
};

use crate::{
    error::{Error, Result},
    hooks::{
        LoaderId,
        catalog::{Catalog, Library, Site},
    },
    jni::{
        Argument::{self, Flag, Loader, Number},
        Env, Object, Returned,
    },
};

const SOURCE_PACKAGE: &str = "java/ajaxtrace/";
const TICKS_CLASS: &str = "java/lang/AjaxtraceTicks";
const STRING: &str = "Ljava/lang/String;";
const OBJECTS: &CStr = c"()[Ljava/lang/Object;";

/// Differs between builds of the agent, as a JVM keeps the classes of every one it has seen.
const VERSION: &str = match option_env!("AJAXTRACE_AGENT_VERSION") {
    Some(version) => version,
    None => "0",
};

/// The internal name that one of the agent's classes has in the JVM.
pub fn class_name(simple_name: &str) -> String {
    format!("{SOURCE_PACKAGE}v{VERSION}/{simple_name}")
}

fn versioned(text: &str) -> String {
    text.replace(SOURCE_PACKAGE, &class_name(""))
        .replace(TICKS_CLASS, &format!("{TICKS_CLASS}{VERSION}"))
}

/// Defines the classes. This must succeed at most once in a JVM.
pub fn install<'a>(env: Env, class_files: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut undefined = Vec::new();
    let mut names = Vec::new();
    for bytes in class_files {
        let class = Class::parse(bytes)?;
        let name = class.name()?;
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
    names.iter().try_for_each(|name| env.scoped(|| env.find_class(name).map(drop)))
}

/// Calls a static method of one of the agent's classes.
fn call(env: Env, class: &str, name: &CStr, returns: &str, with: &[Argument]) -> Result<Returned> {
    env.call_static(env.find_class(&class_name(class))?, name, returns, with)
}

fn text(env: Env, class: &str, name: &CStr, arguments: &[Argument]) -> Result<Option<String>> {
    call(env, class, name, STRING, arguments)?.object.map(|it| env.text(it)).transpose()
}

/// Any thread may call this and the next two.
pub fn loader_id(env: Env, loader: Option<Object>) -> Result<LoaderId> {
    env.scoped(|| Ok(call(env, "Session", c"idOf", "J", &[Loader(loader)])?.number))
}

pub fn class_file(env: Env, loader: Option<Object>, name: &str) -> Result<Option<Vec<u8>>> {
    env.scoped(|| {
        let file = call(env, "ClassFiles", c"read", "[B", &[Loader(loader), env.new_text(name)?])?;
        Ok(file.object.map(|array| env.bytes(array)))
    })
}

/// Of the jar that holds a class.
pub fn release(env: Env, loader: Option<Object>, name: &str) -> Result<Option<String>> {
    env.scoped(|| text(env, "ClassFiles", c"release", &[Loader(loader), env.new_text(name)?]))
}

fn text_field(env: Env, object: Object, name: &CStr) -> Result<String> {
    env.text_field(object, name).map(Option::unwrap_or_default)
}

fn add_library(
    env: Env,
    library: Object,
    of: &'static Integration,
    to: &mut Catalog,
) -> Result<()> {
    let sites = env.get(library, c"sites", OBJECTS)?.ok_or("no sites")?;
    let sites = env.elements(sites, |site| read_site(env, site, to.libraries.len()))?;
    sites.into_iter().for_each(|site| to.add(site));
    to.libraries.push(Library {
        integration: of,
        name: text_field(env, library, c"name")?,
        marker: env.text_field(library, c"marker")?,
        lost: text_field(env, library, c"lost")?,
        instead: env.text_field(library, c"instead")?,
        is_in_jdk: env.flag_field(library, c"isInJdk")?,
        is_wanted: env.flag_field(library, c"isWanted")?,
    });
    Ok(())
}

fn read_site(env: Env, site: Object, library: usize) -> Result<Site> {
    let flag = |name| env.flag_field(site, name);
    let argument = |name| env.int_field(site, name).map(|number| u8::try_from(number).ok());
    let names = env.object_field(site, c"names", c"[Ljava/lang/String;")?;
    Ok(Site {
        library,
        variant: env.int_field(site, c"variant")?,
        hook: env.int_field(site, c"hookNumber")?,
        subject: env.text_field(site, c"subject")?,
        owner: text_field(env, site, c"owner")?,
        names: env.texts(names.ok_or("no names")?)?,
        descriptor_prefix: text_field(env, site, c"descriptorPrefix")?,
        wiring: Wiring {
            arguments: [argument(c"self")?, argument(c"first")?, argument(c"second")?],
            boxes_arguments: flag(c"boxesArguments")?,
            boxes_result: flag(c"boxesResult")?,
            replaced: argument(c"replaced")?,
        },
        is_by_type: flag(c"isByType")?,
        is_passive: flag(c"isPassive")?,
        is_alternative: flag(c"isAlternative")?,
        is_expected: flag(c"isExpected")?,
        is_optional: flag(c"isOptional")?,
        may_be_static: flag(c"mayBeStatic")?,
    })
}

/// What only the agent's own thread calls, most of it in `Session.java`.
pub struct Helper {
    env: Env,
    session: Object,
}

impl Helper {
    pub fn find(env: Env) -> Result<Self> {
        Ok(Self { env, session: env.find_class(&class_name("Session"))? })
    }

    fn call(&self, name: &CStr, returns: &str, arguments: &[Argument]) -> Result<Returned> {
        self.env.call_static(self.session, name, returns, arguments)
    }

    pub fn main_class(&self) -> Result<Option<String>> {
        text(self.env, "Launch", c"mainClass", &[])
    }

    pub fn start_class(&self) -> Result<Option<String>> {
        text(self.env, "Launch", c"startClass", &[])
    }

    pub fn java_version(&self) -> Result<String> {
        text(self.env, "Launch", c"javaVersion", &[]).map(Option::unwrap_or_default)
    }

    /// Refuses a JVM whose heap is nearly full.
    pub fn set_heap_budget(&self, settings: &Settings) -> Result<()> {
        let most = settings.limits.memory.and_then(|room| (room / 4).try_into().ok());
        let help = "try again after its next collection, or restart it with a higher -Xmx";
        match call(self.env, "Budget", c"reset", "J", &[Number(most.unwrap_or(i32::MAX))])?.number {
            0 => Err(Error::with_help("it has under 4 MB of heap free", help)),
            _ => Ok(()),
        }
    }

    /// Makes a session, and has each integration declare its hooks.
    pub fn prepare(
        &self,
        settings: &Settings,
        integrations: &'static [Integration],
    ) -> Result<Catalog> {
        let (env, mut catalog) = (self.env, Catalog::default());
        let origins = env.new_text(&settings.propagate.join(" "))?;
        let arguments = [
            Flag(settings.mute),
            Flag(settings.opens_own_flows()),
            Flag(settings.syscalls),
            Flag(!settings.values.is_empty()),
            Number(settings.one_in as i32),
            origins,
        ];
        let all =
            self.call(c"prepare", "Ljava/lang/Object;", &arguments)?.object.ok_or("no session")?;
        for integration in integrations {
            let class = env.find_class(&versioned(&integration.class))?;
            env.construct(class, all, &class_name("Integrations"))?;
            let libraries = env.get(all, c"takeLibraries", OBJECTS)?.ok_or("no libraries")?;
            env.elements(libraries, |library| {
                add_library(env, library, integration, &mut catalog)
            })?;
        }
        Ok(catalog)
    }

    pub fn warm_up(&self, may_use_counter: bool) -> Result<()> {
        self.call(c"warmUp", "V", &[Flag(may_use_counter)]).map(drop)
    }

    pub fn calibrate(&self) -> Result<u64> {
        Ok(self.call(c"calibrate", "J", &[])?.number as u64)
    }

    pub fn start(&self) -> Result<()> {
        self.call(c"start", "V", &[]).map(drop)
    }

    pub fn disable(&self, site: usize) -> Result<()> {
        self.call(c"disable", "V", &[Number(site as i32)]).map(drop)
    }

    /// Returns how many calls have been dropped so far.
    pub fn flush(&self, even_if_empty: bool) -> Result<u64> {
        Ok(self.call(c"flush", "J", &[Flag(even_if_empty)])?.number as u64)
    }

    /// Ends the requests whose bodies were left unread.
    pub fn sweep(&self, is_last: bool) -> Result<()> {
        self.call(c"sweep", "V", &[Flag(is_last)]).map(drop)
    }

    /// What has gone untraced, but for the first so many.
    pub fn skips(&self, known: usize) -> Result<Vec<Skipped>> {
        let read = |skip| {
            let text = |name| text_field(self.env, skip, name);
            let word = text(c"code")?;
            let code =
                SkipCode::ALL.iter().find(|it| it.name() == word).unwrap_or(&SkipCode::Unknown);
            Ok(Skipped::new(*code, text(c"name")?, text(c"reason")?))
        };
        self.env.scoped(|| {
            let skips = self.call(c"skips", "[Ljava/lang/Object;", &[Number(known as i32)])?;
            self.env.elements(skips.object.ok_or("no skips")?, read)
        })
    }

    /// Returns the functions that ran outside any flow.
    pub fn stop(&self) -> Result<Vec<u32>> {
        // Tracing must end even if this fails.
        let _ = self.sweep(true);
        let array = self.call(c"stop", "[J", &[])?.object.ok_or("stop returned null")?;
        let mut bits = vec![0; self.env.length(array)];
        self.env.read_longs(array, 0, &mut bits)?;
        let is_set = |id: &u32| bits[*id as usize / 64] >> (id % 64) & 1 != 0;
        Ok((0..bits.len() as u32 * 64).filter(is_set).collect())
    }
}
