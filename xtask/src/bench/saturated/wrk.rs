//! A server, kept saturated by wrk.

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testbed::{
    fixtures,
    namespace::{Namespace, inner_pid},
    paths,
    program::{Program, Signal, cpu_time},
    server::{Container, Server},
};

#[derive(Clone, Copy, PartialEq)]
pub enum App {
    /// A request calls `service`, `spell`, `many` and 17 of `step`.
    Tomcat,
    /// One of `tests/apps/stacks`, whose request makes about as many calls.
    Stack(&'static str),
}

impl App {
    pub fn name(self) -> &'static str {
        if let Self::Stack(name) = self { name } else { "Tomcat 10" }
    }

    /// A method, and how often a request calls it.
    pub fn step(self) -> (&'static str, u64) {
        if self == Self::Tomcat {
            ("truth.TruthServlet.step", 17)
        } else {
            ("stacks.Truth.work", 1)
        }
    }
}

/// wrk looks every 100 ms whether it should stop, so a round lasts half a second.
const ROUND: Duration = Duration::from_millis(450);
/// For the last requests to end, and the agent to send their records.
const LAST_BATCH: Duration = Duration::from_millis(25);
const LONGEST_WARM_UP: Duration = Duration::from_secs(120);

/// It has a PID namespace to itself, where `--all` finds nothing else.
pub struct Jvm {
    pub app: App,
    pub server: Server,
    pid: u32,
    pub machine: Namespace,
}

pub struct Load(Program);

impl Load {
    pub fn stop(mut self) -> Result<()> {
        self.0.signal(Signal::INT)?;
        self.0.wait()?;
        let said = self.0.stdout.text();
        let has_failed = said.contains("Non-2xx") || said.contains("Socket errors");
        ensure!(said.contains("Requests/sec") && !has_failed, "some requests failed:\n{said}");
        Ok(())
    }
}

impl Jvm {
    pub fn hot(app: App, jdk: u32, flags: &[String]) -> Result<Self> {
        let machine = Namespace::new(&[])?;
        let mut java = machine.command(fixtures::jdk_tool(jdk, "java"));
        java.arg("-Dcounts=true").arg(format!("-Dpages={}", paths::app("pages").display()));
        java.args(flags);
        let server = match app {
            App::Tomcat => Server::truth_on(java, Container::Tomcat10)?,
            App::Stack(name) => {
                Server::start(java.args(["-cp", &fixtures::stacks(jdk), "stacks.Main", name, "0"]))?
            }
        };
        let mut jvm = Self { app, pid: server.program.only_child()?, server, machine };
        jvm.warm_up()?;
        Ok(jvm)
    }

    /// As its own namespace knows it.
    pub fn inner_pid(&self) -> Result<u32> {
        inner_pid(&self.server.program)
    }

    /// How many requests it has had, by its own count.
    pub fn served(&mut self) -> Result<u64> {
        Ok(self.server.program.ask("")?.parse()?)
    }

    pub fn load(&self) -> Result<Load> {
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads=1", "--connections=16", "--duration=5m", "--timeout=30s"]);
        let target = if self.app == App::Tomcat { "/many?n=17" } else { "/direct" };
        wrk.args((self.app != App::Tomcat).then_some("--header=job: 37"));
        Program::start(wrk.arg(self.server.origin() + target)).map(Load)
    }

    /// Returns how many requests it had, and the CPU time that it took for them.
    pub fn round(&mut self) -> Result<(u64, Duration)> {
        let (served, time) = (self.served()?, cpu_time(self.pid));
        let load = self.load()?;
        sleep(ROUND);
        load.stop()?;
        sleep(LAST_BATCH);
        let time = cpu_time(self.pid) - time;
        Ok((self.served()? - served, time))
    }

    /// Runs rounds until the JIT compilers have had next to nothing to do for two in a row.
    pub fn warm_up(&mut self) -> Result<()> {
        let (began, mut quiet_rounds) = (Instant::now(), 0);
        while quiet_rounds < 2 {
            ensure!(began.elapsed() < LONGEST_WARM_UP, "the compilers never settled");
            let before = self.compiling_time()?;
            let (_, time) = self.round()?;
            let is_quiet = self.let_compile()?.saturating_sub(before) < time / 25;
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        }
        eprintln!("  A JVM took {:.0?} to warm up", began.elapsed());
        Ok(())
    }

    /// The compilers are several times as quick with no load beside them. Returns their CPU time.
    fn let_compile(&self) -> Result<Duration> {
        loop {
            let before = self.compiling_time()?;
            sleep(Duration::from_millis(30));
            let after = self.compiling_time()?;
            if after.saturating_sub(before) < Duration::from_millis(1) {
                return Ok(after);
            }
        }
    }

    fn compiling_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).context("it has gone")?;
        let nanos = threads.flatten().filter_map(|thread| {
            let read = |name| fs::read_to_string(thread.path().join(name)).ok();
            read("comm").filter(|name| name.contains("Compiler"))?;
            read("schedstat")?.split(' ').next()?.parse::<u64>().ok()
        });
        Ok(Duration::from_nanos(nanos.sum()))
    }
}
