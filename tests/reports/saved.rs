//! The traces that the tests read.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{
    server::{Container, Server},
    trace::Trace,
    tracer::{Tracer, ajaxtrace, jvm},
};

use crate::*;

/// What `odd.json` puts into its names, URLs and paths.
pub const HOSTILE: &str =
    "</script><img src=x onerror=alert(1)>\x1b[31m\n\u{202e}\u{9b}\";😀\u{fffd}";

/// A folder that holds a trace as `t`, and its JSON export as `t.json`.
pub struct Saved {
    folder: TempDir,
    pub trace: Trace,
}

fn record_real() -> Result<Vec<u8>> {
    let server = Server::truth(Container::Tomcat10, 21, &[])?;
    let file = server.folder.path().join("stock.txt");
    fs::write(&file, "stock")?;
    let read = format!("/read?path={}", file.display());
    ["/jitter", "/throw", "/many?n=1", &read].iter().try_for_each(|it| server.get(it).map(drop))?;
    let flags = ["record", &jvm(&server.program), "--syscalls", "--objects"];
    let mut tracer = Tracer::launch(ajaxtrace().args(flags), &client(), &[])?;
    tracer.program.expect("ready")?;
    for (way, path, jobs) in [
        ("keptAlive", "/jitter", "24 8"),
        ("awaited", "/jitter", "8 4"),
        ("keptAlive", "/sleep?n=900", "1 1"),
        ("keptAlive", "/many?n=5000", "1 1"),
        ("keptAlive", &read, "1 1"),
        ("keptAlive", "/throw", "1 1"),
    ] {
        tracer.program.ask(&format!("run {way} {}{path} {jobs}", server.origin()))?;
    }
    tracer.program.close_stdin();
    Ok(fs::read(tracer.wait()?.folder().join("t.ajt"))?)
}

impl Saved {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let folder = paths::scratch()?;
        fs::write(folder.path().join("t"), bytes)?;
        stdout_of(ajaxtrace().current_dir(&folder).args([
            "export",
            "--format=json",
            "-ot.json",
            "t",
        ]))?;
        Ok(Self { trace: Trace::read(&folder.path().join("t.json"))?, folder })
    }

    /// Node and Tomcat: requests that overlap, a slow one, muted calls, a file and a failure.
    pub fn real() -> Result<Self> {
        static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(|| record_real().unwrap());
        Self::of(&RECORDING)
    }

    /// Written by hand: hostile text, SQL, a request between JVMs, and work on another thread.
    pub fn odd() -> Result<Self> {
        Self::of(include_bytes!("odd.json"))
    }

    pub fn both() -> Result<[Self; 2]> {
        Ok([Self::real()?, Self::odd()?])
    }

    pub fn deep(depth: u64) -> Result<Self> {
        let call = |id: u64| {
            json!({
                "id": id, "parent": id - 1, "flow": 1, "kind": "js", "name": "descend", "end": "return",
                "start_ns": id, "inclusive_ns": 2 * (depth - id + 1), "exclusive_ns": 2,
            })
        };
        let calls: Vec<Value> = (1..=depth).map(call).collect();
        Self::of(json!({ "schema": 1, "calls": calls }).to_string().as_bytes())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With the trace as its last argument.
    pub fn command(&self, words: &str) -> Command {
        let mut command = ajaxtrace();
        command.current_dir(&self.folder).args(words.split(' ')).arg("t");
        command
    }

    pub fn text(&self, words: &str) -> Result<String> {
        stdout_of(&mut self.command(words))
    }

    pub fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(words)?)?)
    }

    pub fn export(&self, format: &str) -> Result<PathBuf> {
        self.text(&format!("export --format {format} -o export.{format}"))?;
        Ok(self.path(&format!("export.{format}")))
    }

    pub fn exclusive_ns(&self) -> u64 {
        self.trace.functions.iter().map(|function| function.exclusive_ns).sum()
    }

    /// The servlet method with most exclusive time: its name, its calls and that time.
    pub fn busiest_method(&self) -> (&str, u64, u64) {
        let methods = self.trace.calls.iter().filter(|call| call.kind == "java");
        let totals = methods.map(|call| self.trace.total(call));
        let busiest = totals.max_by_key(|total| total.exclusive_ns).expect("there is Java");
        (&busiest.name, busiest.calls, busiest.exclusive_ns)
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

pub fn number(value: &Value) -> u64 {
    let quoted = || value.as_str()?.parse().ok();
    value.as_u64().or_else(quoted).unwrap_or_else(|| panic!("{value} is no number"))
}
