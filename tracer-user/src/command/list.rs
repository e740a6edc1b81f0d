use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use tracer_core::{
    model::event::Pid,
    view::{
        json,
        row::{name, number, word},
        screen::Screen,
    },
};

use crate::{
    attach::Runtime,
    messages::{help_for, say},
    output,
    process::{self, Process},
    settings::JvmProbes,
};

const COMMAND_WIDTH: usize = 60;

#[derive(Serialize)]
struct Row {
    pid: Pid,
    runtime: &'static str,
    /// The flag that traces it, if it can be traced.
    flag: Option<&'static str>,
    problem: Option<String>,
    help: Option<String>,
    command: String,
}

fn describe(process: &Process) -> Option<Row> {
    let runtime = Runtime::detect(process).ok()??;
    if runtime.is_part_of_browser(process) {
        return None;
    }
    let problem = runtime.examine(process, JvmProbes::Agent).err();
    Some(Row {
        pid: process.pid,
        runtime: runtime.name(),
        flag: problem.is_none().then_some(runtime.flag()),
        help: problem.as_ref().and_then(help_for).map(str::to_owned),
        problem: problem.map(|problem| format!("{problem:#}")),
        command: process.arguments().join(" "),
    })
}

/// Keeps the end, where the script or the main class is.
fn shortened(command: &str) -> String {
    match command.char_indices().rev().nth(COMMAND_WIDTH - 1) {
        Some((start, _)) if start > 0 => format!("…{}", &command[start..]),
        _ => command.to_owned(),
    }
}

pub fn run(as_json: bool) -> Result<()> {
    process::own_proc()?;
    let rows: Vec<Row> = Process::all().filter_map(|process| describe(&process)).collect();
    let mut out = output::stdout();
    if as_json {
        json::write_line(&mut out, &serde_json::json!({ "processes": rows }))?;
    } else if rows.is_empty() {
        say("No JavaScript runtime or JVM is running.");
    } else {
        let cells = |row: &Row| {
            let how = match row.flag {
                Some(flag) => format!("ajaxtrace {flag} {}", row.pid),
                None => format!("cannot: {}", row.problem.as_deref().unwrap_or_default()),
            };
            vec![number(row.pid), word(row.runtime), name(shortened(&row.command)), word(how)]
        };
        Screen::plain(&mut out)
            .table(&["PID", "RUNTIME", "COMMAND", "HOW"], rows.iter().map(cells))?;
    }
    out.flush()?;
    if !rustix::process::geteuid().is_root() {
        say("Other users' processes show only with sudo.");
    }
    Ok(())
}
