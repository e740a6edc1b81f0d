//! Attaches under load, again and again, and kills ajaxtrace at a random moment.

use std::{
    fs,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Tally, start_load};
use crate::{
    program::{Program, Signal, eventually},
    server::{Container, Server},
    tracer::{js, jvm, live},
};

const LONGEST_TRACE: Duration = Duration::from_millis(400);
/// With these, a target that grew without bound would fail its requests.
const BOUNDS: [&str; 3] = ["-Xmx96m", "-XX:MaxMetaspaceSize=96m", "-XX:+ExitOnOutOfMemoryError"];
const NODE_BOUNDS: [&str; 2] = ["--max-old-space-size=48", "--max-semi-space-size=4"];

#[derive(Debug)]
struct Size {
    resident_kb: u64,
    threads: u64,
    files: u64,
}

impl Size {
    fn of(program: &Program) -> Result<Self> {
        Ok(Self {
            resident_kb: program.status_field("VmHWM")?,
            threads: program.status_field("Threads")?,
            files: fs::read_dir(format!("/proc/{}/fd", program.pid()))?.count() as u64,
        })
    }

    /// Threads and sockets come and go with the 64 requests.
    fn is_near(&self, earlier: &Self) -> bool {
        self.resident_kb <= earlier.resident_kb * 5 / 4
            && self.threads <= earlier.threads + 64
            && self.files <= earlier.files + 64
    }
}

pub fn kills(ajaxtrace: &Path, rounds: u64) -> Result<String> {
    let server = Server::truth(Container::Tomcat11, 25, &BOUNDS)?;
    let mut client = Program::node(24, &NODE_BOUNDS, "load.js")?;
    start_load(&mut client, &server, u64::MAX, u64::MAX)?;
    let targets = [jvm(&server.program), js(&client)];
    let command = || {
        let mut command = Command::new(ajaxtrace);
        command.args(&targets).args(["--syscalls", "--slower-than=1h"]);
        command
    };

    let (mut while_tracing, mut halfway, mut last_attach) = (0, None, Duration::ZERO);
    for round in 1..=rounds {
        // Multiples of the golden ratio spread evenly, however many there are.
        let (began, share) = (Instant::now(), (round as f64 * 0.618_034).fract());
        let mut tracer = Program::start(&mut command())?;
        if round % 3 == 1 {
            tracer.stderr.find("Tracing")?;
            last_attach = began.elapsed();
            sleep(LONGEST_TRACE.mul_f64(share));
        } else {
            sleep(last_attach.mul_f64(share));
        }
        ensure!(tracer.is_running(), "round {round} ended early:\n{}", tracer.stderr.text());
        while_tracing += u64::from(tracer.stderr.text().contains("Tracing"));
        drop(tracer);
        let before = Tally::ask(&mut client, "tally")?.answered;
        eventually("the targets to go on", || {
            let now = Tally::ask(&mut client, "tally");
            Some(now).filter(|now| !now.as_ref().is_ok_and(|now| now.answered <= before + 200))
        })??;
        if round == rounds / 2 {
            halfway = Some([Size::of(&server.program)?, Size::of(&client)?]);
        }
    }
    let sizes = [Size::of(&server.program)?, Size::of(&client)?];
    let mut last = live(&mut command())?;
    let tally = Tally::ask(&mut client, "stop")?;
    ensure!(client.ask("inspector")? == "closed", "the inspector's port was left open");
    last.signal(Signal::INT)?;
    ensure!(last.wait()?.success(), "a last trace failed:\n{}", last.stderr.text());

    let summary = format!(
        "{rounds} kills, {while_tracing} of them while tracing; {} requests, {} failed; \
         the JVM and Node were {halfway:?} halfway, and {sizes:?} at the end",
        tally.sent, tally.failed
    );
    ensure!(tally.failed == 0 && tally.answered == tally.sent, "requests failed: {summary}");
    let mut pairs = sizes.iter().zip(halfway.iter().flatten());
    ensure!(pairs.all(|(size, earlier)| size.is_near(earlier)), "a target grew: {summary}");
    Ok(summary)
}
