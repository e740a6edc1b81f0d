//! Development tasks. Each installs what it needs, and asks for sudo where it must.

mod bench;
mod build;
mod check;
mod conformance;
mod demo;
mod dist;
mod fuzz;
mod generate;
#[allow(dead_code, reason = "the build script of ajaxtrace uses the rest")]
mod prebuilt;
mod shell;
mod soak;
mod test;
mod tools;
mod vm;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Trace a slow click and a Node client, and print the finding and the flows
    Demo,
    /// Set up and run every test
    Test {
        /// Only the tests whose names contain this
        filter: Option<String>,
        /// Only those that need no root, no network, and no runtime but a Node and a JDK
        #[arg(long, conflicts_with = "vm")]
        quick: bool,
        /// Run those of the kernel's programs on Debian's kernel, under qemu
        #[arg(long)]
        vm: bool,
    },
    /// Compare other people's software plain and traced, on every release that the manual claims
    Compat {
        /// Only the checks whose names contain this
        filter: Option<String>,
    },
    /// Trace a million requests, kill ajaxtrace 200 times, and rewrite all of Spring Boot
    Soak {
        /// Only `requests`, `kills` or `classes`
        filter: Option<String>,
    },
    /// Fuzz the parsers of class files, batches, recordings and USDT notes
    Fuzz {
        /// Only the targets whose names contain this
        filter: Option<String>,
        /// For each target
        #[arg(long, default_value = "60")]
        seconds: u32,
    },
    /// Run the formatter's check and the linters, and check that the prebuilt files rebuild
    Lint,
    /// Measure ajaxtrace beside its peers
    Bench {
        /// Only the benchmarks whose names contain this
        filter: Option<String>,
    },
    /// Make a tarball and a Debian package
    Dist,
    /// Check the JavaScript rewriter against test262, in Node and in Bun
    Conformance {
        /// A checkout of test262
        path: PathBuf,
        /// Only the tests whose paths contain this
        filter: Option<String>,
    },
    /// Write the Java and JavaScript side of the protocol
    Generate,
    /// Rebuild the checked-in eBPF object
    BuildEbpf,
    /// Rebuild the checked-in classes of the JVM agent
    BuildJava,
    /// The part of `demo` that needs root
    #[command(hide = true)]
    RunDemo { node: PathBuf },
    /// The part of `conformance` that needs root
    #[command(hide = true)]
    RunConformance { path: PathBuf, filter: Option<String> },
    /// The part of `soak` that needs root
    #[command(hide = true)]
    RunSoak { filter: Option<String> },
    /// The part of `bench` that needs root
    #[command(hide = true)]
    RunBench { filter: Option<String> },
}

fn main() -> Result<()> {
    std::env::set_current_dir(testbed::paths::root())?;
    match Task::parse() {
        Task::Demo => demo::prepare(),
        Task::RunDemo { node } => demo::run(&node),
        Task::Test { filter, vm: true, .. } => vm::test(filter),
        Task::Test { filter, quick: true, .. } => test::quick(&filter.unwrap_or_default()),
        Task::Test { filter, .. } => test::full(&filter.unwrap_or_default()),
        Task::Compat { filter } => test::compat(filter),
        Task::Soak { filter } => soak::prepare(filter),
        Task::RunSoak { filter } => soak::run(&filter.unwrap_or_default()),
        Task::Fuzz { filter, seconds } => fuzz::run(&filter.unwrap_or_default(), seconds),
        Task::Conformance { path, filter } => conformance::prepare(&path, filter),
        Task::RunConformance { path, filter } => {
            conformance::run(&path, &filter.unwrap_or_default())
        }
        Task::Dist => dist::release(),
        Task::Lint => check::lint(),
        Task::Bench { filter } => bench::prepare(filter),
        Task::RunBench { filter } => bench::run(&filter.unwrap_or_default()),
        Task::Generate => generate::write(),
        Task::BuildEbpf => build::publish_ebpf(),
        Task::BuildJava => build::publish_java(),
    }
}
