//! What a capture is to do. The fields are the flags, which `cli` describes and checks.

use std::{ffi::OsString, fmt, path::PathBuf, time::Duration};

use clap::ValueEnum;
use tracer_core::{analyse::filter::Criteria, model::time::Nanos};

use crate::{kernel::Observations, otlp::Endpoint};

#[derive(Clone)]
pub struct Capture {
    pub js_pid: Vec<u32>,
    pub jvm_pid: Vec<u32>,
    pub all: bool,
    pub open: Option<String>,
    pub browser: Option<BrowserName>,
    pub headless: bool,
    pub reload: bool,
    pub syscalls: bool,
    pub native: Vec<NativePattern>,
    pub cpu: bool,
    pub sample: Option<u32>,
    pub objects: bool,
    pub values: Vec<String>,
    pub js_include: Includes,
    pub js_exclude: Vec<String>,
    pub java_include: Includes,
    pub java_exclude: Vec<String>,
    pub java_root: Vec<String>,
    pub jvm_probes: JvmProbes,
    pub mute: bool,
    pub one_in: u32,
    pub propagate: Vec<String>,
    pub duration: Option<Duration>,
    pub buffer_size: u32,
    pub command: Vec<OsString>,
}

impl Capture {
    pub fn observations(&self) -> Observations {
        let (sample_period, natives) = (self.sample.map(period), !self.native.is_empty());
        Observations { sample_period, natives, cpu: self.cpu, only_samples: false }
    }

    /// Whether agents must show the kernel where each thread is.
    pub fn watches_threads(&self) -> bool {
        self.syscalls || self.observations().is_any()
    }
}

/// The time between samples.
pub fn period(hertz: u32) -> Nanos {
    Nanos::seconds(1).share(1, hertz.into())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum JvmProbes {
    Agent,
    Hotspot,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum BrowserName {
    Firefox,
    Chromium,
}

#[derive(Clone)]
pub struct NativePattern {
    pub library: String,
    pub glob: String,
}

impl NativePattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parts =
            text.split_once(':').filter(|(library, glob)| !library.is_empty() && !glob.is_empty());
        let (library, glob) = parts.ok_or("write it as LIB:GLOB, as in libc:mktime")?;
        Ok(Self { library: library.into(), glob: glob.into() })
    }
}

impl fmt::Display for NativePattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "--native {}:{}", self.library, self.glob)
    }
}

pub struct Sample {
    pub pid: Vec<u32>,
    pub hz: u32,
    pub duration: Option<Duration>,
    pub buffer_size: u32,
    pub command: Vec<OsString>,
}

/// Where a capture goes.
pub struct Outputs {
    pub recording: Option<PathBuf>,
    pub max_size: Option<u64>,
    pub otlp: Option<Endpoint>,
    pub json: Option<PathBuf>,
    pub show: Show,
    pub criteria: Criteria,
}

/// What goes to stdout.
#[derive(Clone, Copy)]
pub enum Show {
    /// Unless it `shows_all`, only the slowest flows of a flood are printed.
    Flows {
        look: Look,
        shows_all: bool,
    },
    Rates {
        interval: Nanos,
        as_json: bool,
    },
    Nothing,
}

#[derive(Clone, Copy, Default)]
pub struct Look {
    pub full: bool,
    pub arrows: bool,
}

/// The patterns of `--js-include` or `--java-include`, without their pluses.
#[derive(Clone)]
pub struct Includes {
    pub globs: Vec<String>,
    /// Whether they take the place of the rule that finds the application. One with no plus does.
    pub replace_default: bool,
}

impl From<Vec<String>> for Includes {
    fn from(given: Vec<String>) -> Self {
        let globs = given.iter().map(|it| it.strip_prefix('+').unwrap_or(it).to_owned()).collect();
        Self { globs, replace_default: given.iter().any(|it| !it.starts_with('+')) }
    }
}
