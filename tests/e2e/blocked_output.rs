//! Readers of stdout and stderr that fall behind, never read, or leave.

use std::{
    fs,
    io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write},
    os::fd::AsRawFd,
    process::{Child, ExitStatus, Stdio},
};

use anyhow::Result;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use testbed::{
    paths,
    program::{Program, Signal, eventually},
    tracer::{ajaxtrace, jvm},
};

use crate::*;

/// Each is a flow of 1,178 calls. In full, or as JSON, they are more than a reader is waited for.
const JOB_COUNT: u64 = 200;

struct Unread {
    java: Program,
    tracer: Child,
    folder: TempDir,
    stdout: Option<PipeReader>,
}

/// The very first write to it blocks.
fn full_pipe() -> Result<(PipeReader, PipeWriter)> {
    let (reader, mut writer) = std::io::pipe()?;
    // SAFETY: this only asks for the size of a pipe of our own.
    let size = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
    writer.write_all(&vec![b'\n'; size.try_into()?])?;
    Ok((reader, writer))
}

impl Unread {
    /// Returns once the jobs have run. The recording goes to `t.ajt`.
    fn trace(flags: &[&str], blocks_stderr: bool) -> Result<Self> {
        let mut java = Program::workloads(17, &[])?;
        java.ask("counts 1")?;
        let (folder, (reader, writer)) = (paths::scratch()?, full_pipe()?);
        let stderr: Stdio = match blocks_stderr {
            true => writer.try_clone()?.into(),
            false => fs::File::create(folder.path().join("stderr"))?.into(),
        };
        let mut command = ajaxtrace();
        command
            .current_dir(&folder)
            .args([&jvm(&java), JOBS, "--mute=off", "--full", "-ot.ajt"])
            .args(flags);
        let tracer = command.stdout(writer).stderr(stderr).spawn()?;
        let mut unread = Self { java, tracer, folder, stdout: Some(reader) };
        eventually("the probes", || unread.folder.path().join("t.ajt").exists().then_some(()))?;
        (0..JOB_COUNT).try_for_each(|_| unread.java.ask("counts 1").map(drop))?;
        Ok(unread)
    }

    fn interrupt(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.tracer), Signal::INT)?)
    }

    fn wait(&mut self) -> Result<ExitStatus> {
        eventually("its end", || self.tracer.try_wait().ok()?)
    }

    fn stderr(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join("stderr"))?)
    }

    /// How many jobs a saved trace has, how many events it lost, and its warnings.
    fn jobs_in(&self, file: &str) -> Result<(u64, u64, String)> {
        let mut export = ajaxtrace();
        export.current_dir(&self.folder).args(["export", "--format=json", "-D1", file]);
        let output = export.output()?;
        let trace = Trace::parse(&String::from_utf8(output.stdout)?)?;
        Ok((trace.count("counts"), trace.lost_events, String::from_utf8(output.stderr)?))
    }

    fn assert_recording_is_whole(&self) -> Result<()> {
        assert_eq!(self.jobs_in("t.ajt")?, (JOB_COUNT, 0, String::new()));
        Ok(())
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.tracer.kill();
        let _ = self.tracer.wait();
    }
}

#[test]
fn with_stdout_never_read_the_trace_is_whole_one_signal_stops_it_and_flows_are_counted()
-> Result<()> {
    let mut run = Unread::trace(&[], false)?;
    run.interrupt()?;
    assert!(run.wait()?.success());
    assert_has(&run.stderr()?, "did not print 200 flows and the totals");
    run.assert_recording_is_whole()
}

#[test]
fn a_targets_exit_ends_the_trace_though_neither_stdout_nor_stderr_is_read() -> Result<()> {
    let mut run = Unread::trace(&["-v"], true)?;
    run.java.close_stdin();
    assert!(run.wait()?.success());
    assert_eq!(run.jobs_in("t.ajt")?.0, JOB_COUNT);
    Ok(())
}

#[test]
fn a_reader_that_leaves_costs_the_recording_nothing() -> Result<()> {
    let mut run = Unread::trace(&[], false)?;
    run.stdout = None;
    assert!(run.wait()?.success());
    run.assert_recording_is_whole()
}

#[test]
fn a_late_reader_gets_exact_totals_and_is_told_how_many_flows_it_missed() -> Result<()> {
    let mut run = Unread::trace(&[], false)?;
    eventually("the recording", || (run.jobs_in("t.ajt").ok()?.0 == JOB_COUNT).then_some(()))?;
    run.interrupt()?;
    let lines = BufReader::new(run.stdout.take().unwrap()).lines();
    let lines: Vec<String> = lines.collect::<Result<_, _>>()?;
    let missed = JOB_COUNT - lines.iter().filter(|line| line.starts_with("Flow ")).count() as u64;
    assert!(missed > 0 && run.wait()?.success());
    assert_has(&run.stderr()?, &format!("did not print {missed} flows, as"));
    let text = lines.join("\n");
    assert_has(&text, &format!("({missed} flows are left out here"));
    assert_has(&text, "235,600 calls of");
    Ok(())
}

#[test]
fn json_that_is_read_late_says_what_it_lacks_and_the_recording_lacks_nothing() -> Result<()> {
    let mut run = Unread::trace(&["--json", "-"], false)?;
    eventually("the recording", || (run.jobs_in("t.ajt").ok()?.0 == JOB_COUNT).then_some(()))?;
    run.interrupt()?;
    let mut json = String::new();
    run.stdout.take().unwrap().read_to_string(&mut json)?;
    let missed = JOB_COUNT - Trace::parse(&json)?.count("counts");
    assert!(missed > 0 && run.wait()?.success());
    for text in [json, run.stderr()?] {
        assert_has(&text, &format!("{missed} flows of the JSON"));
    }
    run.assert_recording_is_whole()
}
