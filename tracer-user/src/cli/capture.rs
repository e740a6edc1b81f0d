//! What to trace.

use super::{
    Filters, Outputs,
    values::{duration, hertz, origin, page_url, pid, ring_size},
};
use crate::settings::{self, BrowserName, JvmProbes, NativePattern, Show};
use clap::{ArgGroup, Args, ValueEnum};
use std::{ffi::OsString, time::Duration};

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["js_pid", "jvm_pid", "all", "open", "words"]))]
#[command(next_help_heading = "Capturing")]
pub struct Capture {
    /// A running Node, Firefox, tab of Firefox or Chromium to trace (repeatable)
    #[arg(long, value_name = "PID", value_parser = pid())]
    pub js_pid: Vec<u32>,
    /// A running JVM to trace (repeatable)
    #[arg(long, value_name = "PID", value_parser = pid())]
    pub jvm_pid: Vec<u32>,
    /// Trace every JavaScript runtime and JVM in this PID namespace, later ones too
    #[arg(long)]
    pub all: bool,
    /// Start a browser in a throwaway profile, and trace it from this page on
    #[arg(long, value_name = "URL", value_parser = page_url)]
    pub open: Option<String>,
    /// The browser for --open [default: firefox]
    #[arg(long, requires = "open")]
    pub browser: Option<BrowserName>,
    /// Give that browser no window
    #[arg(long, requires = "open")]
    pub headless: bool,
    /// Reload a running Chromium's pages without asking
    #[arg(long)]
    pub reload: bool,
    /// Show syscalls beneath the calls that made them
    #[arg(long)]
    pub syscalls: bool,
    /// Show native functions beneath the calls that reached them, as in libc:mktime (repeatable)
    #[arg(long, value_name = "LIB:GLOB", value_parser = NativePattern::parse)]
    pub native: Vec<NativePattern>,
    /// Show each call's time on a CPU, and its time waiting for one
    #[arg(long)]
    pub cpu: bool,
    /// Also take stack samples at this rate, each under the call that was running
    #[arg(long, value_name = "HZ", value_parser = hertz())]
    pub sample: Option<u32>,
    /// Count the objects that each line creates, and how many are still alive
    #[arg(long)]
    pub objects: bool,
    /// Record the arguments of these functions, and beneath them SQL's values and exceptions' messages (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub values: Vec<String>,
    /// Trace these scripts, by path or URL, instead of the application's; with a leading +, besides (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub js_include: Vec<String>,
    /// Leave these scripts out (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub js_exclude: Vec<String>,
    /// Trace these classes, as in 'com.acme.*', instead of the application's; with a leading +, besides (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_include: Vec<String>,
    /// Leave these classes out (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_exclude: Vec<String>,
    /// Methods that open a flow, as in 'com.acme.Job.run', besides requests (repeatable)
    #[arg(long, value_name = "GLOB")]
    pub java_root: Vec<String>,
    /// Our agent, or for a JVM that may load none, HotSpot's own USDT method probes
    #[arg(long, value_name = "PROBES", default_value = "agent")]
    pub jvm_probes: JvmProbes,
    /// Whether hot, tiny calls are counted without timing each
    #[arg(long, default_value = "auto")]
    pub mute: Mute,
    /// Trace one request in N, whole; the JVM picks them, and the totals cover those only
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub one_in: u32,
    /// Add a W3C traceparent to requests to this origin, to link through a proxy (repeatable)
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    pub propagate: Vec<String>,
    /// Stop after this long, as in 10s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// The size of the ring buffer, rounded up to a power of two. With --sample, 64M by default
    #[arg(long, value_name = "SIZE", default_value = "16M", value_parser = ring_size)]
    #[arg(default_value_if("sample", clap::builder::ArgPredicate::IsPresent, "64M"))]
    pub buffer_size: u32,
    #[command(flatten)]
    pub outputs: Outputs,
    /// A command to run and trace from its start: node, bun, deno, java, or one that starts Node or Bun
    #[arg(id = "words", last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub filters: Filters,
}

impl Capture {
    pub fn settings(self, show: Show) -> (settings::Capture, settings::Outputs) {
        let (Outputs { recording, max_size, otlp, json }, criteria) =
            (self.outputs, self.filters.criteria());
        let capture = settings::Capture {
            js_pid: self.js_pid,
            jvm_pid: self.jvm_pid,
            all: self.all,
            open: self.open,
            browser: self.browser,
            headless: self.headless,
            reload: self.reload,
            syscalls: self.syscalls,
            native: self.native,
            cpu: self.cpu,
            sample: self.sample,
            objects: self.objects,
            values: self.values,
            js_include: self.js_include.into(),
            js_exclude: self.js_exclude,
            java_include: self.java_include.into(),
            java_exclude: self.java_exclude,
            java_root: self.java_root,
            jvm_probes: self.jvm_probes,
            mute: self.mute == Mute::Auto,
            one_in: self.one_in,
            propagate: self.propagate,
            duration: self.duration,
            buffer_size: self.buffer_size,
            command: self.command,
        };
        (capture, settings::Outputs { recording, max_size, otlp, json, show, criteria })
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mute {
    Auto,
    Off,
}
