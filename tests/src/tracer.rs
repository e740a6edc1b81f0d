//! A running ajaxtrace.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    paths,
    program::{Program, Signal, wait_until_asleep},
    trace::Trace,
};

/// The build that the tests run.
pub fn ajaxtrace() -> Command {
    Command::new(paths::ajaxtrace("debug"))
}

pub fn js(program: &Program) -> String {
    format!("--js-pid={}", program.pid())
}

pub fn jvm(program: &Program) -> String {
    format!("--jvm-pid={}", program.pid())
}

pub struct Tracer {
    pub program: Program,
    folder: TempDir,
    /// Those that it was told to attach to.
    jvms: Vec<u32>,
}

/// What a tracer printed and saved.
pub struct Finished {
    pub stdout: String,
    pub stderr: String,
    pub trace: Trace,
    folder: TempDir,
}

impl Tracer {
    /// Starts tracing into a recording and a JSON export, and waits until the probes are live.
    pub fn start(arguments: &[&str]) -> Result<Self> {
        Self::start_with(ajaxtrace().args(arguments))
    }

    pub fn start_with(command: &mut Command) -> Result<Self> {
        Self::launch(command, &[], &[])
    }

    /// With a program for ajaxtrace to run.
    pub fn launch(command: &mut Command, program: &[String], arguments: &[&str]) -> Result<Self> {
        let folder = paths::scratch()?;
        command.current_dir(folder.path()).args(["-o", "t.ajt", "--json", "t.json"]);
        command.args((!program.is_empty()).then_some("--")).args(program).args(arguments);
        let jvm = |word: &OsStr| word.to_str()?.strip_prefix("--jvm-pid=")?.parse().ok();
        let jvms = command.get_args().filter_map(jvm).collect();
        Ok(Self { program: live(command)?, folder, jvms })
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("t.ajt")
    }

    /// As Ctrl-C does, once the JVMs are idle: a reply can arrive before its handler has returned.
    pub fn stop(self) -> Result<Finished> {
        for &pid in &self.jvms {
            wait_until_asleep(pid, |status| !status.contains(" CompilerThre"))?;
        }
        self.program.signal(Signal::INT)?;
        self.wait()
    }

    pub fn wait(mut self) -> Result<Finished> {
        let status = self.program.wait()?;
        let (stdout, stderr) = (self.program.stdout.text(), self.program.stderr.text());
        ensure!(status.success(), "ajaxtrace failed ({status}):\n{stderr}");
        let trace = Trace::read(&self.folder.path().join("t.json"))?;
        Ok(Finished { stdout, stderr, trace, folder: self.folder })
    }
}

/// Starts an ajaxtrace, and waits until its probes are live.
pub fn live(command: &mut Command) -> Result<Program> {
    let mut program = Program::start(command)?;
    let tracing = program.stderr.find("Tracing")?;
    tracing.with_context(|| format!("ajaxtrace did not start:\n{}", program.stderr.text()))?;
    Ok(program)
}

impl Finished {
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a reading command beside `t.ajt` and `t.json`, and returns its stdout.
    pub fn read(&self, arguments: &[&str]) -> Result<String> {
        let output = ajaxtrace().current_dir(self.folder()).args(arguments).output()?;
        ensure!(
            output.status.success(),
            "{arguments:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}
