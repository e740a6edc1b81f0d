//! The programs in `tests/apps/sampling`, and the samples of an export.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    fixtures, paths,
    program::{Program, cpu_time},
    trace::Trace,
    tracer::{Finished, Tracer, ajaxtrace},
};

/// Opens a flow at each job of `Work.java`.
pub const JOBS: &str = "--java-root=sampling.Work$Jobs.*";

/// For `perf record -p`, which starts this once it is recording.
pub const UNTIL_STOPPED: [&str; 4] = ["--", "sh", "-c", "echo ready; exec sleep 600"];

#[derive(Debug, Deserialize)]
pub struct Sample {
    pub process: u32,
    pub tid: u32,
    pub count: u64,
    pub stack: Vec<String>,
    pub call: Option<u64>,
}

impl Sample {
    /// Whether it has these frames, one after the other. A Java name may lack its package.
    pub fn has(&self, frames: &[&str]) -> bool {
        self.stack.windows(frames.len()).any(|window| are(window, frames))
    }

    pub fn ends_in(&self, frames: &[&str]) -> bool {
        self.stack.len().checked_sub(frames.len()).is_some_and(|at| are(&self.stack[at..], frames))
    }
}

fn are(found: &[String], wanted: &[&str]) -> bool {
    let is = |(found, wanted): (&String, &&str)| {
        found.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    found.iter().zip(wanted).all(is)
}

impl Trace {
    pub fn sampled(&self, is_wanted: impl Fn(&Sample) -> bool) -> u64 {
        self.samples.iter().filter(|sample| is_wanted(sample)).map(|sample| sample.count).sum()
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

pub fn built(name: &str) -> String {
    text(&fixtures::sampling().join(name))
}

pub fn c() -> Vec<String> {
    vec![built("split"), built("libshop.so")]
}

pub fn java(jdk: u32, flags: &[&str]) -> Vec<String> {
    let rest = ["-cp".into(), built(""), "sampling.Work".into(), built("libshop.so")];
    let flags = flags.iter().map(|flag| flag.to_string());
    [text(&fixtures::jdk_tool(jdk, "java"))].into_iter().chain(flags).chain(rest).collect()
}

pub fn node(major: u32, flags: &[&str]) -> Vec<String> {
    let (flags, script) = (flags.iter().map(|it| it.to_string()), paths::app("sampling/work.js"));
    [text(&fixtures::node(major))].into_iter().chain(flags).chain([text(&script)]).collect()
}

pub fn start(words: &[String]) -> Result<Program> {
    Program::ready(Command::new(&words[0]).args(&words[1..]))
}

/// Repeats a job until it has had this much of a CPU, however busy the machine is.
pub fn keep_busy(program: &mut Program, job: &str, millis: u64) -> Result<()> {
    repeat(program, program.pid(), job, millis)
}

/// `pid` is the process that does the jobs that `program` is sent.
fn repeat(program: &mut Program, pid: u32, job: &str, millis: u64) -> Result<()> {
    let until = cpu_time(pid) + Duration::from_millis(millis);
    while cpu_time(pid) < until {
        program.ask(job)?;
    }
    Ok(())
}

/// Samples a program from its start, and keeps it busy with each job for so many milliseconds.
pub fn sample_launched(hertz: u32, words: &[String], jobs: &[(&str, u64)]) -> Result<Finished> {
    let flags = ["sample", &format!("--hz={hertz}")];
    let mut tracer = Tracer::launch(ajaxtrace().args(flags), words, &[])?;
    let pid = tracer.program.ask("pid 0")?.parse()?;
    for (job, millis) in jobs {
        repeat(&mut tracer.program, pid, job, *millis)?;
        // So that ajaxtrace knows the program's libraries before the next job.
        tracer.program.wait_until_idle()?;
    }
    tracer.program.close_stdin();
    tracer.wait()
}

pub fn sampler(program: &Program, hertz: u32) -> Result<Tracer> {
    Tracer::start(&["sample", &format!("--pid={}", program.pid()), &format!("--hz={hertz}")])
}

/// Runs ajaxtrace on a program, which is given these jobs and must then exit with 0.
pub fn launch(flags: &[&str], words: &[String], jobs: &[&str]) -> Result<(Finished, Vec<String>)> {
    let mut tracer = Tracer::launch(ajaxtrace().args(flags), words, &[])?;
    tracer.program.expect("ready")?;
    let results = jobs.iter().map(|job| tracer.program.ask(job)).collect::<Result<_>>()?;
    tracer.program.close_stdin();
    Ok((tracer.wait()?, results))
}

/// Gives the thread that does the jobs a real-time priority, so that nothing else takes its CPU.
pub fn favour(pid: u32) -> Result<()> {
    let is_java = fs::read_to_string(format!("/proc/{pid}/comm"))? == "java\n";
    // A JVM runs `main` on its second thread. They are listed in the order of their starts.
    let thread =
        fs::read_dir(format!("/proc/{pid}/task"))?.nth(is_java.into()).context("no thread")??;
    let mut chrt = Command::new("chrt");
    chrt.args(["--fifo", "--reset-on-fork", "--pid", "1"]).arg(thread.file_name());
    ensure!(chrt.status()?.success(), "chrt failed");
    Ok(())
}
