//! A child process that is driven by lines on its stdin.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
pub use rustix::process::Signal;

use crate::{fixtures, paths};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `ready` gives something.
pub fn eventually<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < TIMEOUT {
        if let Some(value) = ready() {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(2));
    }
    bail!("gave up waiting for {what}")
}

/// The lines of a pipe, as they come.
pub struct Lines {
    lines: Arc<Mutex<Vec<String>>>,
    reader: JoinHandle<()>,
    /// How many `find` has passed.
    seen: usize,
}

impl Lines {
    fn new(pipe: impl Read + Send + 'static) -> Self {
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let shared = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                shared.lock().unwrap().push(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Self { lines, reader, seen: 0 }
    }

    /// Waits for the next line that starts with `prefix`, and returns the rest of it. Returns
    /// `None` if the pipe closes first.
    pub fn find(&mut self, prefix: &str) -> Result<Option<String>> {
        eventually(&format!("a line that starts with {prefix:?}"), || {
            let is_closed = self.reader.is_finished();
            let lines = self.lines.lock().unwrap();
            while let Some(line) = lines.get(self.seen) {
                self.seen += 1;
                if let Some(rest) = line.strip_prefix(prefix) {
                    return Some(Some(rest.trim().to_owned()));
                }
            }
            is_closed.then_some(None)
        })
    }

    pub fn text(&self) -> String {
        self.lines.lock().unwrap().iter().flat_map(|line| [line, "\n"]).collect()
    }
}

pub struct Program {
    child: Child,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Program {
    pub fn start(command: &mut Command) -> Result<Self> {
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {command:?}"))?;
        let stdout = Lines::new(child.stdout.take().context("no stdout")?);
        let stderr = Lines::new(child.stderr.take().context("no stderr")?);
        Ok(Self { child, stdout, stderr })
    }

    /// Starts it, and waits until it says that it is ready.
    pub fn ready(command: &mut Command) -> Result<Self> {
        let mut program = Self::start(command)?;
        program.expect("ready")?;
        Ok(program)
    }

    /// A script in `tests/apps/node`.
    pub fn node(major: u32, flags: &[&str], script: &str) -> Result<Self> {
        Self::ready(
            Command::new(fixtures::node(major)).args(flags).arg(paths::app("node").join(script)),
        )
    }

    /// `tests/apps/workloads`.
    pub fn workloads(jdk: u32, flags: &[&str]) -> Result<Self> {
        Self::ready(workloads_on(Command::new(fixtures::jdk_tool(jdk, "java")).args(flags)))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn expect(&mut self, prefix: &str) -> Result<String> {
        let found = self.stdout.find(prefix);
        let exit = || format!("it exited: {:?}", self.child.wait());
        found.and_then(|line| line.with_context(exit)).with_context(|| {
            format!("no {prefix:?} came; it printed:\n{}{}", self.stdout.text(), self.stderr.text())
        })
    }

    pub fn send(&mut self, line: &str) -> Result<()> {
        Ok(self
            .child
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    /// Sends a command, and returns its result.
    pub fn ask(&mut self, command: &str) -> Result<String> {
        self.send(command)?;
        self.expect("done")
    }

    /// Sends a command, and returns the nanoseconds within which all of its work was done.
    pub fn time(&mut self, command: &str) -> Result<u64> {
        let began = Instant::now();
        self.ask(command)?;
        Ok(began.elapsed().as_nanos() as u64)
    }

    /// Waits until it has done what it can, however little of a CPU it gets.
    pub fn wait_until_idle(&self) -> Result<()> {
        wait_until_asleep(self.pid(), |_| true)?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()));
        ensure!(status.is_ok_and(|it| !it.contains("(zombie)")), "it has exited");
        Ok(())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)?)
    }

    /// For a program that only puts another in a namespace.
    pub fn only_child(&self) -> Result<u32> {
        let parent = format!("PPid:\t{}\n", self.pid());
        let child = std::fs::read_dir("/proc")?.flatten().find(|process| {
            std::fs::read_to_string(process.path().join("status"))
                .is_ok_and(|it| it.contains(&parent))
        });
        Ok(child.context("it has no child")?.file_name().to_string_lossy().parse()?)
    }

    pub fn signal_child(&self, signal: Signal) -> Result<()> {
        let pid = rustix::process::Pid::from_raw(self.only_child()?.try_into()?);
        Ok(rustix::process::kill_process(pid.context("no pid")?, signal)?)
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits for its exit, and for all of its output.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        let status = eventually("an exit", || self.child.try_wait().ok()?)?;
        eventually("its output", || {
            (self.stdout.reader.is_finished() && self.stderr.reader.is_finished()).then_some(())
        })?;
        Ok(status)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        Some(cpu_time(self.pid())).filter(|time| !time.is_zero()).context("it has gone")
    }

    /// A field of `/proc/PID/status`, such as `VmHWM` in kB.
    pub fn status_field(&self, name: &str) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
        Ok(value.context("no such field")?.parse()?)
    }
}

/// Waits until the threads that `matters` picks by their status are found asleep several times in
/// a row, or have ended.
pub fn wait_until_asleep(pid: u32, matters: impl Fn(&str) -> bool) -> Result<()> {
    let is_asleep = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status"));
        status.map_or(true, |it| {
            it.contains("(sleeping)") || it.contains("(zombie)") || !matters(&it)
        })
    };
    let mut times = 0;
    eventually("it to be idle", || {
        let mut threads =
            std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        times = if threads.all(is_asleep) { times + 1 } else { 0 };
        (times == 3).then_some(())
    })
}

/// Of all the threads that a process has had, or zero if it has gone.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the local that it is given.
    let _ = unsafe {
        libc::clock_getcpuclockid(pid as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Adds the arguments that run `tests/apps/workloads` to a `java` command.
pub fn workloads_on(java: &mut Command) -> &mut Command {
    java.arg("-cp").arg(fixtures::workloads()).arg("workloads.Main")
}

impl Drop for Program {
    fn drop(&mut self) {
        if self.is_running() {
            // A killed JVM leaves its attach socket, for a later process with its pid to find.
            let _ = std::fs::remove_file(format!("/tmp/.java_pid{}", self.pid()));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
