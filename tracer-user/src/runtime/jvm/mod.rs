//! HotSpot JVMs, through the agent in `tracer-agents/jvm`.

mod attach;
mod decode;
mod flags;
mod limits;
mod notes;
mod orphans;
mod socket;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
pub use attach::{AGENT, AGENT_NAME, Starting, examine, tables};
pub use flags::{Described, Tables};
use tracer_common::{
    batch::Position,
    lease::{Command, Ready, Report, Settings},
    ring::{Header, kind},
    syscall::Thread,
};
use tracer_core::{
    event::{Event, FunctionId, Record},
    time::Nanos,
    view::text::counted,
};

use super::{Decoded, Emitter, Greeting, News, Session};
use crate::{
    kernel::{Kernel, Probes, syscalls},
    lease::Lease,
    messages::{nothing_matches, refusal, some_of},
};

pub const LIBRARY: &str = "libjvm.so";

struct Jvm {
    lease: Lease,
    _probes: Probes,
    settings: Settings,
    decoder: decode::Decoder,
    /// Those that were rewritten before tracing began.
    classes: BTreeSet<String>,
    must_resynchronise: bool,
    has_stopped: bool,
    /// Calls whose probes found the stack or the heap full.
    dropped: u64,
    /// Functions that ran outside any flow, known once it has stopped.
    outside_flows: Vec<u32>,
}

impl Jvm {
    fn greeting(&mut self, ready: Ready, out: &mut Emitter) -> Greeting {
        if self.settings.objects {
            decode::objects(Vec::new(), out);
        }
        if self.settings.one_in > 1 {
            out.records
                .push(Record::OneIn { process: out.process(), requests: self.settings.one_in });
        }
        let selected = match self.settings.from_start {
            true => "classes as they load, beneath main and requests".into(),
            false => self.describe_loaded(&ready, out),
        };
        let probe_cost = Nanos(ready.probe_cost_ns);
        Greeting { version: ready.version, probes: "jvm-agent", probe_cost, selected }
    }

    fn describe_loaded(&mut self, ready: &Ready, out: &mut Emitter) -> String {
        for pattern in &ready.unmatched {
            let reason = match is_of_jdk(pattern) {
                true => "the JDK's own classes cannot be traced, since the probes use them".into(),
                false => nothing_matches(pattern, &ready.packages),
            };
            out.skipped(format!("the pattern {pattern}"), reason);
        }
        let classes = std::mem::take(&mut self.classes);
        if classes.is_empty() && self.settings.include.is_empty() {
            let packages = some_of(top_packages(&ready.packages));
            let reason = format!(
                "none that is loaded looks like the application's; use --java-include on {packages}"
            );
            out.skipped("Java classes", reason);
        }
        let package = |class: &String| {
            class.rsplit_once('.').map_or("(no package)", |split| split.0).to_owned()
        };
        let packages: BTreeSet<String> = classes.iter().map(package).collect();
        let mut selected = counted(classes.len() as u64, "class", "classes");
        if !packages.is_empty() {
            selected += &format!(" in {}", some_of(packages));
        }

        let containers = ready
            .containers
            .iter()
            .filter(|name| *name != "servlets" || ready.containers.len() == 1);
        let requests = containers.map(|name| format!("requests to {name}"));
        let roots: Vec<String> = requests.chain(self.settings.roots.iter().cloned()).collect();
        if roots.is_empty() {
            let reason = "no servlet container is loaded, so nothing opens one; name a method with --java-root";
            out.skipped("Java flows", reason);
        } else {
            selected += &format!(", beneath {}", some_of(roots));
        }
        selected
    }

    /// Methods that ran, but never within a flow, would otherwise be missing in silence.
    fn mention_calls_outside_flows(&self, out: &mut Emitter) {
        let names: BTreeSet<&str> =
            self.outside_flows.iter().filter_map(|&id| self.decoder.name_if_unseen(id)).collect();
        if !names.is_empty() {
            let reason = match self.settings.one_in {
                1 => "these ran outside any request; name one with --java-root to open flows there",
                _ => "these ran only outside the requests that --one-in picked",
            };
            out.skipped(some_of(names), reason);
        }
    }
}

fn top_packages(packages: &[String]) -> BTreeSet<String> {
    let named = packages.iter().filter(|package| !package.is_empty());
    let top = named.map(|package| package.split('.').take(2).collect::<Vec<_>>().join(".") + ".*");
    top.filter(|top| !is_of_jdk(top)).collect()
}

fn is_of_jdk(name: &str) -> bool {
    ["java.", "jdk.", "sun."].iter().any(|package| name.starts_with(package))
}

impl Session for Jvm {
    fn start(&mut self) {
        self.lease.send(&Command::Start(self.settings.clone()));
    }

    fn listen(&mut self, _: &mut Kernel, out: &mut Emitter) -> Result<News> {
        while let Some(report) = self.lease.receive()? {
            match report {
                Report::Failed(cause) => match cause.split_once("\n  help: ") {
                    Some((cause, help)) => return Err(refusal(cause, help)),
                    None => bail!(cause),
                },
                Report::Ready(ready) => return Ok(News::Ready(self.greeting(ready, out))),
                Report::Class(class) => {
                    self.classes.insert(class.name.clone());
                    self.decoder.learn(class);
                }
                Report::Statement { id, text } => self.decoder.learn_statement(id, text),
                Report::Skipped { name, reason } => out.skipped(name, reason),
                Report::Dropped(count) => self.dropped = self.dropped.saturating_add(count),
                Report::Pause { start, end } => self.decoder.pause(start, end, out),
                Report::Objects(changes) => decode::objects(changes, out),
                Report::Restored => return Ok(News::Done),
                Report::Stopped { outside_flows } => {
                    self.has_stopped = true;
                    self.outside_flows = outside_flows;
                }
            }
        }
        Ok(if self.lease.is_closed() { News::Done } else { News::Nothing })
    }

    fn decode(
        &mut self,
        header: &Header,
        payload: &[u8],
        insist: bool,
        out: &mut Emitter,
    ) -> Decoded {
        match header.kind {
            kind::SYSCALL => {
                self.decoder.syscall(&syscalls::parse(payload), header.time, insist, out)
            }
            _ => self.decoder.batch(payload, header.time, insist, out),
        }
    }

    fn muted_callers(
        &mut self,
        position: &Position,
        insist: bool,
        out: &mut Emitter,
    ) -> Option<Vec<FunctionId>> {
        self.decoder.muted_callers(position, insist, out)
    }

    fn place(&mut self, track: u32, event: Event, out: &mut Emitter) {
        self.decoder.tracks.place(track, event, out);
    }

    fn gap(&mut self, _: &mut Emitter) {
        self.decoder.tracks.doubt_all();
        self.must_resynchronise = true;
    }

    fn flush(&mut self, complete: Option<u64>, _: &mut Emitter) {
        // Only once the ring has room for the answers.
        if complete.is_some() && std::mem::take(&mut self.must_resynchronise) {
            self.lease.send(&Command::Resynchronise);
        }
    }

    fn stop(&mut self, blocked: Vec<Thread>, out: &mut Emitter) {
        blocked.iter().for_each(|thread| self.decoder.tracks.leave_open(&thread.syscall, out));
        self.lease.send(&Command::Stop);
    }

    fn finish(&mut self, out: &mut Emitter) {
        self.decoder.tracks.finish(out);
        self.mention_calls_outside_flows(out);
        if self.dropped > 0 {
            let reason = "the JVM's stack or heap had no room for their probes; raise -Xss or -Xmx";
            out.skipped(counted(self.dropped, "Java call", "Java calls"), reason);
        }
        if !self.has_stopped {
            let reason = "it was killed, or did not answer, before it could send them";
            out.skipped("the JVM's calls of its last 20 ms", reason);
        }
    }
}
