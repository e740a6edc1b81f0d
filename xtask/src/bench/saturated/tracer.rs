//! The ways to run ajaxtrace on a saturated server, each with a check that it missed nothing.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::Command,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{
    program::{Program, Signal, cpu_time},
    tracer::live,
};

use super::wrk::Jvm;
use crate::bench::ajaxtrace;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Record,
    OneInHundred,
    Syscalls,
    Printing,
    AlwaysOn,
}

/// A collector that takes whatever it is sent. Returns its URL, and the bodies.
fn sink() -> Result<(String, Receiver<Vec<u8>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (url, (bodies, heard)) = (format!("http://{}", listener.local_addr()?), mpsc::channel());
    let answer = move |socket: TcpStream| {
        let mut reader = BufReader::new(&socket);
        let head = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let lengths = head.filter_map(|line| {
            line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok()
        });
        let mut body = vec![0; lengths.last().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        (&socket)
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?;
        anyhow::Ok(bodies.send(body)?)
    };
    thread::spawn(move || listener.incoming().flatten().try_for_each(answer));
    Ok((url, heard))
}

/// An ajaxtrace on a JVM. It writes to the file `out` in the server's folder.
pub struct Tracer {
    way: Way,
    program: Program,
    pid: u32,
    served_before: u64,
    spans: Option<Receiver<Vec<u8>>>,
}

impl Tracer {
    pub fn start(jvm: &mut Jvm, way: Way) -> Result<Self> {
        let (target, mut spans) = (format!("--jvm-pid={}", jvm.inner_pid()?), None);
        let mut command = jvm.machine.command("sh");
        command.current_dir(&jvm.server.folder);
        command
            .args(["-c", r#"exec "$@" >out"#, "sh"])
            .arg(crate::bench::ajaxtrace().get_program());
        match way {
            Way::Printing => command.arg(target),
            Way::AlwaysOn => {
                let (url, heard) = sink()?;
                spans = Some(heard);
                command.args(["--all", "--otlp", &url, "--slower-than=200ms"])
            }
            _ => command.args(["record", &target, "-o", "t.ajt"]),
        };
        command.args((way == Way::OneInHundred).then_some("--one-in=100"));
        command.args((way == Way::Syscalls).then_some("--syscalls"));
        let program = live(&mut command)?;
        Ok(Self { way, pid: program.only_child()?, program, served_before: jvm.served()?, spans })
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_time(self.pid).as_secs_f64()
    }

    pub fn peak_megabytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let peak =
            status.lines().find_map(|it| it.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(peak.context("no peak")?.parse::<u64>()? / 1024)
    }

    /// Returns what it said.
    pub fn stop(&mut self) -> Result<String> {
        self.program.signal_child(Signal::INT)?;
        let (status, said) = (self.program.wait()?, self.program.stderr.text());
        ensure!(status.success(), "ajaxtrace said:\n{said}");
        Ok(said)
    }

    /// Fails unless every call was counted.
    pub fn finish(mut self, jvm: &mut Jvm) -> Result<()> {
        let (way, requests) = (self.way, jvm.served()? - self.served_before);
        if let Some(spans) = &self.spans {
            spans.try_iter().for_each(drop);
            jvm.server.get("/sleep?n=201")?;
            spans.recv_timeout(Duration::from_secs(20)).context("a slow request was not sent")?;
        }
        let (said, folder) = (self.stop()?, jvm.server.folder.path());
        let (step, each) = jvm.app.step();
        let steps = each * if way == Way::OneInHundred { requests.div_ceil(100) } else { requests };
        let counted = match way {
            // Its totals are of the slow requests alone.
            Way::AlwaysOn => {
                let printed = fs::read_to_string(folder.join("out"))?;
                ensure!(printed.contains(" 0 events lost"), "events were lost:\n{said}");
                return Ok(());
            }
            Way::Printing => printed_steps(File::open(folder.join("out"))?),
            _ => recorded_steps(ajaxtrace().current_dir(folder), step)?,
        };
        ensure!(counted == Some(steps), "{counted:?} calls, not {steps}:\n{said}");
        Ok(())
    }
}

/// From the totals, which come last.
fn printed_steps(output: File) -> Option<u64> {
    let lines = BufReader::new(output).lines().map_while(Result::ok);
    let total = lines.filter(|line| line.contains("TruthServlet.step")).last()?;
    total.split_whitespace().next()?.replace(',', "").parse().ok()
}

fn recorded_steps(ajaxtrace: &mut Command, step: &str) -> Result<Option<u64>> {
    let report = ajaxtrace.args(["report", "--json", "t.ajt"]).output()?;
    let report: Value = serde_json::from_slice(&report.stdout)?;
    ensure!(report["lost_events"] == 0, "{} events were lost", report["lost_events"]);
    let mut functions = report["functions"].as_array().context("no functions")?.iter();
    Ok(functions.find(|it| it["name"] == step).and_then(|it| it["calls"].as_u64()))
}
