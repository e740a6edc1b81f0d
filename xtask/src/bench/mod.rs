//! Measures ajaxtrace beside its peers, in one run, and checks that every count was exact.

mod browser;
mod calls;
mod client;
mod front_ends;
mod launched;
mod node;
mod overhead;
mod reading;
mod reports;
mod sampling;
mod saturated;
mod serving;

use std::{fmt, process::Command};

use anyhow::Result;
use comfy_table::{Table, presets};
use testbed::{fixtures, paths};

use crate::{
    shell::{self, cargo},
    tools,
};

type Benchmark = fn() -> Result<Vec<Row>>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("java-call", calls::java_call),
    ("node-call", calls::node_call),
    ("firefox-call", browser::firefox_call),
    ("launched-call", launched::call),
    ("chromium-call", launched::chromium_call),
    ("page-click", front_ends::click),
    ("page-load", front_ends::load),
    ("start-up", launched::start_up),
    ("tomcat-calls-17", saturated::calls::<17>),
    ("tomcat-calls-25", saturated::calls::<25>),
    ("tomcat-syscalls-17", saturated::syscalls::<17>),
    ("tomcat-syscalls-25", saturated::syscalls::<25>),
    ("tomcat-flows-17", saturated::flows::<17>),
    ("tomcat-flows-25", saturated::flows::<25>),
    ("tomcat-attach", saturated::attach::throughput),
    ("webflux", saturated::webflux),
    ("vertx", saturated::vertx),
    ("stacks-heap", saturated::memory::heap),
    ("small-calls", overhead::small_calls),
    ("node-busy", node::busy),
    ("node-client", node::client),
    ("node-express", node::express),
    ("node-stall", node::stall),
    ("attach-pause", serving::attach_pause),
    ("first-flow", serving::first_flow),
    ("memory", serving::memory),
    ("sampling", sampling::cost),
    ("native-call", sampling::native_call),
    ("compensation", sampling::compensation),
    ("sleep", sampling::sleep_and_spin),
    ("html-report", reports::html),
    ("streaming", reports::streaming),
    ("reading", reading::report),
    ("why", reading::why),
];

struct Row {
    work: String,
    figure: String,
    /// In words, and whether it was met.
    target: Option<(&'static str, bool)>,
}

impl Row {
    fn new(work: impl Into<String>, figure: impl ToString) -> Self {
        Self { work: work.into(), figure: figure.to_string(), target: None }
    }

    fn against(self, target: &'static str, is_met: bool) -> Self {
        Self { target: Some((target, is_met)), ..self }
    }
}

/// Measurements of one thing, shown as their median and range.
struct Samples {
    /// In the order of their rounds.
    values: Vec<f64>,
    unit: &'static str,
}

impl Samples {
    fn new(unit: &'static str) -> Self {
        Self { values: Vec::new(), unit }
    }

    fn add(&mut self, value: f64) {
        self.values.push(value);
    }

    fn median(&self) -> f64 {
        self.sorted()[self.values.len() / 2]
    }

    fn sorted(&self) -> Vec<f64> {
        let mut values = self.values.clone();
        values.sort_by(f64::total_cmp);
        values
    }

    /// The median over the rounds, so that a slow spell of the machine cancels out.
    fn ratio_to(&self, peer: &Self) -> f64 {
        let ratios = self.values.iter().zip(&peer.values).map(|(own, peers)| own / peers);
        Self { values: ratios.collect(), unit: "" }.median()
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (least, most) = (self.sorted()[0], self.sorted()[self.values.len() - 1]);
        write!(f, "{:.0} {} ({least:.0} to {most:.0})", self.median(), self.unit)
    }
}

/// `AJAXTRACE_BENCH_BUILD` names another build, to measure what a change costs.
fn ajaxtrace() -> Command {
    let other = std::env::var_os("AJAXTRACE_BENCH_BUILD");
    Command::new(other.map_or_else(|| paths::ajaxtrace("release"), Into::into))
}

pub fn prepare(filter: Option<String>) -> Result<()> {
    fixtures::all();
    fixtures::npm_consumers();
    tools::packages(&["bpftrace", "time", "uftrace", "wrk"])?;
    shell::run(cargo().args(["build", "--release"]))?;
    shell::run(shell::xtask_as_root()?.arg("run-bench").args(filter))
}

pub fn run(filter: &str) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(["Work", "Median (range)", "Target"]);
    for (name, benchmark) in BENCHMARKS.iter().filter(|(name, _)| name.contains(filter)) {
        eprintln!("Measuring {name}");
        for Row { work, figure, target } in benchmark()? {
            let verdict = target.map(|(target, is_met)| {
                format!("{target}: {}", if is_met { "met" } else { "MISSED" })
            });
            table.add_row([work, figure, verdict.unwrap_or_default()]);
        }
    }
    println!("{table}");
    Ok(())
}
