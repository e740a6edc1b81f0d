//! A client and a server on hosts of their own: network and time namespaces, joined by a cable.

use std::{fs, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use testbed::{
    program::{Program, Signal},
    server::{Container, Server},
    trace::Trace,
    tracer::{ajaxtrace, jvm, live},
};

use crate::{exports::assert_meets_schema, *};

const SERVER_ADDRESS: &str = "192.0.2.2";
const FAKETIME: &str = "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1";
/// How far the server's clocks are ahead.
const AHEAD_SECONDS: i64 = 300;

struct Host {
    /// Keeps the namespaces alive.
    holder: Program,
    folder: TempDir,
}

impl Host {
    fn new(name: &str, monotonic: i64, has_own_boot: bool) -> Result<Self> {
        let folder = paths::scratch()?;
        fs::write(folder.path().join("boot"), format!("boot of {name}"))?;
        let boot =
            if has_own_boot { "mount --bind boot /proc/sys/kernel/random/boot_id" } else { ":" };
        let script = format!("hostname {name}; {boot}; ip link set lo up; echo ready; exec cat");
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--uts", "--mount", "--time", &format!("--monotonic={monotonic}")]);
        let holder = Program::ready(unshare.current_dir(&folder).args(["sh", "-ec", &script]))?;
        Ok(Self { holder, folder })
    }

    /// Its arguments are a program and that program's, after any variables.
    fn command(&self) -> Command {
        let (mut nsenter, pid) = (Command::new("nsenter"), self.holder.pid());
        nsenter
            .args([format!("--target={pid}"), format!("--time=/proc/{pid}/ns/time_for_children")]);
        nsenter.args(["--net", "--uts", "--mount", "env", "--chdir"]).arg(self.folder.path());
        nsenter
    }

    fn connect_to(&self, server: &Self) -> Result<()> {
        let cable =
            format!("ip link add eth0 type veth peer name eth0 netns {}", server.holder.pid());
        stdout_of(self.command().args(cable.split(' ')))?;
        for (host, address) in [(self, "192.0.2.1"), (server, SERVER_ADDRESS)] {
            let script = format!("ip address add {address}/24 dev eth0; ip link set eth0 up");
            stdout_of(host.command().args(["sh", "-ec", &script]))?;
        }
        Ok(())
    }

    fn tomcat(&self) -> Result<Server> {
        let (classes, jars) = (fixtures::server(Container::Tomcat10), fixtures::jars("tomcat10"));
        let mut java = self.command();
        java.arg(fixtures::jdk_tool(21, "java")).arg(format!("-Daddress={SERVER_ADDRESS}"));
        let class_path = format!("{}:{}/*", classes.display(), jars.display());
        Server::start(java.args(["-cp", &class_path, "launch.OnTomcat"]))
    }

    fn record(&self, variables: &[String], flags: &[String]) -> Result<Program> {
        let mut command = self.command();
        command.args(variables).arg(ajaxtrace().get_program());
        live(command.args(["record", "-o", "t.ajt"]).args(flags))
    }

    fn recording(&self) -> PathBuf {
        self.folder.path().join("t.ajt")
    }
}

/// Records both hosts, and checks every link by the numbers that the two programs spell.
/// Returns what `info` says of the clocks, in JSON and in words.
fn link_across(are_machines: bool, runtime: &[String], link: &str) -> Result<(Value, String)> {
    fixtures::debian(&["iproute2", "libfaketime"]);
    let laptop = Host::new("laptop", 77, are_machines)?;
    let web = Host::new("web", AHEAD_SECONDS, are_machines)?;
    laptop.connect_to(&web)?;
    let server = web.tomcat()?;
    let origin = format!("http://{SERVER_ADDRESS}:{}", server.port);
    // A time namespace leaves the wall clock alone.
    let wrong_date =
        format!("LD_PRELOAD={FAKETIME} FAKETIME=+{AHEAD_SECONDS} DONT_FAKE_MONOTONIC=1");
    let variables: Vec<_> =
        wrong_date.split(' ').filter(|_| are_machines).map(String::from).collect();
    let mut on_web = web.record(&variables, &[jvm(&server.program)])?;
    let propagate = (link == "traceparent").then(|| format!("--propagate={origin}"));
    let flags: Vec<String> =
        propagate.into_iter().chain(["--".into()]).chain(runtime.to_vec()).collect();
    let mut on_laptop = laptop.record(&[], &flags)?;
    for job in ["keptAlive 100 1", "keptAlive 100 8", "fresh 50 4", "chained 50 4"] {
        let (way, jobs) = job.split_once(' ').unwrap();
        on_laptop.ask(&format!("run {way} {origin}/jitter {jobs}"))?;
    }
    on_laptop.close_stdin();
    ensure!(on_laptop.wait()?.success(), "{}", on_laptop.stderr.text());
    on_web.signal(Signal::INT)?;
    ensure!(on_web.wait()?.success(), "{}", on_web.stderr.text());

    let files = [laptop.recording(), web.recording()];
    let read = |words: &str| stdout_of(ajaxtrace().args(words.split(' ')).args(&files));
    let merged = laptop.folder.path().join("merged.json");
    fs::write(&merged, read("export --format json")?)?;
    let trace = Trace::read(&merged)?;
    assert_meets_schema(merged)?;
    assert_eq!(trace.requests().len(), 300, "{}", read("info")?);
    for request in trace.requests() {
        assert_eq!((request.link.as_deref(), &*request.end), (Some(link), "return"), "{request:?}");
        let servlet = trace.children(request).into_iter().find(|call| call.is("service")).unwrap();
        let callers = std::iter::successors(trace.parent(request), |call| trace.parent(call));
        // A promise's executor may lie between the job and its request.
        let asked: Vec<u64> = callers.take(2).flat_map(|call| trace.spelled(call)).collect();
        assert!(asked.len() == 1 && asked == trace.spelled(servlet), "{request:?}");
        let [outer, inner] =
            [request, servlet].map(|it| (it.start_ns, it.start_ns + it.inclusive_ns));
        assert!(outer.0 <= inner.0 && inner.1 <= outer.1, "{servlet:?} is not in {request:?}");
    }
    Ok((serde_json::from_str::<Value>(&read("info --json")?)?["clocks"].take(), read("info")?))
}

fn assert_shift_is_given((clocks, words): (Value, String)) {
    let error = clocks[0]["shift_ns"].as_i64().unwrap().abs_diff(-AHEAD_SECONDS * 1_000_000_000);
    assert!(error < 50 * MILLISECOND, "{clocks}");
    assert_has(&words, "web is shifted by -300.0");
    assert_has(&words, "to match laptop");
}

#[test]
fn hosts_whose_clocks_differ_by_minutes_link_by_socket() -> Result<()> {
    link_across(true, &client(), "socket").map(assert_shift_is_given)
}

#[test]
fn hosts_whose_clocks_differ_by_minutes_link_by_traceparent() -> Result<()> {
    let bun = [fixtures::launched("bun").display().to_string(), client().remove(1)];
    link_across(true, &bun, "traceparent").map(assert_shift_is_given)
}

#[test]
fn time_namespaces_of_one_machine_share_the_kernels_clock_and_need_no_shift() -> Result<()> {
    assert_eq!(link_across(false, &client(), "socket")?.0, serde_json::json!([]));
    Ok(())
}
